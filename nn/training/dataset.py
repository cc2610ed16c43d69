"""Reads and validates the rows that `fit` and `predict` receive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import indexOf
from typing import Any

from autograd import Value
from autograd.compiler import can_compile
from autograd.pytree import flatten
from autograd.table import Table, get_row_count
from nn.schema import Label
from nn.table import NamedTable, Names, check_row_order


class Dataset:
    """Inputs `xs` and optional targets `ys`, checked to be finite numbers with equal row counts.

    `tables` holds one Table for each. `jit` is true if compilation was requested, is available and has at least
    `min_jit_rows` rows to run on; all rows then have the structure of row 0. `prefix` starts their names in errors.
    Named columns must match `columns` in `xs`, and `target_columns` in `ys`.
    """

    def __init__(
        self,
        xs: Any,
        ys: Any = None,
        *,
        jit: bool,
        columns: Names | None = None,
        target_columns: Names | None = None,
        min_jit_rows: int = 1,
        prefix: str = "",
    ) -> None:
        tables = [NamedTable(xs, f"{prefix}xs", columns, "the model's training data")]
        if ys is not None:
            tables.append(NamedTable(ys, f"{prefix}ys", target_columns, "ys"))
        self.tables: list[Table] = [*tables]
        self.columns, self._target_columns = columns or tables[0].columns, tables[-1].columns
        self._row_count = get_row_count(self.tables)
        check_row_order(xs, ys, prefix)
        self.jit = jit and self._row_count >= min_jit_rows and can_compile()
        for table in self.tables:
            table.check_finite(packed=self.jit)

    def __len__(self) -> int:
        return self._row_count

    def apply_to_row(self, function: Callable[..., Any], index: int) -> Any:
        """Return function(x) or function(x, y) for row `index`, adding the index to built-in errors."""
        try:
            return function(*[table[index] for table in self.tables])
        except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
            if type(error).__module__ != "builtins":  # the caller may catch this exact subclass
                raise
            error_type = TypeError if isinstance(error, TypeError) else ValueError
            names = " and ".join(table.name for table in self.tables)
            raise error_type(f"In {names}, row {index}: {error}") from error

    def check_not_empty(self) -> None:
        """Raise ValueError if there are no rows."""
        if not self._row_count:
            raise ValueError(f"{self.tables[0].name} has no rows.")

    def contains_values(self) -> bool:
        """Return whether a cell is a Value. The rows must be packed, as they are if `jit` is true."""
        return any(table.contains_values() for table in self.tables)

    def copy_rows(self) -> None:
        """Make the rows independent of later writes to the caller's data, as packed rows already are."""
        self.tables = [Table([table[index] for index in range(len(self))], table.name) for table in self.tables]

    def list_labels(self, limit: int) -> tuple[Label, ...]:
        """Return the sorted distinct scalar targets, stopping once there are over `limit`."""
        first_indices: dict[float, int] = {}
        targets, start = self._list_targets(), 0
        while len(first_indices) <= limit and (chunk := targets[start : start + min(max(start, 16), 4096)]):
            first_indices |= {target: start + indexOf(chunk, target) for target in set(chunk) - first_indices.keys()}
            start += len(chunk)
        return tuple(sorted(map(self.read_label, first_indices.values())))

    def has_probability_targets(self) -> bool:
        """Return whether all scalar targets are from 0 to 1."""
        targets = self._list_targets()
        return min(targets) >= 0 and max(targets) <= 1

    def read_label(self, index: int) -> Label:
        """Return the first number in one row of `ys`, in its own type, or 0 if the row is empty."""
        cell, *_ = flatten(self.tables[1][index])[0] or [0]
        return cell.data if isinstance(cell, Value) else cell

    def _list_targets(self) -> Sequence[float]:
        if not self.jit:
            return list(map(self.read_label, range(len(self))))
        packed = self.tables[1].packed
        return memoryview(packed.data).cast(packed.element_type)  # type: ignore[call-overload,no-any-return]

    def read_validation(self, validation: Any) -> Dataset:
        """Return fit's `validation` pair as a Dataset, checked against this training set."""
        has_targets = len(self.tables) == 2
        is_pair = isinstance(validation, (tuple, list)) and len(validation) == 2
        if not is_pair or (validation[1] is not None) != has_targets:
            expected = "(xs, ys)" if has_targets else "(xs, None), as there are no ys"
            raise ValueError(f"validation should be the pair {expected}.")
        # Only several target columns can be confused, so a single one may have any name.
        target_columns = self._target_columns if len(self._target_columns) > 1 else None
        dataset = Dataset(
            *validation, jit=self.jit, columns=self.columns, target_columns=target_columns, prefix="validation "
        )
        dataset.check_not_empty()
        return dataset
