"""What a model records about the data that it was fitted to."""

from __future__ import annotations

from dataclasses import dataclass
from math import isfinite
from typing import TypeAlias

from autograd import is_real

Label: TypeAlias = bool | int | float
LABEL_TYPES: dict[str, type[Label]] = {"bool": bool, "int": int, "float": float}


@dataclass(frozen=True)
class Schema:
    """The meaning of a model's inputs and outputs. `fit` stores one in `model.fit_schema`, and None means unknown.

    `columns` names the inputs. `classes` has one label per output, or two labels for a single output, which selects
    the second where it exceeds `threshold`. It is empty if the targets were not class labels.

    >>> model = nn.MLP(1, [1], seed=0)
    >>> history = nn.fit(model, [0, 1], [False, True])
    >>> model.fit_schema
    Schema(columns=None, classes=(False, True), threshold=0.5)
    """

    columns: tuple[str, ...] | None = None
    classes: tuple[Label, ...] | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        columns, classes, threshold = self.columns, self.classes, self.threshold
        if columns is not None:
            if not (isinstance(columns, (list, tuple)) and all(isinstance(name, str) for name in columns)):
                raise ValueError(f'"columns" should be a list of names, but is {columns!r:.60}.')
            object.__setattr__(self, "columns", tuple(columns) or None)
        if classes is not None:
            is_valid = isinstance(classes, (list, tuple)) and set(map(type, classes)) <= {*LABEL_TYPES.values()}
            if not (is_valid and all(map(isfinite, classes)) and len(set(classes)) == len(classes)):
                raise ValueError(f'"classes" should list distinct bools, ints or floats, but is {classes!r:.60}.')
            object.__setattr__(self, "classes", tuple(classes))
        if threshold is not None:
            if isinstance(threshold, bool) or not (is_real(threshold) and isfinite(threshold)):
                raise ValueError(f'"threshold" should be a finite number, but is {threshold!r:.60}.')
            object.__setattr__(self, "threshold", float(threshold))


def get_label_type(labels: tuple[Label, ...]) -> type[Label]:
    """Return the narrowest type that represents all of `labels`."""
    label_types = set(map(type, labels))
    return float if float in label_types else bool if label_types == {bool} else int
