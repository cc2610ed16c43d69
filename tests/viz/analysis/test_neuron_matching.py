import pytest

import nn
import viz
from autograd import Value, dot, sin, tanh, topological_order, total
from viz.analysis.neuron_matching import match_neurons


@pytest.mark.parametrize("order", [1, -1], ids=["dot(w, x)", "dot(x, w)"])
@pytest.mark.parametrize("row_count", [1, 2, 5])
def test_custom_layer_is_matched(order, row_count):
    weights, biases = [[Value(0.1 * k), Value(0.5)] for k in range(3)], [Value(0.0) for _ in range(3)]
    xs = [[Value(0.2 * row), Value(1.0)] for row in range(row_count)]
    root = total(tanh(b + dot(*(w, x)[::order])) for x in xs for w, b in zip(weights, biases))
    applications = match_neurons(topological_order([root]))
    assert len({application.layer for application in applications}) == 1
    assert [(a.index, a.activation) for a in applications] == [(k, "tanh") for k in range(3)] * row_count
    assert all(application.weights[0] is weights[application.index][0] for application in applications)


def test_other_dot_products_are_not_matched():
    w = [Value(1.0), Value(2.0)]
    hidden = [sin(x) for x in w]
    assert not match_neurons(topological_order([dot(w, w) + dot(hidden, hidden[::-1]) + dot([1, 2], hidden)]))


def test_neuron_names_use_the_model_indices(parse_svg):
    assert parse_svg(viz.draw(nn.MLP(1, [1, 3], "tanh", seed=0)(0.5)[2] * 2, "neuron")).get_node("z1[2]")
