from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import autograd as ag
import nn
from autograd import Value
from autograd.compiler import products


def test_take_accepts_any_integral_index():
    table = [[Value(1.0)], [Value(2.0)]]
    assert [ag.take(table, index) is table[1] for index in (1, -1, 1.0, np.int64(1), Value(1.0))] == [True] * 5


@pytest.mark.parametrize("index", [2, -3, 0.5, inf, nan])
def test_take_rejects_an_invalid_index(index):
    with pytest.raises(IndexError, match="integer index"):
        ag.take([1.0, 2.0], Value(index))


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([1, 2], 2.0),
        (np.array([1, 2], dtype=np.float32), 2.0),
        (pd.Series([1.0, 2.0], index=[1, 0]), 2.0),
        (pd.DataFrame([[1.0, 2.0], [3.0, 4.0]]), np.array([3.0, 4.0])),
        (np.eye(2), np.array([0.0, 1.0])),
        ([(1.0, 2.0), (3.0, 4.0)], (3.0, 4.0)),
        ([{0: 1.0, 1: [2.0]}, {1: [4.0], 0: 3.0}], {0: 3.0, 1: [4.0]}),
    ],
)
def test_take_indexes_by_position_and_preserves_structure_eager_and_compiled(items, expected):
    for actual in (ag.take(items, 1), ag.jit(lambda index: ag.take(items, index))(1)):
        assert type(actual) is type(expected)
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("items", [[[1.0], [1.0, 2.0]], [[1.0], 2.0], [1.0, [2.0]], [{"a": 1.0}, {"b": 1.0}]])
def test_a_traced_index_needs_items_of_one_shape(items):
    with pytest.raises(ValueError, match=r"one shape\. Item 1"):
        ag.jit(lambda index: ag.take(items, index))(0)


@pytest.mark.parametrize("items", [{0: 5.0, 1: 6.0}, {5.0, 6.0}, "56", 5.0, Value(5.0)])
def test_take_rejects_a_non_sequence(items):
    with pytest.raises(TypeError, match="needs a sequence"):
        ag.take(items, 0)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_an_invalid_index_gives_nan_and_does_not_affect_other_rows(size):
    items = [10.0 + i for i in range(size)]
    invalid = [size, -size - 1, 0.5, -0.5, 2**31, 2**32, 2**63, -(2**63), 2**64, 1e308, inf, -inf, nan]
    valid = [*range(-size, size), -0.0]
    expected = [nan] * len(invalid) + [items[int(i)] for i in valid]
    compiled = ag.jit(ag.take)
    np.testing.assert_array_equal([compiled(items, i) for i in invalid + valid], expected)
    np.testing.assert_array_equal(ag.vmap(ag.take, (None, 0))(items, invalid + valid), expected)
    np.testing.assert_array_equal(ag.vmap(ag.take)([items] * len(expected), invalid + valid), expected)


def test_take_from_an_empty_list_raises():
    with pytest.raises(IndexError):
        ag.jit(ag.take)([], 0)


def require_small(x):
    return ag.require(x < 2, x, "x must be below 2.")


CHECKED = {
    "take": lambda x: ag.take([1.0, 2.0], x),
    "take of equal items": lambda x: ag.take([1.0, 1.0], x),
    "take of empty items": lambda x: len(ag.take([[], []], x)) + x,
    "require": require_small,
    "require of a list": lambda x: ag.require(x < 2, [x], "x must be below 2.")[0],
    "cross_entropy": lambda x: nn.cross_entropy([0.5, 1.0], x),
    "hinge": lambda x: nn.hinge(0.5, x),
}
CONSUMERS = {
    "where": lambda y, x: ag.where(y > 0, 1.0, 0.0),
    "other branch": lambda y, x: ag.where(x > 0, x, y),
    "comparison": lambda y, x: (y != 7) * x,
    "power": lambda y, x: y**0,
    "hypot": lambda y, x: 1 / ag.hypot(y, inf),
    "unused": lambda y, x: 3.0,
    "sum of products": lambda y, x: ag.dot([x + i for i in range(6)], [x, x, x, x, x, 2.0]),
}


@pytest.mark.parametrize("checked", CHECKED.values(), ids=CHECKED)
def test_a_failed_check_makes_every_result_nan(checked):
    functions = [lambda x, consume=consume: consume(checked(x), x) for consume in CONSUMERS.values()]
    for function in [*functions, ag.grad(checked), ag.grad(ag.grad(checked))]:
        with pytest.raises((IndexError, ValueError)):
            function(5.0)
        expected, compiled = [function(1.0), nan], ag.jit(function)
        np.testing.assert_allclose([compiled(1.0), compiled(5.0)], expected, rtol=1e-14)
        np.testing.assert_allclose(ag.vmap(function)([1.0, 5.0]), expected, rtol=1e-14)


def test_a_check_inside_a_primitive_makes_every_result_nan():
    checked = ag.primitive(require_small, lambda out, x: 1.0)
    np.testing.assert_array_equal(ag.vmap(lambda x: [checked(x) > 0, x])([1.0, 5.0]), [[1, 1], [nan, nan]])


def test_a_check_reads_a_captured_value_at_each_call():
    limit = Value(2.0)
    compiled = ag.jit(lambda x: ag.require(x < limit, x, "x must be below limit."))
    assert compiled(1.0) == 1.0
    limit.data = 0.0
    assert np.isnan(compiled(1.0))


def test_padding_rows_do_not_fail_a_check():
    assert ag.vmap(lambda x: ag.require(x > 0, x, "x must be positive."), reduce="sum")([1.0, 2.0, 3.0]) == 6.0


def test_fit_raises_for_a_failed_check_whose_result_is_unused():
    w = Value(1.0)
    with pytest.raises(ValueError, match="row 12: x must be below 2"):
        nn.fit(lambda x: (require_small(x), w * w)[1], [1.0] * 12 + [5.0], optimizer=nn.SGD([w], 0.1))


@pytest.mark.parametrize("step_count", [1, 2, 6])
def test_a_checked_weight_gradient_stays_an_outer_product(monkeypatch, step_count):
    def loss(weights, x, label):
        for _ in range(step_count):
            x = [ag.tanh(ag.dot(row, x)) for row in weights]
        return nn.cross_entropy(x, label)

    matches, find = [], products.find_outer_products
    monkeypatch.setattr(products, "find_outer_products", lambda *args: matches.extend(find(*args)) or find(*args))
    weights, xs = np.random.default_rng(0).normal(size=(2, 8, 8)).tolist()
    compiled = ag.vmap(ag.grad(loss), (None, 0, 0), "sum")
    expected = np.sum([ag.grad(loss)(weights, x, 1) for x in xs], axis=0)
    np.testing.assert_allclose(compiled(weights, xs, [1] * 8), expected, rtol=1e-9)
    assert np.isnan(compiled(weights, xs, [1] * 7 + [8])).all()
    assert [(len(match.lefts), len(match.rights)) for match in matches] == [(8, 8)]
