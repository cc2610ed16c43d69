"""Arrays, pandas objects and dataclasses keep their types under every transform."""

import pickle
import sys
from dataclasses import dataclass, field
from functools import cached_property
from math import nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import optimize

import nn
from autograd import (
    Value,
    exp,
    grad,
    gradcheck,
    hessian,
    jacobian,
    jit,
    jvp,
    maximum,
    sqrt,
    take,
    total,
    value_and_grad,
    vmap,
    where,
)

GRID = np.arange(1.0, 7.0).reshape(2, 3)
ARRAYS = {
    "0-d": np.array(2.0),
    "1-d": GRID[0],
    "2-d": GRID,
    "3-d": np.arange(12.0).reshape(2, 3, 2),
    "empty": np.ones(0),
    "no rows": np.ones((0, 3)),
    "no columns": np.ones((2, 0)),
    "column order": np.asfortranarray(GRID),
    "strided": GRID[::-1, ::2],
    "broadcast": np.broadcast_to(GRID[0], (2, 3)),
    "unaligned": np.frombuffer(b"." + GRID.tobytes(), offset=1).reshape(2, 3),
    "unmasked": np.ma.array(GRID),
    **{dtype: GRID.astype(dtype) for dtype in ["f4", "f2", "g", ">f8", "i1", "u8", "?", "O"]},
}


@pytest.fixture(params=["eager", "jit"])
def wrap(request):
    """Calls twice under jit, since the second call takes the fast path."""

    def call_twice(f):
        compiled = jit(f)
        return lambda *args: [compiled(*args), compiled(*args)][1]

    return call_twice if request.param == "jit" else lambda f: f


def check_array(actual, expected):
    assert type(actual) is np.ndarray
    assert_allclose(actual, np.asarray(expected, float), strict=True)


def sum_cubes(x):
    return np.sum((1.0 * x) ** 3)


def test_multiplication_scales_an_array(wrap):
    value, gradient = wrap(value_and_grad(lambda p: sqrt(total(v * v for v in 2 * p))))(np.array([3.0, 4.0]))
    assert (type(value), value) == (float, 10)
    check_array(gradient + gradient, [2.4, 3.2])


@pytest.mark.parametrize("name", ARRAYS)
def test_every_transform_on_every_array(wrap, name):
    x = ARRAYS[name]
    floats = np.array(x, float)
    diagonal = np.diag(floats.ravel()).reshape(x.shape * 2)
    check_array(wrap(grad(sum_cubes))(x), 3 * floats**2)
    check_array(wrap(hessian(sum_cubes))(x), 6 * diagonal)
    check_array(wrap(jacobian(lambda x: x * x))(x), 2 * diagonal)
    check_array(wrap(lambda x: jvp(grad(sum_cubes), (x,), (x,))[1])(x), 6 * floats**2)
    check_array(grad(jit(sum_cubes))(x), 3 * floats**2)
    if x.ndim:
        check_array(wrap(vmap(lambda row: 2.0 * row))(x), 2 * floats)
        check_array(wrap(vmap(grad(sum_cubes)))(x), 3 * floats**2)
        check_array(wrap(grad(lambda x: vmap(sum_cubes)(x).sum()))(x), 3 * floats**2)
    if x.size:
        assert gradcheck(sum_cubes, x)


def test_one_compiled_function_distinguishes_its_arguments():
    f = jit(lambda x: 2 * x)
    for x in [*ARRAYS.values(), GRID.T, GRID.reshape(3, 2), GRID.ravel()]:
        for _ in range(2):
            check_array(f(GRID), 2 * GRID)
        assert_allclose(f(x), 2 * np.array(x, float))
    check_array(f(np.ones(2)), [2, 2])
    assert f([1.0, 1.0]) == [1, 1, 1, 1]
    check_array(f(np.ones(2)), [2, 2])


def test_compiled_calls_neither_share_nor_leak_arrays():
    f, x = jit(lambda x: x), np.ones(3)
    first, reference_count = f(x), sys.getrefcount(x)
    for other in x, x, np.ones(4), x, 2 * x:
        f(other)
    check_array(first, x)
    assert sys.getrefcount(x) == reference_count
    assert sys.getrefcount(first) == reference_count


@pytest.mark.parametrize("dtype", [int, float, bool])
def test_masks_of_arguments_that_are_not_differentiated(wrap, dtype):
    count = wrap(grad(lambda k, e: k * np.sum(e == 1)))
    select = wrap(grad(lambda k, e, y: k * y[e == 1].sum()))
    y = np.array([1.0, 10.0, 100.0])
    for e in np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0]], dtype):
        assert (count(1.0, e), select(1.0, e, y)) == (e.sum(), y @ e)


