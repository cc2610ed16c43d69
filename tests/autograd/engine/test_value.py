import ast
import math
import operator
import pickle
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
from autograd import OPERATIONS, Value

OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow", "mod": "mod"}
OPERATORS |= {"floordiv": "floordiv"}


@pytest.mark.parametrize("number", [3, True, Fraction(1, 4), np.float32(0.1), np.float64(2), np.int8(3), np.True_])
def test_any_real_number_is_stored_as_a_float(number):
    x = Value(number, label="x")
    assert (type(x.data), x.data, x.grad, x.label, x.op, x.operands) == (float, float(number), 0.0, "x", None, ())
    for y in (x * number, number * x):
        assert type(y.data) is float
        assert {type(a) for a in y.operands} == {Value, float}


@pytest.mark.parametrize("invalid", ["1.0", None, 1j, [1.0], np.ones(1), Decimal(1), Value(1.0), np.ma.masked])
def test_any_other_type_raises(invalid):
    x = Value(1.0)
    for convert in (Value, lambda v: setattr(x, "data", v), lambda v: setattr(x, "grad", v)):
        with pytest.raises(TypeError, match="Expected a real number"):
            convert(invalid)
    assert (x.data, x.grad) == (1.0, 0.0)


@pytest.mark.parametrize(("operator_name", "name"), OPERATORS.items())
def test_an_operator_creates_one_node(operator_name, name):
    apply, a, b = getattr(operator, operator_name), Value(7.0), Value(2.0)
    for left, right in ((a, b), (a, 2.0), (7.0, b)):
        result = apply(left, right)
        assert (result.op.name, result.data, result.operand_data) == (name, apply(7.0, 2.0), (7.0, 2.0))
        assert list(map(id, result.operands)) == [id(left), id(right)]
    with pytest.raises(TypeError):
        apply(a, "2")


def test_unary_operators():
    x = Value(-2.0)
    assert [(y.data, y.local_derivatives()) for y in (-x, +x, abs(x))] == [(2, [-1]), (-2, [1]), (2, [-1])]


def test_local_derivatives_are_floats_or_none():
    x = Value(3.0)
    assert (2 * x).local_derivatives() == [None, 2.0]
    assert ag.dot([x, 1], [5, x]).local_derivatives() == [5.0, None, None, 1.0]
    assert x.floor().local_derivatives() == [None]
    assert type(x.relu().local_derivatives()[0]) is float


def test_only_a_leaf_can_be_assigned():
    x = Value(1.0)
    y = x + 1
    x.data -= 0.5
    assert x.data == 0.5
    with pytest.raises(AttributeError, match="leaf"):
        y.data = 3.0


def test_comparisons_use_the_number_and_hashing_uses_identity():
    a, b = Value(1.0), Value(1.0)
    assert [a < 2, a <= b, a > b, 0 >= a, a == b, a != 1, a == "1"] == [True, True, False, False, True, False, False]  # noqa: SIM300
    assert a in [b]
    assert a not in {b}
    assert [bool(Value(x)) for x in (0.0, -2.0, math.nan)] == [False, True, True]
    assert max(a, Value(3.0)).data == 3.0


@pytest.mark.parametrize("convert", [float, int, complex, round, math.exp, range, np.float64, [0, 1].__getitem__])
def test_conversions_that_would_drop_the_gradient_raise(convert):
    with pytest.raises(TypeError, match=r"autograd\.exp.*v\.data"):
        convert(Value(1.0))


def test_format_and_repr():
    x = Value(1.23456, label="x")
    assert f"{x:.3f}" == "1.235"
    assert f"{x}" == repr(x) == "Value(data=1.23456, grad=0.0, label='x')"
    assert repr(0 * x) == "Value(data=0.0, grad=0.0, op=mul)"


def test_detach():
    x = Value(3.0)
    (x * x.detach()).backward()
    assert x.grad == 3.0


def test_public_unary_operations_are_methods_and_declared_for_type_checkers():
    unary = {name for name, op in OPERATIONS.items() if len(op.partials) == 1 and not op.variadic}
    public = unary & {*ag.__all__, "abs"}
    assert {name for name in unary if hasattr(Value, name)} == public | {"detach"}
    for name in public:
        assert getattr(Value(0.5), name)().op is OPERATIONS[name]
    assert Value(-1.0).leaky_relu(slope=0.25).data == -0.25

    module = ast.parse((Path(ag.__file__).parent / "engine" / "value.py").read_text(encoding="utf-8"))
    (definition,) = [node for node in module.body if getattr(node, "name", None) == "Value"]
    (block,) = [node for node in definition.body if isinstance(node, ast.If)]
    declared = {name.id for line in block.body if isinstance(line, ast.Assign) for name in line.targets}
    assert declared | {"exp"} == public


@pytest.mark.parametrize("method", [Value.tanh, Value.leaky_relu, Value.arcsin])
def test_methods_pickle_so_that_they_can_be_activations(method):
    assert pickle.loads(pickle.dumps(method)) is method


def test_object_arrays():
    def f(x):
        matrix = np.array([[1.0, 2.0], [3.0, 4.0]])
        return np.sum(np.exp(matrix @ x) * np.arctan(x)) + np.std(x) + np.linalg.norm(x[0] * matrix[0] - np.abs(x))

    point, step = np.array([0.3, -0.2]), 1e-6
    xs = np.array([Value(x) for x in point])
    y = f(xs)
    y.backward()
    assert y.data == pytest.approx(f(point))
    assert [x.grad for x in xs] == pytest.approx([(f(point + h) - f(point - h)) / 2 / step for h in np.eye(2) * step])


@pytest.mark.parametrize(
    "ufunc",
    [np.sqrt, np.log1p, np.log10, np.tanh, np.arcsin, np.arccos, np.arcsinh, np.arctanh, np.fabs, np.floor, np.square],
)
def test_ufuncs(ufunc):
    (result,) = ufunc(np.array([Value(0.5)]))
    assert result.data == pytest.approx(ufunc(0.5))


def test_binary_ufuncs():
    a, b = np.array([Value(3.0)]), np.array([Value(4.0)])
    assert [np.hypot(a, b)[0].data, np.arctan2(a, b)[0].data] == [5.0, math.atan2(3, 4)]


def test_divmod():
    x = Value(7.5)
    assert [part.data for part in (*divmod(x, 2), *divmod(20, x))] == [3, 1.5, 2, 5]


@pytest.mark.parametrize("convert", [Value, ag.exp, Value(1.0).__mul__, Value(1.0).__lt__, ag.grad(abs)])
@pytest.mark.parametrize("number", [-(10**400), Fraction(10**400)], ids=["int", "fraction"])
def test_a_number_too_large_for_a_float(convert, number):
    with pytest.raises(OverflowError, match="Scale it down"):
        convert(number)
