import pickle
from collections import namedtuple
from math import cos, sin

import numpy as np
import pytest
from scipy.optimize import least_squares, minimize

import autograd as ag
from autograd import Value, grad, hessian, jacobian, jvp, value_and_grad

Point = namedtuple("Point", "x y")


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def get_last_leaf(tree):
    while isinstance(tree, (list, tuple)):
        tree = tree[-1]
    return tree


# Pairs of a transform applied to a scalar function, and the order of the derivative that it computes.
TRANSFORMS = [
    (lambda f, x, **options: grad(f, **options)(x), 1),
    (lambda f, x, **options: value_and_grad(f, **options)(x), 1),
    (lambda f, x, **options: jacobian(f, **options)(x), 1),
    (lambda f, x, **options: jacobian(lambda x: [f(x)] * 9, **options)(x), 1),
    (lambda f, x, **options: jvp(f, (x,), (1.0,), **options), 1),
    (lambda f, x, **options: hessian(f, **options)(x), 2),
]


def test_gradients_have_the_structure_of_the_argument():
    def f(p):
        return p["a"][0] * p["a"][1][0] + p["point"].y * p["array"][1][0]

    argument = {"a": [2, (3.0,)], "point": Point(1.0, 5.0), "array": np.array([[1], [7]]), "none": None}
    value, gradient = value_and_grad(f)(argument)
    assert value == 41
    assert gradient.pop("array").tolist() == [[0], [5]]
    assert gradient == {"a": [3, (2,)], "point": Point(0, 7), "none": None}
    assert type(gradient["point"]) is Point


def test_argnums_and_other_arguments():
    def f(x, text, y, *, f=1):
        return x * y * len(text) * f

    assert grad(f, 2)(2.0, "abc", 5.0, f=10) == 60
    assert grad(f, (-1, 0))(2.0, "abc", 5.0) == (6, 15)
    assert grad(f, [0])(2.0, "abc", 5.0) == (15,)


@pytest.mark.parametrize(
    ("argnums", "error", "message"),
    [(1, TypeError, "given 1 positional"), ((0, -1), ValueError, "twice"), (0.0, TypeError, "must be an int")],
)
def test_invalid_argnums(argnums, error, message):
    with pytest.raises(error, match=message):
        grad(ag.sin, argnums)(1.0)


@pytest.mark.parametrize("result", [lambda x: [x], lambda x: (x, "aux"), lambda x: None, lambda x: np.array([x])])
@pytest.mark.parametrize("transform", [grad, hessian])
def test_a_gradient_requires_a_scalar_output(transform, result):
    with pytest.raises(TypeError, match="returns one number"):
        transform(result)(1.0)


def test_aux_accepts_arbitrary_objects():
    obj, array = object(), np.ones(2)

    def f(x):
        return x * x, {"text": "a", "steps": 3, "point": Point(x, [2 * x]), "rest": (obj, array, np.array([x]))}

    (value, aux), gradient = value_and_grad(f, has_aux=True)(3.0)
    assert (value, gradient) == (9, 6)
    assert repr(aux) == repr(
        {"text": "a", "steps": 3, "point": Point(3.0, [6.0]), "rest": (obj, array, np.array([3.0]))}
    )
    assert grad(lambda x: (x, None), has_aux=True)(1.0) == (1, None)
    with pytest.raises(TypeError, match="must return a pair"):
        grad(lambda x: x, has_aux=True)(1.0)


def test_aux_is_differentiable():
    assert grad(lambda w: grad(lambda x: (x, [w * w * x]), has_aux=True)(2.0)[1][0])(3.0) == 12


@pytest.mark.parametrize(("transform", "order"), TRANSFORMS)
def test_results_are_floats_without_an_external_dependency(transform, order):
    result = get_last_leaf(transform(lambda x: x**3 * Value(1.0), 3))
    assert (type(result), result) == (float, [27, 18][order - 1])
    result = get_last_leaf(transform(lambda x: 7, Value(3.0)))
    assert (type(result), result) == (float, 0)


@pytest.mark.parametrize(("transform", "order"), TRANSFORMS)
def test_an_external_value_gives_differentiable_results(transform, order):
    w, x = Value(2.0), Value(3.0)
    result = get_last_leaf(transform(lambda x: w * x**3, x))
    assert (w.grad, x.grad) == (0, 0)
    result.backward()
    assert (result.data, w.grad, x.grad) == [(54, 27, 36), (36, 18, 12)][order - 1]
    assert isinstance(get_last_leaf(transform(lambda x: x + w, 3.0)), Value)


@pytest.mark.parametrize(("transform", "order"), TRANSFORMS)
def test_detach_reads_external_values_at_each_call_and_returns_floats(transform, order):
    w = Value(2.0)
    for w.data in (2.0, 5.0):
        scale = w * 1
        result = get_last_leaf(transform(lambda x, scale=scale: scale * x**3, Value(3.0), detach=True))
        assert (type(result), result, w.grad, scale.grad) == (float, w.data * [27, 18][order - 1], 0, 0)


def test_an_argument_is_distinct_from_the_same_value_captured():
    x = Value(3.0)
    assert grad(lambda y: x * y)(x).data == 3
    assert [g.data for g in grad(lambda p: p[0] * p[1] ** 2)([x, x])] == [9, 18]


def test_nesting_to_any_order():
    f, derivatives = ag.sin, []
    for _ in range(6):
        f = grad(f)
        derivatives.append(f(0.3))
    assert derivatives == [cos(0.3), -sin(0.3), -cos(0.3), sin(0.3), cos(0.3), -sin(0.3)]


def test_no_perturbation_confusion():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert jvp(lambda x: x * jvp(lambda y: x + y, (1.0,), (1.0,))[1], (1.0,), (1.0,)) == (1, 1)
    assert grad(lambda x: x * grad(lambda y: x * y, detach=True)(x))(3.0) == 3


def test_an_exception_in_the_function_restores_pickling_state():
    escaped = []
    with pytest.raises(ZeroDivisionError):
        grad(lambda x: escaped.append(x) or 1 / 0)(2.0)
    assert pickle.loads(pickle.dumps(escaped))[0].data == 2


@pytest.mark.parametrize("transform", [grad, value_and_grad, jacobian, hessian, lambda f: jacobian(grad(f))])
def test_transforms_can_be_pickled(transform):
    f = transform(ag.tanh)
    assert pickle.loads(pickle.dumps(f))(0.3) == f(0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "L-BFGS-B", "tol": 1e-14},
        {"method": "BFGS"},
        {"method": "trust-exact", "hess": hessian(rosenbrock)},
        {"method": "trust-ncg", "hessp": lambda x, v: np.array(jvp(grad(rosenbrock), (x,), (v,))[1])},
    ],
)
def test_scipy_minimize(options):
    result = minimize(value_and_grad(rosenbrock), np.zeros(4), jac=True, **options)
    assert result.x == pytest.approx(np.ones(4), abs=1e-4)


def test_scipy_least_squares():
    def residuals(p, times, observed):
        return [p[0] * ag.exp(-p[1] * t) - y for t, y in zip(times, observed)]

    times = np.linspace(0, 3, 20)
    result = least_squares(residuals, [1.0, 1.0], jac=jacobian(residuals), args=(times, 2.5 * np.exp(-0.7 * times)))
    assert result.x == pytest.approx([2.5, 0.7])


def test_a_cyclic_aux_is_rejected():
    aux = {"items": []}
    aux["items"].append(aux)
    with pytest.raises(ValueError, match="contains itself"):
        grad(lambda x: (x, aux), has_aux=True)(1.0)