def test_index_arrays(wrap):
    f = wrap(grad(lambda w, indices: w[indices].sum()))
    check_array(f(np.ones(3), np.array([0, 0, -1])), [2, 0, 1])
    check_array(f(np.ones(3), np.array([1, 1, 1], "u1")), [0, 3, 0])
    check_array(f(np.ones(3), np.array([True, False, True])), [1, 0, 1])
    with pytest.raises(IndexError, match="out of bounds"):
        f(np.ones(3), np.array([0, 0, 3]))
    check_array(vmap(lambda indices: GRID[0][indices])(np.array([[0, 1], [2, 2]])), [[1, 2], [3, 3]])


def test_bool_arrays(wrap):
    a, b = np.array([True, True, False]), np.array([True, False, False])
    assert_allclose(wrap(lambda a, b: np.where(~a, 5, a + b) + np.sum(a))(a, b), [3, 3, 7])


def test_a_derivative_does_not_write_to_the_callers_array():
    def f(p):
        p *= 2
        return p @ p

    x = np.array([1.0, 2.0])
    check_array(grad(f)(x), [8, 16])
    check_array(x, [1, 2])


def test_jacobian_structures(wrap):
    x = np.array([2.0, 3.0])
    expected = [[3, 2], [0, 1], [1, 0]]
    check_array(wrap(jacobian(lambda p: [p[0] * p[1], p[1], p[0]]))(x), expected)
    check_array(wrap(jacobian(lambda p: np.array([p[0] * p[1], p[1], p[0]])))([2.0, 3.0]), expected)
    check_array(wrap(jacobian(lambda p: np.tile(p, 5)))(x), np.tile(np.eye(2), (5, 1)))  # forward mode
    by_array, by_scalar = wrap(jacobian(lambda p, k: k * p, (0, 1)))(x, 5.0)
    check_array(by_array, 5 * np.eye(2))
    check_array(by_scalar, x)
    blocks = wrap(hessian(lambda p: p["k"] ** 2 * (p["x"] @ p["x"])))({"x": x, "k": 1.0})
    check_array(blocks["x"]["x"], 2 * np.eye(2))
    check_array(blocks["x"]["k"], 4 * x)
    check_array(blocks["k"]["x"], 4 * x)
    assert blocks["k"]["k"] == 26


def test_vmap_structures(wrap):
    values, gradients = wrap(vmap(value_and_grad(lambda w, x: w["a"] @ x), (None, 0)))({"a": np.ones(3)}, GRID)
    check_array(values, [6, 15])
    check_array(gradients["a"], GRID)
    check_array(wrap(vmap(lambda x, k: [x[0], k]))(GRID, [7, 8]), [[1, 7], [4, 8]])
    check_array(wrap(vmap(lambda x: 2 * x, reduce="mean"))(GRID), [5, 7, 9])
    check_array(wrap(vmap(vmap(exp)))(GRID), np.exp(GRID))
    rows = wrap(vmap(lambda row: 2 * row["x"]))([{"x": row} for row in GRID])
    assert type(rows) is list
    check_array(rows[1], 2 * GRID[1])
    check_array(wrap(vmap(lambda row: 2 * row))(list(GRID))[1], 2 * GRID[1])


def test_take_keeps_an_array_row(wrap):
    check_array(wrap(lambda rows, index: 2 * take(rows, index))(GRID, 1), 2 * GRID[1])


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_matrix_keeps_its_product(wrap):
    matrix = np.array([[1.0, 2.0], [3.0, 4.0]]).view(np.matrix)
    gradient = wrap(grad(lambda m: (m * m)[0, 0]))(matrix)
    assert (type(gradient), gradient.tolist()) == (np.matrix, [[2, 3], [2, 0]])


def test_arrays_in_aux(wrap):
    _, aux = wrap(grad(lambda p: (p.sum(), [2 * p, pd.DataFrame({"a": p})]), has_aux=True))(GRID[0])
    check_array(aux[0], 2 * GRID[0])
    assert_frame_equal(aux[1], pd.DataFrame({"a": GRID[0]}))


