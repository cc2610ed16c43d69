"""Reading and validation of xs and ys, in every supported format."""

from array import array
from collections import deque, namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import take
from autograd.table import Table

XS = np.random.default_rng(0).integers(0, 100, size=(13, 3))
YS = np.arange(13) % 2
NAMES = ["age", "height", "visits"]
Row = namedtuple("Row", NAMES)


def train_and_predict(xs, ys, jit, loss=nn.cross_entropy, sizes=(4, 2), width=3):
    model = nn.Sequential(nn.Standardize(xs), nn.MLP(width, sizes, seed=0))
    history = nn.fit(model, xs, ys, loss=loss, epochs=2, batch_size=5, seed=0, validation=(xs, ys), jit=jit)
    return history, model.state_dict(), nn.predict(model, xs, jit=jit), nn.classify(model, xs, jit=jit)


@pytest.fixture(scope="module")
def expected():
    return {jit: train_and_predict(XS.astype(float).tolist(), YS.astype(float).tolist(), jit) for jit in (False, True)}


def to_pandas(table, *dtypes):
    index = range(100, 100 - len(table), -1)  # labels that are not positions
    if table.ndim == 1:
        return pd.Series(table, index).astype(dtypes[0])
    return pd.DataFrame(table, index, NAMES).astype(dict(zip(NAMES, dtypes * 3)))


def make_unaligned(table):
    return np.frombuffer(b"\0" + table.astype(float).tobytes(), offset=1).reshape(table.shape)


DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">f2", ">f4", ">f8", ">i2", "O"]
CONVERTERS = {dtype: lambda a, dtype=dtype: a.astype(dtype) for dtype in DTYPES} | {
    "ints": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a.tolist())) if a.ndim > 1 else tuple(a.tolist()),
    "named tuples": lambda a: [Row(*row) for row in a.tolist()] if a.ndim > 1 else deque(a.tolist()),
    "list of arrays": list,
    "NumPy scalars": lambda a: [list(row) for row in a.astype("f4")] if a.ndim > 1 else array("h", a),
    "fractions": lambda a: (a.astype(object) * Fraction(1)).tolist(),
    "Fortran order": lambda a: np.asfortranarray(a, float),
    "strided": lambda a: a[::-1].repeat(2, axis=-1)[::-1][..., ::2],
    "unaligned": make_unaligned,
    "column of labels": lambda a: a.reshape(13, -1),
    "memoryview": memoryview,
    "masked": lambda a: np.ma.array(a, mask=False),
    "pandas": lambda a: to_pandas(a, "float64"),
    "mixed": lambda a: to_pandas(a, "int8", "float32", "object"),
    "nullable": lambda a: to_pandas(a, "Int64", "Float32", "UInt8"),
    "categorical": lambda a: to_pandas(a, "category", "int64", "category"),
    "sparse": lambda a: to_pandas(a, "Sparse[int]"),
    "series of rows": lambda a: pd.Series(list(a)),
    "repeated names": lambda a: pd.DataFrame(a).rename(columns=lambda _: "same"),
}


@pytest.mark.parametrize("format_name", CONVERTERS)
def test_every_format_gives_bit_identical_results(format_name, jit, expected):
    assert train_and_predict(CONVERTERS[format_name](XS), CONVERTERS[format_name](YS), jit) == expected[jit]


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.ndarray.tolist, lambda a: to_pandas(a, "boolean", "bool", "float64")],
    ids=["NumPy", "list", "pandas"],
)
@pytest.mark.parametrize(("loss", "sizes"), [(nn.cross_entropy, [2]), (nn.binary_cross_entropy, [1]), (nn.mse, [1])])
def test_bools_count_as_0_and_1(convert, loss, sizes, jit):
    xs, ys = XS > 50, YS > 0
    assert train_and_predict(convert(xs), convert(ys), jit, loss, sizes) == train_and_predict(
        1.0 * xs, 1.0 * ys, jit, loss, sizes
    )


