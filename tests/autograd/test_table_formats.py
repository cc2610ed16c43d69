"""Tables from Polars, Arrow, Pillow and SciPy, and errors that locate a cell."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from scipy import sparse

import nn
from autograd import grad, is_real, jit, vmap, where


@pytest.fixture(params=["vmap", "predict", "uncompiled predict"])
def map_rows(request):
    if request.param == "vmap":
        return lambda f, rows: list(vmap(f)(rows))
    return lambda f, rows: nn.predict(f, rows, jit=request.param == "predict")


def test_any_nonzero_bool_byte_is_one(map_rows):
    pixels = np.asarray(Image.new("1", (2, 20), 255))
    assert pixels.tobytes()[0] == 255
    assert map_rows(lambda row: row[0] + where(row[1], 2, 0), pixels) == [3] * 20
    assert jit(np.sum)(pixels) == 40


@pytest.mark.parametrize("make_table", [pl.DataFrame, pa.table, pa.record_batch])
def test_polars_and_arrow_tables(map_rows, make_table):
    table = make_table({"a": list(range(20)), "b": [0.5] * 20, "c": [True] * 20})
    assert map_rows(lambda row: row[0] + row[1] * row[2], table) == [i + 0.5 for i in range(20)]
    assert map_rows(lambda x: 2 * x, table["a"]) == list(range(0, 40, 2))
    assert grad(lambda x: (2 * x).sum())(table["b"]).tolist() == [2] * 20


@pytest.mark.parametrize("make_table", [pl.DataFrame, pa.table, pd.DataFrame])
@pytest.mark.parametrize("cell", [date(2020, 1, 1), timedelta(1)])
def test_a_date_column_is_named(map_rows, make_table, cell):
    table = make_table({"a": [1.0] * 20, "day": [cell] * 20})
    with pytest.raises(TypeError, match="row 0, column 'day' should be a number"):
        map_rows(lambda row: 1.0, table)
    with pytest.raises(TypeError, match="Expected numbers"):
        jit(lambda table: 1.0)(table)


def test_a_duration_is_not_a_number():
    assert not is_real(np.timedelta64(1, "ns"))


@pytest.mark.parametrize("make_matrix", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
def test_a_sparse_matrix_error_gives_the_conversion(map_rows, make_matrix):
    for call in map_rows, lambda f, x: jit(f)(x), lambda f, x: grad(f)(x):
        with pytest.raises(TypeError, match=r"\.toarray\(\)"):
            call(lambda x: 1.0, make_matrix(np.eye(20)))


@pytest.mark.parametrize("make_table", [list, np.array, lambda rows: np.array(rows, object), pd.DataFrame])
@pytest.mark.parametrize(("cell", "error_type"), [("n/a", ValueError), (10**400, OverflowError)], ids=["text", "int"])
def test_an_invalid_cell_is_located(map_rows, make_table, cell, error_type):
    rows = [[1.0, 2.0] for _ in range(20)]
    rows[17][1] = cell
    table = pd.DataFrame(rows, dtype=object) if make_table is pd.DataFrame else make_table(rows)
    with pytest.raises(error_type, match="row 17, column 1"):
        map_rows(lambda row: row[0], table)
