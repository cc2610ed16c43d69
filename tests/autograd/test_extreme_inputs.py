"""Values and derivatives where the textbook formula cancels, overflows or gives nan: eager, with jit and with vmap."""

import math
import random
from itertools import product
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Value, grad, hessian, jit, value_and_grad, vmap

MODES = {
    "eager": lambda f, rows: [f(*row) for row in rows],
    "jit": lambda f, rows: list(map(jit(f), *zip(*rows))),
    "vmap": lambda f, rows: vmap(f)(*map(list, zip(*rows))),
}


@pytest.fixture(params=MODES)
def check_rows(request):
    """Return a function that asserts that f(*row) is close to each row's expected result."""

    def check(f, rows, expected_results, rtol=1e-12):
        for row, actual, expected in zip(rows, MODES[request.param](f, rows), expected_results, strict=True):
            expected = np.array(expected, dtype=float)
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-320, err_msg=str(row))

    return check


def with_derivatives(f, max_order):
    derivatives = [grad(f)]
    for _ in range(max_order - 1):
        derivatives.append(grad(derivatives[-1]))
    return lambda *args: [value_and_grad(f)(*args)[0], *(derivative(*args) for derivative in derivatives)]


def with_gradient_and_hessian(f):
    return lambda xs, *args: [f(xs, *args), *grad(f)(xs, *args), *(h for row in hessian(f)(xs, *args) for h in row)]


# Softmax and its relatives

LOGITS = [[0, -40, -inf], [-40, -700, 0], [0, -1e-17, -50], [1e-20, -45, -46], [0.3, -1.2, 2], [-1e16, 0, 1], [5, 5, 5]]
LOGITS += [[shift, shift, shift - 36] for shift in (1e12, 1e16, -1e16, 1e308, -1.7e308)]


def compute_reference(logits, label=None):
    """Return logsumexp(logits), less the logit at `label` if given, then its gradient and its Hessian."""
    with mp.workdps(700):
        differences = [mp.mpf(x) - max(logits) for x in logits]
        normalizer = mp.log(sum(map(mp.exp, differences)))
        p = [mp.exp(x - normalizer) for x in differences]
        value = normalizer + (max(logits) if label is None else -differences[label])
        gradient = [p[i] - (i == label) for i in range(3)]
        return [value, *gradient, *(p[i] * ((i == j) - p[j]) for i, j in product(range(3), repeat=2))]


def test_logsumexp(check_rows):
    check_rows(with_gradient_and_hessian(ag.logsumexp), [(xs,) for xs in LOGITS], map(compute_reference, LOGITS))


@pytest.mark.parametrize(
    "loss", [nn.cross_entropy, lambda xs, label: -ag.take(ag.log_softmax(xs), label)], ids=["loss", "log_softmax"]
)
def test_cross_entropy(check_rows, loss):
    rows = list(product(LOGITS, range(3)))
    check_rows(with_gradient_and_hessian(loss), rows, [compute_reference(*row) for row in rows])


def test_infinite_logits_give_the_limit(check_rows):
    def evaluate(xs):
        loss, gradient = value_and_grad(nn.cross_entropy)(xs, 0)
        return [ag.logsumexp(xs), *grad(ag.logsumexp)(xs), *ag.softmax(xs), *ag.log_softmax(xs), loss, *gradient]

    cases = {
        (inf, 1.0): [inf, 1, 0, 1, 0, 0, -inf, 0, 0, 0],
        (-inf, inf): [inf, 0, 1, 0, 1, -inf, 0, inf, -1, 1],
        (-inf, -inf): [-inf, 0, 0, *[nan] * 7],
        (inf, nan): [nan] * 10,
        (nan, 1.0): [nan] * 10,
    }
    check_rows(evaluate, [(xs,) for xs in cases], cases.values())


def test_a_fully_masked_logsumexp_adds_nothing_at_any_order(check_rows):
    def f(x):
        return ag.logsumexp([ag.logsumexp([x - inf, x - inf]), 2 * x])

    check_rows(with_derivatives(f, 3), [(1.5,)], [[3, 2, 0, 0]])
    assert ag.jvp(f, (1.5,), (1.0,)) == (3, 2)


