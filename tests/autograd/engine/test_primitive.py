import copy
import math
import pickle
from math import inf, isnan

import numpy as np
import pytest
from scipy.special import digamma

import autograd as ag
from autograd import Value, grad, primitive, value_and_grad

cube = primitive(lambda x: x**3, lambda out, x: 3 * x**2, name="cube")
lgamma = primitive(math.lgamma, lambda out, x: digamma(x))


def return_output(out, x):
    return out


def test_a_primitive_works_like_a_built_in_function():
    assert (type(cube(2)), cube(2), cube(Value(2.0)).op.name) == (float, 8, "cube")
    assert [grad(cube)(2.0), grad(grad(cube))(2.0), grad(grad(grad(cube)))(2.0)] == [12, 12, 6]
    assert (lgamma.name, primitive(lambda x: x, None).name) == ("lgamma", "primitive")


def test_a_partial_of_none_propagates_no_gradient():
    scale = primitive(lambda a, b, c: a * b * c, lambda out, a, b, c: b * c, None, lambda out, a, b, c: a * b)
    assert grad(lambda p: scale(*p))([2, 3, 5]) == [15, 0, 6]
    assert grad(primitive(math.sin, None))(1.0) == 0


def test_a_primitive_may_share_a_built_in_name():
    assert grad(primitive(lambda x: 2 * x, lambda out, x: 2, name="exp"))(1.0) == 2
    assert ag.OPERATIONS["exp"] is ag.exp


def test_results_become_floats():
    x = Value(2.0)
    y = primitive(np.float32, lambda out, x: np.float32(1))(x)
    y.backward()
    assert (type(y.data), type(x.grad)) == (float, float)


def test_partials_on_floats_give_first_derivatives_in_every_transform():
    derivative = digamma(3.0)
    assert grad(lgamma)(3.0) == grad(lgamma)(Value(3.0)).data == ag.jvp(lgamma, (3.0,), (1.0,))[1] == derivative
    assert ag.jacobian(lambda x: [lgamma(x)] * 9)(3.0) == [derivative] * 9


@pytest.mark.parametrize("second", [grad(grad(lgamma)), ag.hessian(lgamma)])
def test_partials_on_floats_raise_for_a_second_derivative(second):
    with pytest.raises(TypeError, match="lgamma has first derivatives only"):
        second(3.0)


def test_python_arithmetic_follows_ieee():
    inverse = primitive(lambda x: 1 / x, lambda out, x: -1 / x**2)
    root = primitive(lambda x: x**0.5, lambda out, x: 0.5 * x**-0.5)
    ratio = primitive(lambda a, b: a / b, lambda out, a, b: 1 / b, None)
    assert value_and_grad(inverse)(0.0) == (inf, -inf)
    assert value_and_grad(cube)(-1e200) == (-inf, inf)
    assert all(map(isnan, value_and_grad(root)(-4.0)))
    assert grad(ratio)(Value(1.0), 0.0).data == inf


@pytest.mark.parametrize(("x", "error"), [(-1.0, ValueError), (1e308, OverflowError)])
def test_other_errors_propagate_and_name_the_operation(x, error):
    with pytest.raises(error, match="forward function of lgamma"):
        lgamma(Value(x))


def test_a_failing_partial_changes_no_grad():
    x = Value(1.0)
    y = x + primitive(abs, lambda out, x: [x], name="listed")(x)
    with pytest.raises(TypeError, match="one real number from a partial of listed"):
        y.backward()
    assert x.grad == 0


def test_a_captured_value_raises():
    w = Value(2.0)
    with pytest.raises(TypeError, match=r"scaled returned a Value.*operand"):
        primitive(lambda x: w * x, lambda out, x: w, name="scaled")(Value(1.0))


def test_a_partial_may_run_a_nested_backward_pass():
    f = primitive(math.sin, lambda out, x: grad(ag.sin)(x))
    assert (grad(f)(0.3), grad(grad(f))(0.3)) == (math.cos(0.3), -math.sin(0.3))


@pytest.mark.parametrize("arguments", [(math.sin,), (math.sin, 1.0), ("sin", None), (math.sin, [math.cos])])
def test_invalid_definitions(arguments):
    with pytest.raises(TypeError, match="primitive needs a forward function"):
        primitive(*arguments)


def test_formulas_with_the_wrong_signature_raise_at_definition():
    with pytest.raises(TypeError, match=r"partial\(out, \*operands\) of square must take 2"):
        primitive(lambda x: x * x, lambda x: 2 * x, name="square")
    with pytest.raises(TypeError, match=r"There are 1 partial\(s\), so times's forward"):
        primitive(lambda a, b: a * b, lambda out, a, b: b, name="times")


def test_copying_and_pickling():
    x = Value(0.0)
    x, y = pickle.loads(pickle.dumps((x, primitive(math.exp, return_output)(x))))
    y.backward()
    assert x.grad == 1
    assert copy.deepcopy(cube(x)).op is cube
