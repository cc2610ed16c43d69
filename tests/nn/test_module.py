import copy
import math
import pickle
from collections import deque

import numpy as np
import pytest

import nn
from autograd import Value


class Container(nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def get_ids(values):
    return [id(value) for value in values]


def test_parameters_are_found_in_all_containers_in_order_without_duplicates():
    a, b, c, d, e, f, g = values = [Value(1.0) for _ in range(7)]
    model = Container(
        a=a, rows=[[b], (c, a)], table={"k": d}, inner=Container(e=e), array=np.array([f]), queue=deque([g, 2.0])
    )
    assert get_ids(model.parameters()) == get_ids(values)
    names = ["a", "rows.0.0", "rows.1.0", "table.k", "inner.e", "array.0", "queue.0"]
    assert [name for name, _ in model.named_parameters()] == names
    assert get_ids(value for _, value in model.named_parameters()) == get_ids(values)


def test_results_and_data_are_not_parameters():
    w = Value(1.0)
    model = Container(last=w * 2, mixed=[w * 3, w], text="abc", data=np.ones(3), cls=np.ndarray, empty=[])
    assert get_ids(model.parameters()) == [id(w)]
    assert model.state_dict() == {"mixed.1": 1.0}


def test_attributes_with_a_leading_underscore_are_searched():
    model = Container(_gain=Value(2.0), _layers=[nn.Layer(1, 1)], _name="a")
    model._layers[0].neurons[0]._scale = Value(3.0)
    assert len(model.parameters()) == 4
    assert list(model.state_dict()) == ["_gain", "_layers.0.weight", "_layers.0.bias", "_layers.0.neurons.0._scale"]


def test_slots_are_searched_for_parameters():
    class Slotted(nn.Module):
        __slots__ = ("unset", "w")

    model = Slotted()
    model.w = Value(3.0)
    assert model.state_dict() == {"w": 3.0}


def test_reference_cycles_terminate():
    model = Container(items=[Value(1.0)])
    model.items.append(model.items)
    model.child = Container(owner=model, w=Value(2.0))
    assert model.state_dict() == {"items.0": 1.0, "child.w": 2.0}
    assert "child" in repr(model)


def test_parameters_reflect_model_mutation():
    model = nn.MLP(2, [2])
    model.parameters().clear()
    model.layers[0].neurons[0].w[0] = replacement = Value(7.0)
    assert model.parameters()[0] is replacement


def test_zero_grad():
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    model([1, 2]).backward()
    assert all(p.grad for p in model.parameters())
    model.zero_grad()
    assert not any(p.grad for p in model.parameters())


def test_repr_summarises():
    model = Container(scale=Value(1.0), table=[[Value(0.0), Value(0.0)]], net=nn.MLP(2, [3], output="tanh"))
    assert repr(model).splitlines() == [
        "Container(",
        "  scale: 1 parameter",
        "  table: 2 parameters",
        "  net: MLP(",
        "    layers.0: Layer(2, 3, activation='tanh')",
        "  )",
        ")",
    ]


def test_missing_call_method_raises():
    with pytest.raises(NotImplementedError, match="Container must define __call__"):
        Container()(1.0)


def test_state_has_the_layout_of_torch_linear():
    model = nn.MLP(2, [3, 1], seed=0)
    state = model.state_dict()
    shapes = {"layers.0.weight": (3, 2), "layers.0.bias": (3,), "layers.1.weight": (1, 3), "layers.1.bias": (1,)}
    assert {key: np.shape(values) for key, values in state.items()} == shapes
    assert state["layers.0.weight"][2][1] == model.layers[0].neurons[2].w[1].data


def test_load_state_dict_accepts_arrays_and_updates_in_place():
    source, model = nn.MLP(2, [3, 1], seed=0), nn.MLP(2, [3, 1], seed=1)
    before = model.parameters()
    model.load_state_dict({key: np.array(values) for key, values in source.state_dict().items()})
    assert model.state_dict() == source.state_dict()
    assert get_ids(model.parameters()) == get_ids(before)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"layers.1.bias": [1.0, 2.0]}, ValueError, r"layers.1.bias should be a list of 1 items, but has 2"),
        ({"layers.1.bias": 1.0}, ValueError, "should be a list"),
        ({"layers.1.bias": [[1.0]]}, ValueError, r"bias\[0\] should be a scalar"),
        ({"layers.1.weight": [[1.0, "2", 3.0]]}, TypeError, r"weight\[0\]\[1\] should be a number"),
        ({"layers.1.bias": [None]}, ValueError, "missing"),
        ({"extra": 1.0}, ValueError, "unexpected keys.*extra"),
    ],
)
def test_mismatched_state_changes_nothing(change, error, message):
    model = nn.MLP(2, [3, 1], seed=0)
    before = model.state_dict()
    with pytest.raises(error, match=message):
        model.load_state_dict(nn.MLP(2, [3, 1], seed=1).state_dict() | change)
    assert model.state_dict() == before


def test_missing_keys_are_reported():
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        nn.Neuron(1).load_state_dict({"w": [1.0]})


def test_shared_parameter_rejects_conflicting_values():
    w = Value(1.0)
    model = Container(a=w, b=w)
    with pytest.raises(ValueError, match="shares a parameter"):
        model.load_state_dict({"a": 2.0, "b": 3.0})
    assert w.data == 1.0
    model.load_state_dict({"a": float("nan"), "b": float("nan")})
    assert math.isnan(w.data)


def test_duplicate_state_keys_are_rejected():
    with pytest.raises(ValueError, match="both called"):
        Container(table={1: Value(1.0), "1": Value(2.0)}).state_dict()


def test_buffers_are_saved_but_not_trained():
    class Shift(Container):
        buffers = ("offset", "table")

    model = Shift(offset=2, table=[[1.0], [2.0]])
    assert model.parameters() == []
    model.state_dict()["table"][0][0] = 9.0
    assert model.state_dict() == {"offset": 2.0, "table": [[1.0], [2.0]]}
    model.load_state_dict({"offset": 3.0, "table": [[4.0], [5.0]]})
    assert (model.offset, model.table) == (3.0, [[4.0], [5.0]])


def test_a_learned_activation_is_part_of_the_state():
    class LearnedSlope(Container):
        def __call__(self, x):
            return x.leaky_relu(self.slope)

    layer = nn.Layer(1, 2, LearnedSlope(slope=Value(0.25)))
    assert len(layer.parameters()) == 5
    assert layer.state_dict()["activations.0.slope"] == 0.25


def test_parameters_added_to_a_layers_neuron_are_part_of_the_state():
    layer = nn.Layer(1, 2)
    layer.neurons[1].gain = Value(4.0)
    assert layer.state_dict()["neurons.1.gain"] == 4.0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("activation", ["identity", "relu", "leaky_relu", "gelu", "tanh"])
def test_copies_are_equal_and_independent(clone, activation):
    model = nn.Sequential(nn.Standardize([[0, 1], [2, 5]]), nn.MLP(2, [3, 1], activation, seed=0))
    copied = clone(model)
    assert copied([1, 2]).data == model([1, 2]).data
    copied([1, 2]).backward()
    assert any(p.grad for p in copied.parameters())
    assert not any(p.grad for p in model.parameters())
