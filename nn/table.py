"""Checks the column names and row labels of data against the order in which a model reads it: by position."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

from autograd.pytree import SCALAR_TYPES, flatten_like, unflatten
from autograd.table import Table

Names: TypeAlias = tuple[str, ...]


class NamedTable(Table):
    """A Table whose `columns` are named by a frame, a series or labelled rows, and match `expected` of `source`."""

    def __init__(self, rows: Any, name: str, expected: Names | None = None, source: str = "") -> None:
        if isinstance(rows, (list, tuple, deque)) and type(rows) is not list:
            rows = list(rows)
        super().__init__(rows, name)
        self.columns = tuple(map(str, self.column_names)) or _find_column_names(rows, name, expected, source)
        _check_columns(self.columns, name, expected, source)

    def __getitem__(self, index: int) -> Any:
        """Return a copy of one row. Dicts have their keys in the order of row 0, as they do in compiled code."""
        row = super().__getitem__(index)
        if index and self._has_dicts:
            with suppress(TypeError, ValueError):  # eager rows may differ in structure
                return unflatten(self.treedef, iter(flatten_like(self.treedef, row, self.name)))
        return row

    @cached_property
    def _has_dicts(self) -> bool:
        return _contains_dict(super().__getitem__(0))


def _get_field_names(obj: Any) -> Names:
    """Return the names in a pandas row, a named tuple or a structured array, or () if `obj` has none."""
    if hasattr(obj, "iloc"):
        return tuple(map(str, obj.index)) if obj.ndim == 1 else ()
    return tuple(getattr(obj, "_fields", None) or getattr(getattr(obj, "dtype", None), "names", None) or ())


def _find_column_names(rows: Any, name: str, expected: Names | None, source: str) -> Names:
    """Return the column names of rows that are not a data frame, and check each labelled row against `expected`."""
    if not isinstance(rows, list):
        if getattr(rows, "ndim", 0) != 1 or not hasattr(rows, "iloc"):
            return _get_field_names(rows)
        if rows.dtype != "object":  # a series is one column, unless it is a row that was passed by mistake
            is_column = isinstance(rows.name, str) and (not expected or len(expected) == 1)
            return (rows.name,) if is_column else ()
        rows = list(rows)
    names = _get_field_names(rows[0]) if rows else ()
    if not expected:
        expected, source = names, f"{name}, row 0"
    if expected and not {list, tuple, float, int}.issuperset(map(type, rows)):
        for index, row in enumerate(rows):
            _check_columns(_get_field_names(row), f"In {name}, row {index}", expected, source)
    return names


def _check_columns(actual: Names, name: str, expected: Names | None, source: str) -> None:
    """Raise ValueError if the column names `actual` and `expected` are both known, and differ."""
    if not actual or not expected or actual == expected:
        return
    if set(actual).isdisjoint(expected) and (_are_positions(actual) or _are_positions(expected)):
        return
    missing, unexpected = _subtract(expected, actual), _subtract(actual, expected)
    problem = f"has the columns of {source} in another order"
    if missing or unexpected:
        parts = [f"lacks {missing!r:.200}"] * bool(missing) + [f"has the extra {unexpected!r:.200}"] * bool(unexpected)
        problem = f"{' and '.join(parts)}, compared with the columns of {source}"
    raise ValueError(
        f"{name} {problem}, and a model reads them by position. Select them as {list(expected)!r:.200}, "
        "or pass .to_numpy() to ignore the names."
    )


def check_row_names(row: Any, expected: Names) -> None:
    """Raise ValueError if `row` is a pandas row or a named tuple with other names than `expected`."""
    _check_columns(_get_field_names(row), "The input", expected, "the model's training data")


def check_row_order(xs: Any, ys: Any, prefix: str = "") -> None:
    """Raise ValueError if `xs` and `ys` have the same pandas index labels in different orders."""
    if not (hasattr(xs, "iloc") and hasattr(ys, "iloc")) or xs.index.equals(ys.index):
        return
    if xs.index.isin(ys.index).all() and ys.index.isin(xs.index).all() and list(xs.index) != list(ys.index):
        raise ValueError(
            f"{prefix}xs and {prefix}ys have the same index labels in different orders, and rows are paired by "
            "position. Pass ys.loc[xs.index] to pair them by label, or ys.to_numpy() to pair them by position."
        )


def _contains_dict(row: Any) -> bool:
    if not isinstance(row, (list, tuple)):
        return isinstance(row, dict)
    return not SCALAR_TYPES.issuperset(map(type, row)) and any(map(_contains_dict, row))


def _are_positions(names: Names) -> bool:
    """Return whether `names` are 0, 1, 2 and so on, which pandas gives to unnamed columns."""
    return names == tuple(map(str, range(len(names))))


def _subtract(names: Sequence[str], others: Sequence[str]) -> list[str]:
    excluded = set(others)
    return [name for name in names if name not in excluded]
