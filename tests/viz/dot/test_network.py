import math

import pytest

import nn
import viz
from autograd import softmax
from viz.dot import style


def test_every_neuron_and_weight_is_drawn_in_order(sigmoid_network, parse_svg):
    model, _ = sigmoid_network
    model.layers[1].neurons[2].w[0].data = -0.5
    svg = parse_svg(viz.draw_network(model))
    edges = {edge.tooltip: edge.stroke for edge in svg.edges}
    assert len(edges) == 18
    assert edges["w1[2][0] = −0.5"]["stroke"] == style.NEGATIVE
    assert edges["w0[2][0] = 0.96"]["stroke"] == style.POSITIVE
    assert float(edges["w0[2][0] = 0.96"]["stroke-width"]) > float(edges["w1[2][1] = 0.02"]["stroke-width"])
    for column in (["x[0]", "x[1]", "x[2]"], ["0.23", "0.89", "0.08"]):
        y_coordinates = [float(svg.get_node(name).first_text_attributes["y"]) for name in column]
        assert y_coordinates == sorted(y_coordinates)
    assert "3 × sigmoid" in svg.get_node("layer 0").text


def test_equal_weights_have_equal_width_in_every_layer(parse_svg):
    model = nn.MLP(2, [8, 8, 1], seed=0)
    for parameter in model.parameters():
        parameter.data = 0.5
    assert len({edge.stroke["stroke-width"] for edge in parse_svg(viz.draw_network(model)).edges}) == 1


def test_wide_layers_are_truncated(parse_svg):
    svg = parse_svg(viz.draw_network(nn.MLP(784, [128, 10], seed=0)))
    assert len(svg.edges) == 200
    assert svg.get_node("774").text == "774 more"
    assert svg.get_node("x[783]")


def test_small_network_has_weight_labels(parse_svg):
    neuron = nn.Neuron(2, seed=0)
    neuron.w[0].data, neuron.w[1].data = 1.25, math.nan
    svg = parse_svg(viz.draw_network(neuron))
    assert svg.get_node("1.25")
    assert svg.get_node("nan").first_text_attributes["fill"] == style.NONFINITE


def test_components_without_neurons_are_listed_in_the_caption(parse_svg):
    model = nn.Sequential(nn.Standardize([[0, 1], [1, 3]]), nn.Layer(2, 3, seed=0), softmax)
    assert "Not drawn: Standardize, softmax." in parse_svg(viz.draw_network(model)).text


def test_custom_module_is_drawn_in_attribute_order(parse_svg):
    class TwoBranches(nn.Module):
        def __init__(self):
            self.branches = {"left": nn.Layer(4, 2, seed=0), "right": nn.Layer(5, 3, seed=0)}
            self.self_reference = self

    svg = parse_svg(viz.draw_network(TwoBranches()))
    assert len(svg.edges) == 4 * 2 + 5 * 3
    assert "in the order in which the model holds them" in svg.text


def test_labels_are_literal(label, parse_svg):
    def activation(x):
        return x

    activation.__name__ = label
    neuron = nn.Neuron(1, activation, seed=0)
    neuron.w[0].label = label
    svg = parse_svg(viz.draw_network(neuron))
    assert svg.get_node("layer 0").lines[1] == f"1 × {label}"
    assert svg.edges[0].tooltip.startswith(f"{label} = ")


def test_invalid_model_or_too_many_layers_raises(small_graph):
    with pytest.raises(TypeError, match=r"got Value.*viz\.draw"):
        viz.draw_network(small_graph[2])
    with pytest.raises(ValueError, match="at most 100 layers"):
        viz.draw_network(nn.MLP(1, [1] * 101, seed=0))
