import math
import random

import pytest

import nn
import viz
from autograd import Value, gradients, log, mean, sigmoid, sin, softmax, topological_order, total
from viz.analysis.gradient_graph import GradientGraph
from viz.analysis.grouping import MAX_LAYER_GROUPS, group_nodes
from viz.formatting import format_number


def make_rows(row_count, width):
    sample = random.Random(0).random
    return [[sample() for _ in range(width)] for _ in range(row_count)]


def compute_rms(values):
    return math.sqrt(sum(value.grad**2 for value in values) / len(values))


def parse_bar_value(node):
    return float(node.lines[-1].replace("−", "-"))


def test_auto_selects_the_finest_readable_level(small_graph, sigmoid_network):
    _, loss = sigmoid_network
    wide_output = nn.MLP(2, [16, 16, 1], seed=0)([1, 2])
    for root, level in [(small_graph[2], "op"), (loss, "neuron"), (wide_output, "layer")]:
        assert viz.draw(root).source == viz.draw(root, level).source


def test_neuron_gradient_is_the_sum_of_its_edge_contributions(sigmoid_network, parse_svg):
    model, loss = sigmoid_network
    loss.backward()
    svg = parse_svg(viz.draw(loss, "neuron"))
    terms = [neuron.b.grad * neuron.w[0].data for neuron in model.layers[1].neurons]
    assert svg.get_node("a0[0]").lines[:6] == [
        "a0[0]",
        "= sigmoid(w·x + b)",
        "value",
        "0.7268",
        "grad",
        format_number(sum(terms)),
    ]
    for k, term in enumerate(terms):
        assert svg.get_edge("a0[0]", f"a1[{k}]").tooltip.endswith(f"contributes {format_number(term)}")
    assert f"{len(topological_order([loss]))} values folded by neuron into {len(svg.nodes)} boxes" in svg.text


def test_batch_is_grouped_by_layer(parse_svg):
    model = nn.MLP(64, [32, 10], seed=0)
    loss = mean(nn.cross_entropy(model(x), i % 10) for i, x in enumerate(make_rows(32, 64)))
    loss.backward()
    svg = parse_svg(viz.draw(loss))
    assert len(svg.nodes) == 4
    assert "64 → 32, relu 2,080 parameters, run 32 times" in svg.get_node("layer 0").text
    assert "32 → 10, linear" in svg.get_node("layer 1").text
    for k, layer in enumerate(model.layers):
        assert parse_bar_value(svg.get_node(f"layer {k}")) == pytest.approx(compute_rms(layer.parameters()), rel=0.01)
    assert "folded by layer into 4 boxes" in svg.text


def test_bars_show_vanishing_gradients(parse_svg):
    loss = nn.MLP(4, [8] * 8 + [1], "sigmoid", seed=0)([1, 2, 3, 4])
    loss.backward()
    svg = parse_svg(viz.draw(loss))
    assert parse_bar_value(svg.get_node("layer 0")) < 1e-2 * parse_bar_value(svg.get_node("layer 7"))


def test_dead_neurons_are_counted(parse_svg):
    model = nn.MLP(1, [5, 1], seed=0)
    for neuron, bias in zip(model.layers[0].neurons, [-9, -9, 9, 9, 9]):
        neuron.b.data = bias
    loss = model(0.1) + model(0.2)
    loss.backward()
    assert "no gradient in 2 neurons" in parse_svg(viz.draw(loss, "layer")).get_node("layer 0").text


def test_recurrent_layer_has_a_separate_gradient_per_step(parse_svg):
    cell, h = nn.Neuron(1, "identity", seed=0), 1.0
    cell.w[0].data, cell.b.data = 0.1, 0.9  # so that h stays 1
    for _ in range(4):
        h = cell(h)
    h.backward()
    assert sorted(map(parse_bar_value, parse_svg(viz.draw(h, "layer")).nodes)) == pytest.approx([0.001, 0.01, 0.1, 1])


@pytest.mark.slow
def test_chain_of_100_000_nodes_is_grouped_by_depth(parse_svg):
    y = Value(0.5, "x")
    for _ in range(100_000):
        y = sin(y)
    y.backward()
    svg = parse_svg(viz.draw(y))
    assert "100,001 values folded by depth into 10 boxes" in svg.text
    assert svg.get_node("out").lines[1] == "= sin(sin(…))"
    assert parse_bar_value(svg.get_node("x")) > 0
    assert "size of several" in svg.text  # the bars' color, which no edge has
    with pytest.raises(ValueError, match="exceeds the limit"):
        viz.draw(y, "op")


def test_first_nan_is_identified_inside_a_group(parse_svg):
    y = Value(0.5, "x")
    for i in range(200):
        y = log(y - 5) if i == 100 else sin(y)
    (marked,) = [node for node in parse_svg(viz.draw(y)).nodes if "first nan" in node.text]
    assert "log(" in marked.lines[-1]


def build_regularized_loss():
    model = nn.Sequential(nn.Standardize(make_rows(9, 3)), nn.MLP(3, [4, 4, 1], seed=0))
    data_loss = mean(nn.mse(model([*map(Value, x)]), Value(1.0)) for x in make_rows(9, 3))
    return data_loss + 0.01 * total(p * p for p in model.parameters())


def build_residual_network():
    h = [1.0, 2.0, 3.0]
    for seed in range(40):
        h = [a + b for a, b in zip(h, nn.Layer(3, 3, lambda z: z * sigmoid(z), seed=seed)(h))]
    return softmax(h)[0]


def build_derivative_loss():
    x = Value(0.3, "x")
    return gradients(nn.MLP(1, [6, 6, 1], "tanh", seed=0)(x), [x])[0] ** 2


def build_random_dag():
    choose, values = random.Random(0).choice, [Value(0.1 * i) for i in range(20)]
    for _ in range(2000):
        values.append(sin(choose(values) + choose(values[-5:])))
    return total(values)


GRAPH_BUILDERS = {
    "regularized": build_regularized_loss,
    "residual": build_residual_network,
    "derivative loss": build_derivative_loss,
    "random DAG": build_random_dag,
    "ensemble": lambda: mean(nn.MLP(1, [2, 1], seed=seed)(seed) for seed in range(60)),
    "fan in": lambda: total(Value(i) for i in range(3000)),
    "fan out": lambda: total([Value(1.0)] * 3000),
    "one neuron": lambda: nn.Neuron(500, "tanh", seed=0)([0.01] * 500),
}


@pytest.mark.parametrize("name", GRAPH_BUILDERS)
def test_layer_level_partitions_any_graph_into_few_groups(name, parse_svg):
    root = GRAPH_BUILDERS[name]()
    root.backward()
    graph = GradientGraph(root)
    groups = group_nodes(graph, "layer")
    assert sorted(id(node) for group in groups for node in group.nodes) == sorted(map(id, graph.nodes))
    assert len(groups) <= MAX_LAYER_GROUPS
    svg = parse_svg(viz.draw(root))
    assert max(abs(svg.width), abs(svg.height)) < 3000
