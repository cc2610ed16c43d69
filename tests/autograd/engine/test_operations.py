"""Every entry of the table, against mpmath and NumPy. A new entry fails here until it has a reference."""

import math
import operator
import random
from itertools import product
from math import inf, isnan, nan

import mpmath as mp
import numpy as np
import pytest

import autograd as ag
from autograd import OPERATIONS, Value, grad, gradients


def compute_sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def compute_erfc(x):
    """For |x| >= 40, erfc is constant to within the smallest float, and mpmath is slow."""
    return mp.erfc(x) if abs(x) < 40 else 1 - mp.sign(x)


MPMATH_NAMES = "exp expm1 log log10 log1p sqrt sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh hypot"
SMOOTH = {name: getattr(mp, name) for name in MPMATH_NAMES.split()} | {
    "identity": operator.pos,
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": lambda a, b: mp.exp(b * mp.log(a)),
    "log2": lambda x: mp.log(x, 2),
    "erf": lambda x: mp.erf(x) if abs(x) < 30 else mp.sign(x),
    "erfc": compute_erfc,
    "tanh": mp.tanh,
    "sigmoid": compute_sigmoid,
    "sigmoid_derivative": lambda x: compute_sigmoid(x) * compute_sigmoid(-x),
    "softplus": lambda x: mp.log1p(mp.exp(x)) if x < 0 else x + mp.log1p(mp.exp(-x)),
    "silu": lambda x: x * compute_sigmoid(x),
    "gelu": lambda x: x * compute_erfc(-x / mp.sqrt(2)) / 2,
    "total": lambda *xs: sum(xs),
    "dot": lambda a, b, c, d: a * c + b * d,
    "logsumexp": lambda *xs: max(xs) + mp.log(sum(mp.exp(x - max(xs)) for x in xs)),
}
PIECEWISE = {
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, slope: x if x > 0 else slope * x,
    "abs": abs,
    "maximum": max,
    "minimum": min,
    "clip": lambda x, low, high: min(max(x, low), high),
    "mod": lambda a, b: a - b * mp.floor(a / b),
    "floor": mp.floor,
    "ceil": mp.ceil,
    "sign": mp.sign,
    "floordiv": lambda a, b: mp.floor(a / b),
}
# These implement other functions or select an operand, and are tested through their callers.
HELPERS = {"detach", "fmod", "copysign", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "where", "take"}
HELPERS |= {"scaled_pow", "shift", "subtract_shift", "cross_entropy", "binary_cross_entropy"}
REFERENCES = SMOOTH | PIECEWISE

MAGNITUDES = [1e-300, 1e-160, 1e-20, 1e-8, 0.01, 0.3, 1 - 2**-53, 1 - 1e-9, 1 + 2**-52, 1 + 1e-9, 1.7, 6.1, 19.3, 25.7]
MAGNITUDES += [37.1, 45.2, 350.3, 700.4, 1e5 + 0.5, 1e20, 1e160, 1e300]
MAGNITUDES += [random.Random(seed).uniform(0, 38) for seed in range(12)]  # where the tails drop below rounding error
SPECIAL_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    1e3,
    -1e3,
    5e-324,
    1e200,
    -1e200,
    inf,
    -inf,
    nan,
]


def get_domain(name):
    op = OPERATIONS[name]
    return op.domain * 4 if op.variadic else ((0.0, inf), (-inf, inf)) if name == "pow" else op.domain


def sample_points(name, magnitudes, count):
    choices = [
        [x for magnitude in magnitudes for x in (magnitude, -magnitude) if low < x < high]
        for low, high in get_domain(name)
    ]
    if len(choices) == 1:
        return [(x,) for x in choices[0]]
    rng = random.Random(name)
    samples = [tuple(map(rng.choice, choices)) for _ in range(count)]
    return [point for point in samples if name in SMOOTH or len(set(map(abs, point))) == len(point)]


def compute_reference(f, point, orders):
    """Return f or its derivative of `orders`, with enough precision for a derivative far smaller than f."""
    magnitudes = [abs(x) for x in point]
    digits = (
        80 + 2 * int(max(abs(math.log10(magnitude)) for magnitude in magnitudes)) + (320 if max(magnitudes) > 5 else 0)
    )
    with mp.workdps(digits):
        step = mp.mpf(10) ** -30 * min(1, *magnitudes)
        return mp.diff(f, [mp.mpf(x) for x in point], orders, h=step, addprec=0)


def is_close(actual, expected, tolerance=1e-12):
    if abs(expected) > 1.7e308:
        return actual == (inf if expected > 0 else -inf)
    return abs(actual - expected) <= tolerance * abs(expected) + 1e-308


def is_identical(a, b):
    return (isnan(a) and isnan(b)) or (a == b and math.copysign(1, a) == math.copysign(1, b))


