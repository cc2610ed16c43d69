"""Result types of compiled functions, and untraceable code."""

import itertools
import math
import random

import numpy as np
import pytest

import autograd as ag
from autograd import TracingError, Value, grad, jit, value_and_grad, vmap, where


def vmap_rows(f, **options):
    mapped = vmap(f, **options)
    return lambda x: mapped([1.0, 1.0, x])[2]


def vmap_mean(f, **options):
    mapped = vmap(f, reduce="mean", **options)
    return lambda x: mapped([x, x])


def vmap_broadcast(f, **options):
    mapped = vmap(lambda x, _: f(x), (None, 0), **options)
    return lambda x: mapped(x, [0.0])[0]


@pytest.fixture(params=[jit, vmap_rows, vmap_mean, vmap_broadcast])
def compile_function(request):
    """A transform that compiles a function of one scalar."""
    return request.param


def assert_float(result, expected):
    assert (type(result), result) == (float, expected)


def test_floats_and_values_may_alternate_as_arguments(compile_function):
    f = compile_function(lambda x: [x * x, 7])
    for _ in range(2):
        assert repr(f(3.0)) == "[9.0, 7.0]"
        x = Value(3.0)
        square, constant = f(x)
        square.backward()
        assert (square.data, x.grad, constant.data) == (9, 6, 7)


def test_a_captured_value_keeps_its_gradient_at_every_call(compile_function):
    w = Value(2.0)
    square = w * w
    f = compile_function(lambda x: square * x + w)
    for x in (3.0, 5.0):
        w.grad = 0.0
        f(x).backward()
        assert w.grad == 4 * x + 1


def test_a_value_that_the_result_does_not_depend_on_gives_floats(compile_function):
    w = Value(2.0)
    assert_float(compile_function(lambda x: (w * x, x + 1)[1])(3.0), 4)
    assert_float(compile_function(lambda x: Value(2.0) * x)(3.0), 6)
    assert_float(compile_function(lambda x: 4.0)(w), 4)


def test_a_value_that_is_only_detached_or_compared_gives_floats_and_is_read_at_each_call(compile_function):
    w = Value(2.0)
    f = compile_function(lambda x: where(w > 0, x, 100) * w.detach())
    assert_float(f(3.0), 6)
    w.data = -1.0
    assert_float(f(3.0), -100)


def test_detach_reads_captured_values_without_retracing(compile_function):
    a, b, calls = Value(2.0), Value(2.0), []
    f = compile_function(lambda x: calls.append(None) or grad(lambda y: a * y * y + b * y)(x), detach=True)
    assert_float(f(3.0), 14)
    trace_count = len(calls)
    a.data, b.data = 10.0, -1.0
    assert_float(f(3.0), 59)
    assert_float(f(Value(1.0) * 2), 39)
    assert (len(calls), a.grad, b.grad) == (trace_count, 0, 0)


def test_a_captured_inner_node_is_not_recomputed(compile_function):
    w = Value(2.0)
    square = w * w
    f = compile_function(lambda x: square * x + w, detach=True)
    f(1.0)
    w.data = 10.0
    assert_float(f(1.0), 14)


def test_derivatives_pass_through_a_function_that_is_already_compiled(compile_function):
    cube = compile_function(lambda x: x**3)
    assert cube(2.0) == cube(2.0) == 8
    assert (grad(cube)(2.0), grad(grad(cube))(2.0), jit(grad(cube))(2.0)) == (12, 12, 12)
    assert vmap(grad(cube))([1.0, 2.0]) == [3, 12]


def test_a_nested_detached_function_reads_current_values_but_stops_gradients(compile_function):
    w = Value(2.0)
    inner = compile_function(lambda x: w * x, detach=True)
    assert inner(1.0) == 2
    outer, constant_caller = jit(value_and_grad(lambda x: x * inner(x))), jit(lambda: inner(1.0))
    assert (outer(3.0), constant_caller()) == ((18, 6), 2)
    w.data = 5.0
    assert (outer(3.0), constant_caller()) == ((45, 15), 5) == (value_and_grad(lambda x: x * inner(x))(3.0), inner(1.0))


def count_down(x):
    while x > 0:
        x = x - 1
    return x


