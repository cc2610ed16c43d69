"""Reads lists, arrays and data frames as rows, validates them, and packs them for compiled code."""

from __future__ import annotations

import math
import reprlib
import struct
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Any

from autograd.arrays import ArrayType, get_column_names, is_permutation, read_array
from autograd.compiler import ELEMENT_TYPES, PackedRows, can_compile
from autograd.compiler.objects import rows_reader
from autograd.engine.conversion import is_real
from autograd.engine.value import Value, get_float
from autograd.pytree import (
    LEAF,
    SCALAR_TYPES,
    TreeDef,
    as_lists,
    as_python,
    count_leaves,
    flatten,
    flatten_like,
    is_not_container,
    iter_leaves_with_paths,
    replace_arrays,
)

_MISSING_HINT = "Fill it in, or drop the row."
_NORMALIZED_BOOLS = bytes([0] + [1] * 255)  # any nonzero byte is true: Pillow writes 255
_STRING_HINT = (
    "Parse numeric strings with float, one-hot encode categorical features, and encode labels: "
    "classes = sorted(set(ys)); ys = [classes.index(y) for y in ys]"
)


class RaggedRowsError(ValueError):
    """A row's structure differs from that of row 0, so the rows cannot be packed."""


class Table:
    """A list, tuple, array or data frame as a sequence of rows. Errors give `name`, the row and the column.

    Rows are nested lists, unless `keep_arrays` is set: then an array's rows are arrays, and a DataFrame's are Series.
    """

    def __init__(self, rows: Any, name: str, *, keep_arrays: bool = False) -> None:
        self.name = name
        self.column_names = get_column_names(rows)
        array, array_type = read_array(rows)
        self._rows, self._keep_arrays = _normalize_rows(array, name), keep_arrays
        self.row_axis: ArrayType | None = None  # set if results over these rows should be arrays
        self._row_type: ArrayType | None = None
        if array_type and keep_arrays:
            self.row_axis, self._row_type = array_type.split_rows()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        """Return a copy of one row in plain Python types, which the caller may mutate."""
        return as_lists(self._get_row(index))

    @cached_property
    def treedef(self) -> TreeDef:
        """The structure of row 0, which all rows must share to be packed."""
        if self._row_type and self._row_type.shape and (not self._rows.dtype.hasobject or self._has_flat_rows()):
            return self._row_type, None, self._row_type.size
        if self.row_axis and not len(self):
            return LEAF
        self._read_cells(0)  # unlike those of flatten, its errors give the column
        treedef = flatten(self._get_row(0))[1]
        return treedef if self._keep_arrays else replace_arrays(treedef)

    def _has_flat_rows(self) -> bool:
        return all(map(is_not_container, self._rows[:1].flat))

    @cached_property
    def _stored_treedef(self) -> TreeDef:
        """`treedef` for the rows as `_get_row` returns them."""
        return replace_arrays(self.treedef) if self.row_axis else self.treedef

    def make_placeholder_row(self) -> list[Any]:
        """Return leaves for one row of an array that has none."""
        return [False if self._rows.dtype.kind == "b" else Value(0.0) for _ in range(count_leaves(self.treedef))]

    @property
    def packed(self) -> PackedRows:
        """The rows in the compiler's format, with each Value replaced by its data. There must be at least one."""
        return self._packing[0]

    def contains_values(self) -> bool:
        """Return whether any cell is a Value, whose gradient `packed` would lose."""
        return self._packing[1]

    def flatten_row(self, index: int) -> list[Any]:
        """Return the leaves of one row in the order of `treedef`, or raise RaggedRowsError."""
        row, treedef = self._get_named_row(index), self._stored_treedef
        if self._has_unique_names:
            treedef = dict, tuple(row), treedef[2]
        try:
            return flatten_like(treedef, row, f"In {self.name}, row {index}")
        except (TypeError, ValueError) as error:
            self._read_cells(index)  # an invalid cell takes precedence over the structure
            raise RaggedRowsError(f"{error} Every row must have the structure of row 0.") from None

    def iter_columns(self) -> Iterator[list[float]]:
        """Yield one column at a time, so that a large array is never converted to Python objects all at once."""
        packed = self.packed
        cells: Any = memoryview(packed.data).cast(packed.element_type)  # type: ignore[call-overload]
        return (cells[column :: packed.width].tolist() for column in range(packed.width))

    def check_finite(self, packed: bool) -> None:
        """Raise unless every cell is a finite number. If `packed`, also pack the rows, which must not be ragged."""
        for index in range(_count_surely_finite_rows(self.packed) if packed else 0, len(self)):
            cells = self._convert_cells(self._read_cells(index), index)
            if not all(map(math.isfinite, cells)):
                cell_index = list(map(math.isfinite, cells)).index(False)
                problem = "missing (nan)" if math.isnan(cells[cell_index]) else cells[cell_index]
                raise ValueError(f"{self._format_location(index, cell_index)} is {problem}. {_MISSING_HINT}")

    @cached_property
    def _has_unique_names(self) -> bool:
        return len(set(self.column_names)) == len(self.column_names) > 0

    def _get_row(self, index: int) -> Any:
        row = as_python(self._rows[index : index + 1])[0]
        return row if self._keep_arrays else as_python(row)

    def _get_named_row(self, index: int) -> Any:
        """Return one row, keyed by column name if there are names, so that error messages use them."""
        row = self._get_row(index)
        return dict(zip(self.column_names, row)) if self._has_unique_names else row

    def _read_cells(self, index: int) -> list[Any]:
        """Return the leaves of a row of any structure, all of which must be numbers or Values."""
        cells, _ = flatten(self._get_row(index), is_not_container)
        if SCALAR_TYPES.issuperset(map(type, cells)):
            return cells
        cells = list(map(as_python, cells))
        for cell_index, cell in enumerate(cells):
            if not (isinstance(cell, Value) or is_real(cell)):
                message = describe_non_number(cell, self._format_location(index, cell_index))
                if isinstance(cell, str):
                    message = self._describe_text_cell() or message
                    raise ValueError(f"{message} {_STRING_HINT}")
                raise ValueError(message) if _is_missing(cell) else TypeError(message)
        return cells

    def _describe_text_cell(self) -> str | None:
        """Describe the first cell that does not parse as a number: it made strings of its whole array or column."""
        for index in range(len(self)):
            for cell_index, cell in enumerate(flatten(self._get_row(index), is_not_container)[0]):
                try:
                    float(cell if isinstance(cell, str) else 0)
                except ValueError:
                    return describe_non_number(cell, self._format_location(index, cell_index))
        return None

    def _convert_cells(self, cells: list[Any], index: int) -> list[float]:
        """Return the cells of row `index` as floats."""
        try:
            return list(map(get_float, cells))
        except OverflowError as error:
            magnitudes = [0 if isinstance(cell, Value) else abs(cell) for cell in self._read_cells(index)]
            raise OverflowError(f"{self._format_location(index, magnitudes.index(max(magnitudes)))}: {error}") from None

    def _format_location(self, index: int, cell_index: int) -> str:
        path, _ = list(iter_leaves_with_paths(self._get_named_row(index), is_not_container))[cell_index]
        return f"In {self.name}, row {index}" + "".join(f", column {key!r}" for key in path)

    @cached_property
    def _packing(self) -> tuple[PackedRows, bool]:
        """The results of `packed` and `contains_values`, which one pass over the rows computes."""
        example = [get_float(cell) if isinstance(cell, Value) else cell for cell in self._read_cells(0)]
        element_type, contains_values = _get_element_type(self._rows), False
        if element_type:
            data = self._rows.tobytes()
            data = data.translate(_NORMALIZED_BOOLS) if element_type == "?" else data
        else:
            rows = as_python(self._rows)
            rows = list(map(as_python, rows)) if hasattr(rows[0], "tolist") and not self._keep_arrays else rows
            data = bytes(8 * len(rows) * len(example))  # not shared yet, so machine code may write to it
            if not (can_compile() and rows_reader(self._stored_treedef)(rows, data, len(rows))):
                numbers = array("d")
                for index in range(len(self)):
                    cells = self.flatten_row(index)
                    contains_values = contains_values or any(isinstance(cell, Value) for cell in cells)
                    numbers.extend(self._convert_cells(cells, index))
                data = numbers.tobytes()
        return PackedRows(self.treedef, element_type or "d", len(self), data, example), contains_values


