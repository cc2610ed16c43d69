"""The memory that a graph takes, and that it is freed.

Native nodes are hidden from `gc.get_objects`, so these tests measure allocations and use weak references instead.
"""

import gc
import sys
import tracemalloc
import weakref

import pytest

import autograd as ag
from autograd import Value


class Parameter(Value):
    pass


class SlottedParameter(Value):
    __slots__ = ("owner",)


class Owner:
    """An object in a reference cycle, which a weak reference can observe."""


class Label(str):
    pass


@pytest.fixture
def get_allocated_bytes():
    """The cyclic garbage collector is disabled, so that only reference counting frees memory."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


@pytest.mark.parametrize("combine", [lambda a, b: a * b, lambda a, b: 2 - a, ag.maximum])
def test_bytes_per_binary_operation(combine, get_allocated_bytes):
    x = y = Value(1.0)
    baseline = get_allocated_bytes()
    for _ in range(5000):
        y = combine(y, x)
    y.backward()
    assert 64 < (get_allocated_bytes() - baseline) / 5000 <= (128 if ag.NATIVE else 240)


def test_a_training_loop_does_not_leak(get_allocated_bytes):
    weights = [Value(0.1), Parameter(0.2), Value(0.3, label="w")]
    square = ag.primitive(lambda x: x * x, lambda out, x: 2 * x)

    def train(step_count):
        for _ in range(step_count):
            error = ag.tanh(ag.dot(weights, [1, 2, 3])) - 0.5
            ag.total([square(error), ag.where(error > 0, error**2, 1 / (2 - error))]).backward()
            for weight in weights:
                weight.data, weight.grad = weight.data - 0.01 * weight.grad, 0.0
        return get_allocated_bytes()

    baseline = train(3000)  # fills Python's free lists
    assert train(3000) - baseline < 3000  # less than one byte per step


@pytest.mark.usefixtures("get_allocated_bytes")
@pytest.mark.parametrize("transform", [ag.grad, ag.jacobian, ag.hessian])
@pytest.mark.parametrize("detach", [False, True])
def test_a_transform_releases_its_graph(transform, detach):
    weight = Value(0.5)
    baseline = sys.getrefcount(weight)
    result = transform(lambda x: ag.sin(weight * x) ** 3, detach=detach)(1.0)
    assert (sys.getrefcount(weight) > baseline) == (not detach)
    del result
    assert sys.getrefcount(weight) == baseline


def refer_from_closure(owner):
    return ag.primitive(lambda x: x, lambda out, x: float(bool(owner)))(Value(1.0))


def refer_from_attribute(owner, cls=Parameter):
    x = cls(1.0)
    x.owner = owner
    return x


def refer_from_slot(owner):
    return refer_from_attribute(owner, SlottedParameter)


def refer_from_label(owner):
    label = Label("x")
    label.owner = owner
    return Value(1.0, label=label)


def refer_from_assigned_label(owner):
    y = Value(1.0) * 2
    y.label = owner
    return y


CONSUMERS = {
    "none": lambda x: x,
    "unary": ag.exp,
    "left": lambda x: x * 2,
    "right": lambda x: Value(2.0) - x,
    "reflected": lambda x: 2 / x,
    "function": lambda x: ag.maximum(0, x),
    "where": lambda x: ag.where(True, 1.0, x),
    "dot": lambda x: ag.dot([Value(1.0), x], [2, 3]),
}


@pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)
@pytest.mark.parametrize(
    "refer", [refer_from_closure, refer_from_attribute, refer_from_slot, refer_from_label, refer_from_assigned_label]
)
@pytest.mark.usefixtures("get_allocated_bytes")
def test_a_reference_cycle_is_collected(refer, consume):
    owner = Owner()
    owner.output = consume(consume(refer(owner)))
    reference = weakref.ref(owner)
    del owner
    assert reference() is not None
    gc.collect(0)
    assert reference() is None


def test_only_the_native_build_hides_acyclic_nodes_from_the_collector():
    x = Value(1.0, label="x")
    nodes = [x, x * 2, ag.exp(x), ag.total([x, x, x]), ag.where(True, x, 0)]
    assert {gc.is_tracked(node) for node in nodes} == {not ag.NATIVE}


CHAIN_PROGRAM = """
import gc, sys, threading
from concurrent.futures import ThreadPoolExecutor
import autograd as ag

class Parameter(ag.Value):
    def __init__(self, data, previous):
        super().__init__(data)
        self.previous = previous

increment = ag.primitive(lambda y: y + 1.0, lambda out, y: 1.0)

def run_chain():
    baseline = sys.getallocatedblocks()
    x = y = ag.Value(0.0)
    for _ in range({length}):
        y = {step}
    y.backward()
    assert y.data == {length}
    assert x.grad == {gradient}
    assert sys.getallocatedblocks() - baseline > {length} / 2
    del y
    return sys.getallocatedblocks() - baseline

gc.disable()
threading.stack_size({stack_size})
print(ThreadPoolExecutor().submit(run_chain).result())
"""

# Python 3.13 needs more stack to free any deep structure, even nested lists.
STACK_SIZE = 2048 * 1024 if sys.version_info[:2] == (3, 13) else 256 * 1024


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "length", "gradient"),
    [
        ("y + 1.0", 5_000_000, 1),
        ("ag.total([y, 0.5, 0.5])", 100_000, 1),
        ("ag.where(True, y + 1.0, x)", 100_000, 1),
        ("increment(y)", 100_000, 1),
        ("y + Parameter(1.0, None)", 100_000, 1),
        ("Parameter(y.data, y) + 1.0", 100_000, 0),
    ],
)
def test_a_deep_chain_is_differentiated_and_freed_on_a_small_stack(step, length, gradient, run_program):
    source = CHAIN_PROGRAM.format(step=step, length=length, gradient=gradient, stack_size=STACK_SIZE)
    assert int(run_program(source)) < 10_000  # the blocks that remain are in Python's free lists
