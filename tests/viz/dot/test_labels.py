"""`draw` displays labels with special characters literally. The other functions have this test in their own modules."""

import graphviz
import pytest

import nn
import viz
from autograd import Value, exp, log, primitive, sin


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_label_is_literal_in_nodes_formulas_and_tooltips(label, level, parse_svg):
    root = exp(Value(1.0, label))
    root.backward()
    svg = parse_svg(viz.draw(root, level))
    assert svg.get_node(label).tooltip.startswith(f"{label}\n")
    assert svg.get_node("out").lines[1] == f"= exp({label})"
    assert svg.edges[0].tooltip.startswith(f"{label} → out")


def test_label_is_literal_in_a_neuron_group(label, parse_svg):
    neuron = nn.Neuron(1, "tanh", seed=0)
    root = neuron(0.5)
    root.label = neuron.w[0].label = label
    assert f"\n{label} = " in parse_svg(viz.draw(root, "neuron")).get_node(label).tooltip


def test_label_is_literal_in_the_nonfinite_warning_of_a_group(label, parse_svg):
    y = log(Value(-1.0, label))
    for _ in range(100):
        y = sin(y)
    assert f"= log({label})" in parse_svg(viz.draw(y)).text


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_operation_name_is_literal(label, level, parse_svg):
    double = primitive(lambda x: 2 * x, lambda out, x: 2.0, name=label)
    root = sum(nn.Layer(1, 2, double, seed=0)([0.5]))
    assert label in parse_svg(viz.draw(root, level)).text


def test_label_is_literal_in_saved_files(label, parse_svg, tmp_path):
    digraph = viz.draw(exp(Value(1.0, label)))
    for suffix in ("svg", "dot", "png", "pdf"):
        viz.save(digraph, tmp_path / f"z.{suffix}")
    assert parse_svg(tmp_path / "z.svg").get_node(label)
    assert graphviz.Source.from_file(tmp_path / "z.dot").source == digraph.source
