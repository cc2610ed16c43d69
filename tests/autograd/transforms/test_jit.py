"""The arguments and results of jit, on both the slow path and the fast path."""

import copy
import gc
import pickle
import sys
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import inf, isnan, nan

import numpy as np
import pandas as pd
import pytest

import autograd as ag
from autograd import Value, grad, jit, value_and_grad, vmap, where

Point = namedtuple("Point", "x y")
Size = namedtuple("Size", "x y")

# Pairs of an argument and the expected result. Many differ from an adjacent one in a single detail.
TREES = [
    (1.5, 1.5),
    (3, 3.0),
    (True, 1.0),
    (Fraction(1, 4), 0.25),
    (np.float32(0.5), 0.5),
    (np.array(2), np.array(2.0)),
    (None, None),
    ([], []),
    ((), ()),
    ({}, {}),
    ([1.0], [1.0]),
    ([[1.0]], [[1.0]]),
    ([1.0, 2.0], [1.0, 2.0]),
    ((1.0, 2.0), (1.0, 2.0)),
    ([1.0, 2.0, 3.0], [1.0, 2.0, 3.0]),
    ([1.0, None], [1.0, None]),
    ([1.0, [2.0]], [1.0, [2.0]]),
    ([[1.0], [2.0, 3.0]], [[1.0], [2.0, 3.0]]),
    ([[1.0, 2.0], [3.0]], [[1.0, 2.0], [3.0]]),
    (Point(1.0, 2.0), Point(1.0, 2.0)),
    (Size(1.0, 2.0), Size(1.0, 2.0)),
    ({"x": 1.0, "y": 2.0}, {"x": 1.0, "y": 2.0}),
    ({"y": 3.0, "x": 4.0}, {"y": 3.0, "x": 4.0}),
    ({0: 5.0, 1: 6.0}, {0: 5.0, 1: 6.0}),
    ({"'\n{0}\\": [1, Point(None, {(1, 2): 3})]}, {"'\n{0}\\": [1.0, Point(None, {(1, 2): 3.0})]}),
    (OrderedDict(x=7.0, y=8.0), {"x": 7.0, "y": 8.0}),
    (range(2), [0.0, 1.0]),
    (np.array([3, 4], dtype=np.int8), np.array([3.0, 4.0])),
    (np.array([[1.0, 2.0], [3.0, 4.0]]).T, np.array([[1.0, 3.0], [2.0, 4.0]])),
    (pd.Series([5.0, 6.0], index=[1, 0]), pd.Series([5.0, 6.0], index=[1, 0])),
]


def test_any_structure_may_follow_any_other():
    identity = jit(lambda tree: tree)
    for first in TREES:
        for second in TREES:
            for tree, expected in (first, second):
                assert repr(identity(tree)) == repr(expected), (first, second)


def test_a_function_is_traced_only_for_a_new_structure(capsys):
    f = jit(lambda xs: print("traced") or ag.total(xs))
    assert (f([1.0, 2.0]), f([1.0])) == (3, 1)
    capsys.readouterr()
    assert (f([3, 4]), f([5.0]), f([np.float32(1), Fraction(2)])) == (7, 5, 3)
    assert capsys.readouterr().out == ""


def test_gradients_have_the_structure_of_the_argument():
    f = jit(value_and_grad(lambda p: p["at"].x * p["at"].y + p["more"][1]))
    for x in (2.0, 5.0):
        assert f({"at": Point(x, 3), "more": (0, 1)}) == (3 * x + 1, {"at": Point(3, x), "more": (0, 1)})


def test_keys_that_are_equal_but_not_the_same_object():
    def make_record(x):
        return {"".join(["ke", "y"]): x, int("1000"): -x}

    f = jit(lambda records: [r["key"] * r[1000] for r in records])
    for x in (2.0, 3.0):
        assert (
            f([make_record(x), make_record(5.0)])
            == vmap(lambda r: r["key"] * r[1000])([make_record(x), make_record(5.0)])
            == [-x * x, -25]
        )


