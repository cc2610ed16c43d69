"""What compiled code cannot follow raises TracingError at every call, and nothing else does."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import os
import queue
import random
import secrets
import signal
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import autograd as ag
import nn
from autograd import TracingError, Value, grad, jit, vmap, where

TRANSFORMS = {
    "jit": functools.partial(jit, detach=True),
    "vmap": lambda f: functools.partial(lambda g, x: g([x])[0], vmap(f, detach=True)),
}
W = Value(1.0)


@pytest.fixture(params=TRANSFORMS)
def compile_function(request):
    return TRANSFORMS[request.param]


def assert_always_raises(compiled, message, inputs=(1.0, 0.0, -1.0)):
    for x in inputs:
        with pytest.raises(TracingError, match=message):
            compiled(x)


class CongruentialGenerator:
    def __init__(self):
        self.state = 1

    def random(self):
        self.state = self.state * 48271 % 2147483647
        return self.state / 2147483647


PRIVATE_GENERATORS = random.Random(0), np.random.default_rng(0), np.random.RandomState(0), random.SystemRandom()
DRAWS = {
    **{type(generator).__name__: generator.random for generator in PRIVATE_GENERATORS},
    "hand-written": CongruentialGenerator().random,
    "iterator": iter([0.5] * 1000).__next__,
    "generator function": (1 / n for n in itertools.count(1)).__next__,
    "random": lambda: random.random(),
    "numpy.random": lambda: np.random.rand(),
    "scipy": lambda: scipy.stats.uniform.rvs(),
    "new Random": lambda: random.Random().random(),
    "new NumPy generator": lambda: np.random.default_rng().random(),
    "secrets": lambda: secrets.randbelow(1000) / 1000,
    "urandom": lambda: os.urandom(1)[0] / 256,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_rare_random_choice_raises(compile_function, name):
    draw = DRAWS[name]
    assert_always_raises(compile_function(lambda x: x if draw() < 2 else 0.0), "random numbers")


def catch_error(x):
    try:
        return math.log(x)
    except TypeError:
        return 0.0


def suppress_error(x):
    with contextlib.suppress(Exception):
        return x if x > 0 else -x
    return x


def run_in_pool(f, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f, x).result()


def branch_in_thread(x):
    results = [x]

    def compute():
        with contextlib.suppress(TypeError):
            results[0] = x if x > 0 else -x

    thread = threading.Thread(target=compute)
    thread.start()
    thread.join()
    return results[0]


UNTRACEABLE = {
    "dict key": (lambda x: {1: 10.0, 2: 20.0}.get(x, 0.0), "hash"),
    "computed dict key": (lambda x: {1: 10.0}.get(2 * x, 0.0), "hash"),
    "condition as a key": (lambda x: {True: x}.get(x > 0, 0.0), "hash"),
    "set": (lambda x: x * (x in {1, 2}), "hash"),
    "cached function": (functools.cache(lambda x: 2 * x), "hash"),
    "isinstance": (lambda x: x * x if isinstance(x, float) else x, "tests a type"),
    "isinstance of Value": (lambda x: x * x if isinstance(x, Value) else x, "tests a type"),
    "isinstance of int": (lambda x: x * x if isinstance(x, int) else x, "tests a type"),
    "require in a pool": (functools.partial(run_in_pool, lambda x: ag.require(x > -5, x, "x")), "branch"),
    "queue": (queue.Queue().put, "writes a traced number"),
    "type": (lambda x: x * x if type(x) is float else x, "tests a type"),
    "isscalar": (lambda x: x * x if np.isscalar(x) else x, "tests a type"),
    "isinstance in a region": (lambda x: ag.maximum(x, -5) if isinstance(x, float) else x, "tests a type"),
    "structure": (lambda x: [x] * (1 + isinstance(x, float)), "tests a type"),
    "is True": (lambda x: x if (x > 0) is True else 0.0, "tests a type"),
    "is True, rarely": (lambda x: 0.0 if (W * x > 1e6) is True else x, "tests a type"),
    "is False, rarely": (lambda x: 0.0 if (x < 1e6) is False else x, "tests a type"),
    "caught error": (catch_error, "autograd.exp.*caught"),
    "suppressed error": (suppress_error, "where.*caught"),
    "branch in a pool": (functools.partial(run_in_pool, lambda x: x if x > 0 else -x), "branch"),
    "branch in a thread": (branch_in_thread, "branch"),
    "data in a pool": (functools.partial(run_in_pool, lambda x: getattr(2 * x, "data", 2)), r"\.data"),
    "index in a pool": (functools.partial(run_in_pool, lambda x: ag.take([1.0, 2.0], x)), "another thread"),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_untraceable_code_raises_whatever_the_first_input(compile_function, name):
    f, message = UNTRACEABLE[name]
    assert_always_raises(compile_function(f), f"{message}")


def test_predict_gives_the_same_answer_or_raises_at_any_row_count():
    for row_count in 8, 9:
        with contextlib.suppress(TracingError):
            assert nn.predict(lambda row: {1: 10.0}.get(row[0], 0.0), [[1]] * row_count) == [10] * row_count
    with pytest.raises(TracingError, match=r"hash.*jit=False"):
        nn.fit(nn.Neuron(1), [1, 2], [0, 1], loss=lambda output, y: {1: 5.0}.get(y, 1.0) * output)


@dataclasses.dataclass(slots=True)
class Slotted:
    mean: float = 0.0


def make_variable_writer():
    mean = 0.0

    def write(x):
        nonlocal mean
        mean = x

    return write, lambda: mean


def make_attribute_writer(owner):
    owner.mean = 0.0
    return lambda x: setattr(owner, "mean", 0.9 * owner.mean + 0.1 * x), lambda: owner.mean


def make_item_writer(container):
    return lambda x: container.__setitem__(0, [x]), lambda: container[0]


def write_global(x):
    global global_mean
    global_mean = x


global_mean = 0.0
WRITERS = {
    "variable": make_variable_writer,
    "global": lambda: (write_global, lambda: global_mean),
    "attribute": lambda: make_attribute_writer(nn.Module()),
    "slot": lambda: make_attribute_writer(Slotted()),
    "class attribute": lambda: make_attribute_writer(type("Statistics", (), {})),
    "list": lambda: make_item_writer([0.0]),
    "dict": lambda: make_item_writer({0: 0.0}),
    "deque": lambda: make_item_writer(collections.deque([0.0])),
    "defaultdict": lambda: make_item_writer(collections.defaultdict(float, {0: 0.0})),
    "object array": lambda: make_item_writer(np.array([0.0], dtype=object)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_writing_a_traced_number_raises_and_is_undone(compile_function, name):
    write, read = WRITERS[name]()
    assert_always_raises(compile_function(lambda x: write(x) or x), "writes a traced number")
    assert repr(read()) == "0.0"


def update_weights(w):
    w[0] -= 0.1 * w[1]
    return w[0]


@pytest.mark.parametrize("write", [update_weights, lambda w: w.append(w[0]), lambda w: w.reverse()])
def test_writing_to_an_argument_raises(write):
    for call in jit(write), lambda w: vmap(write)([w]), lambda w: vmap(lambda w, _: write(w), (None, 0))(w, [0]):
        assert_always_raises(call, "writes to an argument", [[1.0, 2.0]] * 2)


def iterate_logistic_map(x):
    for _ in range(300):
        x = 3.9 * np.sum(np.array([x * 0.1] * 10)) * (1 - x)
    return x


PURE = {
    "harmless type test": lambda x: 2 * (x if isinstance(x, (float, Value)) else x[0]),
    "harmless int test": lambda x: 2 * (float(x) if isinstance(x, int) else x),
    "count": lambda x, calls=itertools.count(): [next(calls), x][1],  # noqa: B008
    "large counter": lambda x, totals=collections.Counter(bytes=0): totals.update(bytes=10**6) or x,
    "parameters as keys": lambda x: x * {W: 2.0}[W],
    "arithmetic in a pool": functools.partial(run_in_pool, lambda x: 2 * ag.sin(x) * where(x > 0, 1, 2)),
    "unused condition": lambda x: grad(lambda y: y + 0 * ag.floor(where(y > 0, y, 1)))(x) if True else 0,
    "float32": lambda x: np.float32(0.1) * x,
    "cancellation": lambda x: np.sum(np.array([x * 0.1] * 30)) - 3 * x,
    "series": lambda x: pd.Series([x, 2 * x]).sum(),
    "seeded generator": lambda x: x * np.random.default_rng(1).random(),
    "clock": lambda x: [time.perf_counter(), x][1],
}


@pytest.mark.parametrize("name", PURE)
def test_a_pure_function_compiles(compile_function, name):
    expected = PURE[name](0.7)
    assert compile_function(PURE[name])(0.7) == pytest.approx(
        getattr(expected, "data", 0) if isinstance(expected, Value) else expected, rel=1e-6, abs=1e-14
    )


def test_a_chaotic_function_compiles():
    assert 0 < jit(iterate_logistic_map)(0.3) < 1


@pytest.fixture
def run_in_background():
    stop, threads = threading.Event(), []

    def start(action):
        def repeat():
            while not stop.is_set():
                action()

        threads.append(threading.Thread(target=repeat))
        threads[-1].start()

    yield start
    stop.set()
    for thread in threads:
        thread.join()


def fail_to_trace():
    with contextlib.suppress(TracingError):
        jit(catch_error)(1.0)


@pytest.mark.parametrize("step_count", [1, 2000])
@pytest.mark.parametrize("action", ["draw", "private draw", "count", "trace"])
def test_another_thread_never_makes_a_pure_function_raise(run_in_background, action, step_count):
    state = types.SimpleNamespace(rng=random.Random(0), count=0, step=0.5)

    def count():
        state.count += 1

    def f(x):
        for _ in range(step_count):
            x = x + state.step
        return x

    run_in_background(
        {"draw": random.random, "private draw": state.rng.random, "count": count, "trace": fail_to_trace}[action]
    )
    assert [jit(f)(0.0) for _ in range(2)] == [step_count / 2] * 2


@pytest.mark.parametrize("write_index", range(28))
def test_one_write_by_another_thread_during_tracing_takes_effect(write_index):
    state, run_indices = {"k": 2.0}, itertools.count()

    def f(x):
        result = state["k"] * x
        if next(run_indices) == write_index:
            pool.submit(state.update, k=3.0).result()
        return result

    with ThreadPoolExecutor(1) as pool:
        compiled = jit(f)
        assert compiled(1.0) in (2, 3)
        assert state["k"] == compiled(1.0)


def test_an_interrupt_never_leaves_tracing_on():
    def interrupt(*_):
        raise KeyboardInterrupt

    def f(x):
        raise LookupError(x)

    rng, previous_handler = random.Random(0), signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(500):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 5e-4))
                while True:
                    with contextlib.suppress(LookupError):
                        jit(f)(1.0)
            assert (W.data, W > 0) == (1, True)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)


@pytest.mark.parametrize(
    "reduce", [lambda xs, i: ag.dot(xs, xs), lambda xs, i: ag.take(xs, xs[0])], ids=["dot", "take"]
)
def test_operands_count_towards_the_size_limit(reduce, monkeypatch):
    monkeypatch.setattr("autograd.engine.trace_state.MAX_OPERATIONS", 10_000)
    calls = []
    with pytest.raises(TracingError, match="too large"):
        jit(lambda xs: [calls.append(i) or reduce(xs, i) for i in range(500)])([1.0] * 1000)
    assert len(calls) < 100


@pytest.mark.parametrize("children", [(W,), [W, W], ()])
def test_micrograds_signature_points_to_primitive(children):
    with pytest.raises(TypeError, match="primitive"):
        Value(1.0, children)
    with pytest.raises(TypeError, match="primitive"):
        Value(1.0, children, "+")


@pytest.mark.parametrize(("name", "hint"), [("_prev", r"\.operands"), ("_op", r"\.op\.name")])
def test_micrograds_attributes_point_to_ours(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(W, name)


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_periodic_function_raises(compile_function, period):
    weights = itertools.cycle([Value(1.0) for _ in range(period)])
    assert_always_raises(compile_function(lambda x: x * next(weights)), "different each time")
