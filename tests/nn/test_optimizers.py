import json
import math
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import nn
from autograd import Value, jit, sign, total

INITIAL_WEIGHTS = [1.0, -2.0, 0.5]


def run_steps(optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        total(p**4 / 4 + p.sin() for p in optimizer.params).backward()
        optimizer.step()
    return [p.data for p in optimizer.params]


def make_optimizer(cls, **options):
    return cls([Value(w) for w in INITIAL_WEIGHTS], **options)


def apply_sgd(w, g, t, state, lr, momentum=0, weight_decay=0):
    state[0] = momentum * state[0] + g + weight_decay * w
    return w - lr * state[0]


def apply_adam(w, g, t, state, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0):
    g = g + weight_decay * w
    state[0] = betas[0] * state[0] + (1 - betas[0]) * g
    state[1] = betas[1] * state[1] + (1 - betas[1]) * g**2
    return w - lr * state[0] / (1 - betas[0] ** t) / (np.sqrt(state[1] / (1 - betas[1] ** t)) + eps)


def apply_adamw(w, g, t, state, lr=1e-3, weight_decay=0.01, **options):
    return apply_adam(w - lr * weight_decay * w, g, t, state, lr, **options)


CASES = [
    (nn.SGD, apply_sgd, {"lr": 0.05}),
    (nn.SGD, apply_sgd, {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.1}),
    (nn.Adam, apply_adam, {}),
    (nn.Adam, apply_adam, {"lr": 0.05, "betas": (0.0, 0.9), "eps": 0.01, "weight_decay": 0.1}),
    (nn.AdamW, apply_adamw, {}),
    (nn.AdamW, apply_adamw, {"lr": 0.05, "weight_decay": 0.3}),
]


@pytest.mark.parametrize(("cls", "formula", "options"), CASES)
def test_trajectories_match_reference_formulas(cls, formula, options):
    optimizer, w, state = make_optimizer(cls, **options), np.array(INITIAL_WEIGHTS), [0, 0]
    for t in range(1, 101):
        if t == 50:
            optimizer.lr /= 2
            options = options | {"lr": optimizer.lr}
        w = formula(w, w**3 + np.cos(w), t, state, **options)
        np.testing.assert_allclose(run_steps(optimizer, 1), w, rtol=0, atol=1e-12)
    assert optimizer.steps == 100


@pytest.mark.parametrize(("cls", "_formula", "options"), CASES)
def test_rules_compile(cls, _formula, options):
    optimizer = make_optimizer(cls, **options)
    arguments = (0.5, -0.3, 0.01, 3.0, *[0.2] * len(optimizer.slots))
    assert jit(optimizer.rule)(*arguments) == pytest.approx(optimizer.rule(*arguments), rel=1e-13)


@pytest.mark.parametrize(("cls", "_formula", "options"), CASES)
def test_resumed_training_is_bit_identical(cls, _formula, options):
    optimizer = make_optimizer(cls, **options)
    resumed = cls([Value(w) for w in run_steps(optimizer, 5)], lr=9.0)
    state, pickled = optimizer.state_dict(), pickle.dumps(optimizer)
    expected = run_steps(optimizer, 5)
    resumed.load_state_dict(json.loads(json.dumps(state)))
    assert run_steps(resumed, 5) == run_steps(pickle.loads(pickled), 5) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": -1}, "lr should be at least 0"),
        ({"betas": [0.9, 1.0]}, "below 1"),
        ({"steps": 1.5}, "an integer"),
        ({"momentum": 0.5}, "unexpected"),
        ({"state": {"average": [0.0] * 3}}, "lacks.*square"),
        ({"state": {"average": [0.0] * 3, "square": [0.0]}}, "square should be a list of 3"),
        ({"state": {"average": [0.0] * 3, "square": [math.nan] * 3}}, "nan"),
    ],
)
def test_mismatched_state_changes_nothing(change, message):
    optimizer = make_optimizer(nn.Adam)
    run_steps(optimizer, 2)
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(make_optimizer(nn.Adam, lr=0.5).state_dict() | change)
    assert optimizer.state_dict() == before