def test_a_namedtuple_is_rebuilt_without_running_its_constructor():
    class Centred(Point):
        def __new__(cls, x, y):
            return super().__new__(cls, x - 10, y - 10)

    point, identity = Centred(1.0, 2.0), jit(lambda p: p)
    assert repr(identity(point)) == repr(identity(point)) == repr(vmap(lambda p: p)([point])[0]) == repr(point)


def test_calls_neither_leak_nor_steal_references():
    key, number = frozenset("key"), float("1.5")
    tree, f, rows = {key: [number, Point(number, 2)]}, jit(lambda x: x), vmap(lambda x: x)

    def get_reference_counts():
        for _ in range(20):
            results = [f(tree), f(tree), f(number), f([tree, np.ones(2)])[0], rows([tree, tree])[1]]
            assert results == [tree, tree, number, tree, tree]
        return [sys.getrefcount(obj) for obj in (key, number, tree, tree[key], Point, results[1], results[1][key])]

    gc.disable()
    try:
        assert get_reference_counts() == get_reference_counts()
    finally:
        gc.enable()
    result, reference = f(tree), {key: [float("1.5")]}
    assert sys.getrefcount(result) == sys.getrefcount(reference)
    assert sys.getrefcount(result[key][0]) == sys.getrefcount(reference[key][0])


def test_keywords_and_defaults():
    f = jit(lambda x=0.5, self=10.0, *, f=100.0: [x, self, f])
    for _ in range(2):
        assert f() == [0.5, 10, 100]
        assert f(1) == [1, 10, 100]
        assert f(1, f=2) == [1, 10, 2]
        assert f(1, self=2) == [1, 2, 100]
        assert f(f=3, x=4) == f(x=4, f=3) == [4, 10, 3]
        assert f(1, 2) == [1, 2, 100]


def test_results_are_new_objects():
    f, xs = jit(lambda xs: xs), [1.0, 2.0]
    results = [f(xs), f([3.0, 4.0]), f([5.0, 6.0])]
    assert results == [[1, 2], [3, 4], [5, 6]]
    assert results[0] is not xs


def test_every_result_is_a_float():
    assert repr(jit(lambda x: (x > 0, 3, np.float32(2), x, x))(-1)) == "(0.0, 3.0, 2.0, -1.0, -1.0)"


def test_special_values_pass_through_unchanged():
    numbers, identity = [-0.0, 0.0, 5e-324, -inf, inf, nan], jit(lambda xs: xs)
    assert repr(identity(numbers)) == repr(identity(numbers)) == repr(numbers) == repr(jit(lambda: numbers)())


def test_a_bool_is_a_condition_and_a_number_is_not():
    f = jit(lambda p: where(p[1] & (p[0] > 0), p[0], p[2]) + p[1])
    assert [f([2.0, flag, 7.0]) for flag in (True, False, np.True_, np.False_)] == [3, 7, 3, 7]
    with pytest.raises(TypeError):
        f([2.0, 0.5, 7.0])


def replace_item(tree, index, replacement):
    return [replacement if i == index else x for i, x in enumerate(tree)]


@pytest.fixture
def warmed_up():
    """A function whose next call tries the fast path for a list of three floats."""
    f = jit(lambda xs: [xs, xs[0] * xs[1] * xs[2]])
    assert f([2.0, 2.0, 2.0]) == f([2.0, 2.0, 2.0]) == [[2, 2, 2], 8]
    return f


@pytest.mark.parametrize("index", range(3))
def test_other_numeric_types_among_floats(warmed_up, index):
    for replacement in (
        True,
        np.True_,
        3,
        2**70,
        np.int64(3),
        np.uint8(200),
        np.float32(0.1),
        Fraction(1, 3),
    ):
        xs = replace_item([2.0] * 3, index, replacement)
        assert repr(warmed_up(xs)) == repr([list(map(float, xs)), 4 * float(replacement)])
        warmed_up([2.0, 2.0, 2.0])


