import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import graphviz
import pytest

import viz
from autograd import OPERATIONS, Value, exp, log, relu, sqrt, total, where
from viz.analysis.gradient_graph import GradientGraph
from viz.dot import style


def test_node_label_has_name_operation_value_and_gradient(small_graph, parse_svg):
    _, _, z = small_graph
    z.backward()
    digraph = viz.draw(z)
    svg = parse_svg(digraph)
    assert isinstance(digraph, graphviz.Digraph)
    assert (len(svg.nodes), len(svg.edges)) == (7, 8)
    assert svg.get_node("z").text == "z = v3 − v4 value 11.65 grad 1"
    assert svg.get_node("x").text == "x value 2 grad 5.5 = 0.5 + 5"
    assert svg.get_edge("y", "v4").text == "0.2837 × (−1) = −0.2837"


def test_edge_width_encodes_magnitude_and_color_encodes_sign(small_graph, parse_svg):
    small_graph[2].backward()
    svg = parse_svg(viz.draw(small_graph[2]))
    large, small, negative = (svg.get_edge(*endpoints).stroke for endpoints in [("x", "v2"), ("x", "v1"), ("v4", "z")])
    assert float(large["stroke-width"]) > float(negative["stroke-width"]) > float(small["stroke-width"])
    assert (large["stroke"], negative["stroke"]) == (style.POSITIVE, style.NEGATIVE)
    assert "positive" in svg.text
    assert "negative" in svg.text


def test_nodes_of_equal_rank_are_aligned(small_graph, parse_svg):
    small_graph[2].backward()
    svg = parse_svg(viz.draw(small_graph[2]))
    columns = [{svg.get_node(name).center_x for name in names.split()} for names in ("x y", "v1 v2 v4", "v3", "z")]
    assert all(max(column) - min(column) < 2 for column in columns)
    assert [*map(min, columns)] == sorted(map(min, columns))


def test_readme_image_matches_draw_output(small_graph, parse_svg):
    small_graph[2].backward()
    committed_path = Path(__file__).parents[3] / "docs" / "images" / "backprop.svg"
    assert sorted(parse_svg(committed_path).text.split()) == sorted(parse_svg(viz.draw(small_graph[2])).text.split())


def test_repeated_operand_has_two_edges(parse_svg):
    x = Value(3.0, "x")
    y = x * x
    y.backward()
    svg = parse_svg(viz.draw(y))
    assert [edge.text for edge in svg.edges] == ["3 × 1 = 3"] * 2
    assert "grad 6 = 3 + 3" in svg.get_node("x").text


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_renders_and_edge_contributions_sum_to_the_gradient(name):
    op = OPERATIONS[name]
    x, y = Value(1.0 if name == "take" else 0.5, "x"), Value(0.25, "y")
    root = 3 * op(*[x, y, x, y][: 4 if op.variadic else len(op.partials)]) + x
    root.backward()
    for leaf in (x, y):
        edges = GradientGraph(root).out_edges.get(leaf, [])
        assert sum(edge.contribution or 0.0 for edge in edges) == pytest.approx(leaf.grad, nan_ok=True)
    assert b"<svg" in viz.draw(root).pipe(format="svg")
    assert viz.explain(root, x).gradient == pytest.approx(x.grad, nan_ok=True)


def test_gradients_are_omitted_before_a_backward_pass(small_graph, parse_svg):
    x, _, z = small_graph
    (x * 2).backward()  # a backward pass from another root
    svg = parse_svg(viz.draw(z))
    assert not any("grad" in element.text + element.tooltip for element in svg.nodes + svg.edges)
    assert "No backward pass yet" in svg.text


def test_accumulated_grad_is_shown_separately(small_graph, parse_svg):
    z = small_graph[2]
    z.backward()
    assert ".grad" not in parse_svg(viz.draw(z)).text
    z.backward()
    assert parse_svg(viz.draw(z)).get_node("x").text == "x value 2 grad 5.5 = 0.5 + 5 .grad 11"


def test_intermediate_root_uses_its_grad_as_the_cotangent(parse_svg):
    x = Value(2.0, "x")
    h = x * 3
    (h * 10).backward()
    assert parse_svg(viz.draw(h)).get_node("x").text == "x value 2 grad 30"


def test_graph_of_one_leaf_has_only_name_and_value(parse_svg):
    assert parse_svg(viz.draw(Value(2.0, "x"))).get_node("x").text == "x value 2"


@pytest.mark.parametrize("new_data", [10.0, math.nan])
def test_reassigning_data_does_not_change_the_output(small_graph, new_data):
    x, _, z = small_graph
    z.backward()
    before = viz.draw(z).source, str(viz.explain(z, x)), viz.explore(z).html
    x.data = new_data
    assert (viz.draw(z).source, str(viz.explain(z, x)), viz.explore(z).html) == before


def test_leaf_reassigned_between_uses_shows_both_values(parse_svg):
    x = Value(2.0, "x")
    first = exp(x)
    x.data = 3.0
    assert parse_svg(viz.draw(first + x)).get_node("x").text == "x value 2, then 3"


