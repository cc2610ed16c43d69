import math

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value, grad, jit, value_and_grad

PRED, TARGET = np.array([0.5, -2.0, 3.0]), np.array([0.25, 1.0, 1.5])
ERRORS, SOFTMAX, SIGMOID = PRED - TARGET, np.exp(PRED) / np.exp(PRED).sum(), 1 / (1 + math.exp(-0.7))
CASES = [
    (nn.mse, PRED, TARGET, np.mean(ERRORS**2), 2 * ERRORS / 3),
    (nn.mae, PRED, TARGET, np.mean(abs(ERRORS)), np.sign(ERRORS) / 3),
    (nn.huber, PRED, TARGET, (0.25**2 / 2 + 2.5 + 1.0) / 3, np.array([0.25, -1, 1]) / 3),
    (lambda p, t: nn.huber(p, t, delta=2), PRED, TARGET, (0.25**2 / 2 + 4 + 1.125) / 3, np.array([0.25, -2, 1.5]) / 3),
    (nn.huber, 1.0, 0.0, 0.5, 1.0),
    (nn.cross_entropy, PRED, 1, -np.log(SOFTMAX[1]), SOFTMAX - [0, 1, 0]),
    (nn.cross_entropy, [800.0, 0.0], 1, 800.0, [1, -1]),
    (nn.cross_entropy, [-math.inf, 0.0, 0.0], 2, math.log(2), [0, 0.5, -0.5]),
    (nn.binary_cross_entropy, 0.7, 0.2, -0.2 * math.log(SIGMOID) - 0.8 * math.log(1 - SIGMOID), SIGMOID - 0.2),
    (nn.binary_cross_entropy, 0.0, 1, math.log(2), -0.5),
    (nn.binary_cross_entropy, 800.0, 0, 800.0, 1.0),
    (nn.binary_cross_entropy, -800.0, 1, 800.0, -1.0),
    (nn.binary_cross_entropy, 45.0, 1, math.exp(-45), -math.exp(-45)),
    (nn.hinge, 0.25, -1, 1.25, 1.0),
    (nn.hinge, 2.0, 1, 0.0, 0.0),
]


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("loss", "pred", "target", "expected_loss", "expected_gradient"), CASES)
def test_values_and_gradients(wrap, loss, pred, target, expected_loss, expected_gradient):
    actual_loss, gradient = wrap(value_and_grad(loss))(pred, target)
    np.testing.assert_allclose([actual_loss, loss(pred, target)], expected_loss, rtol=1e-12)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-12)


def test_second_derivatives():
    assert grad(grad(nn.binary_cross_entropy))(0.0, 1.0) == pytest.approx(0.25)
    assert [grad(grad(nn.huber))(x, 0.0) for x in (0.5, 3.0)] == [1.0, 0.0]


@pytest.mark.parametrize("label", [1.0, True, [1], (1,), np.uint8(1), np.array([1]), pd.Series([1]), Value(1)])
def test_all_label_types_give_the_same_loss(label):
    logit = Value(0.3)
    assert nn.cross_entropy([logit, 2], label).data == nn.cross_entropy([0.3, 2], 1)
    for loss in (nn.mse, nn.mae, nn.huber, nn.binary_cross_entropy, nn.hinge):
        assert loss([logit], label).data == loss(0.3, 1)


@pytest.mark.parametrize(
    ("loss", "pred", "target", "message"),
    [
        *[(nn.cross_entropy, PRED, label, "integer from 0 to 2") for label in (-1, 3, 0.5, math.nan, math.inf)],
        *[(nn.binary_cross_entropy, 0.0, target, "from 0 to 1") for target in (-1, 1.5, math.nan)],
        *[(nn.hinge, 0.0, target, r"-1 or 1.*2 \* y - 1") for target in (0, 2, math.nan)],
        (nn.cross_entropy, [1.0], 0, "binary_cross_entropy"),
        (nn.cross_entropy, 1.0, 0, "binary_cross_entropy"),
        (nn.cross_entropy, PRED, [0, 1, 0], "one-hot"),
        (nn.cross_entropy, PRED, None, "missing"),
        (nn.hinge, PRED, 1, "one output"),
        (nn.mse, PRED, 1.0, r"3 output\(s\) and 1 target"),
        (nn.mae, 1.0, TARGET, r"1 output\(s\) and 3 target"),
        (nn.mse, [], [], "0 output"),
        (lambda p, t: nn.huber(p, t, 0), 1, 1, "delta"),
    ],
)
def test_invalid_targets_raise(loss, pred, target, message):
    with pytest.raises(ValueError, match=message):
        loss(pred, target)


@pytest.mark.parametrize(("loss", "pred"), [(nn.cross_entropy, [0, 1]), (nn.binary_cross_entropy, 1), (nn.hinge, 1)])
@pytest.mark.parametrize("label", ["cat", ["cat"], np.str_("cat")])
def test_hint_for_string_labels_is_runnable(loss, pred, label):
    with pytest.raises(ValueError, match="the string 'cat'") as raised:
        loss(pred, label)
    scope = {"ys": ["dog", "cat"]}
    exec(str(raised.value).partition("first: ")[2], scope)
    assert loss(pred, scope["ys"][0]) < loss(pred, scope["ys"][1])
