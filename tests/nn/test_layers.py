import random
from array import array
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import Value


def test_neuron_creates_three_nodes():
    neuron = nn.Neuron(2, "tanh")
    out = neuron([1, 2])
    assert [node.op.name for node in autograd.topological_order([out]) if node.op] == ["dot", "add", "tanh"]
    assert neuron.activation is autograd.tanh
    assert nn.Neuron(2, "identity")([1, 2]).op.name == "add"


def test_parameters_are_in_creation_order():
    model = nn.MLP(2, [2, 1])
    leaves = [node for node in autograd.topological_order([model([1, 2])]) if node.op is None]
    assert list(map(id, leaves)) == list(map(id, model.parameters()))


def test_labels_include_layer_neuron_and_input_indices():
    assert [p.label for p in nn.Neuron(2).parameters()] == ["w[0]", "w[1]", "b"]
    assert [p.label for p in nn.MLP(1, [1, 2]).parameters()] == [
        *("w0[0][0]", "b0[0]"),
        *("w1[0][0]", "b1[0]", "w1[1][0]", "b1[1]"),
    ]


def test_output_shapes():
    assert isinstance(nn.MLP(1, [2, 1])(0.5), Value)
    assert isinstance(nn.Layer(2, 1)([1, 2]), list)
    assert len(nn.MLP(3, [1, 2])([1, 2, 3])) == 2


@pytest.mark.parametrize(
    "row",
    [
        (1, 2),
        [True, Fraction(2)],
        range(1, 3),
        array("f", [1, 2]),
        np.array([1, 2], np.uint8),
        [np.float32(1), np.int64(2)],
        np.array([Value(1), Value(2)]),
        pd.DataFrame({"a": [1], "b": [2.0]}).iloc[0],
    ],
)
def test_all_row_types_give_the_same_output(row):
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    assert model(row).data == model([1.0, 2.0]).data


@pytest.mark.parametrize("x", [2, np.float32(2), np.array(2.0), Value(2)])
def test_scalar_input_has_width_one(x):
    neuron = nn.Neuron(1, "tanh", seed=0)
    assert neuron(x).data == neuron([2.0]).data


@pytest.mark.parametrize("model", [nn.Neuron(3), nn.Layer(3, 2), nn.MLP(3, [2, 1]), nn.Standardize([[1, 2, 3]])])
@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (1.0, ValueError, "takes 3 .* given 1"),
        ([1] * 5, ValueError, "takes 3 .* given 5"),
        ([1, "2", 3], TypeError, "column 1, should be a number, but is str '2'"),
        ([1, 2, None], ValueError, "column 2, .* missing"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), ValueError, "column 1, .* missing"),
        ([1, 2, 3j], TypeError, "complex"),
        (np.ones((3, 3)), TypeError, "one flat sample"),
        ("123", TypeError, "str"),
        ({1, 2, 3}, TypeError, "set"),
        ({0: 1, 1: 2, 2: 3}, TypeError, "dict"),
    ],
)
def test_invalid_inputs_raise(model, x, error, message):
    with pytest.raises(error, match=message):
        model(x)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: nn.Neuron(0), ValueError, "n_in should be at least 1"),
        (lambda: nn.Layer(2, 1.5), TypeError, "n_out should be an integer"),
        (lambda: nn.MLP(2, 3), TypeError, "sizes should list"),
        (lambda: nn.MLP(2, []), ValueError, "sizes is empty"),
        (lambda: nn.MLP(2, [1], "ReLu"), ValueError, "Unknown activation 'ReLu'.* relu"),
        (lambda: nn.MLP(2, [3], output="softmax"), ValueError, "cross_entropy"),
        (lambda: nn.Neuron(2, seed=0.5), TypeError, "seed"),
        (lambda: nn.Sequential([nn.Neuron(1)]), TypeError, "one per argument"),
    ],
)
def test_invalid_arguments_raise(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_seed_determines_initial_weights():
    def sample_weights(seed):
        return [p.data for p in nn.MLP(3, [3, 3], seed=seed).parameters()]

    rng_state = random.getstate()
    assert sample_weights(0) == sample_weights(np.int64(0)) != sample_weights(1)
    assert len(set(sample_weights(0))) == 24
    assert random.getstate() == rng_state
    first = sample_weights(None)
    assert sample_weights(None) != first
    random.setstate(rng_state)
    assert sample_weights(None) == first


@pytest.mark.parametrize(("activation", "variance"), [("relu", 2 / 100), (autograd.gelu, 2 / 100), ("tanh", 2 / 150)])
def test_weights_are_he_or_glorot(activation, variance):
    state = nn.Layer(100, 50, activation, seed=0).state_dict()
    assert np.var(state["weight"]) == pytest.approx(variance, rel=0.05)
    assert 0 < np.abs(state["bias"]).max() <= 0.1


def test_layer_calls_a_neuron_subclass():
    class Doubling(nn.Neuron):
        def __call__(self, x):
            return 2 * super().__call__(x)

    layer = nn.Layer(1, 1)
    layer.neurons[0] = Doubling(1, "identity", seed=0)
    assert layer(3)[0].data == 2 * nn.Neuron(1, "identity", seed=0)(3).data


def test_sequential_chains_modules_and_functions():
    layer = nn.Layer(2, 3, lambda z: z * z, seed=0)
    model = nn.Sequential(layer, autograd.total)
    assert model([1, 2]).data == sum(y.data for y in layer([1, 2]))
    assert (len(model), model[0]) == (2, layer)


@pytest.mark.parametrize(
    "function", [autograd.relu, autograd.cos, autograd.log, abs, Value.tanh, partial(autograd.leaky_relu, slope=0.5)]
)
def test_sequential_applies_scalar_functions_elementwise(function, jit):
    layer = nn.Layer(2, 3, "exp", seed=0)
    expected = [function(output).data for output in layer([1, 2])]
    assert nn.predict(nn.Sequential(layer, function), [[1, 2]] * 9, jit=jit) == [pytest.approx(expected)] * 9


def test_slice_of_sequential_shares_its_modules():
    model = nn.Sequential(nn.Layer(2, 3), autograd.relu, nn.Layer(3, 1))
    assert (type(model[:2]), model[:2].modules, len(model[5:])) == (nn.Sequential, model.modules[:2], 0)
    assert model[2:](model[:2]([1, 2]))[0].data == model([1, 2])[0].data


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Neuron(2, nonlin=False), 'activation="identity"'),
        (lambda: nn.Neuron(2, False), 'activation="identity"'),
        (lambda: nn.Layer(2, 3, nonlin=True), 'activation="relu"'),
        (lambda: nn.Layer(nin=2, nout=3), "n_in.*n_out"),
        (lambda: nn.MLP(2, nouts=[3]), "sizes"),
    ],
)
def test_micrograd_keywords_get_a_hint(build, message):
    with pytest.raises(TypeError, match=message):
        build()
