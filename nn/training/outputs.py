"""Infers what a model's outputs mean (scores, probabilities or estimates of the target) from its graph and its loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import fsum, isclose, isfinite, nan
from typing import Any, TypeAlias

from autograd import Number, Value, as_python, is_real
from autograd.pytree import flatten, map_leaves, unflatten
from nn.losses import binary_cross_entropy, cross_entropy, hinge
from nn.schema import Schema, get_label_type
from nn.training.dataset import Dataset

Loss: TypeAlias = Callable[..., Any]


def infer_classes(output: Any, loss: Loss, dataset: Dataset, previous: Schema) -> Schema:
    """Return the classes and threshold of a model that gives `output` for row 0 of `dataset`, and minimises `loss`.

    Labels that are a subset of the `previous` classes keep those, as when training continues on a few rows.
    """
    scores, target = _as_scores(output), dataset.tables[1][0]
    if not scores or len(_as_scores(target)) != 1:
        return Schema()
    # These losses determine the labels, so only their type is read.
    has_fixed_labels = loss in (cross_entropy, binary_cross_entropy, hinge)
    labels = (dataset.read_label(0),) if has_fixed_labels else dataset.list_labels(limit=max(2, len(scores)))
    label_type = get_label_type(labels)
    labels, known = tuple(map(label_type, labels)), previous.classes or ()
    if len(scores) > 1:
        indices = tuple(map(int if label_type is bool and len(scores) > 2 else label_type, range(len(scores))))
        if len(labels) == len(scores):
            return Schema(classes=labels)
        return Schema(classes=next((c for c in (indices, known) if len(c) == len(scores) and {*labels} <= {*c}), ()))

    signs = tuple(map(float if label_type is float else int, (-1, 1)))
    if has_fixed_labels:
        return Schema(classes=signs if loss is hinge else tuple(map(label_type, (0, 1))), threshold=0.0)
    if len(labels) == 1:
        pairs = (known, tuple(map(label_type, (0, 1))), signs)
        labels = next((pair for pair in pairs if len(pair) == 2 and labels[0] in pair), ())
    elif len(labels) > 2:  # targets between 0 and 1 are probabilities of class 1
        labels = (0, 1) if min(labels) >= 0 and max(labels) <= 1 and dataset.has_probability_targets() else ()
    if not labels:
        return Schema(classes=())
    low, high = labels

    def compute_loss(score: float, label: float) -> float:
        return _probe_loss(loss, output, [score], map_leaves(lambda _: label, target))

    # A loss on scores keeps falling as the output passes the label. One on estimates rises again, or is undefined.
    beyond = 2.0 * low - high
    if compute_loss(beyond, low) < compute_loss(low, low) and isfinite(compute_loss(beyond, high)):
        return Schema(classes=labels, threshold=0.5 if _are_probabilities(scores) else 0.0)
    return Schema(classes=labels, threshold=low / 2 + high / 2)


def infer_threshold(model: Callable[..., Any], row: Any) -> float:
    """Return 0.5 if the single output of `model` is a probability by construction, or else 0."""
    scores = _as_scores(model(row))
    if not any(isinstance(score, Value) for score in scores):  # without parameters, only Value inputs give a graph
        with suppress(Exception):  # the model may support only floats
            scores = _as_scores(model(map_leaves(lambda x: x if isinstance(x, Value) else Value(x), row)))
    return 0.5 if _are_probabilities(scores) else 0.0


def check_logits(output: Any, loss: Loss, target: Any) -> None:
    """Raise ValueError if `output` holds probabilities, but `loss` takes raw scores."""
    scores = _as_scores(output)
    if not _are_probabilities(scores):
        return
    # Comparing values, up to a weight and an offset, also recognises a function that wraps the loss.
    probes = [[p, *[(1 - p) / max(len(scores) - 1, 1)] * (len(scores) - 1)] for p in (0.2, 0.5, 0.9)]

    def compute_curvature(function: Loss) -> float:
        first, second, third = (_probe_loss(function, output, probe, target) for probe in probes)
        return (third - first) / (second - first) if second != first else nan

    def sum_binary_cross_entropies(logits: Any, targets: Any) -> Any:
        return sum(map(binary_cross_entropy, _as_scores(logits), _as_scores(targets)))

    curvature = compute_curvature(loss)
    references = {"cross_entropy": cross_entropy, "binary_cross_entropy": sum_binary_cross_entropies}
    names = [name for name, reference in references.items() if isclose(curvature, compute_curvature(reference))]
    if names or loss is hinge:
        raise ValueError(
            f"The model ends in {'softmax' if _get_op_name(scores[0]) in ('mul', 'exp') else 'sigmoid'}, but "
            f"{names[0] if names else 'hinge'} takes raw scores (logits). Remove that last activation, and apply it "
            "to the results of predict where you need probabilities."
        )


def _as_scores(output: Any) -> list[Number]:
    """Return a scalar or a flat sequence as a list of numbers, and anything else as an empty list."""
    output = as_python(output)
    scores = list(output) if isinstance(output, (list, tuple)) else [output]
    return scores if all(isinstance(score, Value) or is_real(score) for score in scores) else []


def _probe_loss(loss: Loss, output: Any, scores: Sequence[float], target: Any) -> float:
    """Return the loss of `scores` in the structure of `output`, or nan if they are outside its domain."""
    try:
        (result,) = _as_scores(loss(unflatten(flatten(output)[1], map(Value, scores)), target))
    except Exception:  # the user's loss never has to accept these scores
        return nan
    return result.data if isinstance(result, Value) else float(result)


def _are_probabilities(scores: Sequence[Any]) -> bool:
    """Return whether `scores` are the results of sigmoids or of a softmax."""
    if len(scores) > 1 and all(_get_op_name(score) in ("div", "mul", "exp") for score in scores):
        values = [score.data for score in scores]
        if all(0 <= value <= 1 for value in values) and isclose(fsum(values), 1):
            return True
    return bool(scores) and all(map(_is_probability, scores))


def _is_probability(score: Any) -> bool:
    """Match a sigmoid, or a / (a + exp(...)), which is a sigmoid written out or one result of a softmax."""
    match _get_op_name(score):
        case "div":
            numerator, denominator = score.operands
        case "mul" if _get_op_name(scale := score.operands[1]) == "div" and _is_same(scale.operands[0], 1.0):
            numerator, denominator = score.operands[0], scale.operands[1]
        case name:
            return name == "sigmoid"
    terms = denominator.operands if _get_op_name(denominator) in ("add", "total") else ()
    others = [term for term in terms if not _is_same(term, numerator)]
    return len(others) < len(terms) and {*map(_get_op_name, others)} == {"exp"}


def _is_same(a: Number, b: Number) -> bool:
    return a is b or (type(a) is type(b) is float and a == b)


def _get_op_name(score: Any) -> str | None:
    return score.op.name if isinstance(score, Value) and score.op else None