def get_row_count(tables: Sequence[Table]) -> int:
    """Return the length of the tables, or raise ValueError if their lengths differ."""
    first, *others = tables
    for table in others:
        if len(table) != len(first):
            raise ValueError(f"{first.name} has {len(first)} rows but {table.name} has {len(table)}. They must match.")
    return len(first)


def get_row_axis(tables: Sequence[Table]) -> ArrayType | None:
    """Return the first axis of the tables that are arrays, with its pandas labels if there are any."""
    labelled = [
        (table, labels.index) for table in tables if table.row_axis for labels in table.row_axis.labels if labels
    ]
    if not labelled:
        return next((table.row_axis for table in tables if table.row_axis), None)
    (first, expected), *others = labelled
    for table, actual in others:
        if not actual.equals(expected) and is_permutation(actual, expected):
            raise ValueError(
                f"{table.name} has the index labels of {first.name} in another order, and rows are paired by "
                "position. Align them with .reindex, or pass .to_numpy()."
            )
    return first.row_axis


def describe_non_number(obj: Any, location: str, expected: str = "a number") -> str:
    """Return the error message for `obj`, found at `location` instead of a number."""
    if _is_missing(obj):
        return f"{location} is missing. {_MISSING_HINT}"
    return f"{location} should be {expected}, but is {type(obj).__name__} {reprlib.repr(obj)}."


