import math
import random
import struct
from collections import Counter

import numpy as np
import pytest

import autograd as ag
from autograd import GradientError, Value, gradcheck, primitive
from autograd.checks.gradcheck import compare_derivatives

# A function, its derivative, and the sampling interval.
SMOOTH = [
    (ag.sin, ag.cos, -3, 3),
    (ag.exp, ag.exp, -5, 5),
    (ag.log, lambda x: 1 / x, 0.01, 9),
    (ag.tanh, lambda x: 1 - ag.tanh(x) ** 2, -4, 4),
    (ag.asin, lambda x: 1 / ag.sqrt(1 - x * x), -1, 1),
    (lambda x: x * x, lambda x: 2 * x, -3, 3),
    (lambda x: x, lambda x: 1.0, -1, 1),
]


def make_faulty(f, derivative, factor=1.001):
    """Return f as a primitive whose derivative is scaled by `factor`."""
    return primitive(f, lambda out, x: factor * derivative(x), name="faulty")


faulty_sin = make_faulty(ag.sin, ag.cos)


def make_opaque(f):
    """Return f as a single primitive, which hides its graph from the check."""
    return primitive(lambda x: f(Value(x)).data, lambda out, x: ag.grad(f)(x))


def get_outcome(f, *args, order=1):
    try:
        return "passed" if compare_derivatives(f, args, order) else "inconclusive"
    except GradientError:
        return "raised"


def count_outcomes(sample_case, count=100, order=1):
    return Counter(get_outcome(*sample_case(random.Random(seed)), order=order) for seed in range(count))


def sample_magnitude(rng, low, high):
    return 10 ** rng.uniform(low, high)


def sample_signed(rng, low, high):
    return rng.choice([-1, 1]) * sample_magnitude(rng, low, high)


# Error detection


@pytest.mark.parametrize("fault_location", ["operation", "scaled operation", "detached term"])
@pytest.mark.parametrize(("factor", "expected"), [(1.0, "passed"), (1.001, "raised"), (0.999, "raised")])
def test_a_relative_error_of_1e_3_is_detected_at_any_input_and_output_scale(fault_location, factor, expected):
    def sample_case(rng):
        f, derivative, low, high = rng.choice(SMOOTH)
        a, b = sample_signed(rng, -140, 140), sample_signed(rng, -140, 140)
        functions = {
            "operation": lambda x: a * make_faulty(f, derivative, factor)(b * x),
            "scaled operation": make_faulty(lambda x: a * f(b * x), lambda x: a * b * derivative(b * x), factor),
            "detached term": lambda x: a * (factor * f(b * x) + (1 - factor) * f(b * x.detach())),
        }
        return functions[fault_location], rng.uniform(low, high) / b

    assert count_outcomes(sample_case, 40) == {expected: 40}


@pytest.mark.parametrize(("factor", "expected"), [(1.0, "passed"), (1.001, "raised")])
def test_the_length_scale_may_differ_from_the_input_magnitude(factor, expected):
    def sample_at_zero(rng):
        b = sample_magnitude(rng, -200, 200)
        return make_faulty(lambda x: ag.sin(b * x), lambda x: b * ag.cos(b * x), factor), 0.0

    sine = make_faulty(ag.sin, ag.cos, factor)
    assert count_outcomes(sample_at_zero, 40) == {expected: 40}
    assert count_outcomes(lambda rng: (make_faulty(ag.exp, ag.exp, factor), sample_signed(rng, -320, 0)), 40) == {
        expected: 40
    }
    assert count_outcomes(lambda rng: (sine, sample_signed(rng, 0, 9)), 40) == {expected: 40}


def test_a_faulty_operation_is_detected_under_any_offset():
    def sample_case(rng):
        offset = sample_magnitude(rng, 0, 100)
        return lambda x: offset + faulty_sin(x), rng.uniform(-3, 3)

    assert count_outcomes(sample_case) == {"raised": 100}


def test_a_faulty_operation_is_detected_despite_a_much_larger_derivative():
    with pytest.raises(GradientError, match=r"df/dy .*\n.*at fault is faulty"):
        gradcheck(lambda x, y: x + 1e-30 * faulty_sin(y), 1.0, 1.0)


def test_an_error_masked_by_an_offset_does_not_pass():
    def sample_case(rng):
        f, derivative, low, high = rng.choice(SMOOTH)
        offset = sample_magnitude(rng, 0, 20)
        return make_faulty(lambda x: offset + f(x), derivative), rng.uniform(low, high)

    assert count_outcomes(sample_case).keys() == {"raised", "inconclusive"}