@pytest.mark.parametrize(
    ("cls", "options", "gradient", "message"),
    [
        (nn.SGD, {"lr": 0.1}, math.nan, r"gradient of parameter 1 \(b\) is nan"),
        (nn.Adam, {}, -math.inf, "gradient of parameter 1 .* is -inf"),
        (nn.SGD, {"lr": 1e200, "momentum": 0.5}, 1e200, "new weight of parameter 1"),
        (nn.Adam, {}, 1e200, "new square of parameter 1"),
        (nn.Adam, {"eps": 0}, 0.0, "not finite"),
    ],
)
def test_nonfinite_step_changes_nothing(cls, options, gradient, message):
    a, b = Value(1.0), Value(2.0, "b")
    optimizer = cls([a, b], **options)
    a.grad, b.grad = 1.0, gradient
    before = optimizer.state_dict()
    with pytest.raises(FloatingPointError, match=message):
        optimizer.step()
    assert (a.data, b.data, optimizer.state_dict()) == (1.0, 2.0, before)


def test_each_parameter_is_updated_once_even_if_listed_twice():
    a, b = Value(1.0), Value(1.0)
    a.grad = b.grad = 1.0
    nn.SGD(iter([a, b, a]), lr=0.25).step()
    assert (a.data, b.data) == (0.75, 0.75)


def test_momentum_adds_and_removes_the_velocity_slot():
    optimizer = make_optimizer(nn.SGD, lr=0.01)
    assert (optimizer.slots, optimizer.state) == ((), [])
    optimizer.momentum = 0.9
    assert run_steps(optimizer, 3) == run_steps(make_optimizer(nn.SGD, lr=0.01, momentum=0.9), 3)
    optimizer.momentum = 0
    assert (optimizer.slots, optimizer.state) == ((), [])


def test_custom_rule():
    class Signum(nn.Optimizer):
        slots = ("sum",)

        def rule(self, weight, gradient, lr, step, total):
            return weight - lr / step * sign(total + gradient), total + gradient

    assert run_steps(make_optimizer(Signum, lr=0.125), 2) == [0.8125, -1.8125, 0.3125]


def test_rule_must_return_every_slot():
    class MissingSlots(nn.Adam):
        def rule(self, weight, *_):
            return weight

    with pytest.raises(TypeError, match="must return the tuple"):
        make_optimizer(MissingSlots).step()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: nn.Adam([]), ValueError, "no parameters"),
        (lambda: nn.Adam(nn.Neuron(1)), TypeError, r"model.parameters\(\)"),
        (lambda: nn.Adam([1.0]), TypeError, "should be a Value"),
        (lambda: nn.Adam([Value(1) * 2]), ValueError, "only leaves"),
        (lambda: make_optimizer(nn.SGD, lr="0.1"), TypeError, "lr should be a real number"),
        (lambda: make_optimizer(nn.SGD, lr=0.1, momentum=-1), ValueError, "momentum"),
        (lambda: make_optimizer(nn.AdamW, weight_decay=math.inf), ValueError, "weight_decay"),
        (lambda: make_optimizer(nn.Adam, betas=0.9), ValueError, "two numbers"),
        (lambda: setattr(make_optimizer(nn.Adam), "lr", math.nan), ValueError, "lr"),
    ],
)
def test_invalid_arguments_raise(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_model_and_optimizer_share_parameters_after_pickling_to_a_process():
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    optimizer = nn.Adam(model.parameters())
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        output = pool.submit(model, [1.0, 2.0]).result()
        returned, returned_optimizer = pool.submit(tuple, [model, optimizer]).result()
    assert output.data == model([1.0, 2.0]).data
    run_steps(optimizer, 2)
    run_steps(returned_optimizer, 2)
    assert returned.state_dict() == model.state_dict()


def test_state_for_permuted_parameters_is_rejected():
    params = nn.MLP(2, [2, 1]).parameters()
    state = nn.Adam(params, lr=0.5).state_dict()
    permuted = nn.Adam(params[::-1])
    with pytest.raises(ValueError, match=r"another order: parameter 0 is 'w0\[0\]\[0\]' there, but 'b1\[0\]'"):
        permuted.load_state_dict(state)
    assert permuted.lr == 1e-3
    nn.Adam([Value(0.0) for _ in params]).load_state_dict(state)
    del state["parameter_labels"]
    permuted.load_state_dict(state)
