"""The function that `fit` minimises, and the diagnosis of rows on which it is not finite."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

from autograd import Number, Value, as_python, first_nonfinite, is_real, minimum, sqrt, vmap, where
from nn.training.dataset import Dataset

_NORM_SCALE = 2.0**-600  # makes the square of any finite float finite


@dataclass
class Objective:
    """The per-row loss, the per-batch penalty and the gradient clipping. Each runs eagerly or traced."""

    model: Callable[..., Any]
    loss: Callable[..., Any]
    penalty: Callable[[], Any] | None
    clip_norm: float | None

    def compute_row_loss(self, x: Any, *y: Any) -> Number:
        """Return loss(model(x), y), or model(x) if there is no `y`."""
        if y:
            return _as_scalar(self.loss(self.model(x), *y), "The loss")
        return _as_scalar(self.model(x), "Without ys, the model's output is the loss, so it")

    def compute_penalty(self) -> Number:
        """Return penalty(), or 0.0 if there is none."""
        return _as_scalar(self.penalty(), "The penalty") if self.penalty else 0.0

    def compute_clip_factor(self, squared_norm: Any, scaled_squared_norm: Any) -> Any:
        """Return the factor that scales a gradient down to `clip_norm`, as in PyTorch.

        `scaled_squared_norm` is the sum of `compute_scaled_square`, and is used where `squared_norm` overflows.
        """
        if not self.clip_norm:
            return 1.0
        overflows = squared_norm == inf
        norm = sqrt(where(overflows, scaled_squared_norm, squared_norm)) + 1e-6 * where(overflows, _NORM_SCALE, 1.0)
        return minimum(1.0, self.clip_norm / norm * where(overflows, _NORM_SCALE, 1.0))

    def compute_row_losses(self, dataset: Dataset) -> list[float]:
        """Return each row's loss."""
        if dataset.jit and not dataset.contains_values():
            return list(vmap(self.compute_row_loss, detach=True)(*dataset.tables))
        losses = (dataset.apply_to_row(self.compute_row_loss, index) for index in range(len(dataset)))
        return [loss.data if isinstance(loss, Value) else loss for loss in losses]

    def find_nonfinite_row(self, dataset: Dataset) -> int | None:
        """Return the index of the first row whose loss is nan or inf, or None."""
        return next((index for index, loss in enumerate(self.compute_row_losses(dataset)) if not isfinite(loss)), None)

    def raise_row_error(self, dataset: Dataset) -> None:
        """Rerun the first row with a non-finite loss eagerly, because compiled code gives nan where Python raises."""
        if (index := self.find_nonfinite_row(dataset)) is not None:
            dataset.apply_to_row(self.compute_row_loss, index)

    def describe_first_nonfinite(self, dataset: Dataset, row_indices: Sequence[int]) -> str:
        """Describe the first operation on these rows whose result or gradient is nan or inf, or return ""."""
        for index in row_indices:
            loss = dataset.apply_to_row(self.compute_row_loss, index)
            node = first_nonfinite(loss) if isinstance(loss, Value) else None
            if node is not None and node.op:
                operands = [f"{operand:.4g}" for operand in node.operand_data]
                call = f"{node.op.name}({', '.join(operands) if len(operands) <= 3 else '...'})"
                problem = "backpropagates a gradient of nan or inf" if isfinite(node.data) else f"is {node.data}"
                return f"on row {index}, {call} {problem}"
        return ""


def compute_scaled_square(derivative: Any) -> Any:
    """Return a term of the scaled squared norm. Negligible terms are 0, because subnormal arithmetic is slow."""
    scaled = where(abs(derivative) > 1e100, derivative * _NORM_SCALE, 0.0)
    return scaled * scaled


def _as_scalar(result: Any, name: str) -> Number:
    result = as_python(result)
    if isinstance(result, (list, tuple)) and len(result) == 1:
        (result,) = result
    if not (isinstance(result, Value) or is_real(result)):
        raise TypeError(f"{name} must be a scalar, but is {result!r:.60}. Reduce it with autograd.mean or total.")
    return result if isinstance(result, Value) else float(result)