def test_masked_arrays(wrap):
    masked = np.ma.array([1.0, 2.0, 4.0], mask=[0, 1, 0])
    assert wrap(grad(lambda x: (x * masked).sum() + (masked * x).sum()))(1.0) == 10
    check_array(wrap(grad(lambda x: (x * masked).sum() + (masked * x).sum()))(np.ones(3)), [2, 0, 8])
    with pytest.raises(TypeError, match=r"masked elements.*\.filled"):
        wrap(grad(np.sum))(masked)


def test_a_value_in_an_array_with_no_dimensions(wrap):
    assert wrap(grad(lambda x: np.array(x * x)))(3.0) == 6
    assert wrap(grad(lambda x: exp(np.array(x)) + maximum(np.array(x), -1) + total([np.array(x)])))(0.0) == 3
    assert wrap(lambda condition, x: where(condition, x, 0))(np.array(True), np.array(2.0)) == 2
    w = Value(3.0)
    grad(lambda x: x**3)(np.array(w)).item().backward()
    assert w.grad == 18


SERIES = pd.Series([2.0, 3.0], index=[1, 0], name="p")
FRAME = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [4, 5, 6]}, index=["x", "y", "z"])


def test_a_series_keeps_its_labels(wrap):
    def f(p):
        return p[0] ** 2 * p[1]

    gradient = wrap(grad(f))
    assert_series_equal(gradient(SERIES), pd.Series([9.0, 12.0], index=[1, 0], name="p"))
    assert_series_equal(gradient(SERIES.set_axis([0, 1])), pd.Series([12.0, 4.0], index=[0, 1], name="p"))
    assert_frame_equal(wrap(hessian(f))(SERIES), pd.DataFrame([[0.0, 6.0], [6.0, 4.0]], [1, 0], [1, 0]))
    assert_frame_equal(wrap(jacobian(lambda p: [p[0]]))(SERIES), pd.DataFrame([[0.0, 1.0]], columns=[1, 0]))
    assert wrap(lambda p, v: jvp(f, (p,), (v,)))(SERIES, pd.Series([1.0, 0.0])) == (18, 12)
    assert [comparison.name for comparison in gradcheck(f, SERIES).comparisons] == ["df/dp[1]", "df/dp[0]"]
    with pytest.raises(ValueError, match=r"should have the labels \[1, 0\], but has \[1, 2\]"):
        jvp(f, (SERIES,), (SERIES.set_axis([1, 2]),))


def test_a_frame_keeps_its_labels(wrap):
    gradient = wrap(grad(lambda frame: (frame["a"] * frame["b"]).sum()))(FRAME)
    assert_frame_equal(gradient, pd.DataFrame({"a": FRAME.b, "b": FRAME.a}, dtype=float))
    product = wrap(vmap(lambda row: row["a"] * row["b"]))
    for frame in FRAME, FRAME[["b", "a"]], FRAME[:0]:
        assert_series_equal(product(frame), frame.a * frame.b)
    assert_frame_equal(wrap(vmap(lambda row: 2 * row))(FRAME), 2.0 * FRAME)
    assert wrap(vmap(lambda row: row[0]))([SERIES, SERIES[::-1]]) == [3, 3]
    with pytest.raises(ValueError, match="argument 1 has the index labels of argument 0 in another order"):
        wrap(vmap(maximum))(FRAME.a, FRAME.b[::-1])


def test_pandas_skips_missing_values():
    f = jit(lambda s: s.sum())
    assert [f(pd.Series([1.0, x])) for x in (2.0, nan, 3.0)] == [3, 1, 4]
    assert vmap(lambda row: row.sum())(pd.DataFrame([[1.0, nan], [2.0, 3.0]])).tolist() == [1, 5]
    with pytest.raises(ValueError, match=r"missing values.*\.fillna"):
        grad(lambda s: s.sum())(pd.Series([1.0, nan]))


@dataclass(frozen=True, slots=True)
class Line:
    weights: np.ndarray
    bias: float
    mode: str = "square"
    extras: list = field(default_factory=list)


def evaluate_line(line):
    y = line.weights.sum() + line.bias
    return y * y if line.mode == "square" else y


def test_dataclasses(wrap):
    line, f = Line(np.array([1.0, 2.0]), 3.0), wrap(grad(evaluate_line))
    gradient = f(line)
    check_array(gradient.weights, [12, 12])
    assert (type(gradient), gradient.bias, gradient.mode, gradient.extras) == (Line, 12, "square", [])
    assert f(Line(line.weights, 3.0, "linear")).bias == 1
    check_array(wrap(hessian(evaluate_line))(line).weights.bias, [2, 2])
    assert jvp(evaluate_line, (line,), (Line(np.zeros(2), 1.0),)) == (36, 12)
    assert gradcheck(evaluate_line, line).comparisons[1].name == "df/dline.weights[1]"
    assert wrap(vmap(evaluate_line))([line, Line(np.zeros(2), 1.0)]) == [36, 1]
    with pytest.raises(ValueError, match=r"row 1.*should be 'square'"):
        vmap(evaluate_line)([line, Line(np.zeros(2), 1.0, "linear")])