def test_viz_functions_do_not_mutate_the_graph(sigmoid_network):
    model, loss = sigmoid_network
    before = pickle.dumps(loss)
    for level in ("op", "neuron", "layer"):
        viz.draw(loss, level)
    viz.explain(loss, model.parameters()[0])
    viz.explore(loss)
    viz.draw_network(model)
    assert pickle.dumps(loss) == before


def test_nodes_and_edges_without_gradient_are_styled_inactive(parse_svg):
    x, y = Value(-1.0, "x"), Value(2.0, "y")
    root = relu(x) + y
    root.backward()
    svg = parse_svg(viz.draw(root))
    assert svg.get_node("x").first_text_attributes["fill"] == style.INACTIVE
    assert svg.get_node("y").first_text_attributes["fill"] == style.FOREGROUND
    assert "stroke-dasharray" in svg.get_edge("x", "v1").stroke
    assert "stroke-dasharray" not in svg.get_edge("y", "out").stroke


def test_node_with_canceling_contributions_stays_active(parse_svg):
    x = Value(1.0, "x")
    root = x - x
    root.backward()
    node = parse_svg(viz.draw(root)).get_node("x")
    assert node.text == "x value 1 grad 0 = 1 − 1"
    assert node.first_text_attributes["fill"] == style.FOREGROUND


def test_edge_labels_report_blocked_inf_and_untaken_branch(parse_svg):
    x = Value(-1.0, "x")
    root = sqrt(relu(x))
    root.backward()
    assert parse_svg(viz.draw(root)).get_edge("x", "v1").text == "derivative 0 blocks inf"
    root = where(x > 0, log(x), 3 * x)
    root.backward()
    assert parse_svg(viz.draw(root)).get_edge("x", "v1").text == "no gradient"


def test_only_the_first_nan_is_marked(parse_svg):
    svg = parse_svg(viz.draw(exp(log(Value(-1.0, "x"))) + 1))
    assert [node.lines[0] for node in svg.nodes if "first nan" in node.text] == ["v1"]


def test_origin_of_an_infinite_gradient_is_marked(parse_svg):
    root = sqrt(Value(0.0, "x") * 2) + 1
    assert "first" not in parse_svg(viz.draw(root)).text
    root.backward()
    assert "first nan or inf gradient" in parse_svg(viz.draw(root)).get_node("v2").text


def test_edge_labels_move_to_tooltips_in_a_large_graph(sigmoid_network, parse_svg):
    _, loss = sigmoid_network
    loss.backward()
    svg = parse_svg(viz.draw(loss, "op"))
    assert not any(edge.text for edge in svg.edges)
    assert all(re.search(r"\S+ × \S+ = \S+$", edge.tooltip) for edge in svg.edges)
    assert svg.get_node("w0[0][0]").text == "w0[0][0] value 0.88 grad 3.215e−5"


def test_generated_names_do_not_collide_with_labels(parse_svg):
    svg = parse_svg(viz.draw(exp(Value(1.0, "v1")) + Value(2.0, "out")))
    assert len({node.lines[0] for node in svg.nodes}) == 4


@pytest.mark.parametrize(
    ("raw_label", "expected"),
    [
        ("a\nb\0", r"a\nb\x00"),
        ("\ud800", r"\ud800"),
        (7, "7"),
        ("", "out"),
        (" ", "out"),
        ("x" * 10**5, "x" * 79 + "…"),
    ],
    ids=["control", "surrogate", "number", "empty", "blank", "long"],
)
def test_labels_are_escaped_truncated_or_replaced(raw_label, expected, parse_svg):
    assert parse_svg(viz.draw(Value(1.0, raw_label))).nodes[0].lines[0] == expected


@pytest.mark.slow
def test_dot_source_is_deterministic_and_sets_no_size():
    script = """
import nn, viz, autograd
model = nn.MLP(2, [3, 2], seed=0)
loss = autograd.mean(nn.cross_entropy(model([i, 1]), i % 2) for i in range(3))
loss.backward()
print(ascii([viz.draw(loss, level).source for level in ("op", "neuron", "layer")] + [viz.draw_network(model).source]))
"""
    command = [sys.executable, "-c", script]
    first, second = (subprocess.check_output(command, cwd=Path(viz.__file__).parents[1], text=True) for _ in range(2))
    assert first == second
    assert not re.search(r"(?<![\w-])(size|dpi)=", first)


def test_invalid_root_or_level_raises(small_graph):
    with pytest.raises(TypeError, match=r"one Value.*got list"):
        viz.draw([small_graph[2]])
    with pytest.raises(ValueError, match=r'"neuron".*but is .ops'):
        viz.draw(small_graph[2], "ops")


def test_explicit_level_above_the_size_limit_raises():
    for level in ("op", "neuron"):
        with pytest.raises(ValueError, match=r'401 values exceeds the limit of 400 boxes.*level="auto"'):
            viz.draw(total(Value(1.0) for _ in range(400)), level)
    with pytest.raises(ValueError, match="1,500 edges"):
        viz.draw(total([Value(1.0)] * 2000), "op")


def test_total_edge_length_above_the_limit_raises():
    x = y = Value(1.0)
    for _ in range(150):
        y = y + x
    with pytest.raises(ValueError, match="5,000 columns"):
        viz.draw(y, "op")
    assert viz.draw(sum(Value(1.0) * 2 for _ in range(130)), "op").pipe(format="svg")