def test_a_first_row_of_bools_does_not_round_the_others(jit):
    xs, ys = [[True, False, True], *XS[1:].tolist()], [True, *(YS[1:] / 3).tolist()]
    assert train_and_predict(xs, ys, jit, nn.mse, [1]) == train_and_predict(
        np.array(xs, float), np.array(ys), jit, nn.mse, [1]
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "u8", "i8"])
def test_extremes_of_each_integer_type(dtype, jit):
    extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max] * 5
    assert nn.predict(lambda x: x, np.array(extremes, dtype), jit=jit) == list(map(float, extremes))


def test_flat_xs_is_one_feature(jit):
    variants = [XS[:, :1], XS[:, 0], XS[:, 0].tolist(), pd.Series(XS[:, 0])]
    first, *others = [train_and_predict(xs, YS, jit, width=1) for xs in variants]
    assert others == [first] * 3


def replace_cell(table, index, cell, dtype=object):
    table = table.astype(dtype)
    table[index] = cell
    return table


INVALID_XS = {
    "short row": ([*XS[:12].tolist(), [1, 2]], ValueError, "xs.*row 12.* 3 .* 2"),
    "short first row": ([[1, 2], *XS[1:].tolist()], ValueError, "xs.*row 0"),
    "short and long rows": ([*XS[:11].tolist(), [1, 2], [1, 2, 3, 4]], ValueError, "xs.*row 1[12]"),
    "number for a row": ([*XS[:12].tolist(), 5], ValueError, "xs.*row 12"),
    "narrow": (XS[:, :1], ValueError, "row 0: .* takes 3 .* given 1"),
    "wide": (np.ones((13, 5)), ValueError, "row 0: .* takes 3 .* given 5"),
    "None": (replace_cell(XS, (12, 1), None).tolist(), ValueError, "xs, row 12, column 1 is missing"),
    "None for a row": ([*XS[:12].tolist(), None], ValueError, "xs, row 12 is missing"),
    "nan": (replace_cell(XS, (12, 1), np.nan, "f8"), ValueError, "xs, row 12, column 1 is missing"),
    "float32 nan": (replace_cell(XS, (12, 1), -np.nan, "f4"), ValueError, "xs, row 12, column 1 is missing"),
    "float16 inf": (replace_cell(XS, (0, 2), -np.inf, "f2"), ValueError, "xs, row 0, column 2 is -inf"),
    "masked": (np.ma.masked_less(replace_cell(XS, (9, 2), -1, int), 0), ValueError, "xs, row 9, column 2 is missing"),
    "pandas nan": (
        to_pandas(replace_cell(XS, (4, 1), np.nan), "f8"),
        ValueError,
        "xs, row 4, column 'height' is missing",
    ),
    "pandas NA": (
        to_pandas(replace_cell(XS, (4, 1), None), "Int64"),
        ValueError,
        "xs, row 4, column 'height' is missing",
    ),
    "missing category": (
        to_pandas(replace_cell(XS, (4, 0), None), "category"),
        ValueError,
        "xs, row 4, column 'age' is missing",
    ),
    "string": (replace_cell(XS, (12, 2), "n/a").tolist(), ValueError, "xs, row 12, column 2 .* 'n/a'"),
    "numeric string": (replace_cell(XS, (12, 2), "7"), ValueError, "xs, row 12, column 2 .* '7'"),
    "string column": (to_pandas(XS, "f8", "str", "f8"), ValueError, "xs, row 0, column 'height' should be a number"),
    "date column": (to_pandas(XS, "f8", "M8[ns]", "f8"), TypeError, "xs, row 0, column 'height' should be a number"),
    "dates": (XS.astype("M8[ns]"), TypeError, "xs, row 0, column 0 should be a number"),
    "complex": (XS * 1j, TypeError, "xs, row 0, column 0 should be a number"),
    "one complex cell": ([*XS[:12].tolist(), [1, np.complex128(1j), 1]], TypeError, "xs, row 12, column 1 should be"),
    "one masked cell": ([*XS[:12].tolist(), [1, np.ma.masked, 1]], ValueError, "xs, row 12, column 1 is missing"),
    "dict": ({"age": [1]}, TypeError, "xs should be a list"),
    "set": (frozenset(range(13)), TypeError, "xs should be a list"),
    "generator": (iter(XS), TypeError, "xs should be a list"),
    "file name": ("table.csv", TypeError, "xs should be a list"),
}
INVALID_YS = {
    "label too large": (replace_cell(YS, 12, 2, int), ValueError, "ys, row 12: .* from 0 to 1, but is 2"),
    "negative label": (replace_cell(YS, 7, -1, int), ValueError, "ys, row 7: .* but is -1"),
    "fractional label": (replace_cell(YS, 7, 0.5), ValueError, "ys, row 7: .* but is 0.5"),
    "huge label": (replace_cell(YS, 7, 1e300), ValueError, r"ys, row 7: .* but is 1e\+300"),
    "missing label": (replace_cell(YS, 7, np.nan, float), ValueError, "ys, row 7 is missing"),
    "one-hot": (np.eye(2)[YS], ValueError, "ys, row 0: .* one-hot"),
    "too few labels": (YS[:12], ValueError, "xs has 13 rows but .*ys has 12"),
}
INVALID_DATA = {name: (xs, YS, *rest) for name, (xs, *rest) in INVALID_XS.items()}
INVALID_DATA |= {name: (XS, *rest) for name, rest in INVALID_YS.items()} | {
    "empty": ([], [], ValueError, "xs has no rows")
}