def _is_missing(obj: Any) -> bool:
    return obj is None or reprlib.repr(obj) in ("<NA>", "NaT")  # pandas' markers, without importing pandas


def _normalize_rows(rows: Any, name: str) -> Any:
    """Return `rows` as a list or array of fixed length."""
    if isinstance(rows, (str, Mapping, Set)) or not hasattr(rows, "__len__") or getattr(rows, "ndim", 1) == 0:
        raise TypeError(f"{name} should be a list, tuple, array or data frame of rows, but is {rows!r:.60}.")
    kind = getattr(getattr(rows, "dtype", None), "kind", None)
    if kind in ("f", "i", "u") and not _get_element_type(rows):  # half or extended precision, or non-native byte order
        return rows.astype("d" if kind == "f" else rows.dtype.newbyteorder("="))
    # Machine code has no bounds checks, so the caller must not be able to change the length. NumPy slices are views.
    return rows[:] if hasattr(rows, "tolist") else list(rows)


def _get_element_type(rows: Any) -> str | None:
    """Return the buffer format of `rows` if compiled code can read its bytes unconverted, or else None."""
    if hasattr(rows, "tobytes") and not hasattr(rows, "mask"):  # a masked array's bytes omit the mask
        with suppress(ValueError):
            if (element_type := memoryview(rows).format) in ELEMENT_TYPES:
                return element_type
    return None


def _count_surely_finite_rows(rows: PackedRows) -> int:
    """Count the rows before the first high byte of 0x7F or 0xFF, which only nan, inf and the largest floats have."""
    size = struct.calcsize(rows.element_type)
    high_bytes = rows.data[size - 1 if sys.byteorder == "little" else 0 :: size] if rows.element_type in "df" else b""
    offsets = [offset for offset in map(high_bytes.find, (0x7F, 0xFF)) if offset >= 0]
    return min(offsets) // rows.width if offsets else rows.row_count
