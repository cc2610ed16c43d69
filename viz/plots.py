"""Matplotlib plots of loss curves and decision boundaries."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import nn
from autograd import Value, as_python, clip, is_real
from nn.table import NamedTable, check_row_order
from nn.training.predict import get_decision_rule
from nn.training.schemas import get_schema
from viz.dot import style
from viz.formatting import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each class has a marker as well as a color, so that classes are distinguishable without color vision.
COLORS = (style.NEGATIVE, style.POSITIVE, "#00906a", "#b85c9a", "#c9a400", "#45b0dd", "#4a4a4a")
MARKERS = "os^DvP"
GRID_SIZE = 120  # points per axis
MAX_MARGIN = 1e30  # replaces inf, which Matplotlib would mask


def plot_history(history: nn.History, ax: Axes | None = None) -> Axes:
    """Plot the training and validation loss per epoch, on a log scale if it is positive and spans over a decade.

    Args:
        history: The result of `nn.fit`.
        ax: The Matplotlib axes to draw on. If None, a new figure is created.

    Returns:
        The axes.

    Example:
        viz.plot_history(nn.fit(model, xs, ys)).figure.savefig("history.png")
    """
    if not hasattr(history, "validation_loss"):
        raise TypeError(f"history must be the History that nn.fit returns, but got {type(history).__name__}.")
    ax = _create_axes() if ax is None else ax
    curves = {"training": (history.loss, style.POSITIVE), "validation": (history.validation_loss, style.NEGATIVE)}
    for name, (losses, color) in curves.items():
        if losses:
            ax.plot(range(len(losses)), losses, color=color, label=name, marker="o" if len(losses) <= 20 else "")
    finite_losses = [loss for loss in (*history.loss, *history.validation_loss) if math.isfinite(loss)]
    if finite_losses and 0 < 10 * min(finite_losses) < max(finite_losses):
        ax.set_yscale("log")
    if history.validation_loss:
        ax.legend(frameon=False)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.grid(color=style.OPERATION_FILL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_decision_boundary(
    model: Callable[..., Any],
    xs: Any,
    ys: Any,
    ax: Axes | None = None,
    *,
    threshold: float | None = None,
    jit: bool = True,
) -> Axes:
    """Plot labeled points over the regions in which `model` predicts each class.

    Args:
        model: A Module or function that maps two features to one output, or to one score per class.
        xs: Rows of two features. A data frame's column names label the axes.
        ys: Labels as `nn.classify` returns them, or one-hot rows.
        ax: The Matplotlib axes to draw on. If None, a new figure is created.
        threshold: A model with one output predicts the second class above it. Defaults to that of `nn.classify`.
        jit: If False, `model` runs eagerly, so it may branch on its inputs.

    Returns:
        The axes.

    Example:
        viz.plot_decision_boundary(model, xs, ys).figure.savefig("boundary.png")
    """
    points, labels = _parse_points(xs), [_parse_label(y, row) for row, y in enumerate(as_python(ys))]
    if len(points) != len(labels):
        raise ValueError(f"xs has {len(points)} rows but ys has {len(labels)}. ys must have one label per row of xs.")
    columns = NamedTable(xs, "xs", get_schema(model).columns, "the model's training data").columns
    check_row_order(xs, ys)
    grid_x, grid_y = (_make_grid_axis(feature) for feature in zip(*points))
    outputs = nn.predict(model, [[x, y] for y in grid_y for x in grid_x], jit=jit)
    scores = [row if isinstance(row, (list, tuple)) else [row] for row in outputs]
    classes: Sequence[float] = get_schema(model).classes or range(2)
    if threshold is None or len(scores[0]) != 1:
        classes, threshold = get_decision_rule(model, [grid_x[0], grid_y[0]], outputs[0])
    if len(scores[0]) == 1:  # the threshold serves as the score of the first class
        scores = [[threshold, *row] for row in scores]
        if not get_schema(model).classes and -1 in labels:
            classes = (-1, 1)
    for row, label in enumerate(labels):
        if label not in classes:
            expected = " or ".join(map(str, classes))
            raise ValueError(f"Row {row} of ys is {label:g}, but for this model a label must be {expected:.200}.")

    ax = _create_axes() if ax is None else ax
    for k in range(len(classes)):
        # The margin over the other classes is continuous, so its zero contour is smooth, unlike that of the argmax.
        margins = [clip(row[k] - max([*row[:k], *row[k + 1 :]]), -MAX_MARGIN, MAX_MARGIN) for row in scores]
        grid = [margins[start : start + GRID_SIZE] for start in range(0, len(margins), GRID_SIZE)]
        if any(margin > 0 for margin in margins):
            ax.contourf(grid_x, grid_y, grid, levels=[0, math.inf], colors=[COLORS[k % len(COLORS)]], alpha=0.17)
            if any(margin < 0 for margin in margins):
                ax.contour(grid_x, grid_y, grid, levels=[0], colors=[style.FOREGROUND], linewidths=1)
    for label in sorted(set(labels)):
        k = classes.index(label)
        name = f"class {classes[k] if isinstance(classes[k], bool) else format_number(label)}"
        x, y = zip(*(point for point, point_label in zip(points, labels) if point_label == label))
        options: dict[str, Any] = {"color": COLORS[k % len(COLORS)], "marker": MARKERS[k % len(MARKERS)]}
        ax.scatter(x, y, s=30, edgecolors="white", linewidths=0.6, zorder=3, label=name, **options)
    feature_names = columns if len(columns) == 2 else ("x[0]", "x[1]")
    ax.set_xlabel(feature_names[0], parse_math=False)
    ax.set_ylabel(feature_names[1], parse_math=False)
    ax.set(xlim=(grid_x[0], grid_x[-1]), ylim=(grid_y[0], grid_y[-1]))
    ax.legend(framealpha=0.9)
    return ax


def _create_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError(
            'Plots need Matplotlib. Install the extra "plot" (pip install ".[plot]" in valuegrad\'s source directory).'
        ) from None
    return pyplot.subplots(figsize=(5.6, 4), layout="constrained")[1]


def _parse_points(xs: Any) -> list[list[float]]:
    points = []
    for row, point in enumerate(map(as_python, as_python(xs))):
        if not (isinstance(point, (list, tuple)) and len(point) == 2):
            raise ValueError(f"xs must have two features per row, but row {row} is {point!r:.60}.")
        points.append([_parse_finite(x, f"Row {row}, column {column} of xs") for column, x in enumerate(point)])
    if not points:
        raise ValueError("xs must have at least one row, but is empty.")
    return points


def _parse_label(y: Any, row: int) -> float:
    """Return the class of `y`, which is a scalar, a list of one scalar, or a one-hot list."""
    y = as_python(y)
    values = [_parse_finite(x, f"Row {row} of ys") for x in (y if isinstance(y, (list, tuple)) and y else [y])]
    return values[0] if len(values) == 1 else values.index(max(values))


def _parse_finite(x: Any, location: str) -> float:
    x = x.data if isinstance(x, Value) else x
    if not (is_real(x) and math.isfinite(x)):
        raise ValueError(f"{location} must be a finite number, but is {x!r:.60}.")
    return float(x)


def _make_grid_axis(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    padding = 0.12 * (high - low or abs(high) or 1.0)
    return [low - padding + (high - low + 2 * padding) * i / (GRID_SIZE - 1) for i in range(GRID_SIZE)]
