"""pandas operations on a Series or DataFrame of Values give pandas' result for floats, or raise."""

import pickle
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from autograd import Value, grad, gradcheck, jit, jvp

SERIES = pd.Series([2.0, -1.0, 2.0, 0.5], index=list("dcba"), name="x")
FRAME = pd.DataFrame({"b": [2.0, -1.0, 3.0], "a": [2.0, 0.5, -4.0]}, index=[2, 1, 0])
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "min", "max", "cumsum", "cumprod", "count"]

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("x", [SERIES, FRAME], ids=["Series", "DataFrame"]),
]


def call_on_values(f, x):
    return jvp(f, (x,), (x,))[0]


def call_compiled(f, x):
    compiled = jit(f)
    compiled(-3 * x)
    return compiled(x)


def check_result(actual, expected):
    assert_allclose(np.asarray(actual, float), np.asarray(expected, float))
    if isinstance(expected, (pd.Series, pd.DataFrame)):
        assert type(actual) is type(expected)
        assert all(a.equals(b) for a, b in zip(actual.axes, expected.axes))


@pytest.mark.parametrize(
    "f",
    [
        *map(methodcaller, REDUCTIONS),
        *[lambda x, name=name: getattr(np.log(x), name)() for name in REDUCTIONS],
        lambda x: np.log(x).mean(skipna=False),
        lambda x: x.std(axis=x.ndim - 1, ddof=0),
        lambda x: np.mean(x) + np.sum(x == 2),
        lambda x: np.std(x),
        lambda x: x.sum(numeric_only=True),
        lambda x: (x - x.mean()) / x.std(),
        lambda x: (x + x[::-1]).mean(),
        lambda x: ~(x > 0) | x.eq(2),
        lambda x: (x > 0) + (x > 1),
        lambda x: (x > 0).astype(float).mean(),
        lambda x: np.maximum(x, 0) + np.sign(x) + np.logical_and(x, x),
        lambda x: np.log(x).isna(),
        lambda x: np.log(x).fillna(0) + x.shift().fillna(1),
        lambda x: x.map(lambda item: 2 * item),
        lambda x: x.T @ x,
        lambda x: np.where(x > 0, x, 0) + np.concatenate([x]),
        lambda x: np.maximum(x.values, 0) + (x.to_numpy(float) > 0),
    ],
)
@pytest.mark.parametrize("call", [call_on_values, call_compiled])
def test_pandas_result(x, f, call):
    check_result(call(f, x), f(x))


@pytest.mark.parametrize(
    "f",
    [
        *map(methodcaller, ["nunique", "value_counts", "duplicated", "describe", "round", "dropna"]),
        methodcaller("isin", [2.0]),
        methodcaller("sum", min_count=9),
        lambda x: x.groupby(x if x.ndim == 1 else "a").sum(),
    ],
)
@pytest.mark.parametrize("call", [call_on_values, call_compiled])
def test_unsupported_methods_raise(x, f, call):
    with pytest.raises(TypeError, match="is not supported on Values"):
        call(f, x)


def test_masks(x):
    def f(x):
        return x[(x if x.ndim == 1 else x["a"]) > 0].sum()

    check_result(call_on_values(f, x), f(x))
    check_result(call_compiled(f, x), f(x))


@pytest.mark.parametrize("call", [call_on_values, call_compiled])
def test_added_columns(x, call):
    def f(x):
        frame = (x.to_frame() if x.ndim == 1 else x).assign(one=1.0, square=lambda frame: frame.iloc[:, 0] ** 2)
        frame["weight"] = np.exp(frame["one"] * frame["square"])
        return (2 * frame).mean() + frame.values.sum() + (frame @ np.ones(frame.shape[1])).sum() + frame.T.iloc[:, 0]

    check_result(call(f, x), f(x))


def test_a_bool_column_is_a_mask(x):
    frame = pd.DataFrame(x).assign(flag=np.arange(len(x)) > 0)
    assert jit(lambda frame: frame[~frame["flag"]].iloc[:, 0].sum())(frame) == 2


def test_derivatives(x):
    target = 3 * x
    assert gradcheck(lambda x: ((target - x) ** 2).mean() + x.std() + np.log(x).sum(), x)


def test_pickle(x):
    w = Value(3.0)
    gradient = grad(lambda x: w * x.to_numpy().sum())(x)
    assert type(pickle.loads(pickle.dumps(gradient))) is type(gradient)
