from math import inf

import numpy as np
import pytest
from scipy.optimize import rosen_hess

import autograd as ag
from autograd import Value, hessian, jacobian, jvp


@pytest.mark.parametrize(("output_count", "input_count"), [(1, 1), (2, 9), (3, 3), (9, 2), (20, 1)])
def test_forward_and_reverse_mode_give_one_row_per_output(output_count, input_count):
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(output_count, input_count)), rng.normal(size=input_count)
    actual = jacobian(lambda x: [ag.sin(ag.dot(row, x)) for row in matrix])(x)
    assert actual.dtype == float
    np.testing.assert_allclose(actual, np.cos(matrix @ x)[:, None] * matrix, rtol=1e-12)


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_an_infinite_derivative_does_not_affect_other_entries(repeat_count):
    def f(p):
        x, y = p
        return [ag.sqrt(x) + y, y, 4, ag.sqrt(ag.relu(-y)), ag.where(x > 0, ag.log(x), 3 * x)] * repeat_count

    assert jacobian(f)([0.0, 1.0]) == [[inf, 1], [0, 1], [0, 0], [0, 0], [3, 0]] * repeat_count


@pytest.mark.parametrize(("output_count", "input_count"), [(2, 40), (40, 2)])
def test_the_cheaper_mode_is_selected(output_count, input_count):
    calls = []
    counting_identity = ag.primitive(lambda x: x, lambda out, x: calls.append(x) or 1.0)
    jacobian(lambda x: [counting_identity(sum(x))] * output_count)([1.0] * input_count)
    assert len(calls) <= 2


def test_pytree_inputs_and_outputs():
    assert jacobian(lambda x: x * x)(3.0) == 6
    assert jacobian(lambda p: {"area": p["w"] * p["h"]})({"w": 2, "h": 3}) == {"area": {"w": 3, "h": 2}}
    assert jacobian(lambda x, y: [x * y[0], x], (0, 1))(2, [3]) == [(3, [2]), (1, [0])]
    assert hessian(lambda x, y: x * x * y, (0, 1))(2, 3) == ((6, 4), (4, 0))
    assert jacobian(lambda x: [])([1.0]) == []
    assert jacobian(lambda x: [1.0] * 9)([]) == [[]] * 9


def test_hessian():
    def rosenbrock(x):
        return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:]))  # noqa: RUF007

    x = np.linspace(-1, 2, 6)
    np.testing.assert_allclose(hessian(rosenbrock)(x), rosen_hess(x), rtol=1e-13)
    third_derivatives = jacobian(hessian(lambda p: p[0] ** 2 * p[1]))([1.0, 1.0])
    assert third_derivatives == [[[0, 2], [2, 0]], [[2, 0], [0, 0]]]


def test_jvp_of_pytrees():
    def f(p, y):
        return {"product": p[0] * p[1] * y, "rest": [y, 2]}

    value, derivative = jvp(f, ([2, 3], 5), (np.array([1, 10], dtype=np.float32), 100))
    assert (value, derivative) == ({"product": 30, "rest": [5, 2]}, {"product": 715, "rest": [100, 0]})
    assert jvp(lambda x, y: x + y, (1, 2), (3, 4)) == (3, 7)


def test_jvp_is_differentiable_in_its_tangent():
    tangent = Value(2.0)
    value, derivative = jvp(lambda x: x**3, (2.0,), (tangent,))
    derivative.backward()
    assert (value.data, derivative.data, tangent.grad) == (8, 24, 12)
    assert list(map(type, jvp(lambda x: x**3, (2.0,), (tangent,), detach=True))) == [float, float]


def test_jvp_rejects_mismatched_tangents():
    with pytest.raises(TypeError, match=r"jvp\(f, \(x,\), \(dx,\)\)"):
        jvp(ag.sin, 1.0, 1.0)
    with pytest.raises(ValueError, match=r"tangents.*should have 2 items, but has 1"):
        jvp(ag.total, ([1.0, 2.0],), ([1.0],))
