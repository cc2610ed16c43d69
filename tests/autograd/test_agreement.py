"""Reverse mode, forward mode, finite differences, jit and vmap must all agree."""

import copy
import math
import random
from itertools import product
from math import inf, nan

import numpy as np
import pytest

import autograd as ag
from autograd import OPERATIONS, TracingError, Value, grad, hessian, jacobian, jit, jvp, value_and_grad, vmap

SPECIAL_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    -3.0,
    0.7,
    -1.9,
    40.0,
    -800.0,
    800.0,
    5e-324,
    1e200,
    -1e200,
    inf,
    -inf,
    nan,
]

# Each takes three earlier nodes. The smooth operations are defined everywhere and keep magnitudes moderate.
SMOOTH = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - 0.5 * b,
    lambda a, b, c: a * ag.tanh(b),
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: (1 + a**2) ** ag.sin(b),
    lambda a, b, c: ag.exp(-ag.softplus(a)) + ag.cos(b),
    lambda a, b, c: ag.log(ag.hypot(a, 1)) * ag.sigmoid(b),
    lambda a, b, c: ag.atan2(a, 2 + ag.erf(b)),
    lambda a, b, c: ag.gelu(a) - ag.silu(b),
    lambda a, b, c: ag.asinh(ag.dot([a, b, 2], [c, a, b])),
    lambda a, b, c: ag.mean([a, b, c, 1]),
    lambda a, b, c: ag.logsumexp([a, b, c]),
    lambda a, b, c: ag.softmax([a, b, c])[1],
    lambda a, b, c: ag.where(a > 0.1, b, ag.sqrt(0.2 - a) * c),
]
# These round identically in every mode, so even ties and signed zeros must match.
NONSMOOTH = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: a * b,
    lambda a, b, c: a / b,
    lambda a, b, c: -a,
    lambda a, b, c: ag.sqrt(a),
    lambda a, b, c: ag.relu(a),
    lambda a, b, c: abs(a),
    lambda a, b, c: ag.maximum(a, b),
    lambda a, b, c: ag.minimum(a, 0),
    lambda a, b, c: ag.clip(a, b, c),
    lambda a, b, c: ag.where(a > 0, b, c),
    lambda a, b, c: ag.where((a < b) & (c != 0), a, 1),
    lambda a, b, c: ag.where((a > 0) | (b >= c), b, b * c),
    lambda a, b, c: ag.take([a, b, c], (a > 0) * 1 + (b > 0)),
]


def make_random_function(operations, seed, size=14):
    """Return a function of three scalars whose later nodes reuse earlier ones."""
    rng = random.Random(seed)
    program = [(rng.choice(operations), rng.choices(range(max(0, n - 6), n), k=3)) for n in range(3, 3 + size)]

    def f(point):
        nodes = list(point)
        for operation, operands in program:
            nodes.append(operation(*[nodes[i] for i in operands]))
        return nodes[-1] + nodes[-2] - nodes[-3]

    return f


def compute_differences(f, point, step=1e-6):
    return [(np.array(f(list(point + h))) - f(list(point - h))) / (2 * step) for h in np.eye(len(point)) * step]


def assert_compiled_matches_eager(f, points, atol=0.0):
    expected, compiled = [f(point) for point in points], jit(f)
    for actual in ([compiled(point) for point in points], vmap(f)(points)):
        for point, row, expected_row in zip(points, actual, expected, strict=True):
            np.testing.assert_allclose(row, expected_row, rtol=1e-12, atol=atol, err_msg=f"at {point}")
            if expected_row[0] == 0:
                assert math.copysign(1, row[0]) == math.copysign(1, expected_row[0]), point