def test_errors_are_detected_near_kinks_and_boundaries_and_at_high_frequency():
    faulty_abs = make_faulty(lambda x: abs(x - 1), lambda x: ag.sign(x - 1))
    faulty_asin = make_faulty(*SMOOTH[4][:2])
    assert count_outcomes(lambda rng: (faulty_abs, 1 + sample_signed(rng, -11, 0)), 40) == {"raised": 40}
    assert count_outcomes(lambda rng: (faulty_asin, 1 - sample_magnitude(rng, -11, 0)), 40) == {"raised": 40}
    assert count_outcomes(lambda rng: (lambda x: faulty_sin(1e9 * x), rng.uniform(-3, 3)), 40) == {"raised": 40}


def test_an_omitted_term_that_large_steps_miss_does_not_pass():
    assert "passed" not in count_outcomes(
        lambda rng: (lambda x: x + ag.sin(x.detach()), sample_magnitude(rng, 0, 8)), 40
    )


@pytest.mark.parametrize("factor", [0.0, -1.0, 1e30, math.nan, math.inf])
def test_gross_errors_name_the_operation(factor):
    with pytest.raises(GradientError, match="at fault is faulty"):
        gradcheck(lambda x: ag.exp(make_faulty(ag.sin, ag.cos, factor)(x)), 1.0)


def test_a_wrong_derivative_in_a_constant_region_is_detected():
    assert get_outcome(make_faulty(ag.relu, lambda x: 0.01, 1.0), -2.0) == "raised"


def test_the_error_names_the_input_both_derivatives_and_the_operation():
    with pytest.raises(AssertionError) as captured:
        gradcheck(lambda x, p: [x, {"y": ag.exp(x) * p["b"] + 3 * faulty_sin(p["w"][1])}], 0.5, {"b": 1, "w": [2, 1]})
    summary, operation = str(captured.value).splitlines()
    assert summary.startswith("At p['w'][1] = 1.0, df[1]['y']/dp['w'][1] is wrong")
    assert f"backpropagation gives {3.003 * math.cos(1):.10g}" in summary
    assert float(summary.split()[-3]) == pytest.approx(3 * math.cos(1), rel=1e-8)
    assert "faulty(1.0) in operand 0" in operation


def test_a_missing_partial_names_its_operand():
    multiply = primitive(lambda a, b: a * b, lambda out, a, b: b, None, name="multiply")
    with pytest.raises(GradientError, match=r"multiply\(2.0, 3.0\) in operand 1"):
        gradcheck(multiply, 2, 3)


def test_a_detached_graph_reports_no_faulty_operation():
    with pytest.raises(GradientError, match=r"No operation is wrong.*\.data"):
        gradcheck(lambda x: x * x.data, 2.0)


def test_a_nan_gradient_of_a_smooth_function_names_the_overflow():
    with pytest.raises(GradientError, match=r"exp\(1000.0\) overflows"):
        gradcheck(lambda x: 1 / (1 + ag.exp(-x)), -1000.0)


@pytest.mark.parametrize(
    ("derivative", "faulty_name"),
    [
        (make_faulty(ag.cos, lambda x: -ag.sin(x)), "faulty"),
        (lambda x: ag.cos(x.detach() if isinstance(x, Value) else x), "sine"),
    ],
)
def test_an_error_at_second_order_only(derivative, faulty_name):
    sine = primitive(ag.sin, lambda out, x: derivative(x), name="sine")
    assert gradcheck(lambda x, y: sine(x) * y, 1.0, 2.0)
    with pytest.raises(GradientError, match=rf"d\^2f/dx dx is wrong.*\n.*at fault is {faulty_name}"):
        gradcheck(lambda x, y: sine(x) * y, 1.0, 2.0, order=2)


# False positives


def sample_oscillation(rng):
    frequency = rng.choice([sample_magnitude(rng, 0, 18), math.tau * 2 ** rng.randrange(50), 10.0 ** rng.randrange(18)])
    amplitude, offset = (
        rng.choice([1, 1 / frequency, sample_magnitude(rng, -18, 0)]),
        rng.choice([0, sample_magnitude(rng, 0, 15)]),
    )
    linear_coefficient = rng.choice([0, 1])
    return lambda x: offset + linear_coefficient * x + amplitude * ag.sin(frequency * x), rng.choice(
        [0, 1, sample_signed(rng, -20, 10)]
    )


def sample_kink(rng):
    center, width = rng.choice([0, 1, sample_signed(rng, -9, 9)]), sample_magnitude(rng, -15, 0)
    offset, linear_coefficient = (
        rng.choice([0, 1, sample_magnitude(rng, 0, 16)]),
        rng.choice([0, 1, sample_magnitude(rng, -5, 5)]),
    )
    term = rng.choice(
        [
            abs,
            ag.relu,
            ag.sign,
            lambda t: max(t, -2 * t),
            lambda t: ag.clip(t, -width, width),
            lambda t: ag.sqrt(abs(t)),
            lambda t: ag.sqrt(t * t),
            lambda t: ag.relu(t) - ag.relu(-t),
        ]
    )
    distance = rng.choice([0, sample_signed(rng, -18, 0) * (center or 1)])
    return lambda x: offset + linear_coefficient * ag.sin(x) + term(x - center), center + distance