def test_binary_cross_entropy(check_rows):
    def compute_expected(x, target):
        with mp.workdps(700):
            p, q = 1 / (1 + mp.exp(-x)), 1 / (1 + mp.exp(x))
            value = -sum(weight * mp.log(r) for weight, r in [(target, p), (1 - target, q)] if weight)
            return [value, p - target, p * q, -x]

    def evaluate(x, target):
        return [*with_derivatives(nn.binary_cross_entropy, 2)(x, target), grad(nn.binary_cross_entropy, 1)(x, target)]

    rows = list(product([-inf, -700.0, -45.0, 0.0, 0.7, 45.0, 700.0, inf], [0.0, 0.25, 1.0]))
    check_rows(evaluate, rows, [compute_expected(*row) for row in rows])


# Powers

POWERS = [(-1.0, b) for b in (2.0**54, -(2.0**54), 2.0**53, 2.0**53 + 2, 2.0**53 - 1, -(2.0**53), 1e30)]
POWERS += [(1e-310, 1e-5), (1e-310, -1e-5), (5e-324, 1e-300), (1e-156, 1e-5), (1e-310, 1.00001), (2.5e-206, -0.5)]
POWERS += [(1 - 2**-53, 6.6e18), (-1 + 2**-53, 6.6e18), (0.5, 1030.0), (-0.5, 1031.0), (0.5, 1e200), (1e-320, 0.999)]
POWERS += [(1e200, 2.0), (1e-200, 2.5), (1e300, 0.5), (-2.0, 3.0), (-2.0, -3.0), (4.0, 0.5), (1e-310, 0.0)]


def compute_power_derivatives(a, b, max_order):
    with mp.workdps(400):
        a, b = mp.mpf(a), mp.mpf(b)
        return [mp.fprod(b - i for i in range(order)) * a ** (b - order) for order in range(max_order + 1)]


def test_derivatives_of_a_power_with_a_variable_exponent(check_rows):
    check_rows(with_derivatives(pow, 3), POWERS, [compute_power_derivatives(a, b, 3) for a, b in POWERS])


@pytest.mark.parametrize(("a", "b"), POWERS)
def test_derivatives_of_a_power_with_a_constant_exponent(check_rows, a, b):
    check_rows(with_derivatives(lambda x: x**b, 2), [(a,)], [compute_power_derivatives(a, b, 2)])


def test_derivative_of_a_power_near_overflow_and_underflow(check_rows):
    rng, rows = random.Random(0), []
    for _ in range(300):
        b = rng.choice([-1, 1]) * 10 ** rng.uniform(-20, 18)
        log_a = (rng.choice([-1, 1]) * rng.uniform(680, 708) - math.log(abs(b))) / (b - 1)
        rows += [(math.exp(log_a), b)] if -744 < log_a < 709 else []
    check_rows(grad(pow), rows, [compute_power_derivatives(a, b, 1)[1] for a, b in rows])


def test_an_exponent_close_to_an_integer_is_not_rounded(check_rows):
    cases = {
        (-0.0, -1 + 2**-53): [inf, -inf],
        (-0.0, -1.0): [-inf, -inf],
        (-0.0, 1e-20): [0, inf],
        (-2.0, 1e-20): [nan, nan],
        (-2.0, -1 - 2**-52): [nan, nan],
    }
    check_rows(with_derivatives(pow, 1), list(cases), cases.values())
    for (a, b), expected in cases.items():
        check_rows(with_derivatives(lambda x, b=b: x**b, 1), [(a,)], [expected])
    assert (Value(-0.0) ** (-1 + 2**-53)).data == inf


def test_derivatives_of_simple_powers_are_exact(check_rows):
    check_rows(grad(pow), [(4.0, 0.5), (2.0, 40.0), (-3.0, 3.0)], [0.25, 40 * 2**39, 27], rtol=0)


# Sums


def test_sums_add_in_order_on_every_python_version(check_rows):
    def evaluate(xs):
        return [ag.total(xs), ag.mean(xs), ag.dot(xs, [1, 1, 1])]

    check_rows(evaluate, [([1e16, 1.0, -1e16],), ([1e16, -1e16, 3.0],)], [[0, 0, 0], [3, 1, 3]])