@pytest.mark.parametrize("index", range(3))
def test_a_value_among_floats_keeps_its_gradient(warmed_up, index):
    x = Value(5.0)
    warmed_up(replace_item([2.0] * 3, index, x))[1].backward()
    assert x.grad == 4


@pytest.mark.parametrize("index", range(3))
def test_a_non_numeric_object_among_floats_is_rejected(warmed_up, index):
    for replacement in ("2", b"2", 2j, np.complex128(2j), Decimal(2), pd.NA, {2.0}, object()):
        with pytest.raises(TypeError, match="Expected numbers"):
            warmed_up(replace_item([2.0] * 3, index, replacement))
        assert warmed_up([1.0, 2.0, 3.0]) == [[1, 2, 3], 6]


@pytest.mark.parametrize(
    "dates",
    [
        pd.Timestamp(5),
        np.datetime64(5, "ns"),
        np.array([5], dtype="m8[ns]"),
        pd.Series([pd.Timestamp(5)]),
        pd.DataFrame({"a": [pd.Timedelta(5)]}),
    ],
)
def test_a_date_is_not_a_number(dates):
    with pytest.raises(TypeError, match="Expected numbers"):
        jit(lambda x: x)(dates)


def test_a_missing_category_stays_missing():
    frame = pd.DataFrame({"a": pd.Categorical([1, None]), "b": pd.Categorical([1, 2])})
    assert repr(jit(lambda x: x)(frame).to_numpy().tolist()) == "[[1.0, 1.0], [nan, 2.0]]"


def test_an_int_too_large_for_a_float(warmed_up):
    shifted = vmap(lambda shared, x: shared + x, (None, 0))
    assert shifted(1, [2]) == [3]
    for call in (lambda n: warmed_up([1.0, n, 1.0]), lambda n: shifted(n, [2]), lambda n: shifted(1, [2, n])):
        with pytest.raises(OverflowError, match=r"too large for a float.*Scale it down"):
            call(10**400)


def test_a_length_mismatch_never_reaches_machine_code(warmed_up):
    with pytest.raises(IndexError):
        warmed_up([1.0, 2.0])
    with pytest.raises(TypeError, match="positional argument"):
        warmed_up([1.0, 2.0, 3.0], 4.0)
    assert warmed_up([1.0, 2.0, 3.0, 4.0]) == [[1, 2, 3, 4], 6]


@pytest.mark.parametrize("transform", [jit, vmap])
def test_only_a_function_can_be_compiled(transform):
    with pytest.raises(TypeError, match="take a function"):
        transform(ag.exp(Value(1.0)))


# Nesting


def make_nested(depth, wrap=lambda tree: [tree]):
    tree = 1.0
    for _ in range(depth):
        tree = wrap(tree)
    return tree


def make_cyclic(container_type):
    tree = container_type()
    if container_type is list:
        tree += [tree, tree]
    else:
        tree["again"] = tree
    return tree