def sample_domain_boundary(rng):
    boundaries = [(ag.log, 0), (ag.sqrt, 0), (ag.asin, 1), (ag.acosh, 1), (ag.atanh, -1), (ag.tan, math.pi / 2)]
    boundaries += [
        (lambda x: x**x, 0),
        (lambda x: ag.sqrt(x) ** 2, 0),
        (lambda x: ag.sin(1 / x), 0),
        (ag.exp, 709.7827),
    ]
    (f, boundary), offset = rng.choice(boundaries), rng.choice([0, sample_magnitude(rng, 0, 16)])
    return lambda x: offset + f(x), boundary + rng.choice([0, sample_signed(rng, -17, 0), sample_signed(rng, -300, 0)])


def sample_large_offset(rng):
    (f, _, low, high), c = rng.choice(SMOOTH), sample_magnitude(rng, 0, 20)
    variants = [lambda x: c + f(x), lambda x: c + f(x) - c, lambda x: ag.total([c, f(x), -c]), lambda x: f(x + c - c)]
    return rng.choice(variants), rng.uniform(low, high)


def sample_step_function(rng):
    quantum, offset = sample_magnitude(rng, -18, 2), rng.choice([0, sample_magnitude(rng, 0, 16)])
    term = rng.choice([lambda x: ag.floor(x / quantum) * quantum, lambda x: x % quantum, lambda x: x // quantum])
    return lambda x: offset + term(x), sample_signed(rng, -3, 18)


def round_to_float32(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def sample_noisy_primitive(rng):
    f, derivative = rng.choice(
        [
            (lambda x: math.log(1 + math.exp(x)), ag.sigmoid),
            (lambda x: math.exp(x) - 1 - x, lambda x: math.exp(x) - 1),
            (lambda x: 1 - math.cos(x), math.sin),
            (lambda x: round_to_float32(math.sin(round_to_float32(x))), math.cos),
            (lambda x: round(math.sin(x), 9), math.cos),
        ]
    )
    return make_faulty(f, derivative, 1.0), rng.choice([rng.uniform(-60, 60), sample_signed(rng, -30, 0)])


@pytest.mark.parametrize(
    "sample_case",
    [
        sample_oscillation,
        sample_kink,
        sample_domain_boundary,
        sample_large_offset,
        sample_step_function,
        sample_noisy_primitive,
    ],
)
def test_no_false_positive(sample_case):
    assert count_outcomes(sample_case, 200).keys() == {"passed", "inconclusive"}


@pytest.mark.parametrize("sample_case", [sample_oscillation, sample_kink, sample_domain_boundary])
def test_no_false_positive_inside_a_primitive(sample_case):
    def sample_opaque(rng):
        f, x = sample_case(rng)
        return make_opaque(f), x

    assert count_outcomes(sample_opaque, 100).keys() == {"passed", "inconclusive"}


@pytest.mark.parametrize("f", [ag.sin, ag.cos, ag.tan])
def test_no_false_positive_from_aliasing(f):
    spacings = [2.0**k for k in range(970) if abs(math.sin(2.0**k)) < 0.02]
    assert {get_outcome(f, 1.3 * 2**52 * spacing) for spacing in spacings} == {"inconclusive"}


def sample_graph(rng, names):
    operations = [ag.OPERATIONS[rng.choice(names.split())] for _ in range(rng.randint(2, 9))]
    program = [(op, [-rng.randint(1, min(4, k + 2)) for _ in op.partials]) for k, op in enumerate(operations)]

    def f(*nodes):
        for op, sources in program:
            nodes += (op(*[nodes[source] for source in sources]),)
        return nodes[-1] + nodes[-2]

    return f, rng.uniform(-2, 2), rng.uniform(-2, 2)


def test_random_graphs_to_second_order():
    smooth = "add sub mul sin cos tanh sigmoid softplus atan gelu"
    nonsmooth = "add sub mul div pow log sqrt asin tan abs relu maximum clip floor mod hypot atan2"
    assert count_outcomes(lambda rng: sample_graph(rng, smooth), order=2) == {"passed": 100}
    assert count_outcomes(lambda rng: sample_graph(rng, nonsmooth), order=2).keys() == {"passed", "inconclusive"}


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (abs, [0]),
        (lambda x: 1 + abs(x), [0]),
        (lambda x, y: 1e10 * x + abs(y), [0, 0]),
        (ag.floor, [3]),
        (ag.floor, [1e17]),
        (lambda x: x % 1e-289, [5e78]),
        (ag.sqrt, [0]),
        (ag.log, [-1]),
        (ag.asin, [1 - 1e-9]),
        (ag.sin, [math.nan]),
        (lambda x: ag.exp(x * ag.log(Value(0))), [1]),
        (lambda x, y: ag.sqrt(x * x + y * y), [1e-200, 0]),
        (lambda x: ag.take([1, 2], x), [1]),
        (lambda x: 1e20 + ag.sin(x), [1]),
        *[(ag.maximum, [x, x * (1 + gap)]) for x in (1, -1e9, 1e-9) for gap in (0, 1e-15, 1e-9, 1e-6)],
    ],
)
def test_an_inconclusive_check_warns(f, args):
    with pytest.warns(UserWarning, match="inconclusive") as captured:
        report = gradcheck(f, *args)
    assert report.conclusive is False
    assert not report
    assert captured[0].filename == __file__


# Ordinary functions are conclusive


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, y: ag.log(x) + x * y - ag.sin(y), [2, 5]),
        (lambda x, y: (1 - x) ** 2 + 100 * (y - x * x) ** 2, [1, 1]),
        (ag.cos, [0]),
        (ag.cos, [1e-200]),
        (ag.sin, [math.pi / 2]),
        (lambda x: x**8, [0]),
        (lambda x: ag.sin(x) ** 2 + ag.cos(x) ** 2, [0.7]),
        (lambda x: ag.sin(x - 1e9), [1e9 + 0.3]),
        (lambda x: 1e6 + ag.exp(x), [1]),
        (lambda x, unused: 3, [1, 2]),
        (lambda x, y: x + ag.tanh(y), [1, 30]),
        (ag.log, [1e-9]),
        (ag.maximum, [1, 1.001]),
        (lambda x: ag.sqrt(ag.relu(x)), [-1]),
        (lambda x: ag.where(x > 0, ag.log(x), x), [-1]),
        (ag.softmax, [np.array([0.0, 1.0])]),
        (ag.grad(lambda p: p["a"] ** 3 * p["b"][0]), [{"a": 2, "b": (3,)}]),
    ],
)
def test_smooth_functions_are_conclusive_to_third_order(f, args):
    assert gradcheck(f, *args, order=3)


