"""The options of fit, and its handling of divergence and interrupts."""

import math
import random
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nn
from autograd import Value, log, mean, sqrt, total, where

XS = np.random.default_rng(0).normal(size=(11, 2))
YS = XS[:, 0] - XS[:, 1] ** 2


def make_model():
    return nn.MLP(2, [3, 1], "tanh", seed=0)


def get_weights(model):
    return [parameter.data for parameter in model.parameters()]


def compute_l2_penalty(model):
    return 0.01 * total(p * p for p in model.parameters())


@pytest.mark.parametrize("clip_norm", [None, 0.5])
@pytest.mark.parametrize("penalty", [None, compute_l2_penalty])
@pytest.mark.parametrize("cls", [nn.SGD, partial(nn.SGD, momentum=0.9, weight_decay=0.1), nn.Adam, nn.AdamW])
def test_fit_matches_a_manual_training_loop(cls, penalty, clip_norm, jit):
    reference, losses = make_model(), [0.0] * 3
    optimizer = cls(reference.parameters(), 0.05)
    for epoch, rows in [(epoch, slice(start, start + 4)) for epoch in range(3) for start in (0, 4, 8)]:
        loss = mean(nn.mse(reference(x), y) for x, y in zip(XS[rows], YS[rows])) + (
            penalty(reference) if penalty else 0
        )
        optimizer.zero_grad()
        loss.backward()
        norm = math.hypot(*[p.grad for p in reference.parameters()])
        for p in reference.parameters():
            p.grad *= min(1, (clip_norm or math.inf) / (norm + 1e-6))
        optimizer.step()
        losses[epoch] += loss.data * len(XS[rows]) / len(XS)

    model = make_model()
    options = {"penalty": penalty and partial(penalty, model), "clip_norm": clip_norm, "jit": jit}
    options["optimizer"] = cls(model.parameters(), 0.05)
    history = nn.fit(model, XS, YS, epochs=3, batch_size=4, shuffle=False, **options)
    np.testing.assert_allclose(get_weights(model), get_weights(reference), rtol=1e-11)
    np.testing.assert_allclose(history.loss, losses, rtol=1e-12)
    np.testing.assert_allclose(options["optimizer"].state, optimizer.state, rtol=1e-10)
    assert (options["optimizer"].steps, history.validation_loss) == (9, [])


def test_default_options(jit):
    model, reference, xs = make_model(), make_model(), np.tile(XS, (3, 1))
    random.seed(1)
    history = nn.fit(model, xs, xs[:, 0], jit=jit)
    random.seed(1)
    adam = nn.Adam(reference.parameters())
    assert nn.fit(reference, xs, xs[:, 0], loss=nn.mse, optimizer=adam, epochs=100, batch_size=32, jit=jit) == history
    assert adam.steps == 200
    assert repr(history) == f"History(100 epochs, loss={history.loss[-1]:.6g})"


def test_seed_determines_row_order(jit):
    def train_model(**options):
        nn.fit(model := make_model(), XS, YS, epochs=2, batch_size=3, jit=jit, **options)
        return get_weights(model)

    rng_state = random.getstate()
    assert (
        train_model(seed=0)
        == train_model(seed=np.int64(0))
        == train_model(seed=random.Random(0))
        != train_model(seed=1)
    )
    assert train_model(shuffle=False) == train_model(shuffle=False, seed=1) != train_model(seed=1)
    assert random.getstate() == rng_state
    assert train_model() != train_model()


def test_each_epoch_visits_every_row_once_in_a_new_order(jit):
    class DigitRecorder(nn.Optimizer):
        def rule(self, weight, gradient, lr, step):
            return (10 * weight + gradient,)

    w, orders = Value(0.0), []

    def record_order(epoch, history):
        orders.append(str(int(w.data)))
        w.data = 0.0

    nn.fit(
        lambda x: w * x,
        range(1, 10),
        optimizer=DigitRecorder([w], 1),
        epochs=5,
        batch_size=1,
        on_epoch=record_order,
        jit=jit,
    )
    assert {"".join(sorted(order)) for order in orders} == {"123456789"}
    assert len(set(orders)) == 5


def test_validation_and_on_epoch_do_not_change_results(jit):
    model, reference = make_model(), make_model()
    options = {"epochs": 30, "batch_size": 3, "seed": 0, "jit": jit}
    monitored = nn.fit(model, XS, YS, validation=(XS, YS), on_epoch=lambda *_: None, **options)
    assert (monitored.loss, get_weights(model)) == (nn.fit(reference, XS, YS, **options).loss, get_weights(reference))


