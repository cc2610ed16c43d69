"""Custom modules and optimizers give the same results in every Trainer."""

import math
import multiprocessing
import random
from functools import partial, reduce

import numpy as np
import pytest

import nn
from autograd import TracingError, Value, dot, grad, maximum, sign, softmax, take, tanh, total
from autograd.compiler import machine
from nn.training.step import can_compile_rule

RNG = np.random.default_rng(0)
ROW_COUNT = 37


def make_values(*shape):
    return np.vectorize(Value)(np.random.default_rng(shape).normal(size=shape)).tolist()


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.head = nn.Layer(7, 5, "tanh", seed=0), nn.MLP(5, [3], seed=1)

    def __call__(self, sequence):
        hidden = [0.0] * 5
        for x in sequence:
            hidden = self.cell([*x, *hidden])
        return self.head(hidden)


class Convolution(nn.Module):
    def __init__(self):
        self.filters, self.head = nn.Layer(9, 3, "leaky_relu", seed=0), nn.MLP(3, [1], seed=1)

    def __call__(self, image):
        patches = [[x for row in image[i : i + 3] for x in row[j : j + 3]] for i in range(3) for j in range(2)]
        return self.head([reduce(maximum, channel) for channel in zip(*map(self.filters, patches))])


class Embedding(nn.Module):
    def __init__(self):
        self.table, self.head = make_values(7, 3), nn.MLP(7, [5, 1], "gelu", seed=0)

    def __call__(self, row):
        return self.head([*take(self.table, row["user"]), *take(self.table, row["item"]), row["price"]])


class Oscillator(nn.Module):
    """The residual of u'' + k u = 0."""

    def __init__(self):
        self.u, self.k = nn.MLP(1, [5, 3, 1], "tanh", seed=0), Value(2.0)

    def __call__(self, t):
        return (grad(grad(self.u))(t) + self.k * self.u(t)) ** 2 + (self.u(0.0) - 1) ** 2


class TiedAutoencoder(nn.Module):
    def __init__(self):
        self.w = make_values(3, 5)

    def __call__(self, x):
        code = [tanh(sum(w * a for w, a in zip(row, x))) for row in self.w]
        return [dot(column, code) for column in zip(*self.w)]


class Attention(nn.Module):
    def __init__(self):
        self.key, self.query = nn.Layer(2, 3, "identity", seed=0), make_values(3)

    def __call__(self, tokens):
        attention = softmax([dot(self.key(token), self.query) for token in tokens])
        return [dot(attention, column) for column in zip(*tokens)]


class LearnedSlope(nn.Module):
    def __init__(self):
        self.slope = Value(0.3)

    def __call__(self, z):
        return maximum(z, self.slope * z)


def sample_normal(*shape):
    return RNG.normal(size=(ROW_COUNT, *shape))


PURCHASES = [{"user": i % 7, "item": -(i % 3), "price": i / 9} for i in range(ROW_COUNT)]
CASES = {
    "recurrent": (Recurrent, sample_normal(3, 2), RNG.integers(3, size=ROW_COUNT), nn.cross_entropy),
    "convolution": (Convolution, sample_normal(5, 4), RNG.choice([-1, 1], ROW_COUNT), nn.hinge),
    "embedding": (Embedding, PURCHASES, RNG.random(ROW_COUNT) > 0.5, nn.binary_cross_entropy),
    "derivatives": (Oscillator, sample_normal(), None, nn.mse),
    "tied weights": (TiedAutoencoder, sample_normal(5), sample_normal(5), nn.huber),
    "attention": (Attention, sample_normal(3, 2), sample_normal(2), nn.mae),
    "learned activation": (
        lambda: nn.MLP(3, [5, 1], LearnedSlope(), seed=0),
        sample_normal(3),
        sample_normal(),
        nn.mse,
    ),
}


class AdamWithCustomStep(nn.Adam):
    def step(self):
        super().step()


@pytest.mark.parametrize("batch_size", [1, 17])
@pytest.mark.parametrize("case", CASES)
def test_custom_modules_train_identically_compiled_and_eager(case, batch_size):
    build, xs, ys, loss = CASES[case]

    def train_model(cls, jit):
        model = build()
        options = {"optimizer": cls(model.parameters(), 0.01, eps=1e-4), "validation": (xs, ys), "jit": jit}
        options["penalty"] = lambda: 0.01 * total(map(abs, model.parameters()))
        history = nn.fit(model, xs, ys, loss=loss, clip_norm=1, epochs=2, batch_size=batch_size, seed=0, **options)
        outputs = np.ravel(nn.predict(model, xs, jit=jit))
        return [*history.loss, *history.validation_loss, *outputs, *[p.data for p in model.parameters()]]

    eager = train_model(nn.Adam, False)
    np.testing.assert_allclose(train_model(nn.Adam, True), eager, rtol=1e-9, atol=1e-12)
    if batch_size > 1:
        np.testing.assert_allclose(train_model(AdamWithCustomStep, True), eager, rtol=1e-9, atol=1e-12)


def test_rows_of_varying_length_need_jit_false():
    xs, ys, model = [[[1, 2]] * length for length in (1, 3, 2)], [0, 1, 2], Recurrent()
    with pytest.raises(ValueError, match=r"row 1 should have 1 items.*jit=False"):
        nn.fit(model, xs, ys, loss=nn.cross_entropy)
    nn.fit(model, xs, ys, loss=nn.cross_entropy, optimizer=nn.Adam(model.parameters(), 0.05), seed=0, jit=False)
    assert nn.classify(model, xs * 5, jit=False) == ys * 5