def test_a_dataclass_is_initialized_once_and_caches_nothing(wrap):
    @dataclass
    class Circle:
        radius: float

        def __post_init__(self):
            self.radius, self.scale = 2 * float(self.radius), 3.0

        @cached_property
        def area(self):
            return self.scale * self.radius**2

    circle = Circle(1.0)
    assert circle.area == 12
    assert wrap(grad(lambda circle: circle.area))(circle).radius == 12


@pytest.mark.parametrize("row_count", [2, 20])
@pytest.mark.parametrize("make_table", [np.array, pd.DataFrame, lambda rows: list(np.array(rows))])
def test_predict_uses_lists(make_table, row_count):
    table = make_table([[1.0, 2.0]] * row_count)
    assert nn.predict(lambda row: 2 * row, table) == [[1, 2, 1, 2]] * row_count
    assert nn.predict(lambda row: np.eye(2) @ row, table) == [[1, 2]] * row_count


def test_a_transformed_function_does_not_bind_as_a_method():
    for transform in grad, value_and_grad, jacobian, hessian:
        instance = type("Model", (), {"f": transform(exp)})()
        assert instance.f(1.0) == pickle.loads(pickle.dumps(instance.f))(1.0) == transform(exp)(1.0)


def compute_residuals(p):
    return np.concatenate([2 * (p[1:] - p[:-1] ** 2), 1 - p[:-1]])


def compute_cost(p):
    return np.sum(compute_residuals(p) ** 2)


START = np.array([0.8, 1.1, 0.9])
HESSP_METHODS = ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"]


@pytest.mark.parametrize(
    ("method", "option"),
    [(method, None) for method in ["CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP"]]
    + [(method, "hess") for method in [*HESSP_METHODS, "dogleg", "trust-exact"]]
    + [(method, "hessp") for method in HESSP_METHODS],
)
@pytest.mark.parametrize("wrap", [lambda f: f, jit])
def test_scipy_minimize(wrap, method, option):
    functions = {"hess": hessian(compute_cost), "hessp": lambda p, v: jvp(grad(compute_cost), (p,), (v,))[1]}
    options = {option: wrap(functions[option])} if option else {}
    for f, jac in (compute_cost, wrap(grad(compute_cost))), (wrap(value_and_grad(compute_cost)), True):
        assert_allclose(optimize.minimize(f, START, jac=jac, method=method, **options).x, 1, atol=5e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
def test_other_scipy_solvers(wrap):
    gradient, jac, hess = wrap(grad(compute_cost)), wrap(jacobian(compute_residuals)), wrap(hessian(compute_cost))
    results = [optimize.least_squares(compute_residuals, START, jac, method=m).x for m in ("trf", "dogbox", "lm")]
    results += [optimize.root(gradient, START, jac=hess, method=method).x for method in ("hybr", "lm")]
    results += [optimize.fsolve(gradient, START, fprime=hess), optimize.leastsq(compute_residuals, START, Dfun=jac)[0]]
    constraint_hessian = wrap(hessian(lambda p, v: v @ p**2))
    constraint = optimize.NonlinearConstraint(np.square, 0, 4, wrap(jacobian(np.square)), constraint_hessian)
    for method, options in ("trust-constr", {"hess": hess}), ("SLSQP", {}):
        constraints = constraint if options else {"type": "ineq", "fun": np.square, "jac": constraint.jac}
        results.append(
            optimize.minimize(compute_cost, START, (), method, gradient, constraints=constraints, **options).x
        )
    curve_jacobian = wrap(lambda x, *p: jacobian(lambda p: np.polyval(p, x))(np.array(p)))
    xs = np.arange(5.0)
    results.append(optimize.curve_fit(lambda x, *p: np.polyval(p, x), xs, xs**2 + xs + 1, START, jac=curve_jacobian)[0])
    assert_allclose(results, 1, atol=5e-3)
    derivative = grad(lambda x: x**3 - 1)
    assert_allclose(optimize.newton(lambda x: x**3 - 1, 2.0, wrap(derivative), fprime2=wrap(grad(derivative))), 1)