W = Value(1.0)
GENERATOR, COUNTER, ALTERNATING = np.random.default_rng(0), itertools.count(), itertools.cycle([W, Value(1.0)])
UNTRACEABLE = {
    "if": (lambda x: x if x > 0 else -x, "branch.*where"),
    "truth": (lambda x: 1.0 if x else 2.0, "branch.*where"),
    "while": (count_down, "branch"),
    "and": (lambda x: where(x > 0 and x < 5, x, 0), r"& or \|"),
    "chained": (lambda x: where(0 < x < 5, x, 0), r"& or \|"),
    "not": (lambda x: where(not x > 0, x, 0), "branch"),
    "in": (lambda x: x in [1.0, 2.0], "branch"),
    "max": (lambda x: max(x, 0.0), "maximum"),
    "min": (lambda x: min([2 * x, x]), "minimum"),
    "sorted": (lambda x: sorted([x, -x]), "sorted"),
    "numpy max": (lambda x: np.maximum(x, 0.0), "maximum"),
    "captured if": (lambda x: x if W > 0 else -x, "branch.*where"),
    "data": (lambda x: x.data, r"\.data.*detach"),
    "captured data": (lambda x: x * W.data, r"\.data.*detach"),
    "assign data": (lambda x: setattr(W, "data", 5.0), r"assign \.data"),
    "local derivatives": (lambda x: (x * x).local_derivatives()[0], "Cannot read"),
    "grad": (lambda x: x * W.grad, r"\.grad.*autograd\.grad"),
    "assign grad": (lambda x: setattr(W, "grad", 5.0), r"assign \.grad"),
    "backward": (lambda x: (W * x).backward(), r"backward.*autograd\.grad"),
    "index": (lambda x: [1.0, 2.0][x], "take"),
    "range": (lambda x: sum(range(x)), "static_argnums"),
    "int": (lambda x: int(x), "take"),
    "math": (lambda x: math.exp(x), r"autograd\.exp"),
    "round": (lambda x: round(x), "autograd's functions"),
    "noise": (lambda x: x + random.gauss(0, 1), "different each time.*pass them in"),
    "numpy noise": (lambda x: x + GENERATOR.normal(), "different each time"),
    "counter": (lambda x: x + next(COUNTER), "different each time"),
    "changing shape": (lambda x: [x] * (next(COUNTER) % 2), "different each time"),
    "changing capture": (lambda x: x * next(ALTERNATING), "different each time"),
}


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize("name", UNTRACEABLE)
def test_untraceable_code_raises_with_a_cause_and_a_hint(compile_function, name, detach):
    f, message = UNTRACEABLE[name]
    compiled = compile_function(f, detach=detach)
    for _ in range(2):
        with pytest.raises(TracingError, match=f"{message}.*uncompiled"):
            compiled(1.0)
    assert (W.data, W.grad, W > 0) == (1, 0, True)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_choice_is_never_compiled_as_a_constant(seed):
    random.seed(seed)
    for generator in (random, random.Random(seed), np.random.default_rng(seed)):
        with pytest.raises(TracingError):
            jit(lambda x, generator=generator: x * (generator.random() < 0.5))(1.0)


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_random_event_is_never_compiled_as_a_constant(seed):
    random.seed(seed)
    with pytest.raises(TracingError):
        jit(lambda x: x * (random.random() < 0.999))(1.0)


def test_reseeding_makes_a_function_deterministic():
    assert jit(lambda x: random.seed(1) or x + random.random())(0.0) == random.Random(1).random()


def test_a_locally_seeded_generator_is_deterministic():
    assert jit(lambda x: x + random.Random(1).random())(0.0) == random.Random(1).random()


def test_a_failed_trace_is_retried():
    table = {}
    f = jit(lambda x: table["scale"] * x)
    with pytest.raises(KeyError):
        f(1.0)
    table["scale"] = 2.0
    assert f(1.0) == 2


def test_a_non_numeric_result_is_rejected(compile_function):
    with pytest.raises(TypeError, match=r"Expected numbers.*str"):
        compile_function(lambda x: (x, "metres"))(1.0)


def test_compiled_code_is_independent_of_the_first_arguments(compile_function):
    def f(x):
        return [x * 0, x**x, 1 / x, ag.maximum(x, 0), ag.logsumexp([x, 0]), grad(lambda y: ag.sqrt(ag.relu(y)))(x)]

    for first in (0.0, 1.0, -1.0, math.inf, math.nan):
        compiled = compile_function(f)
        compiled(first)
        assert compiled(4.0) == pytest.approx(f(4.0), rel=1e-15)


def euler(x, steps):
    for _ in range(steps):
        x = x + 1e-4 * ag.sin(x)
    return x


@pytest.mark.slow
def test_ten_thousand_unrolled_steps():
    f = value_and_grad(lambda x: euler(x, 10_000))
    assert jit(f)(0.5) == pytest.approx(f(0.5), rel=1e-12)


def test_a_function_over_the_size_limit_is_rejected(compile_function, monkeypatch):
    monkeypatch.setattr("autograd.engine.trace_state.MAX_OPERATIONS", 1000)
    assert compile_function(lambda x: euler(x, 100))(0.5) == pytest.approx(euler(0.5, 100), rel=1e-14)
    calls = []
    with pytest.raises(TracingError, match=r"too large.*limit is 1,000.*vmap"):
        compile_function(lambda x: calls.append(None) or euler(x, 1000))(0.5)
    assert len(calls) == 1


@pytest.mark.parametrize("step", [lambda x: x + 1, ag.sin], ids=["operator", "function"])
def test_an_infinite_loop_is_rejected(step, monkeypatch):
    monkeypatch.setattr("autograd.engine.trace_state.MAX_OPERATIONS", 1000)

    def loop_forever(x):
        while True:
            x = step(x)

    with pytest.raises(TracingError, match="too large"):
        jit(loop_forever)(0.5)
    assert jit(step)(0.0) == step(0.0)


def test_one_node_with_many_operands_counts_towards_the_limit(monkeypatch):
    monkeypatch.setattr("autograd.engine.trace_state.MAX_OPERATIONS", 1000)
    with pytest.raises(TracingError, match="too large"):
        jit(lambda xs: [ag.logsumexp([x + i, *xs]) for i, x in enumerate(xs)])([1.0] * 100)


def test_conditions_combine_with_xor():
    def f(x, flag):
        conditions = (x > 0) ^ (x > 2), (x > 0) ^ flag, True ^ (x > 0), (x > 0) ^ False
        return [where(condition, 1.0, 2.0) for condition in conditions]

    compiled = jit(f)
    for x, flag in itertools.product([-1.0, 1.0, 3.0, math.nan], [False, True]):
        assert compiled(x, flag) == vmap(f)([x], [flag])[0] == f(x, flag)
    with pytest.raises(TypeError, match=r"Write condition \^ True"):
        jit(lambda x: ~(x > 0))(1.0)