@pytest.mark.parametrize("activation", [ag.tanh, ag.relu])
def test_a_network_with_saturated_and_dead_units_is_conclusive(activation):
    rng = random.Random(0)

    def loss(layers):
        x = [0.5, -1.0, 2.0, 1.0]
        for layer in layers:
            x = [activation(ag.dot(weights, x)) for weights in layer]
        return ag.dot(x, [1, -2, 3, -4])

    assert gradcheck(loss, [[[rng.gauss(0, scale) for _ in range(4)] for _ in range(4)] for scale in (10, 1, 0.3)])


def test_errors_and_warnings_outside_the_domain_are_suppressed(recwarn):
    assert gradcheck(make_faulty(lambda x: math.log(x - 1), lambda x: 1 / (x - 1), 1.0), 1.001)
    assert gradcheck(make_faulty(lambda x: np.log(x - 1), lambda x: 1 / (x - 1), 1.0), 1.001)
    assert not recwarn


def test_the_report_lists_each_derivative():
    report = gradcheck(lambda x, y: x * x * y, 2, 3, order=2)
    expected = {"df/dx": 12, "df/dy": 4, "d^2f/dx dx": 6, "d^2f/dx dy": 4, "d^2f/dy dx": 4, "d^2f/dy dy": 0}
    assert {c.name: c.analytic for c in report.comparisons} == expected
    assert all(abs(c.numeric - c.analytic) <= c.error < 1e-9 for c in report.comparisons)
    assert str(report).startswith("Gradient check passed for 6 derivatives.\n  df/dx agrees: backpropagation gives 12")
    assert str(gradcheck(ag.total, range(30))).endswith("and 20 more")


def test_values_are_not_modified():
    x, weight = Value(2.0), Value(3.0)
    assert gradcheck(lambda x: weight * x * x, x).comparisons[0].analytic == 12
    assert (x.data, x.grad, weight.grad) == (2, 0, 0)


def test_meaningless_checks_are_rejected():
    weight, rng = Value(3.0), random.Random(0)
    with pytest.raises(ValueError, match="ignores an argument"):
        gradcheck(lambda parameters: weight * weight, [weight])
    with pytest.raises(ValueError, match="random numbers"):
        gradcheck(lambda x: x * rng.random(), 1)
    with pytest.raises(ValueError, match="nothing to check"):
        gradcheck(lambda: 1)
    with pytest.raises(ValueError, match="nothing to check"):
        gradcheck(lambda x: None, 1)
    with pytest.raises(ValueError, match="order must be"):
        gradcheck(ag.sin, 1, order=0)
    with pytest.raises(TypeError, match="str"):
        gradcheck(ag.sin, "1")
