"""Standardize and Unstandardize: statistics, target scaling and column order."""

import json

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value

XS = pd.DataFrame({"area": np.linspace(40, 400, 40), "rooms": np.arange(40) % 5})
PRICES = 1500 * XS["area"] + 10_000 * XS["rooms"]


def make_regressor(xs=XS):
    return nn.Sequential(nn.Standardize(xs), nn.MLP(2, [8, 1], seed=0), nn.Unstandardize(PRICES))


def test_large_targets_are_fitted_and_round_trip(tmp_path):
    model = make_regressor()
    nn.fit(model, XS, PRICES, epochs=4000, seed=0)
    assert (PRICES - nn.predict(model, XS)).abs().mean() < 0.05 * PRICES.std()
    nn.save(model, tmp_path / "model.json")
    assert nn.predict(nn.load(tmp_path / "model.json"), XS) == nn.predict(model, XS)


def test_unstandardize_inverts_standardize():
    rows = [[1, 7, -300], [5, 7, 900]]
    assert nn.Unstandardize(rows)(nn.Standardize(rows)([2, 8, 0])) == [2, 8, 0]
    assert nn.Unstandardize([1, 5])(1) == 5


def test_invalid_target_is_reported_as_ys():
    with pytest.raises(ValueError, match="In ys, row 1 is missing"):
        nn.Unstandardize([1.0, None])


@pytest.mark.parametrize(
    "entry_point", [nn.predict, nn.classify, lambda model, xs: nn.fit(model, xs, PRICES, epochs=0)]
)
def test_permuted_columns_are_rejected_before_and_after_loading(entry_point, tmp_path):
    path = tmp_path / "model.json"
    nn.save(make_regressor(), path)
    for model in (
        make_regressor(),
        nn.Sequential(make_regressor()),
        nn.load(path),
        nn.load(path, into=make_regressor([[0, 0]])),
    ):
        with pytest.raises(ValueError, match=r"another order.*\['area', 'rooms'\]"):
            entry_point(model, XS[["rooms", "area"]])


def test_other_column_names_are_rejected():
    with pytest.raises(ValueError, match=r"lacks \['area'\] and has the extra \['size'\]"):
        nn.predict(make_regressor(), XS.rename(columns={"area": "size"}))


@pytest.mark.parametrize("columns", [{}, "area", [1, 2]])
def test_corrupted_column_names_are_rejected(columns, tmp_path):
    path = tmp_path / "model.json"
    nn.save(make_regressor(), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"schemas": {"": {"columns": columns}}}))
    with pytest.raises(ValueError, match='"columns" should be a list of names'):
        nn.load(path)


def test_single_sample_passed_as_xs_gets_a_hint():
    with pytest.raises(ValueError, match=r"write one sample as \[x\]"):
        nn.predict(make_regressor(), XS.iloc[0])


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame, memoryview, list])
def test_standardize_matches_numpy(convert):
    xs = np.random.default_rng(0).normal([0, 1e9, -5], [1, 2, 1e-6], size=(1300, 3))
    scaler = nn.Standardize(convert(xs))
    assert scaler.state_dict() == nn.Standardize(xs).state_dict()
    np.testing.assert_allclose(scaler.mean, xs.mean(0), rtol=1e-13)
    np.testing.assert_allclose(scaler.deviation, xs.std(0), rtol=1e-7)
    np.testing.assert_allclose(scaler(xs[7]), (xs[7] - xs.mean(0)) / xs.std(0), atol=1e-5)
    assert scaler.parameters() == []


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_standardize_at_any_scale(scale):
    assert nn.Standardize([scale, 3 * scale])(4 * scale) == pytest.approx([2.0])


@pytest.mark.parametrize("row_count", [1, 3, 49, 1500])
def test_constant_columns_are_only_centred(row_count):
    scaler = nn.Standardize([[0.1, 0, 0.1 + 0.2 if i % 2 else 0.3] for i in range(row_count)])
    assert scaler.deviation == [0, 0, 0]
    assert scaler([1.1, 1, 1.3]) == pytest.approx([1, 1, 1])


def test_standardize_propagates_gradients():
    x = Value(1.0)
    nn.Standardize(pd.Series([0, 8]))(x)[0].backward()
    assert x.grad == 0.25


@pytest.mark.parametrize(
    ("xs", "error", "message"),
    [
        ([[1, 2], [3, None]], ValueError, "row 1, column 1 is missing"),
        ([[1, 2]] * 600 + [[np.nan, 2]], ValueError, "row 600, column 0 is missing"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), ValueError, "row 0, column 1 is missing"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "row 1 is missing"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([1, None])}), ValueError, "row 1, column 'b' is missing"),
        (pd.DataFrame({"a": [1], "town": ["Oslo"]}), ValueError, "row 0, column 'town' .* 'Oslo'"),
        ([[1, np.inf]], ValueError, "row 0, column 1 is inf"),
        ([[1, 2], [3]], ValueError, "row 1 should have 2 items, but has 1"),
        ([[1, 1.7e308]] * 2, ValueError, "column 1 is too large"),
        (np.ones((2, 2, 2)), TypeError, "row 0, column 0, should be a number"),
        ([], ValueError, "at least one row"),
        ([[]], ValueError, "row 0 is empty"),
        (3, TypeError, "array or data frame of rows"),
    ],
)
def test_standardize_reports_the_invalid_cell(xs, error, message):
    with pytest.raises(error, match=message):
        nn.Standardize(xs)
