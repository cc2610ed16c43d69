"""`predict` and `classify`: inference over many rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import isfinite, isnan
from typing import Any

from autograd import vmap
from autograd.pytree import as_floats, flatten
from nn.schema import Label
from nn.training.dataset import Dataset
from nn.training.hints import suggest_jit_false
from nn.training.outputs import infer_threshold
from nn.training.schemas import get_schema, unwrap_module

_MIN_JIT_ROWS = 9  # on fewer rows, tracing alone costs more than running eagerly


def predict(model: Callable[..., Any], xs: Any, *, jit: bool = True) -> list[Any]:
    """Return model(row) for each row of `xs`, in plain floats.

    With `jit=False` the model runs eagerly, so it may branch on its input, and rows may vary in length.

    >>> nn.predict(lambda row: row[0] * row[1], [[1, 2], [3, 4]])
    [2.0, 12.0]
    """
    return _predict_rows(model, xs, jit)[0]


def classify(model: Callable[..., Any], xs: Any, *, jit: bool = True) -> list[Any]:
    """Return the class of each row of `xs`, as a label of the `ys` that the model was fitted to.

    The largest output selects the class, or a single output does so by the model's threshold. Without a fitted
    schema, classes are indices, and the threshold is 0, or 0.5 after a sigmoid.

    >>> nn.classify(lambda row: row, [[0.1, 0.9], [2.0, -1.0]])
    [1, 0]
    """
    outputs, dataset = _predict_rows(model, xs, jit)
    if not outputs:
        return []
    if (nan_index := _find_row(outputs, isnan)) is not None:
        raise ValueError(f"The model returns nan for row {nan_index} of xs, so that row has no class.")
    classes, threshold = get_decision_rule(model, dataset.tables[0][0], outputs[0])
    if dataset.jit and type(outputs[0]) is float:  # compiled outputs all have the same structure
        return [classes[output > threshold] for output in outputs]
    indices = [_select_class(output, threshold) for output in outputs]
    return indices if isinstance(classes, range) else [classes[index] for index in indices]


def get_decision_rule(model: Callable[..., Any], row: Any, output: Any) -> tuple[Sequence[Label], float]:
    """Return the class labels of `model`, which gives `output` for `row`, and the threshold of a single output."""
    schema, scores = get_schema(model), _as_scores(output)
    output_count = len(scores)
    classes = range(max(2, output_count)) if schema.classes is None else schema.classes
    if not classes:
        raise ValueError(
            f"The model has {output_count} output(s), and the ys that it was fitted to are not labels for them. Use "
            "predict for a regression, or fit one output per class to class indices with cross_entropy."
        )
    if len(classes) != max(2, output_count):
        raise ValueError(
            f"The model was fitted to {len(classes)} classes, but has {output_count} output(s). "
            "Fit it again, or set model.fit_schema = nn.Schema() to get class indices."
        )
    if schema.threshold is None and output_count == 1 and not (scores[0] < 0 or scores[0] > 1):
        return classes, infer_threshold(unwrap_module(model), row)
    return classes, schema.threshold or 0.0


def _predict_rows(model: Callable[..., Any], xs: Any, jit: bool) -> tuple[list[Any], Dataset]:
    with suggest_jit_false(jit):
        dataset = Dataset(xs, jit=jit, columns=get_schema(model).columns, min_jit_rows=_MIN_JIT_ROWS)
        if not dataset.jit:
            return [as_floats(dataset.apply_to_row(model, index)) for index in range(len(dataset))], dataset
        dataset.apply_to_row(model, 0)
        outputs: list[Any] = vmap(model, detach=True)(*dataset.tables)
        # Compiled code gives nan or inf where Python raises, as for an index out of range or a division by zero.
        if (index := _find_row(outputs, lambda x: not isfinite(x))) is not None:
            for suspect in sorted({index, _find_row(outputs, isnan) or index}):
                dataset.apply_to_row(model, suspect)
        return outputs, dataset


def _as_scores(output: Any) -> Sequence[float]:
    scores = [output] if type(output) is float else output
    if not (isinstance(scores, (list, tuple)) and scores and type(scores[0]) is float):
        raise TypeError(f"classify needs a model that returns one score, or a list of them, but got {output!r:.60}.")
    return scores


def _select_class(output: Any, threshold: float) -> int:
    scores = output if type(output) is list and output and type(output[0]) is float else _as_scores(output)
    return scores.index(max(scores)) if len(scores) > 1 else int(scores[0] > threshold)


def _find_row(outputs: list[Any], is_invalid: Callable[[float], bool]) -> int | None:
    """Return the index of the first output with an invalid number, or None. Only nan and inf may be invalid."""
    with suppress(TypeError):  # a sum is invalid if any term is, and is much faster than flattening each output
        if not is_invalid(sum(map(sum, outputs)) if {list, tuple}.issuperset(map(type, outputs)) else sum(outputs)):
            return None
    return next((index for index, output in enumerate(outputs) if any(map(is_invalid, flatten(output)[0]))), None)