@pytest.mark.parametrize(
    "model", [lambda w, x: w * x if x > 0 else -w, lambda w, x: w * x * random.random()], ids=["branch", "noise"]
)
def test_untraceable_model_raises_and_runs_with_jit_false(model):
    w = Value(0.0)
    with pytest.raises(TracingError, match="jit=False"):
        nn.fit(partial(model, w), [1, 2], optimizer=nn.SGD([w], 1))
    assert w.data == 0
    nn.fit(partial(model, w), [1, 2], optimizer=nn.SGD([w], 1), jit=False)
    assert w.data < 0


def test_without_llvmlite_everything_runs_with_one_warning(monkeypatch):
    def train_model(jit):
        model = Recurrent()
        history = nn.fit(model, *CASES["recurrent"][1:3], loss=nn.cross_entropy, epochs=1, seed=0, jit=jit)
        return history, nn.predict(model, CASES["recurrent"][1], jit=jit)

    monkeypatch.setattr(machine, "find_spec", lambda name: None)
    machine.can_compile.cache_clear()
    try:
        with pytest.warns(UserWarning, match="llvmlite is not installed") as warnings:
            assert train_model(True) == train_model(False)
    finally:
        machine.can_compile.cache_clear()
    assert len(warnings) == 1


def test_values_in_rows_can_be_trained(jit):
    code = Value(0.0)
    nn.fit(lambda x: 2 * x[0], [[code]], [6], optimizer=nn.SGD([code], 0.125), epochs=1, jit=jit)
    assert code.data == 3


class Signum(nn.Optimizer):
    slots = ("average",)

    def rule(self, weight, gradient, lr, step, average):
        average = 0.5 * average + gradient
        return weight - lr / step * sign(average), average


class Projected(nn.SGD):
    def step(self):
        super().step()
        for p in self.params:
            p.data = max(p.data, 0.0)


class HalvedRate(nn.Adam):
    def rule(self, weight, gradient, lr, step, *state):
        return super().rule(weight, gradient, lr / 2, step, *state)


class Branching(nn.Optimizer):
    def rule(self, weight, gradient, lr, step):
        return (weight - lr * gradient if step % 2 else weight,)


class UsingMath(nn.Optimizer):
    def rule(self, weight, gradient, lr, step):
        return (weight - lr * math.tanh(gradient),)


class ReadingAttributes(nn.Optimizer):
    def rule(self, weight, gradient, lr, step):
        return (weight - self.lr * gradient / (1 + self.steps),)


class Stateful(nn.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, lr)
        self.gradients = []

    def rule(self, weight, gradient, lr, step):
        self.gradients.append(gradient)
        return (weight - lr * self.gradients[0],)


class Scheduled(nn.SGD):
    @nn.SGD.lr.getter
    def lr(self):
        return super().lr / (1 + self.steps)


@pytest.mark.parametrize(
    "cls", [Signum, HalvedRate, Projected, Branching, UsingMath, ReadingAttributes, Stateful, Scheduled]
)
def test_optimizer_subclass_is_never_bypassed(cls, jit):
    xs, ys = [[1, 2], [-1, 0.5], [0, 3]], [1, -2, 0]
    model, reference = (nn.MLP(2, [3, 1], "tanh", seed=0) for _ in range(2))
    optimizer = cls(reference.parameters(), 0.1)
    for x, y in zip(xs * 4, ys * 4):
        optimizer.zero_grad()
        nn.mse(reference(x), y).backward()
        optimizer.step()
    nn.fit(model, xs, ys, optimizer=cls(model.parameters(), 0.1), epochs=4, batch_size=1, shuffle=False, jit=jit)
    np.testing.assert_allclose(*[[p.data for p in m.parameters()] for m in (model, reference)], rtol=1e-10)
    assert can_compile_rule(optimizer) is (cls in (Signum, HalvedRate))


def test_rule_with_missing_slots_raises(jit):
    class MissingSlots(Signum):
        def rule(self, weight, gradient, lr, step, average):
            return weight - lr * gradient

    w = Value(1.0)
    with pytest.raises(TypeError, match=r"MissingSlots\.rule must return"):
        nn.fit(lambda x: w * x, [1], optimizer=MissingSlots([w], 1), jit=jit)
    assert w.data == 1


PROCESS_POOL_SCRIPT = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

import nn
from autograd import grad, jit, sin, vmap

XS = [[i / 20, i % 3] for i in range(20)]

def train(model, optimizer):
    return nn.fit(model, XS, [a * b for a, b in XS], optimizer=optimizer, epochs=5, seed=0), model

@jit
def wave(x):
    return x * sin(x)

if __name__ == "__main__":
    models = [nn.Sequential(nn.Standardize(XS), nn.MLP(2, [width, 1], "tanh", seed=0)) for width in (3, 5)]
    optimizers = [nn.Adam(model.parameters(), 0.01) for model in models]
    calls = [(wave, 2.0), (jit(grad(wave)), 2.0), (jit(models[0], detach=True), XS[1]), (vmap(wave), [1.0, 2.0])]
    expected = [f(x) for f, x in calls]  # compiles them before they are pickled
    with ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[1])) as pool:
        assert [pool.submit(f, x).result() for f, x in calls] == expected
        results = list(pool.map(train, models, optimizers))
    for (history, trained), model, optimizer in zip(results, models, optimizers):
        assert trained.state_dict() != model.state_dict()
        assert history == train(model, optimizer)[0] and trained.state_dict() == model.state_dict()
    print("same")
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_models_and_compiled_functions_run_on_a_process_pool(method, run_python, tmp_path):
    (tmp_path / "sweep.py").write_text(PROCESS_POOL_SCRIPT)
    result = run_python("sweep.py", method)
    assert (result.stdout, result.stderr) == ("same\n", "")
