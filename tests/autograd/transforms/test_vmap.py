"""vmap: which arguments hold rows, and how results are reduced."""

from collections import namedtuple
from math import copysign, inf, nan

import numpy as np
import pandas as pd
import pytest

import autograd as ag
from autograd import Value, grad, jit, value_and_grad, vmap, where
from autograd.pytree import as_floats

Point = namedtuple("Point", "x y")
COUNTS = [*range(1, 19), 31, 32, 33, 34, 63, 64, 65, 96, 127, 128, 129, 255, 256, 257, 1000, 1]


def reduce_results(results, reduce):
    return results if reduce is None else getattr(np, reduce)(results, axis=0)


@pytest.mark.parametrize("reduce", [None, "sum", "mean"])
def test_row_counts_around_vectors_and_blocks(reduce):
    def f(x, k, pair):
        # A row of zeros would give nan or inf. Some results are the same for all rows, and two are the same node.
        return [x / x, ag.log(x) * k, k / pair[0], ag.sin(pair[1]), x, x, k, k * k, 3.0, x > 1]

    compiled, rng = vmap(f, (0, None, 0), reduce), np.random.default_rng(0)
    for count in COUNTS:
        xs, k, pairs = rng.uniform(0.5, 2, count), rng.uniform(1, 2), rng.uniform(0.5, 2, (count, 2))
        expected = reduce_results([f(x, k, pair) for x, pair in zip(xs, pairs)], reduce)
        np.testing.assert_allclose(compiled(xs, k, pairs), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("invalid_x", [nan, inf, -1.0])
def test_rows_of_an_earlier_call_never_reach_a_sum(invalid_x):
    summed = vmap(lambda k, x: list(value_and_grad(lambda k: k * ag.sqrt(x))(k)), (None, 0), "sum")
    for count in COUNTS:
        assert not np.isfinite(summed(3.0, [invalid_x] * 70)).any()
        assert summed(3.0, [4.0] * count) == [6 * count, 2 * count]


def test_every_row_reaches_the_sum_exactly_once():
    summed = vmap(lambda x: x, reduce="sum")
    for count in range(1, 53):
        assert summed([2.0**i for i in range(count)]) == 2**count - 1
    for row in range(70):
        assert summed([inf if i == row else 1.0 for i in range(70)]) == inf


@pytest.mark.parametrize("count", [1, 5, 33])
def test_a_sum_of_negative_zeros_is_as_in_total(count):
    assert copysign(1, vmap(lambda x: -x, reduce="sum")([0.0] * count)) == copysign(1, ag.total([-0.0] * count))


def test_a_row_gives_the_same_bits_wherever_it_stands():
    f = vmap(grad(lambda x: ag.tanh(x) * ag.log(ag.exp(x) + ag.cos(x) ** 2)))
    xs = np.random.default_rng(0).uniform(-3, 3, 70).tolist()
    assert f(xs) == f(xs[::-1])[::-1] == [f([x])[0] for x in xs]


@pytest.mark.parametrize("in_axes", [(0, 0, 0), (0, None, None), (None, 0, None), [None, None, 0], (0, None, 0)])
@pytest.mark.parametrize("make", [float, Value])
def test_each_choice_of_axes(in_axes, make):
    def f(a, b, c):
        return a - 10 * b + 100 * c

    args = [[make(i + 1), make(i + 5)] if axis == 0 else make(i + 2) for i, axis in enumerate(in_axes)]
    expected = [f(*[arg[row] if axis == 0 else arg for arg, axis in zip(args, in_axes)]) for row in range(2)]
    assert vmap(f, in_axes)(*args) == expected
    assert vmap(f, in_axes, "sum")(*args) == sum(expected)
    assert vmap(f, in_axes, "mean")(*args) == sum(expected) / 2


@pytest.mark.parametrize("make", [float, Value])
def test_rows_and_results_of_any_structure(make):
    def f(row, shared):
        return {"at": Point(row["p"].y, [row["k"] * shared["by"][0], None]), "empty": ([], {})}

    rows = [{"p": Point(1, 2), "k": make(3)}, {"k": make(5), "p": Point(3, 4)}]
    each, summed = (vmap(f, (0, None), reduce)(rows, {"by": (10, None)}) for reduce in (None, "sum"))
    assert repr(as_floats(each)) == repr([as_floats(f(row, {"by": [10]})) for row in rows])
    assert repr(as_floats(summed)) == repr({"at": Point(6.0, [80.0, None]), "empty": ([], {})})


def test_rows_or_results_with_no_numbers():
    assert vmap(lambda row: 3)([[], []]) == [3, 3]
    assert vmap(lambda row, x: x, reduce="sum")(np.zeros((40, 0)), range(40)) == 780
    assert vmap(lambda x: None)([1, 2]) == [None, None]
    assert vmap(lambda x: [], reduce="mean")([1, 2]) == []


def test_bools_in_rows_and_shared_are_conditions():
    f = vmap(lambda flag, also, x: where(flag & also, x, -x), (0, None, 0))
    for flags in ([True, False], np.array([True, False]), [np.True_, np.False_], pd.Series([True, False])):
        assert (list(f(flags, True, [1, 2])), list(f(flags, False, [1, 2]))) == ([1, -2], [-1, -2])


def test_vmap_nests_with_itself_and_with_jit():
    table = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
    assert vmap(vmap(lambda x: x * x))(table) == [[1, 4, 9], [16, 25, 36]]
    assert vmap(grad(vmap(lambda x: x * x, reduce="sum")), reduce="mean")(table) == [5, 7, 9]
    assert jit(lambda k: vmap(ag.dot, (0, None))(np.array(table), [k, 0, 1]))(2.0).tolist() == [5, 14]


@pytest.mark.parametrize("index", [0, 1, 39])
def test_one_value_in_any_row_keeps_its_gradient(index):
    summed, x = vmap(lambda row: row[0] * row[1], reduce="sum"), Value(5.0)
    rows = [[1.0, 2.0] for _ in range(40)]
    assert summed(rows) == 80
    rows[index][1] = x
    summed(rows).backward()
    summed(np.array(rows, dtype=object)).backward()
    assert x.grad == 2


def test_rows_may_change_shape_or_be_edited_between_calls():
    f = vmap(lambda row: row)
    for shape in [(6,), (6, 1), (3, 2), (2, 3), (1, 2, 3), (1, 3, 2), (3, 2)]:
        rows = np.arange(6.0).reshape(shape)
        assert f(rows).tolist() == rows.tolist()
        rows += 1
        assert f(rows).tolist() == f(rows.tolist()) == rows.tolist()


@pytest.mark.parametrize("empty", [[], (), range(0), np.zeros(0), np.zeros((0, 3)), pd.DataFrame({"a": []})])
def test_no_rows(empty):
    assert len(vmap(lambda row: 2 * row)(empty)) == 0
    for reduce in ("sum", "mean"):
        with pytest.raises(ValueError, match=f"{reduce} over no rows"):
            vmap(ag.exp, reduce=reduce)(empty)


@pytest.mark.parametrize("in_axes", [1, -1, None, (), (None, None), (0, 1), "0"])
def test_bad_in_axes(in_axes):
    with pytest.raises(ValueError, match="in_axes must be"):
        vmap(ag.maximum, in_axes)


def test_other_misuse():
    with pytest.raises(ValueError, match="'sum' or 'mean'"):
        vmap(ag.exp, reduce="max")
    with pytest.raises(TypeError, match="given 1 argument"):
        vmap(ag.maximum, (0, None))([1.0])
    with pytest.raises(TypeError, match="given 0 argument"):
        vmap(ag.exp)()
    with pytest.raises(TypeError, match=r"slope by name.*partial"):
        vmap(ag.leaky_relu)([1.0], slope=0.5)
