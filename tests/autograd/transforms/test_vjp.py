import pytest

import autograd as ag
from autograd import Value, gradients, topological_order


def get_data(values):
    return [value.data for value in values]


def test_gradients_are_differentiable_and_do_not_modify_grad():
    x, unused = Value(2.0), Value(1.0)
    first = gradients(x**3, [x, unused, x])
    assert (get_data(first), x.grad) == ([12, 0, 12], 0)
    first[0].backward()
    assert x.grad == 12


def test_an_input_may_be_an_inner_node_or_the_output():
    x = Value(2.0)
    u = 3 * x
    y = u * u + u + x
    assert get_data(gradients(y, [u])) == [13]
    assert get_data(gradients(y, [y, u, x])) == [1, 13, 40]
    assert get_data(gradients(gradients(y, [u, x])[1], [u, x])) == [6, 18]


def test_an_output_that_is_constant_or_created_before_the_input():
    y = Value(1.0) * 2
    assert get_data(gradients(y, [Value(1.0)]) + gradients(5, [y])) == [0, 0]
    assert gradients(y, []) == []


def test_invalid_arguments():
    x = Value(1.0)
    with pytest.raises(TypeError, match="one Value as its output"):
        gradients([x], [x])
    with pytest.raises(TypeError, match="Values as its inputs"):
        gradients(x, [1.0])
    with pytest.raises(TypeError, match=r"gradients\(y, \[x\]\)"):
        gradients(x, x)


def test_gradient_graph_size_is_linear_in_primal_graph_size():
    x = y = Value(0.5)
    for _ in range(5000):
        y = ag.sin(y) * x + x
    y.backward()
    (derivative,) = gradients(y, [x])
    assert derivative.data == pytest.approx(x.grad)
    assert len(topological_order([derivative])) < 3 * len(topological_order([y]))


def test_several_terms_become_one_dot_and_a_single_term_a_product():
    x, a, b = Value(1.0), Value(2.0), Value(3.0)
    x_gradient, a_gradient = gradients(ag.sin(ag.dot([a], [x])) + ag.sin(ag.dot([b], [x])), [x, a])
    assert (x_gradient.op.name, a_gradient.op.name) == ("dot", "mul")


def test_detach_returns_floats_eagerly_and_constants_under_jit():
    x = Value(2.0)
    assert repr(gradients(x**3, [x, Value(1.0)], detach=True)) == "[12.0, 0.0]"

    def f(x):
        return x * gradients(x**3, [x], detach=True)[0]

    compiled = ag.jit(ag.value_and_grad(f))
    assert [compiled(x) for x in (2.0, 3.0)] == [ag.value_and_grad(f)(x) for x in (2.0, 3.0)] == [(24, 12), (81, 27)]
