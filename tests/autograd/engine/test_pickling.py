import copy
import io
import pickle
from functools import partial

import pytest

import autograd as ag
from autograd import Value, topological_order

COPIERS = [copy.deepcopy, lambda obj: pickle.loads(pickle.dumps(obj))]


class Parameter(Value):
    pass


class SlottedParameter(Value):
    __slots__ = ("frozen", "unassigned")


class SlottedParameterWithDict(SlottedParameter):
    pass


class ParameterWithInit(Value):
    def __init__(self, data, *, label, frozen):
        super().__init__(data, label)
        self.frozen = frozen


class ParameterWithNew(Value):
    def __new__(cls, data, label):
        return super().__new__(cls)


class ParameterWithSetstate(Value):
    def __setstate__(self, state):
        vars(self).update(state)


def build_chain(x, length):
    y = x
    for _ in range(length - 1):
        y = y + x
    return y


@pytest.mark.parametrize("duplicate", COPIERS)
def test_a_copy_is_a_separate_graph_with_the_same_derivatives(duplicate):
    x = Value(2.0, label="x")
    u = 3 * x
    y = ag.dot([u, 1], [u, u]) + ag.where(x > 0, x.relu(), ag.log(-x))
    x.data, x.grad = 10.0, 1.0
    y2, x2 = duplicate((y, x))
    y2.backward()
    (first,) = ag.gradients(y2, [x2])
    assert (y2.data, x2.data, x2.label, x2.grad, x.grad) == (44, 10, "x", 41, 1)
    assert (first.data, ag.gradients(first, [x2])[0].data) == (40, 18)
    assert [node.op for node in topological_order([y2])] == [node.op for node in topological_order([y])]


@pytest.mark.parametrize("duplicate", COPIERS)
def test_a_copy_and_its_original_can_be_operands_of_one_node(duplicate):
    x = Value(2.0)
    y = x * x * x
    x2, y2 = duplicate((x, y))
    (y * y2).backward()
    assert x.grad == x2.grad == 96


@pytest.mark.parametrize("duplicate", COPIERS)
@pytest.mark.parametrize("step", [1, -1])
def test_every_node_of_a_deep_graph_in_either_order(duplicate, step):
    nodes = duplicate(topological_order([build_chain(Value(1.0), 3000)])[::step])[::step]
    nodes[-1].backward()
    assert nodes[0].grad == 3000


@pytest.mark.slow
def test_a_chain_of_a_million_nodes():
    x = Value(1.0)
    y = build_chain(x, 1_000_000)
    y.backward()
    assert x.grad == 1e6
    saved = pickle.dumps((y, x))
    del y
    y, x = pickle.loads(saved)
    y.backward()
    assert x.grad == 2e6


def test_a_live_pickler_does_not_affect_the_next():
    y = build_chain(Value(1.0), 3000)
    first = pickle.Pickler(io.BytesIO())
    first.dump(y)
    assert pickle.loads(pickle.dumps(y)).data == copy.deepcopy(y).data == 3000


def test_a_shallow_copy_shares_its_operands():
    x = Value(3.0)
    copy.copy(x * x).backward()
    assert x.grad == 6


@pytest.mark.parametrize("duplicate", [*COPIERS, copy.copy])
@pytest.mark.parametrize(
    "cls",
    [
        Parameter,
        SlottedParameter,
        SlottedParameterWithDict,
        partial(ParameterWithInit, frozen=False),
        ParameterWithNew,
        ParameterWithSetstate,
    ],
)
def test_a_subclass_keeps_its_attributes(cls, duplicate):
    original = cls(2.0, label="p")
    original.frozen, original.grad = True, 1.0
    restored = duplicate(original)
    (restored * 3).backward()
    assert (type(restored), restored.data, restored.label, restored.frozen) == (type(original), 2, "p", True)
    assert (restored.grad, original.grad) == (4, 1)


@pytest.mark.parametrize("duplicate", COPIERS)
def test_an_attribute_may_refer_to_a_consumer_of_its_value(duplicate):
    x = Parameter(3.0)
    x.square = x * x
    x = duplicate(x)
    x.square.backward()
    assert (type(x.square), x.grad) == (Value, 6)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copying_inside_a_transform_keeps_the_gradient(duplicate):
    def f(x):
        return duplicate(x) * duplicate(x * x)

    assert (ag.grad(f)(2.0), ag.grad(ag.grad(f))(2.0)) == (12, 12)
    assert ag.grad(lambda x: ag.grad(lambda y: duplicate(x) * y)(1.0))(2.0) == 1


def test_pickling_an_argument_inside_a_transform_raises():
    with pytest.raises(pickle.PicklingError, match="inside a transform"):
        ag.grad(lambda x: pickle.loads(pickle.dumps(x)))(1.0)


def test_an_operation_outside_the_table_keeps_its_options():
    op = ag.Operation("rectifier", abs, (None,), zero_slope=ag.ZeroSlope.BLOCKS)
    assert pickle.loads(pickle.dumps(op)).zero_slope is copy.copy(op).zero_slope is ag.ZeroSlope.BLOCKS
