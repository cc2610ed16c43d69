"""Modules that standardize inputs and unstandardize outputs with fixed per-column statistics."""

import math
from typing import Any

from autograd.table import Table
from nn.module import Module
from nn.schema import Schema
from nn.table import NamedTable
from nn.validation import as_input, as_vector


class Scaling(Module):
    """The base of Standardize and Unstandardize: each column's mean and standard deviation, held as buffers."""

    buffers = ("mean", "deviation")

    def __init__(self, table: Table) -> None:
        location = f"In {table.name}"
        if not len(table):
            raise ValueError(f"{type(self).__name__} needs at least one row. Pass it the training {table.name}.")
        table.check_finite(packed=True)
        if not as_vector(table[0], f"{location}, row 0"):
            raise ValueError(f"{location}, row 0 is empty.")
        moments = list(map(_compute_moments, table.iter_columns()))
        for column, (_, deviation) in enumerate(moments):
            if deviation == math.inf:
                raise ValueError(f"{location}, column {column} is too large to sum. Is 1e308 a missing-value marker?")
        self.mean = [mean for mean, _ in moments]
        # A deviation due only to rounding, as between 0.1 + 0.2 and 0.3, would amplify any other input hugely.
        self.deviation = [deviation if deviation > 4 * math.ulp(mean) else 0.0 for mean, deviation in moments]

    def _zip_with_moments(self, x: Any) -> list[tuple[Any, float, float]]:
        inputs = as_input(x, len(self.mean), type(self).__name__)
        # A constant column is only shifted.
        return [(x, mean, deviation or 1.0) for x, mean, deviation in zip(inputs, self.mean, self.deviation)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.mean)} columns)"


class Standardize(Scaling):
    """Computes (x - mean) / deviation per column, with statistics measured once from the rows `xs`.

    >>> nn.Standardize([[0, 10], [2, 30]])([2, 20])
    [1.0, 0.0]
    """

    def __init__(self, xs: Any) -> None:
        super().__init__(table := NamedTable(xs, "xs"))
        self.fit_schema = Schema(table.columns)

    @property
    def columns(self) -> list[str]:
        """The column names of `xs`, if it has any."""
        return list(self.fit_schema.columns or ())

    def __call__(self, x: Any) -> list[Any]:
        """Return the standardized values of one sample."""
        return [(x - mean) / deviation for x, mean, deviation in self._zip_with_moments(x)]


class Unstandardize(Scaling):
    """Computes x * deviation + mean per column, with statistics measured once from the targets `ys`.

    >>> nn.Unstandardize([100, 300])(1.0)
    300.0
    """

    def __init__(self, ys: Any) -> None:
        super().__init__(NamedTable(ys, "ys"))

    def __call__(self, x: Any) -> Any:
        """Return one sample in the targets' units: a list, or a scalar if there is one column."""
        outputs = [x * deviation + mean for x, mean, deviation in self._zip_with_moments(x)]
        return outputs[0] if len(outputs) == 1 else outputs


def _compute_moments(column: list[float]) -> tuple[float, float]:
    """Return the mean and standard deviation. Unlike a sum of squares, `dist` neither overflows nor underflows."""
    try:
        mean = math.fsum(column) / len(column)
    except OverflowError:
        mean = math.inf
    return mean, math.dist(column, (mean,) * len(column)) / math.sqrt(len(column))