def compute_gradient(f, *point):
    inputs = [Value(x) for x in point]
    f(*inputs).backward()
    return [x.grad for x in inputs]


def test_every_entry_has_a_reference():
    assert REFERENCES.keys() | HELPERS == OPERATIONS.keys()


@pytest.mark.parametrize("name", REFERENCES)
def test_value_and_first_derivative_over_the_whole_domain(name):
    op, reference = OPERATIONS[name], REFERENCES[name]
    magnitudes = [
        magnitude
        for magnitude in MAGNITUDES
        if name not in ("floor", "ceil", "mod", "floordiv") or 1e-9 < magnitude < 1e6
    ]
    for point in sample_points(name, magnitudes, 25):
        value = compute_reference(reference, point, [0] * len(point))
        assert is_close(op(*point), value) or (op.variadic and abs(op(*point) - value) < 1e-15), point  # sums cancel
        if abs(value) > 1.7e308 and len(point) > 1:
            continue
        for i, derivative in enumerate(compute_gradient(op, *point)):
            assert is_close(derivative, compute_reference(reference, point, [k == i for k in range(len(point))])), (
                point,
                i,
            )


@pytest.mark.parametrize("name", REFERENCES)
def test_second_and_third_derivatives(name):
    op, rng = OPERATIONS[name], random.Random(name)
    for point in sample_points(name, [0.03, 0.41, 0.93, 1.3, 2.9], 10):
        inputs = [Value(x) for x in point]
        derivative, orders = op(*inputs), [0] * len(point)
        for i in rng.choices(range(len(point)), k=3):
            (derivative,) = gradients(derivative, [inputs[i]])
            orders[i] += 1
            expected = float(compute_reference(REFERENCES[name], point, orders))
            assert derivative.data == pytest.approx(expected, rel=1e-10, abs=1e-13), (point, orders)


@pytest.mark.parametrize("name", OPERATIONS)
def test_special_values_never_raise_and_both_backward_passes_agree(name):
    op, rng = OPERATIONS[name], random.Random(name)
    count = len(get_domain(name))
    cases = (
        product(SPECIAL_VALUES, repeat=count)
        if count < 3
        else [rng.choices(SPECIAL_VALUES, k=count) for _ in range(300)]
    )
    for point in cases:
        inputs = [Value(x) for x in point]
        output = op(*inputs)
        assert type(output.data) is float
        assert is_identical(output.data, op(*point))
        output.backward()
        first = gradients(output, inputs)
        np.testing.assert_equal([g.data + 0.0 for g in first], [x.grad for x in inputs], err_msg=str(point))
        first[0].backward()
        assert type(inputs[0].grad) is float


