"""Inputs that other engines handle incorrectly. Each is checked eagerly, under jit and under vmap.

Cases that mutate a graph between passes, or need a deep graph, are in engine/.
"""

import cProfile
import math
import random
from math import inf, nan

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import TracingError, Value, grad, jit, vmap

MODES = {
    "eager": lambda f, point: f(*point),
    "jit": lambda f, point: jit(f)(*point),
    "vmap": lambda f, point: vmap(f)(*([x] * 3 for x in point))[2],
}


def with_gradient(f):
    """Return a function that gives f's value, then its partial derivatives."""

    def evaluate(*point):
        value, gradient = ag.value_and_grad(lambda p: f(*p))(point)
        return [value, *gradient]

    return evaluate


def make_derivatives(f, count):
    """Return a function that gives f's first `count` derivatives."""
    return lambda x: [grad(f)(x), *make_derivatives(grad(f), count - 1)(x)] if count else []


def shared_node(x):
    u = 3 * x
    return u * u + u


CASES = {
    "shared node": (with_gradient(shared_node), [2], [42, 39]),
    "polynomial": (make_derivatives(lambda x: (x**2 + x) ** 2, 1), [3], [4 * 27 + 6 * 9 + 2 * 3]),
    "reflected minus": (with_gradient(lambda x: 10 - x), [3], [7, -1]),
    "reflected power": (with_gradient(lambda x: 2**x), [3], [8, 5.545177444479562]),
    "variable exponent": (with_gradient(pow), [3, 2], [9, 6, 9.887510598012987]),
    "negative base": (with_gradient(pow), [-2, 3], [-8, 12, nan]),
    "zero exponent": (with_gradient(lambda x: x**0), [0], [1, 0]),
    "zero base": (with_gradient(lambda b: 0**b), [3], [0, 0]),
    "square at zero": (make_derivatives(lambda x: x**2, 4), [0], [0, 2, 0, 0]),
    "cube at zero": (make_derivatives(lambda x: x**3, 5), [0], [0, 0, 6, 0, 0]),
    "tanh overflow": (with_gradient(ag.tanh), [800], [1, 0]),
    "sigmoid overflow": (with_gradient(ag.sigmoid), [-800], [0, 0]),
    "softplus overflow": (with_gradient(ag.softplus), [800], [800, 1]),
    "logit overflow": (with_gradient(lambda *z: -ag.log_softmax(z)[1]), [800, 0], [800, 1, -1]),
    "cross-entropy overflow": (with_gradient(lambda *z: nn.cross_entropy(z, 1)), [800, 0], [800, 1, -1]),
    "tanh tail": (grad(ag.tanh), [25], 4 * math.exp(-50)),
    "sigmoid tail": (grad(ag.sigmoid), [45], math.exp(-45)),
    "softmax tail": (grad(lambda x: ag.softmax([x, 0])[0]), [45], math.exp(-45)),
    "tiny divisor": (with_gradient(lambda a, b: a / b), [1e-200, 1e-200], [1, 1e200, -1e200]),
    "huge divisor": (with_gradient(lambda a, b: a / b), [1e200, 1e200], [1, 1e-200, -1e-200]),
    "exact division": (lambda x: x / 49 - 1, [49], 0),
    "origin": (with_gradient(ag.hypot), [0, 0], [0, 0, 0]),
    "branch not taken": (make_derivatives(lambda x: ag.where(x > 0, ag.log(x), 3 * x), 2), [0], [3, 0]),
    "constant region": (make_derivatives(lambda x: ag.sqrt(ag.relu(x)), 2), [-1], [0, 0]),
    "zero times inf": (grad(lambda x: ag.sqrt(x) ** 2), [0], nan),
    "masked logits": (with_gradient(lambda *z: ag.logsumexp(z)), [-inf, -inf, 1], [1, 0, 0, 1]),
    "linear function": (make_derivatives(lambda x: 5 * x, 2), [1], [5, 0]),
    "nested derivatives": (grad(lambda x: x * grad(lambda y: x + y)(1.0)), [1], 1),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_known_answers(name, mode):
    f, point, expected = CASES[name]
    np.testing.assert_allclose(MODES[mode](f, list(map(float, point))), expected, rtol=1e-14)


@pytest.mark.parametrize("mode", MODES)
def test_math_cannot_drop_a_gradient(mode):
    with pytest.raises(TypeError, match=r"autograd\.exp"):
        MODES[mode](grad(lambda x: x * math.sin(x)), [1.0])


def test_a_branch_is_never_compiled_as_a_constant():
    with pytest.raises(TracingError, match="where"):
        jit(lambda x: x**2 if x > 0 else -x)(1.0)


def test_a_random_number_is_never_compiled_as_a_constant():
    with pytest.raises(TracingError):
        vmap(lambda x: x + random.gauss(0, 1))([1.0, 2.0])


def test_a_gradient_passes_through_jit():
    w = Value(5.0)
    jit(lambda x: w * x)(2.0).backward()
    assert w.grad == grad(lambda w: jit(lambda x: w * x)(2.0))(5.0) == 2


@pytest.mark.slow
def test_compilation_cost_is_linear_in_the_step_count():
    def count_compile_calls(step_count):
        def f(x):
            y = x
            for _ in range(step_count):
                y = y - 0.01 * y * x
            return y

        with cProfile.Profile() as profile:
            derivative = jit(grad(f))(0.01)
        assert derivative == pytest.approx(grad(f)(0.01), rel=1e-9, abs=1e-13)
        return sum(entry.callcount for entry in profile.getstats())

    count_compile_calls(1)  # excludes lazy imports from the counts
    assert count_compile_calls(10_000) < 12 * count_compile_calls(1000)