def test_optimizer_keeps_its_state_between_calls(jit):
    def train_model(*epoch_counts):
        adam = nn.Adam((model := make_model()).parameters())
        for epochs in epoch_counts:
            nn.fit(model, XS, YS, optimizer=adam, epochs=epochs, batch_size=4, shuffle=False, jit=jit)
        return model.state_dict(), adam.state_dict()

    assert train_model(2, 0, 3) == train_model(5)


def test_batch_size_may_exceed_the_row_count(jit):
    huge, exact = (nn.fit(make_model(), XS, YS, epochs=2, batch_size=size, seed=0, jit=jit) for size in (10**30, 11))
    assert huge == exact


def test_grad_attributes_are_unchanged(jit):
    model = make_model()
    for p in model.parameters():
        p.grad = 7.0
    history = nn.fit(model, XS, YS, epochs=2, seed=0, jit=jit)
    assert {p.grad for p in model.parameters()} == {7.0}
    assert history == nn.fit(make_model(), XS, YS, epochs=2, seed=0, jit=jit)


def test_parameters_outside_the_optimizer_are_frozen(jit):
    model = make_model()
    adamw = nn.AdamW(model.layers[1].parameters())
    nn.fit(model, XS, YS, optimizer=adamw, penalty=partial(compute_l2_penalty, model), epochs=2, jit=jit)
    assert [a == b for a, b in zip(get_weights(model), get_weights(make_model()))] == [True] * 9 + [False] * 4


@pytest.mark.parametrize(
    "disconnected_loss",
    [lambda w, x: x * x, lambda w, x: 1.0, lambda w, x: w.detach() * x, lambda w, x: where(w > x, 1.0, x)],
    ids=["unused", "constant", "detached", "compared"],
)
def test_loss_must_depend_on_a_parameter(disconnected_loss, jit):
    w = Value(1.0)
    adamw = nn.AdamW([w])
    with pytest.raises(ValueError, match="none of the optimizer's parameters"):
        nn.fit(partial(disconnected_loss, w), [1.0, 2.0], optimizer=adamw, jit=jit)
    assert (w.data, adamw.steps) == (1.0, 0)


def test_zero_gradient_is_not_an_error(jit):
    w = Value(-1.0)
    assert nn.fit(lambda x: (w * x).relu(), [1.0], optimizer=nn.SGD([w], 1), epochs=2, jit=jit).loss == [0, 0]


def test_validation_is_measured_after_each_epoch_without_the_penalty(jit):
    model, expected = make_model(), []

    def record_loss(epoch, history):
        assert len(history.loss) == len(history.validation_loss) == epoch + 1
        expected.append(np.mean([nn.mse(model(x), y).data for x, y in zip(XS[7:], YS[7:])]))

    options = {
        "penalty": partial(compute_l2_penalty, model),
        "validation": (XS[7:], YS[7:]),
        "on_epoch": record_loss,
        "jit": jit,
    }
    history = nn.fit(model, XS[:7], YS[:7], epochs=3, **options)
    np.testing.assert_allclose(history.validation_loss, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("patience", "epochs", "epochs_run", "final_weight"),
    [(0, 99, 4, 3), (1, 99, 4, 3), (3, 99, 6, 3), (9, 5, 5, 3), (None, 5, 5, 5)],
)
def test_patience_stops_early_and_restores_the_best(patience, epochs, epochs_run, final_weight, jit):
    w = Value(0.0)  # it moves towards 10 by 1 per epoch, past the validation target of 3
    options = {"optimizer": nn.SGD([w], 1), "validation": ([3], None), "patience": patience, "jit": jit}
    history = nn.fit(lambda x: abs(w - x), [10], epochs=epochs, **options)
    assert history.validation_loss == [2, 1, 0, 1, 2, 3][:epochs_run]
    assert w.data == final_weight


def test_on_epoch_may_change_the_optimizer_and_any_value(jit):
    w, gain, observed_weights = Value(0.0), Value(1.0), []
    sgd = nn.SGD([w], lr=1)
    changes = [
        (sgd, "lr", 2),
        (gain, "data", 5),
        (w, "data", 100),
        (sgd, "momentum", 0.5),
        (sgd, "lr", 1),
        (w, "grad", 0),
    ]

    def apply_change(epoch, history):
        observed_weights.append(w.data)
        setattr(*changes[epoch])

    nn.fit(lambda x: -gain * w * x, [1], optimizer=sgd, epochs=6, on_epoch=apply_change, jit=jit)
    assert observed_weights == [1, 3, 13, 110, 120, 127.5]