@pytest.mark.parametrize("as_validation", [False, True], ids=["training", "validation"])
@pytest.mark.parametrize("case", INVALID_DATA)
def test_invalid_data_is_reported_and_changes_nothing(case, as_validation, jit):
    xs, ys, error, message = INVALID_DATA[case]
    model = nn.MLP(3, [2], seed=0)
    adam = nn.Adam(model.parameters())
    before = model.state_dict(), adam.state_dict()
    data = {"xs": XS, "ys": YS, "validation": (xs, ys)} if as_validation else {"xs": xs, "ys": ys}
    with pytest.raises(error, match=message) as raised:
        nn.fit(model, loss=nn.cross_entropy, optimizer=adam, batch_size=2, shuffle=False, jit=jit, **data)
    assert ("validation" in str(raised.value)) is as_validation
    assert (model.state_dict(), adam.state_dict()) == before


@pytest.mark.parametrize("case", INVALID_XS)
def test_predict_reports_invalid_data(case, jit):
    xs, error, message = INVALID_XS[case]
    with pytest.raises(error, match=message):
        nn.predict(nn.MLP(3, [2], seed=0), xs, jit=jit)


@pytest.mark.parametrize(("loss", "target"), [(nn.binary_cross_entropy, 2), (nn.hinge, 0)])
def test_invalid_target_leaves_custom_optimizer_state_unchanged(loss, target, jit):
    class CountingSGD(nn.SGD):
        call_count = 0

        def step(self):
            self.call_count += 1
            super().step()

    model = nn.MLP(3, [1], seed=0)
    optimizer = CountingSGD(model.parameters(), 0.1)
    with pytest.raises(ValueError, match=f"row 12: The target .* but is {target}"):
        nn.fit(model, XS, [1] * 12 + [target], loss=loss, optimizer=optimizer, batch_size=2, shuffle=False, jit=jit)
    assert (model.state_dict(), optimizer.call_count) == (nn.MLP(3, [1], seed=0).state_dict(), 0)


def test_out_of_range_embedding_index_is_reported(jit):
    table = nn.Neuron(3, seed=0)
    xs, before = [0, 1, 2] * 4 + [3], table.state_dict()
    with pytest.raises(ValueError, match=r"row 12: take needs .* below 3"):
        nn.fit(lambda x: take(table.w, x), xs, YS, optimizer=nn.SGD(table.w, 1), batch_size=2, seed=0, jit=jit)
    assert table.state_dict() == before
    with pytest.raises(ValueError, match=r"row 12: take needs .* below 3"):
        nn.predict(lambda x: {"a": [take(table.w, x), [x]]}, xs, jit=jit)


