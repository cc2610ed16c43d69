"""The native build against the interpreted one, which is what a process started in the checkout imports."""

import pickle
from pathlib import Path

import pytest

import autograd as ag
from autograd import Value

CHECKOUT = Path(__file__).parents[3]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ag.NATIVE, reason="needs both builds")]

TABLE_PROGRAM = """
import itertools, math
import autograd as ag

print(ag.NATIVE)
points = [0.0, -0.0, 0.1, -0.7, 1.0, 2.0, 1e-310, 1e308, math.inf, -math.inf, math.nan]
for name, op in ag.OPERATIONS.items():
    operand_count = 4 if op.variadic else len(op.partials)
    for point in itertools.product(points if operand_count < 3 else points[2:5], repeat=operand_count):
        xs = [ag.Value(x) for x in point]
        y = op(*xs)
        (0.3 * y + y / 7 - y * y).backward()
        print(name, point, y.data, [x.grad for x in xs], ag.gradients(y, xs, detach=True))
for a, b in itertools.product(points, repeat=2):
    x = ag.Value(a)
    print([y.data for y in (x + b, b - x, x * b, x / b, b / x, x**b, x % b, x // b)], x < b, x == b, bool(x))
"""

PICKLE_PROGRAM = """
import pickle, sys
import autograd as ag

assert not ag.NATIVE
x, y = pickle.load(sys.stdin.buffer)
y.backward()
pickle.dump((x, 2 * y), sys.stdout.buffer)
"""


def test_both_builds_give_the_same_bits(run_program):
    native_flag, *native = run_program(TABLE_PROGRAM).splitlines()
    interpreted_flag, *interpreted = run_program(TABLE_PROGRAM, CHECKOUT).splitlines()
    assert (native_flag, interpreted_flag) == (b"True", b"False")
    assert native == interpreted


def test_each_build_reads_the_pickles_of_the_other(run_program):
    x = Value(2.0, label="x")
    square = ag.primitive(pow, None, None, name="power")(x, 2)
    y = ag.dot([x, 3], [x, x]) + ag.where(x > 0, x.relu(), 1 / x) + square
    x, y = pickle.loads(run_program(PICKLE_PROGRAM, CHECKOUT, input=pickle.dumps((x, y))))
    assert (x.label, x.grad, y.data) == ("x", 8, 32)
    y.backward()
    assert x.grad == 24