def with_two_derivatives(f):
    def evaluate(point):
        value, gradient = value_and_grad(f)(point)
        return [value, *gradient, *(entry for row in hessian(f)(point) for entry in row)]

    return evaluate


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_in_every_eager_mode(seed):
    f, point = make_random_function(SMOOTH, seed), np.random.default_rng(seed).uniform(-2, 2, 3)
    inputs = [Value(x) for x in point]
    f(inputs).backward()
    first, second = grad(f)(point), hessian(f)(point)
    assert first.tolist() == [x.grad for x in inputs]
    np.testing.assert_allclose(ag.gradients(f(inputs), inputs, detach=True), first, rtol=1e-13, atol=1e-15)

    def forward_gradient(f):
        return lambda point: [jvp(f, (point,), (direction,))[1] for direction in np.eye(3)]

    np.testing.assert_allclose(forward_gradient(f)(point), first, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(compute_differences(f, point), first, rtol=1e-6, atol=1e-7)
    for actual in (
        forward_gradient(grad(f)),
        forward_gradient(forward_gradient(f)),
        jacobian(forward_gradient(f)),
        jacobian(grad(f)),
    ):
        np.testing.assert_allclose(actual(point), second, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(compute_differences(grad(f), point), second, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_compiled(seed):
    f, points = make_random_function(SMOOTH, seed, size=8), np.random.default_rng(seed).uniform(-2, 2, (9, 3)).tolist()
    assert_compiled_matches_eager(lambda p: [*with_two_derivatives(f)(p), jvp(f, (p,), (p,))[1]], points, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_with_kinks_branches_and_special_values(seed):
    f, rng = make_random_function(NONSMOOTH, seed, size=9), random.Random(seed)
    points = [rng.choices([0.0, -0.0, 1.0, -1.0, 4.0, 0.25, -2.0, inf, -inf, nan], k=3) for _ in range(30)]
    assert_compiled_matches_eager(with_two_derivatives(f), points, atol=1e-12)


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_compiled(name):
    op, rng = OPERATIONS[name], random.Random(name)
    operand_count = 4 if op.variadic else len(op.partials)
    points = (
        [*map(list, product(SPECIAL_VALUES, repeat=operand_count))]
        if operand_count < 3
        else [rng.choices(SPECIAL_VALUES, k=operand_count) for _ in range(150)]
    )
    if name in ("where", "take", "and", "or"):  # their first operand is always an index or a condition
        points = [[float(rng.random() < 0.5), *point[1:]] for point in points]
    if name in ("and", "or"):
        points = [[a, float(b > 0)] for a, b in points]
    if name in ("total", "dot"):  # sums may be reordered or fused, which moves an overflow
        points = [point for point in points if 1e200 not in map(abs, point)]

    def evaluate_with_gradient(point):
        value, gradient = value_and_grad(lambda p: op(*p))(point)
        return [value, *gradient]

    assert_compiled_matches_eager(evaluate_with_gradient, points, atol=1e-307)


def test_a_long_chain_of_branches_compiles():
    def piecewise(x):
        y = x
        for k in range(1200):
            y = ag.where(x > k, (k + 2) * x, y)
        return y

    assert vmap(grad(piecewise))([-1.0, 0.5, 700.5]) == [1, 2, 702]


def test_take_with_a_compiled_index():
    def f(table, index):
        return ag.total(map(ag.sqrt, ag.take(table, index)))

    compiled = jit(value_and_grad(f))
    assert compiled([[0.0, -1.0], [4.0, 1.0]], -1) == (3, [[0, 0], [0.25, 0.5]])
    assert all(math.isnan(compiled([[1.0, 1.0], [4.0, 1.0]], index)[0]) for index in (2, -3, 0.5, nan, 1e300))


@pytest.mark.parametrize("output_count", [1, 9])
def test_jacobians_compile_in_forward_and_reverse_mode(output_count):
    def f(p):
        return [ag.where(p[0] > k, ag.sqrt(p[0] - k), p[1]) * ag.sqrt(ag.relu(p[1])) for k in range(output_count)]

    assert_compiled_matches_eager(
        lambda p: [entry for row in jacobian(f)(p) for entry in row], [[3.5, 2.0], [4.0, -1.0]]
    )


def test_a_compiled_tangent_of_a_constant_point():
    assert jit(lambda v: jvp(lambda x: x**3, (2.0,), (v,)))(0.5) == (8, 6)


def test_detach_under_jit():
    assert jit(grad(lambda x: x * x.detach()))(3.0) == 3
    assert jit(grad(lambda x: x * grad(lambda y: x * y, detach=True)(x)))(3.0) == 3


def test_a_deep_copy_of_a_traced_argument_is_traced():
    assert vmap(lambda p: copy.deepcopy(p)[0] * 2)([[1.0], [2.0]]) == [2, 4]


def test_a_primitive_compiles_if_its_formulas_can_be_traced():
    bump = ag.primitive(lambda x: ag.exp(-1 / x), lambda out, x: out / x**2, name="exp")
    assert_compiled_matches_eager(with_two_derivatives(lambda p: bump(p[0])), [[0.0], [0.5], [-2.0]])


@pytest.mark.parametrize(
    ("forward", "partial"),
    [
        (math.exp, lambda out, x: out),
        (lambda x: x if x > 0 else 0.0, lambda out, x: 1.0),
        (ag.exp, lambda out, x: math.exp(x)),
    ],
)
def test_an_untraceable_primitive_is_named_in_the_error(forward, partial):
    with pytest.raises(TracingError, match="my_operation"):
        jit(value_and_grad(ag.primitive(forward, partial, name="my_operation")))(1.0)
