from collections import OrderedDict, namedtuple
from fractions import Fraction
from math import nan

import numpy as np
import pytest

from autograd import Value
from autograd.pytree import (
    MAX_DEPTH,
    LeafError,
    as_floats,
    count_leaves,
    flatten,
    flatten_like,
    is_not_container,
    iter_leaves_with_paths,
    make_cache_key,
    map_leaves,
    unflatten,
    zip_leaves,
)

Point = namedtuple("Point", "x y")


def get_treedef(tree):
    return flatten(tree)[1]


@pytest.mark.parametrize(
    ("tree", "expected_leaves"),
    [
        (1.5, [1.5]),
        (None, []),
        ([[], (), {}], []),
        ([1, 2.0, True], [1, 2.0, True]),
        ({"b": (1.0, [2.0, None]), 0.5: Point(3.0, {"a": 4.0})}, [1.0, 2.0, 3.0, 4.0]),
    ],
)
def test_unflatten_inverts_flatten(tree, expected_leaves):
    leaves, treedef = flatten(tree)
    assert repr(leaves) == repr(expected_leaves)
    assert count_leaves(treedef) == len(leaves)
    assert repr(unflatten(treedef, iter(leaves))) == repr(tree)


def test_unflatten_consumes_only_its_own_leaves():
    leaves = iter(range(5))
    assert [unflatten(get_treedef((0, [0])), leaves) for _ in range(2)] == [(0, [1]), (2, [3])]


def test_arrays_mappings_and_other_reals_are_normalized():
    tree = OrderedDict(a=np.eye(2), b=range(2), c=Fraction(1, 2), d=np.float32(2), e=Value(3.0))
    assert repr(as_floats(tree)) == repr({"a": [[1.0, 0.0], [0.0, 1.0]], "b": [0.0, 1.0], "c": 0.5, "d": 2.0, "e": 3.0})


def test_treedefs_depend_on_containers_and_keys_but_not_on_leaves():
    assert get_treedef([1.0, 2]) == get_treedef([Value(1.0), np.float64(2)])
    trees = [[0, 0], np.ones(2), np.ones((2, 1)), (0, 0), Point(0, 0), [0, [0]], [0, None], {1: 0}, {1.0: 0}, {True: 0}]
    assert len(set(map(get_treedef, trees))) == len(trees)


def test_is_leaf_admits_other_objects():
    array = np.ones(2)
    tree = {"a": ["text", None], "b": array}
    with pytest.raises(LeafError, match="got str 'text'"):
        flatten(tree)
    assert flatten(tree, is_not_container)[0] == ["text", None, 1.0, 1.0]
    assert map_leaves(lambda leaf: leaf, tree, lambda obj: not isinstance(obj, dict))["b"] is array


def test_paths():
    tree = {"a": [1.0, None, Point(2.0, 3.0)]}
    assert list(iter_leaves_with_paths(tree)) == [(("a", 0), 1), (("a", 2, 0), 2), (("a", 2, 1), 3)]
    assert list(iter_leaves_with_paths([None, ["x"]], is_not_container)) == [((0,), None), ((1, 0), "x")]
    assert list(iter_leaves_with_paths(1.0)) == [((), 1)]


def test_flatten_like_follows_the_order_of_the_treedef():
    treedef = get_treedef({"a": [0, 0], "b": 0, "c": None})
    assert flatten_like(treedef, {"c": None, "b": 3, "a": (1, 2)}, "x") == [1, 2, 3]


@pytest.mark.parametrize(
    ("template", "tree", "error_type", "message"),
    [
        ([0, 0], [1], ValueError, "x should have 2 items, but has 1"),
        ([[0]], [1], ValueError, "x, column 0 should be a list of 1 items"),
        ({"a": 0}, {"b": 1}, ValueError, r"x should be a dict with the keys \['a'\]"),
        ({"a": 0}, {"a": [1]}, ValueError, "x, column 'a' should be a number"),
        (None, 1, ValueError, "x should be None"),
        ([0], [None], ValueError, "should be a number, but is None"),
        ([0], [1j], TypeError, "should be a number, but is 1j"),
    ],
)
def test_flatten_like_locates_a_mismatch(template, tree, error_type, message):
    with pytest.raises(error_type, match=message):
        flatten_like(get_treedef(template), tree, "x")


def test_zip_leaves():
    columns, treedef = zip_leaves([{"a": 1, "b": 2}, {"b": 4, "a": 3}], "Item")
    assert unflatten(treedef, columns) == {"a": (1, 3), "b": (2, 4)}
    with pytest.raises(ValueError, match="Item 1 should have 1 items"):
        zip_leaves([[1], [1, 2]], "Item")


@pytest.mark.parametrize("traverse", [flatten, iter_leaves_with_paths, as_floats, make_cache_key])
def test_depth_limit(traverse):
    tree = 1.0
    for _ in range(MAX_DEPTH):
        tree = (tree,)
    traverse(tree)
    with pytest.raises(ValueError, match="100 deep"):
        traverse((tree,))


def test_cache_keys_are_equal_only_for_interchangeable_objects():
    assert make_cache_key((nan, "a")) == make_cache_key((float("nan"), "a"))
    objects = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), frozenset({1})]
    assert len(set(map(make_cache_key, objects))) == len(objects)
    with pytest.raises(LeafError, match="list"):
        make_cache_key((1, []))
    with pytest.raises(LeafError, match="Value"):
        make_cache_key((Value(1.0),), (Value,))