def test_model_that_mutates_its_input_leaves_the_data_unchanged(jit):
    def halve_first(row):
        row[0][0] /= 2
        return row[0]

    xs, model = [[row] for row in XS.tolist()], nn.MLP(3, [1], seed=0)
    history = nn.fit(nn.Sequential(halve_first, model), xs, YS, epochs=2, seed=0, jit=jit)
    assert nn.predict(halve_first, xs, jit=jit) == (XS * [0.5, 1, 1]).tolist()
    assert xs == XS[:, None].tolist()
    reference = nn.fit(nn.MLP(3, [1], seed=0), XS * [0.5, 1, 1], YS, epochs=2, seed=0)
    assert history.loss == pytest.approx(reference.loss, rel=1e-12)


def test_division_by_zero_reports_the_row(jit):
    neuron = nn.Neuron(1, "identity", seed=0)
    with pytest.raises(ValueError, match=r"row 9: .*division by zero"):
        nn.fit(nn.Sequential(lambda x: 1 / x, neuron), [1] * 9 + [0], [0] * 10, batch_size=2, seed=0, jit=jit)
    assert neuron.state_dict() == nn.Neuron(1, "identity", seed=0).state_dict()


def test_invalid_cells_of_nested_rows_are_reported(jit):
    with pytest.raises(ValueError, match="row 9, column 'pair', column 1 is missing"):
        nn.predict(lambda row: row["x"], [{"x": 1, "pair": [2, 3]}] * 9 + [{"x": 1, "pair": [2, np.nan]}], jit=jit)


def test_ragged_frame_cells_are_rejected():
    xs = pd.DataFrame({"tokens": [[1, 2]] * 8 + [[1], [1, 2, 3]]})
    with pytest.raises(ValueError, match="row 8, column 'tokens' should have 2 items"):
        nn.predict(lambda row: sum(row[0]), xs)


def test_permuted_validation_columns_are_rejected():
    xs = to_pandas(XS, "f8")
    with pytest.raises(ValueError, match="another order"):
        nn.fit(nn.MLP(3, [1]), xs, YS, validation=(xs[NAMES[::-1]], YS))


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, pd.Categorical, lambda ys: pd.Series(ys, dtype="string")]
)
def test_hint_for_string_labels_is_runnable(convert, jit, expected):
    scope = {"ys": convert(["cat" if y == 0 else "dog" for y in YS])}
    with pytest.raises(ValueError, match=r"ys, row 0 .* 'cat'") as raised:
        train_and_predict(XS, scope["ys"], jit)
    exec(str(raised.value).split(": ")[-1], scope)
    assert train_and_predict(XS, scope["ys"], jit) == expected[jit]


class CountingList(list):
    read_count = 0

    def __iter__(self):
        self.read_count += 1
        return super().__iter__()

    def __getitem__(self, index):
        self.read_count += 1
        return super().__getitem__(index)


class CountingFrame(pd.DataFrame):
    read_count = 0

    def to_numpy(self):
        self.read_count += 1
        return super().to_numpy()


@pytest.mark.parametrize("cls", [CountingList, CountingFrame])
def test_each_table_is_read_and_validated_once(cls, jit, monkeypatch):
    model = nn.Sequential(nn.Standardize(XS), nn.MLP(3, [1], seed=0))
    validated_names, check_finite = [], Table.check_finite

    def record_check(table, packed):
        validated_names.append(table.name)
        check_finite(table, packed)

    monkeypatch.setattr(Table, "check_finite", record_check)
    xs, ys, validation_xs, validation_ys, test_xs = tables = [cls(rows.tolist()) for rows in (XS, YS, XS, YS, XS)]
    nn.fit(model, xs, ys, epochs=3, batch_size=5, validation=(validation_xs, validation_ys), jit=jit)
    nn.classify(model, test_xs, jit=jit)
    assert [table.read_count for table in tables] == [1] * 5
    assert validated_names == ["xs", "ys", "validation xs", "validation ys", "xs"]