ENTRY_POINTS = {
    "argument": lambda tree: jit(lambda x: x)(tree),
    "keyword": lambda tree: jit(lambda x: x)(x=tree),
    "result": lambda tree: jit(lambda: tree)(),
    "row": lambda tree: vmap(lambda x: x)([tree, tree])[1],
    "shared": lambda tree: vmap(lambda x, _: x, (None, 0), "mean")(tree, [1.0, 2.0]),
    "gradient": lambda tree: grad(lambda x: 0.0)(tree) and tree,
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_nesting_is_limited_to_a_hundred_levels(entry_point):
    for tree in (make_nested(100), make_nested(100, lambda tree: {"a": tree})):
        assert ENTRY_POINTS[entry_point](tree) == tree
    for tree in (make_nested(101), make_nested(5000), make_cyclic(list), make_cyclic(dict)):
        with pytest.raises(ValueError, match=r"100 deep.*contains itself"):
            ENTRY_POINTS[entry_point](tree)


def test_a_deep_tree_in_a_later_row_is_rejected():
    for first in (1.0, {"a": 1.0}):
        with pytest.raises(ValueError, match=r"row 1 should be|100 deep"):
            vmap(lambda row: row)([first, make_nested(5000)])


# Static arguments


def power(x, steps=2, sign=1.0):
    for _ in range(steps):
        x = x * x
    return sign * x


@pytest.mark.parametrize("static_argnums", [1, (1,), [1]])
def test_a_static_argument_by_position_name_or_default(static_argnums):
    f = jit(power, static_argnums)
    for _ in range(2):
        assert [f(2.0, 0), f(2.0, 3), f(2.0, 3), f(2.0, steps=1), f(2.0, steps=3), f(2.0)] == [2, 256, 256, 4, 256, 16]
        assert [f(2.0, 1, -1), f(2.0, sign=-1), f(steps=1, sign=-1, x=3.0)] == [-4, -16, -9]


def test_static_arguments_keep_their_indices():
    f = jit(lambda name, x, g, y, more: g(x - y) * len(name) + len(more), static_argnums=(-1, 2, 0))
    assert [f("ab", 1.0, abs, 4.0, (1,)), f("abc", 1.0, ag.relu, 0.0, ()), f("ab", 2.0, abs, 4.0, (1,))] == [7, 3, 5]
    assert jit(value_and_grad(power), 1)(2.0, 2) == (16, 32)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: frozenset([x]), lambda x: Point(x, x)])
def test_equal_static_arguments_of_different_type_or_sign_are_distinct(wrap):
    static_values, seen = [0, False, 0.0, -0.0, np.float32(0.0), np.float32(-0.0), Fraction(0)], []

    def get_index(static):
        seen.append(repr(static))
        return seen.index(repr(static))

    f = jit(get_index, 0)
    assert len({f(wrap(static)) for static in static_values}) == len(static_values)


def test_a_static_nan_is_traced_once():
    calls = []
    f = jit(lambda x, fill: calls.append(fill) or x * fill, 1)
    f(1.0, float("nan"))
    call_count = len(calls)
    assert isnan(f(1.0, float("nan")))
    assert len(calls) == call_count


def test_equal_static_objects_that_hold_different_values():
    @dataclass(frozen=True)
    class Settings:
        scale: Value

    first, second = Settings(Value(2.0)), Settings(Value(2.0))
    f = jit(lambda x, settings: x * settings.scale, 1, detach=True)
    assert f(1.0, first) == f(1.0, second) == 2
    second.scale.data = 5.0
    assert (f(1.0, first), f(1.0, second)) == (2, 5)


@pytest.mark.parametrize("static", [[1], {"a": 1}, np.ones(2), Value(1.0), (1, [2]), (Value(1.0),)])
def test_a_static_argument_must_be_hashable_and_not_a_value(static):
    with pytest.raises(TypeError, match="hashable and not a Value"):
        jit(lambda x, _: x, 1)(1.0, static)


@pytest.mark.parametrize(
    ("static_argnums", "error", "message"),
    [
        (3, TypeError, "given 2"),
        (-3, TypeError, "given 2"),
        ((1, -1), ValueError, "twice"),
        ("steps", TypeError, "int"),
    ],
)
def test_invalid_static_argnums(static_argnums, error, message):
    with pytest.raises(error, match=f"static_argnums.*{message}"):
        jit(power, static_argnums)(2.0, 1)


def test_a_non_numeric_argument_suggests_static_argnums():
    with pytest.raises(TypeError, match=r"str 'fast'.*static_argnums"):
        jit(lambda x, mode: x)(1.0, "fast")


# Methods and pickling


class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def force(self, x):
        return -self.stiffness * x

    @partial(jit, static_argnums=0)
    def energy(self, x):
        return self.stiffness * x * x / 2

    @jit
    def without_static_self(self, x):
        return x


class Vector(Point):
    @jit
    def length(self):
        return ag.hypot(self.x, self.y)


