"""Table reads, validates and packs rows in every supported format, for vmap and other callers."""

from array import array
from collections import deque

import numpy as np
import pandas as pd
import pytest

import autograd as ag
from autograd import Value, vmap
from autograd.table import RaggedRowsError, Table, get_row_count

GRID = np.arange(1.0, 106.0).reshape(35, 3)
FORMATS = {
    "lists": GRID.tolist(),
    "tuples": tuple(map(tuple, GRID.tolist())),
    "arrays in a list": list(GRID),
    "deque": deque(GRID.tolist()),
    "column order": np.asfortranarray(GRID),
    "strided": np.repeat(GRID, 2, axis=1)[:, ::2],
    "reversed": GRID[::-1].copy()[::-1],
    "unaligned": np.frombuffer(b"." + GRID.tobytes(), offset=1).reshape(35, 3),
    "masked": np.ma.array(GRID),
    "frame": pd.DataFrame(GRID, columns=["c", "a", "b"], index=range(35, 0, -1)).astype({"a": int}),
    "nullable frame": pd.DataFrame(GRID).convert_dtypes(),
    "records": np.rec.fromarrays(GRID.T),
    **{dtype: GRID.astype(dtype) for dtype in ["f8", "f4", "f2", "g", ">f8", ">i4", "i1", "u2", "i8", "O"]},
}


def test_every_format_gives_the_same_rows():
    f = vmap(lambda row: ag.dot(row, [1, -10, 0]) + list(row)[2] ** 2)
    for name, rows in FORMATS.items():
        assert list(f(rows)) == [a - 10 * b + c * c for a, b, c in GRID], name


def test_the_extremes_of_every_integer_type():
    identity = vmap(lambda x: x)
    for code in "bhilqBHILQ":
        limits = np.iinfo(code)
        extremes = [limits.min, limits.max, limits.max // 2 + 1, 0, 1]
        for rows in np.array(extremes, dtype=code), array(code, extremes):
            assert list(identity(rows)) == list(map(float, extremes))


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "row 1 should have 2 items, but has 1"),
        ([[1, 2], [3], [4, 5, 6]], ValueError, "row 1 should have 2 items"),
        ([[1, 2], [3, 4, 5]], ValueError, "row 1 should have 2 items, but has 3"),
        ([[1, 2], 3], ValueError, "row 1 should be a list"),
        ([[1, 2], {0: 3, 1: 4}], ValueError, "row 1 should be a list"),
        ([[1, 2], {3, 4}], (TypeError, ValueError), "row 1 should be a"),
        ([[1, 2], [3, [4]]], ValueError, "row 1, column 1 should be a number"),
        ([[1, 2], [3, None]], ValueError, "row 1, column 1 is missing"),
        ([[1, 2], ["3", 4]], ValueError, "row 1, column 0 should be a number"),
        ([[1, 2], [3, 4j]], TypeError, "row 1, column 1 should be a number"),
        ([{"a": 1}, {"b": 1}], ValueError, r"row 1 should be a dict with the keys \['a'\]"),
        ([np.ones(2), np.ones(3)], ValueError, "row 1 should have 2 items"),
        (np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [1, 0]]), ValueError, "row 1, column 0 is missing"),
        (np.ones((2, 2), dtype=complex), TypeError, "row 0, column 0 should be a number"),
        (pd.DataFrame({"a": [1, 2], "b": [3, None]}, dtype="Int64"), ValueError, "row 1, column 'b' is missing"),
        (3.0, TypeError, "should be a list"),
        (np.array(3.0), TypeError, "should be a list"),
        ("12", TypeError, "should be a list"),
        ({"a": [1, 2]}, TypeError, "should be a list"),
        (iter([[1, 2]]), TypeError, "should be a list"),
    ],
)
def test_invalid_rows_are_reported(rows, error, message):
    f = vmap(lambda k, row: k, (None, 0))
    assert f(1.0, [[1.0, 2.0]]) == [1]
    for k in (1.0, Value(1.0)):
        with pytest.raises(error, match=f"argument 1.*{message}"):
            f(k, rows)


@pytest.mark.parametrize("lengths", [(3, 2), (2, 3), (0, 2), (2, 0)])
def test_arguments_of_unequal_length(lengths):
    with pytest.raises(ValueError, match="argument 0 has {} rows but argument 1 has {}".format(*lengths)):
        vmap(ag.maximum)(*map(np.ones, lengths))


def test_a_table_gives_rows_in_plain_python():
    table = Table(FORMATS["frame"], "xs")
    assert (len(table), table[1], get_row_count([table, Table(range(35), "ys")])) == (35, [4, 5, 6], 35)


@pytest.mark.parametrize("make", [list, lambda rows: array("d", rows)])
def test_rows_that_are_added_during_a_call_are_ignored(make):
    rows = make([1.0, 2.0])
    assert vmap(lambda x: rows.append(5.0) or x)(rows) == [1, 2]


def test_packing_keeps_the_element_type_of_an_array():
    packed = Table(GRID.astype("u1"), "xs").packed
    assert (packed.element_type, packed.width, packed.row_count, packed.data) == ("B", 3, 35, bytes(range(1, 106)))


def test_ragged_rows_are_rejected_only_when_packed():
    table = Table([[1, 2], [3]], "xs")
    table.check_finite(packed=False)
    with pytest.raises(RaggedRowsError, match="In xs, row 1 should have 2 items, but has 1"):
        table.check_finite(packed=True)