def test_error_in_on_epoch_keeps_completed_epochs(jit):
    w = Value(0.0)
    with pytest.raises(ZeroDivisionError):
        nn.fit(lambda x: -w * x, [1], optimizer=nn.SGD([w], 1), on_epoch=lambda epoch, _: 1 / epoch, jit=jit)
    assert w.data == 1


def test_python_state_is_reread_at_each_call(jit):
    w, rates = Value(0.0), [1.0]

    def model(x):
        return -rates[0] * w * x

    for rates[0] in (1.0, 10.0):
        nn.fit(model, [1], optimizer=nn.SGD([w], 1), epochs=1, jit=jit)
    assert w.data == 11


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"epochs": -1}, ValueError, "epochs should be at least 0"),
        ({"epochs": 1e3}, TypeError, "epochs should be an integer"),
        ({"batch_size": 0}, ValueError, "batch_size should be at least 1"),
        ({"seed": "a"}, TypeError, "seed should be"),
        ({"patience": 3}, ValueError, "needs validation"),
        ({"clip_norm": 0}, ValueError, "clip_norm"),
        ({"clip_norm": math.nan}, ValueError, "clip_norm"),
        ({"optimizer": nn.Adam}, TypeError, "optimizer should be an Optimizer instance"),
        ({"loss": "mse"}, TypeError, "loss should be a function"),
        ({"loss": lambda out, y: [out, y]}, TypeError, "The loss must be a scalar"),
        ({"loss": nn.mae, "ys": None}, ValueError, "ys was not"),
        ({"penalty": 0.1}, TypeError, "penalty should be a function"),
        ({"penalty": lambda: None}, TypeError, "The penalty must be a scalar"),
        ({"on_epoch": []}, TypeError, "on_epoch should be a function"),
        ({"validation": 0.2}, ValueError, r"the pair \(xs, ys\)"),
        ({"validation": (XS, None)}, ValueError, r"the pair \(xs, ys\)"),
        ({"model": lambda x: x[0]}, TypeError, "only in a Module"),
    ],
)
def test_invalid_options_raise(options, error, message, jit):
    model = make_model()
    with pytest.raises(error, match=message):
        nn.fit(**{"model": model, "xs": XS, "ys": YS, "jit": jit} | options)
    assert get_weights(model) == get_weights(make_model())


class CustomStep(nn.SGD):
    def step(self):
        for p in self.params:
            p.data -= self.lr * p.grad


@pytest.mark.parametrize("cls", [nn.SGD, CustomStep])
@pytest.mark.parametrize(
    ("loss", "start", "lr", "location", "last_weight"),
    [
        (lambda w: w + 0 * log(w), 76.5, 1, "epoch 25, batch 2", -0.5),
        (lambda w: w + 0 * sqrt(w), 4, 1, "epoch 1, batch 1", 0),
        (lambda w: -w, 0, 2.0**1022, "epoch 1, batch 0", 3 * 2.0**1022),
        (lambda w: log(w), -1, 1, "epoch 0, batch 0", -1),
    ],
    ids=["loss", "gradient", "weight", "first step"],
)
def test_divergence_reports_the_step_and_keeps_the_last_finite_weights(
    loss, start, lr, location, last_weight, cls, jit
):
    w = Value(start)
    with pytest.raises(FloatingPointError, match=location):
        nn.fit(lambda _: loss(w), [0, 0, 0], optimizer=cls([w], lr), batch_size=1, jit=jit)
    assert w.data == last_weight


def test_excessive_learning_rate_leaves_finite_weights_and_state(jit):
    model = nn.MLP(2, [3, 1], "identity", seed=0)
    sgd = nn.SGD(model.parameters(), lr=10, momentum=0.9)
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        nn.fit(model, XS, YS, optimizer=sgd, seed=0, jit=jit)
    assert np.isfinite([get_weights(model), *sgd.state]).all()
    assert 0 < sgd.steps < 100


@pytest.mark.parametrize("cls", [nn.SGD, CustomStep])
@pytest.mark.parametrize("scale", [1e50, 1e120, 1e154, 1e200, 4e307])
def test_clip_norm_does_not_overflow(scale, cls, jit):
    a, b = Value(0.0), Value(0.0)
    options = {"optimizer": cls([a, b], 1), "clip_norm": 1, "epochs": 1, "jit": jit}
    nn.fit(lambda x: a * x[0] + b * x[1], [[3 * scale, 4 * scale]], **options)
    assert [a.data, b.data] == pytest.approx([-0.6, -0.8], rel=1e-12)


