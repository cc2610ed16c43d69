"""NumPy operations on an array of Values give NumPy's result for float arrays, or raise."""

import copy
import pickle
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from autograd import TracingError, Value, grad, gradcheck, jit, jvp, vmap

POINTS = [[0.5, -2.0, 0.0, 3.5], [nan, 1.0, -inf, -1.5], [2.0, nan, inf, 1.0]]
MATRIX = np.arange(12.0).reshape(3, 4)


def update_in_place(x):
    y = x.copy()
    y *= 2
    y[1:] += x[:-1]
    np.maximum(y, 0, out=y, where=np.array([True, True, False, False]))
    np.add.at(y, [0, 0], x[1])
    return y


COMPILABLE = [
    lambda x: 2 * x + x[::-1],
    lambda x: MATRIX @ x,
    lambda x: x @ MATRIX.T @ MATRIX @ x,
    lambda x: x.reshape(2, 2).dot(x.reshape(2, 2)),
    lambda x: x.reshape(1, 2, 2) @ x.reshape(2, 2),
    lambda x: np.einsum("i,i", x, x),
    lambda x: np.outer(x, x),
    lambda x: x[[0, 0, 3]] + x[np.array([True, False, True, True])],
    lambda x: x == 1,
    lambda x: ~(x > 0),
    lambda x: (x.reshape(2, 2) > 0).any(),
    lambda x: (x > 0) & (x < 3) | (x == 0) ^ (x != 1),
    lambda x: (x > 0) + (x > 1),
    lambda x: (x > 0) * (x > 1) + (x > 1),
    lambda x: (x > 0) @ (x > 0),
    lambda x: np.dot(x > 0, x > 0),
    lambda x: (x > 0) + 1,
    lambda x: np.where(x > 1, x > 0, x < 0) + (x < 0),
    lambda x: np.sum(x > 0),
    lambda x: (x[:1] > 0).sum(keepdims=True) + (x[:1] > 0).sum(keepdims=True),
    lambda x: np.cumsum(x > 0),
    lambda x: np.mean(x > 0),
    lambda x: np.count_nonzero(x),
    lambda x: np.logical_and(x, x - 1),
    lambda x: np.logical_not(x),
    lambda x: np.all(x.reshape(2, 2), axis=0),
    lambda x: (x > 0).astype(float) + (x > 0).astype(float),
    lambda x: (x > 0).astype(int) - (x < 0).astype("i1"),
    lambda x: x.astype(float),
    lambda x: x.astype(bool),
    lambda x: np.clip(np.nan_to_num(x), -9, 9).astype(int),
    lambda x: np.where(x > 0, np.log(x), 0),
    lambda x: np.exp(np.where(x, 1, x)),
    lambda x: np.exp(np.maximum(x, 0)) + np.minimum(1, x),
    lambda x: np.fmax(x, 0) + np.fmin(1, x),
    lambda x: np.tanh(np.concatenate([x, [1.0]])),
    lambda x: 1 / np.append(x, 0.0),
    lambda x: x.max() + x.reshape(2, 2).min(axis=(0, 1)),
    lambda x: x.clip(0, None) + np.clip(x, -1, 1),
    lambda x: np.isnan(x) + 2 * np.isinf(x) + 4 * np.isfinite(x),
    lambda x: np.sign(x) + np.abs(x) + np.trunc(x) + np.floor(x),
    lambda x: np.mean(x) + x.sum(dtype=float),
    lambda x: x.reshape(2, 2).mean(axis=0),
    lambda x: np.std(x),
    lambda x: x.reshape(2, 2).std(axis=1),
    lambda x: np.linalg.norm(x),
    lambda x: np.prod(x) + np.diff(x),
    lambda x: x**2 + np.sqrt(x) + np.square(x) + 2**x,
    lambda x: np.reciprocal(x) + np.radians(x) + np.degrees(x),
    lambda x: x % 2 + x // 2,
    lambda x: np.logaddexp(0, x) + expit(x) + np.arctan2(1, x),
    update_in_place,
]
DATA_DEPENDENT = [
    lambda x: x[x > 0].sum(),
    lambda x: MATRIX[0][x > 0],
    lambda x: x[(x > 0).astype(int)],
]
MAY_RAISE = [
    np.sort,
    np.argsort,
    np.argmax,
    np.median,
    np.unique,
    np.nansum,
    np.nanmean,
    np.nanmax,
    np.nanargmax,
    np.round,
    np.ptp,
    np.signbit,
    lambda x: ~(x > 0).any(),
    lambda x: np.percentile(x, 30),
    lambda x: np.diff(x > 0),
    lambda x: np.isclose(x, 1),
    lambda x: np.isin(x, [1.0]),
    lambda x: np.copysign(1, x),
    lambda x: np.fmod(x, 2),
    lambda x: np.heaviside(x, 0.5),
    lambda x: np.select([x > 0], [x]),
    lambda x: np.where(x > 0)[0],
    lambda x: x.astype("f2"),
]


def call_on_values(f, x):
    return jvp(f, (x,), (np.ones_like(x),))[0]


def compute_expected(f, x):
    with np.errstate(all="ignore"):
        return np.asarray(f(x), float)


@pytest.mark.parametrize("f", COMPILABLE + DATA_DEPENDENT)
def test_numpy_result(f):
    compiled = jit(f)
    for x in np.array(POINTS):
        assert_allclose(call_on_values(f, x), compute_expected(f, x))
        assert_allclose(compiled(x), compute_expected(f, x))


@pytest.mark.parametrize("f", COMPILABLE)
def test_numpy_result_over_rows(f):
    actual = vmap(f)(np.array(POINTS))
    assert_allclose(actual, [compute_expected(f, x) for x in np.array(POINTS)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", MAY_RAISE)
@pytest.mark.parametrize("call", [call_on_values, lambda f, x: jit(f)(x)])
def test_numpy_result_or_error(f, call):
    for x in np.array(POINTS):
        try:
            actual = call(f, x)
        except (TypeError, ValueError):
            continue
        assert_allclose(actual, compute_expected(f, x))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.where(x > 0, np.sqrt(x), x * x),
        lambda x: np.exp(np.maximum(MATRIX @ x / 9, 0)).mean(),
        lambda x: np.sort(x)[1:] * x[x > 0].sum(),
        update_in_place,
    ],
)
def test_derivatives(f):
    assert gradcheck(f, np.array([0.5, -2.0, 1.25, 3.5]), order=2)


def test_errors():
    x = np.array([1.0, nan])
    with pytest.raises(TypeError, match="needs a bool array"):
        grad(lambda x: (~x).sum())(x)
    with pytest.raises(TypeError, match="does not subtract"):
        jit(lambda x: (x > 0) - (x > 1))(x)
    with pytest.raises(ValueError, match=r"argmax cannot order.*nan"):
        grad(lambda x: x[x.argmax()])(x)
    with pytest.raises(TypeError, match="ufunc cbrt is not supported"):
        jit(lambda x: np.cbrt(x))(x)
    with pytest.raises(TracingError, match="Cannot branch"):
        jit(lambda x: 1.0 if (x > 0).all() else 0.0)(x)


def test_copy_and_pickle():
    w = Value(3.0)
    gradient = grad(lambda x: w * (x @ x))(np.array([1.0, 2.0]))
    for clone in copy.deepcopy(gradient), pickle.loads(pickle.dumps(gradient)):
        assert type(clone) is type(gradient)
        assert [value.data for value in clone] == [6, 12]
