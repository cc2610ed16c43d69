import copy
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import autograd as ag
from autograd import Value, backpropagate, topological_order


def test_leaves_accumulate_and_inner_nodes_hold_the_latest_pass():
    x = Value(2.0)
    square = x * x
    cube = square * x
    cube.backward()
    cube.backward()
    assert (x.grad, square.grad, cube.grad) == (24.0, 2.0, 1.0)
    x.grad = 0
    cube.backward()
    assert x.grad == 12.0


def test_two_roots():
    x = Value(1.0)
    h = 2 * x
    (3 * h).backward()
    (5 * h).backward()
    assert (x.grad, h.grad) == (16.0, 5.0)


def test_a_leaf_as_the_root():
    x = Value(1.0)
    x.backward()
    x.backward()
    assert x.grad == 2.0


def test_a_branch_not_taken_holds_no_stale_gradient():
    x = Value(-1.0)
    unused = x * 2
    unused.backward()
    ag.where(x > 0, unused, x).backward()
    assert unused.grad == 0.0


@pytest.mark.parametrize("f", [lambda x: x * x * x, lambda x: ag.dot([x, x], [x * x, 0]), lambda x: x**3])
def test_assigning_data_afterwards_changes_no_derivative(f):
    x = Value(3.0)
    y = f(x)
    x.data = 10
    y.backward()
    (first,) = ag.gradients(y, [x])
    x.data = -1
    (second,) = ag.gradients(first, [x])
    assert (y.data, x.grad, first.data, second.data) == (27, 27, 27, 18)


def test_assigning_data_afterwards_changes_no_piecewise_derivative():
    x = Value(3.0)
    y = ag.maximum(x, 0) + abs(x) + ag.clip(x, 0, 5) + ag.leaky_relu(x)
    x.data = -3
    y.backward()
    assert x.grad == ag.gradients(y, [x])[0].data == 4


def test_topological_order_lists_each_node_once_after_its_operands():
    x = Value(1.0)
    u = 3 * x
    y = ag.total([u * u, u, 2.0])
    assert [node.op and node.op.name for node in topological_order([y, u, 1.0])] == [None, "mul", "mul", "total"]


def test_backpropagate_returns_only_reached_nodes_and_changes_no_grad():
    x, unused = Value(2.0), Value(5.0)
    y = ag.where(True, x * x, unused)
    gradients = backpropagate(topological_order([y]), {y: 0.5})
    assert (gradients[x], unused in gradients, x.grad) == (2.0, False, 0.0)


def test_a_wide_graph():
    xs = [Value(i) for i in range(50_000)]
    ag.total(x * x for x in xs).backward()
    assert all(x.grad == 2 * x.data for x in xs)


def test_shared_nodes_are_visited_once():
    x = y = Value(1.0)
    for _ in range(500):
        y = y + y
    y.backward()
    assert x.grad == ag.gradients(y, [x])[0].data == 2.0**500


@pytest.fixture
def map_in_threads():
    """`map` on eight threads, with a short switch interval."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        yield lambda f, items: list(pool.map(f, items))
    sys.setswitchinterval(interval)


def test_independent_graphs_in_parallel_threads(map_in_threads):
    def differentiate(point):
        x = y = Value(point)
        for _ in range(200):
            y = ag.sin(y) / 2 + x
        x2, y2 = pickle.loads(pickle.dumps(copy.deepcopy((x, y))))
        y.backward()
        y2.backward()
        # Reading .grad raises during tracing, but only in the thread that traces.
        return x.grad, x2.grad, ag.gradients(y, [x])[0].data, ag.jit(ag.grad(ag.sin))(point)

    assert map_in_threads(differentiate, range(16)) == list(map(differentiate, range(16)))


def test_threads_that_share_a_value(map_in_threads):
    shared = Value(0.5)

    def f(x):
        y = x
        for _ in range(300):
            y = ag.sin(y) * shared + x
        return y

    def differentiate(point):
        x = Value(point)
        f(x).backward()
        return x.grad, ag.grad(f, detach=True)(point), ag.hessian(f, detach=True)(point)

    expected, expected_shared = list(map(differentiate, range(16))), shared.grad
    shared.grad = 0.0
    assert map_in_threads(differentiate, range(16)) == expected
    assert shared.grad == pytest.approx(expected_shared)


def test_concurrent_passes_over_shared_inner_nodes(map_in_threads):
    barrier = Barrier(8, timeout=60)

    def wait_for_all_passes(out, x):
        barrier.wait()
        return 1.0

    x = Value(3.0)
    square = x * x
    shared = ag.primitive(float, wait_for_all_passes)(square) * square + square

    def differentiate(scale):
        y = scale * shared
        gradients = backpropagate(topological_order([y]), {y: 1.0})
        y.backward()
        return gradients[square], gradients[x]

    assert map_in_threads(differentiate, range(8)) == [(19 * scale, 114 * scale) for scale in range(8)]
    assert x.grad == 114 * sum(range(8))


def test_a_nested_pass_over_inner_nodes_of_the_outer_pass():
    x = Value(3.0)
    square = x * x
    cube = square * x

    def run_nested_pass(out, operand):
        return backpropagate(topological_order([cube]), {cube: 1.0})[x]

    # The nested pass runs when `square` has received only part of its gradient.
    (ag.primitive(float, run_nested_pass)(cube) + square).backward()
    assert (cube.grad, square.grad, x.grad) == (27, 27 * 3 + 1, 27 * 27 + 6)


def test_a_nested_backward_accumulates_in_the_same_leaves():
    x = Value(3.0)
    square = x * x

    def run_nested_pass(out, operand):
        (10 * square).backward()
        return 1.0

    (ag.primitive(float, run_nested_pass)(square) + square).backward()
    assert (square.grad, x.grad) == (2, 60 + 12)


@pytest.mark.parametrize("error_type", [ValueError, KeyboardInterrupt])
def test_a_pass_after_an_exception(error_type):
    errors = [error_type()]

    def raise_once(out, operand):
        if errors:
            raise errors.pop()
        return 1.0

    x = Value(3.0)
    square = x * x
    y = ag.primitive(float, raise_once)(square) + square
    with pytest.raises(error_type):
        y.backward()
    assert (x.grad, square.grad) == (0, 0)
    square.backward()
    y.backward()
    assert (x.grad, square.grad) == (6 + 12, 2)


@pytest.mark.slow
def test_every_run_gives_the_same_bits(run_program):
    program = """
import autograd as ag
def f(p):
    return ag.total(ag.where(a > b, ag.sin(a * b), a / b) for a in p.values() for b in p.values())
point = {f"x{i}": 1.1**i for i in range(12)}
print(ag.grad(f)(point), ag.hessian(f)(point))
"""
    environments = [os.environ | {"PYTHONHASHSEED": seed} for seed in "123"]
    assert len({run_program(program, env=environment) for environment in environments}) == 1