@pytest.mark.parametrize(("invalid_x", "cause"), [(-1, r"log\(-1\) is nan"), (0, r"log\(0\) is -inf")])
def test_nonfinite_validation_loss_names_the_row(invalid_x, cause, jit):
    w = Value(1.0)
    with pytest.raises(FloatingPointError, match=f"validation loss .* epoch 0: on row 2, {cause}"):
        nn.fit(lambda x: log(w * x), [1], optimizer=nn.SGD([w], 0), validation=([1, 2, invalid_x], None), jit=jit)


@pytest.mark.parametrize("frozen_count", [0, 2])
def test_optimizer_that_holds_a_replaced_layer_is_rejected(frozen_count, jit):
    model = make_model()
    adam = nn.Adam(model.parameters()[frozen_count:])
    model.layers[1] = nn.Layer(3, 1, "identity")
    with pytest.raises(ValueError, match=r"holds 4 parameter.*build the optimizer again"):
        nn.fit(model, XS, YS, optimizer=adam, jit=jit)
    assert adam.steps == 0


def test_optimizer_may_hold_parameters_of_the_loss_or_of_another_model(jit):
    model, gain = make_model(), Value(1.0)
    options = {"epochs": 1, "jit": jit}
    nn.fit(model, XS, YS, optimizer=nn.Adam(model.parameters() + make_model().parameters()), **options)
    adam = nn.Adam([gain, *model.layers[1].parameters()])
    nn.fit(model, XS, YS, loss=lambda output, y: nn.mse(gain * output, y), optimizer=adam, **options)
    assert gain.data != 1


@pytest.mark.parametrize("cls", [nn.SGD, CustomStep])
@pytest.mark.parametrize("convert", [np.copy, np.ndarray.tolist])
def test_data_is_read_once(convert, cls, jit):
    def train_model(overwrite):
        model, xs, ys = make_model(), convert(XS), convert(YS)

        def overwrite_data(epoch, history):
            if overwrite:
                xs[0][0] = ys[1] = 100.0

        options = {"validation": (xs, ys), "on_epoch": overwrite_data, "epochs": 3, "seed": 0, "jit": jit}
        return nn.fit(model, xs, ys, optimizer=cls(model.parameters(), 0.01), **options)

    assert train_model(overwrite=True) == train_model(overwrite=False)


INTERRUPTED_SCRIPT = """
import math, sys, threading, nn

model = nn.MLP(2, [8, 1], "tanh", seed=0)
start, adam = model.state_dict(), nn.Adam(model.parameters())
xs, ys = [[i / 50, 1] for i in range(50)], [i / 25 for i in range(50)]
nn.fit(model, xs, ys, epochs=0)
threading.Timer(2, print, ["training"], {"flush": True}).start()
try:
    nn.fit(model, xs, ys, optimizer=adam, epochs=10**12, jit=sys.argv[1] == "True")
except KeyboardInterrupt:
    assert adam.steps > 0 and model.state_dict() != start
    assert all(map(math.isfinite, nn.fit(model, xs, ys, optimizer=adam, epochs=2).loss))
    print("usable")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_sigint_leaves_a_usable_model(jit):
    # A shell's background job starts with SIGINT ignored, and its children inherit that.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED_SCRIPT
    command = [sys.executable, "-c", script, str(jit)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(nn.__file__).parents[1]) as child:
        try:
            assert child.stdout.readline() == "training\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "usable\n"
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("operation", "invalid_x", "cause"),
    [("log", -1.5, r"log\(-1.5\) is nan"), ("sqrt", 0.0, r"sqrt\(0\) backpropagates")],
)
@pytest.mark.parametrize(("batch_size", "hint"), [(1, "last finite weights"), (32, "No update was made")])
def test_divergence_reports_the_row_and_the_operation(operation, invalid_x, cause, batch_size, hint, jit):
    w, xs = Value(1.0), [1.0] * 7 + [invalid_x] + [1.0] * 12
    options = {"optimizer": nn.SGD([w], 1e-9), "batch_size": batch_size, "seed": 0, "jit": jit}
    with pytest.raises(FloatingPointError, match=f"on row 7, {cause}.*{hint}"):
        nn.fit(lambda x: getattr(w * x, operation)(), xs, **options)
