"""Per-sample losses. Each runs on floats, on Values and, in `fit`, as machine code."""

import math
from typing import Any

from autograd import OPERATIONS, Number, as_python, clip, floor, mean, relu, require
from nn.validation import as_vector


def mse(pred: Any, target: Any) -> Any:
    """Return the mean squared error over one sample's outputs.

    >>> nn.mse([1.0, 2.0], [1.0, 4.0])
    2.0
    """
    return _compute_mean([error * error for error in _compute_errors(pred, target, "mse")])


def mae(pred: Any, target: Any) -> Any:
    """Return the mean absolute error over one sample's outputs."""
    return _compute_mean([abs(error) for error in _compute_errors(pred, target, "mae")])


def huber(pred: Any, target: Any, delta: float = 1.0) -> Any:
    """Return the mean Huber loss over one sample's outputs: quadratic for errors up to `delta`, linear beyond."""
    delta = require((delta > 0) & (delta < math.inf), delta, f"huber needs a finite delta above 0, but got {delta}.")
    errors = _compute_errors(pred, target, "huber")
    derivatives = [clip(error, -delta, delta) for error in errors]
    return _compute_mean([derivative * (error - 0.5 * derivative) for error, derivative in zip(errors, derivatives)])


def cross_entropy(logits: Any, label: Any) -> Any:
    """Return -log(softmax(logits)[label]), where `label` is a class index. Apply no softmax beforehand.

    >>> round(nn.cross_entropy([0.0, 0.0], 1), 4)
    0.6931
    """
    logits = as_vector(logits, "The prediction of cross_entropy")
    if len(logits) < 2:
        raise ValueError(
            f"cross_entropy needs one logit per class, but got {len(logits)}. "
            "Give the model an output for each class, or use binary_cross_entropy for a single logit."
        )
    label = _as_label(label, "cross_entropy", "classes.index(y)")
    label = require(
        (label >= 0) & (label < len(logits)) & (label == floor(label)),
        label,
        f"With {len(logits)} logits, the label of cross_entropy must be an integer from 0 to {len(logits) - 1}, "
        f"but is {label:.15g}.",
    )
    return OPERATIONS["cross_entropy"](label, *logits)


def binary_cross_entropy(logit: Any, target: Any) -> Any:
    """Return the cross-entropy between sigmoid(logit) and the probability `target`. Apply no sigmoid beforehand."""
    logit = _as_single_output(logit, "binary_cross_entropy")
    target = _as_label(target, "binary_cross_entropy", "classes.index(y)")
    target = require(
        (target >= 0) & (target <= 1),
        target,
        f"The target of binary_cross_entropy must be from 0 to 1, but is {target:.15g}.",
    )
    return OPERATIONS["binary_cross_entropy"](logit, target)


def hinge(score: Any, target: Any) -> Any:
    """Return the hinge loss max(0, 1 - target * score), where `target` is -1 or 1."""
    score = _as_single_output(score, "hinge")
    target = _as_label(target, "hinge", "2 * classes.index(y) - 1")
    return require(
        abs(target) == 1,
        relu(1.0 - target * score),
        f"The target of hinge must be -1 or 1, but is {target:.15g}. For labels of 0 and 1, pass 2 * y - 1.",
    )


def _compute_errors(pred: Any, target: Any, loss_name: str) -> list[Any]:
    outputs, targets = (
        as_vector(pred, f"The prediction of {loss_name}"),
        as_vector(target, f"The target of {loss_name}"),
    )
    if len(outputs) != len(targets) or not outputs:
        raise ValueError(
            f"{loss_name} needs one target per output, but got {len(outputs)} output(s) and {len(targets)} target(s). "
            "Nothing is broadcast; for class labels, use cross_entropy."
        )
    return [output - expected for output, expected in zip(outputs, targets)]


def _compute_mean(terms: list[Number]) -> Any:
    return terms[0] if len(terms) == 1 else mean(terms)


def _as_single_output(pred: Any, loss_name: str) -> Any:
    outputs = as_vector(pred, f"The prediction of {loss_name}")
    if len(outputs) != 1:
        raise ValueError(f"{loss_name} needs one output, but got {len(outputs)}. For one per class, use cross_entropy.")
    return outputs[0]


def _as_label(label: Any, loss_name: str, encoding: str) -> Any:
    label = as_python(label)
    if isinstance(label, (list, tuple)) and len(label) == 1:
        label = label[0]
    if isinstance(label, (str, bytes)):
        raise ValueError(
            f"{loss_name} needs numbers as labels, but got the string {label!r:.60}. "
            f"Encode them first: classes = sorted(set(ys)); ys = [{encoding} for y in ys]"
        )
    labels = as_vector(label, f"The target of {loss_name}")
    if len(labels) != 1:
        raise ValueError(
            f"{loss_name} needs one number as its target, but got {len(labels)}. For a one-hot list y, pass y.index(1)."
        )
    return labels[0]