UFUNCS = "exp expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh floor ceil abs hypot fmod copysign add mod"
NUMPY_REFERENCES = {name: getattr(np, name) for name in UFUNCS.split()}
NUMPY_REFERENCES |= {
    f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
NUMPY_REFERENCES |= {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "neg": np.negative,
}
NUMPY_REFERENCES |= {"pow": np.float_power}


@pytest.mark.parametrize("name", NUMPY_REFERENCES)
def test_special_values_follow_ieee(name):
    for point in product(SPECIAL_VALUES, repeat=len(get_domain(name))):
        with np.errstate(all="ignore"):
            expected = float(NUMPY_REFERENCES[name](*point))
        actual = OPERATIONS[name](*point)
        assert is_identical(actual, expected) or (
            expected != 0 and actual == pytest.approx(expected, rel=1e-14, abs=0)
        ), point


@pytest.mark.parametrize(
    ("f", "point", "value", "expected_gradient"),
    [
        (ag.relu, [0], 0, [0]),
        (abs, [0], 0, [0]),
        (ag.leaky_relu, [0], 0, [0.01]),
        (ag.maximum, [2, 2], 2, [0.5, 0.5]),
        (ag.minimum, [2, 2], 2, [0.5, 0.5]),
        (ag.clip, [1, 1, 2], 1, [1, 0, 0]),
        (ag.clip, [2, 1, 2], 2, [1, 0, 0]),
        (ag.clip, [0, 1, 2], 1, [0, 1, 0]),
        (lambda x: ag.clip(x, low=0, high=inf), [-1], 0, [0]),
        (ag.clip, [0, 3, 2], 2, [0, 0, 1]),
        (lambda x: ag.sqrt(ag.relu(x)), [-1], 0, [0]),
        (lambda x: ag.sqrt(abs(x)), [0], 0, [0]),
        (lambda x: ag.sqrt(ag.maximum(x, 0)), [-1], 0, [0]),
        (lambda x: ag.sqrt(-ag.minimum(x, 0)), [1], 0, [0]),
        (lambda x: ag.sqrt(ag.clip(x, 0, 1)), [-1], 0, [0]),
        (lambda x: ag.sqrt(x) ** 2, [0], 0, [nan]),
        (ag.maximum, [nan, 1], nan, [1, 1]),
        (ag.minimum, [1, nan], nan, [1, 1]),
        (ag.relu, [nan], nan, [1]),
        (ag.log, [0], -inf, [inf]),
        (ag.log, [-0.0], -inf, [inf]),
        (ag.log, [-1], nan, [nan]),
        (ag.log1p, [-2], nan, [nan]),
        (ag.sqrt, [0], 0, [inf]),
        (ag.sqrt, [-0.0], 0, [inf]),
        (ag.asin, [1], math.pi / 2, [inf]),
        (ag.acos, [-1], math.pi, [-inf]),
        (ag.acosh, [1], 0, [inf]),
        (ag.atanh, [-1], -inf, [inf]),
        (ag.atanh, [2], nan, [nan]),
        (ag.hypot, [0, 0], 0, [0, 0]),
        (ag.hypot, [1.5e308, 0], 1.5e308, [1, 0]),
        (ag.hypot, [5e-324, 0], 5e-324, [1, 0]),
        (ag.tanh, [800], 1, [0]),
        (ag.sigmoid, [-800], 0, [0]),
        (ag.softplus, [800], 800, [1]),
        *[(f, [-inf], 0, [0]) for f in (ag.sigmoid, ag.softplus, ag.silu, ag.gelu)],
        *[(f, [inf], inf, [1]) for f in (ag.softplus, ag.silu, ag.gelu)],
        (operator.pow, [0, 0], 1, [0, -inf]),
        (operator.pow, [0, 3], 0, [0, 0]),
        (operator.pow, [-4, 0.5], nan, [nan, nan]),
        (operator.truediv, [1, 0], inf, [inf, -inf]),
        (operator.mod, [-7, 2], 1, [1, 4]),
        (operator.floordiv, [-7, 2], -4, [0, 0]),
    ],
)
def test_nondifferentiable_points_and_domain_boundaries(f, point, value, expected_gradient):
    inputs = [Value(x) for x in point]
    output = f(*inputs)
    symbolic = [g.data for g in gradients(output, inputs)]
    for actual in ([output.data, *symbolic], [output.data, *compute_gradient(f, *point)]):
        np.testing.assert_array_equal(actual, [value, *expected_gradient])


@pytest.mark.parametrize(("f", "x"), [(ag.tanh, 25.0), (ag.sigmoid, 45.0), (ag.sigmoid, -45.0), (ag.softplus, 60.0)])
def test_second_derivatives_are_accurate_in_the_tails(f, x):
    assert is_close(grad(grad(f))(x), compute_reference(REFERENCES[f.name], [x], [2]))


def test_mixed_derivative_of_a_power_at_exponent_zero():
    assert ag.hessian(lambda p: p[0] ** p[1])([2.0, 0.0])[0] == [0.0, 0.5]


def test_the_branch_not_taken_adds_nothing_at_any_order():
    def f(x):
        return ag.where(x > 0, ag.log(x) * ag.sqrt(x), x**3)

    assert [f(-1.0), grad(f)(-1.0), grad(grad(f))(-1.0), grad(grad(grad(f)))(-1.0)] == [-1, 3, -6, 6]


def test_conditions_support_logical_and_arithmetic_operators():
    x = Value(2.0)
    assert ag.where((x > 1) & (x < 3), x, 0).data == 2
    assert ag.where((x > 5) | np.False_, x, 7).data == 7
    assert ((x > 1) * x + (x > 3)).data == 2


@pytest.mark.parametrize("condition", [1, 0.0, Value(1.0), None, "yes", np.array([True])])
def test_where_rejects_a_non_condition(condition):
    with pytest.raises(TypeError, match="comparison"):
        ag.where(condition, 1.0, 2.0)


@pytest.mark.parametrize("number", [2, True, np.float32(2), np.int64(2), np.array(2.0)])
def test_plain_numbers_return_floats(number):
    assert {type(ag.relu(number)), type(ag.maximum(number, 1)), type(ag.where(True, number, 1))} == {float}


@pytest.mark.parametrize("operand", ["1", None, 1j, [1.0], np.ones(2), np.ma.masked])
def test_functions_reject_a_non_numeric_operand(operand):
    for call in (ag.exp, lambda x: ag.hypot(Value(1), x), lambda x: ag.total([1.0, x])):
        with pytest.raises(TypeError, match="Expected a real number"):
            call(operand)


def test_an_operand_count_error_names_the_operation():
    with pytest.raises(TypeError, match="hypot takes 2 operand"):
        ag.hypot(Value(1))
    with pytest.raises(TypeError, match="log takes 1 operand"):
        ag.log(Value(1), 2)


def test_require():
    assert ag.require(Value(1) > 0, 5.0, "must be positive") == 5.0
    with pytest.raises(ValueError, match="must be positive"):
        ag.require(Value(-1) > 0, 5.0, "must be positive")