@jit
def decorated(x):
    """Three times x."""
    return 3 * x


def test_methods():
    soft, stiff = Spring(2.0), Spring(4.0)
    assert [soft.energy(3.0), stiff.energy(3.0), soft.energy(1.0), Spring.energy(stiff, 1.0)] == [9, 18, 1, 2]
    assert (jit(soft.force)(1.0), vmap(stiff.force)([1.0, 2.0])) == (-2, [-4, -8])
    assert [Vector(3, 4).length(), Vector(5, 12).length()] == [5, 13]


def test_a_method_without_a_static_self_gives_a_hint():
    with pytest.raises(TypeError, match="static_argnums, where a method's self is 0"):
        Spring(1.0).without_static_self(1.0)
    with pytest.raises(TypeError, match=r"vmap\(instance.method\)"):
        vmap(Spring.force, (None, 0))(Spring(1.0), [1.0])


def test_a_decorated_function_keeps_its_name_and_docstring():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Three times x.")


@pytest.mark.parametrize("duplicate", [lambda f: pickle.loads(pickle.dumps(f)), copy.deepcopy, copy.copy])
@pytest.mark.parametrize(
    ("f", "args", "expected"),
    [
        (decorated, [2.0], 6.0),
        (jit(decorated), [2.0], 6.0),
        (jit(value_and_grad(power), 1), [2.0, 1], (4.0, 4.0)),
        (jit(Spring(Value(2.0)).force, detach=True), [3.0], -6.0),
        (Spring(2.0).energy, [3.0], 9.0),
        (vmap(ag.maximum, (None, 0), "mean"), [2.0, [1.0, 4.0]], 3.0),
        (vmap(grad(decorated)), [[1.0, 2.0]], [3.0, 3.0]),
    ],
)
def test_a_compiled_function_can_be_pickled_and_copied(duplicate, f, args, expected):
    assert repr(f(*args)) == repr(duplicate(f)(*args)) == repr(expected)


def test_a_copy_reads_its_own_captured_values():
    spring = Spring(Value(2.0))
    force = jit(spring.force, detach=True)
    force(1.0)
    other, other_force = pickle.loads(pickle.dumps((spring, force)))
    other.stiffness.data = 7.0
    assert (force(1.0), other_force(1.0)) == (-2, -7)


def test_equal_keys_of_different_type_or_sign_are_distinct():
    keys = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), "a", np.str_("a"), Value(1.0), Value(1.0)]
    identity = jit(lambda tree: tree)
    results = [identity({key: 2.0}) for key in keys], jit(lambda x: [{key: x} for key in keys])(2.0)
    for dicts in results:
        assert all(actual is key for (actual,), key in zip(dicts, keys, strict=True))


class Key:
    """Calls `action` whenever it is hashed, as when a dict is built."""

    action = staticmethod(lambda: None)

    def __hash__(self):
        self.action()
        return 0


def test_the_garbage_collector_never_sees_a_partially_built_result():
    key, unset_slot_counts = Key(), []
    f = vmap(lambda x: (x, [x, {key: x}, x], x))
    f([1.0])

    def inspect_objects():
        young_objects = [obj for obj in gc.get_objects(0) if type(obj) in (list, tuple)]
        unset_slot_counts.extend(len(obj) - len(gc.get_referents(obj)) for obj in young_objects)

    key.action = inspect_objects
    gc.collect(0)
    (row,) = f([2.0])
    assert set(unset_slot_counts) == {0}
    assert gc.is_tracked(row)
    assert gc.is_tracked(row[1])


def test_an_exception_while_building_a_result_leaks_nothing():
    key, first = Key(), object()
    f = vmap(lambda x: [Point({first: x}, None), {first: x, key: x}])
    f([1.0])
    key.action, before = lambda: 1 / 0, sys.getrefcount(first)
    for _ in range(10):
        with pytest.raises(ZeroDivisionError):
            f([1.0, 2.0])
    assert sys.getrefcount(first) == before
    assert gc.isenabled()
