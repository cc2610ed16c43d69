from math import inf

import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import autograd as ag
from autograd import Value, jacobian, value_and_grad


def test_total_and_dot_are_one_node_each():
    xs = [Value(1.0), Value(2.0)]
    assert (ag.total(iter(xs)).op.name, ag.total(xs).data) == ("total", 3)
    product = ag.dot(xs, np.array([3, 4], dtype=np.float32))
    assert (product.op.name, product.data, product.operand_data) == ("dot", 11, (1, 2, 3, 4))
    assert value_and_grad(lambda p: ag.dot(p, p) + ag.mean(p) + sum(p))([1, 2]) == (9.5, [3.5, 5.5])


def test_single_element_sequences():
    assert [value_and_grad(f)([3.0]) for f in (ag.total, ag.mean, ag.logsumexp)] == [(3, [1])] * 3


def test_plain_numbers_return_floats():
    results = [ag.total([1, 2]), ag.mean([1]), ag.dot([1], [2]), ag.logsumexp([1]), *ag.softmax([1]), ag.total([])]
    assert results == [3, 1, 2, 1, 1, 0]
    assert set(map(type, results)) == {float}


@pytest.mark.parametrize("f", [ag.mean, ag.logsumexp, ag.softmax, ag.log_softmax])
def test_empty_sequences_are_rejected(f):
    with pytest.raises(ValueError, match=f"{f.__name__} needs at least one"):
        f([])


def test_dot_rejects_unequal_lengths():
    with pytest.raises(ValueError, match="2 and 3"):
        ag.dot([1, 2], [1, 2, 3])


@pytest.mark.parametrize("logits", [[0.3, -1.2, 2.0], [45, 0, 1], [0, 30, 1], [800, 790, 200], [5, 5, -20], [-9, 0, 9]])
def test_softmax_jacobian_has_full_relative_accuracy(logits):
    with mp.workdps(400):
        p = [mp.exp(x) / sum(map(mp.exp, logits)) for x in logits]
        log_jacobian = [[(i == j) - p[j] for j in range(3)] for i in range(3)]
        softmax_jacobian = np.array([[p[i] * entry for entry in log_jacobian[i]] for i in range(3)], dtype=float)
    np.testing.assert_allclose(ag.softmax(logits), np.array(p, dtype=float), rtol=1e-13)
    np.testing.assert_allclose(jacobian(ag.log_softmax)(logits), np.array(log_jacobian, dtype=float), rtol=1e-12)
    np.testing.assert_allclose(jacobian(ag.softmax)(logits), softmax_jacobian, rtol=1e-12)
    np.testing.assert_allclose(ag.hessian(ag.logsumexp)(logits), softmax_jacobian, rtol=1e-12)


def test_masked_logits():
    logits = [-inf, -inf, 1.0]
    assert (ag.softmax(logits), ag.log_softmax(logits)) == ([0, 0, 1], [-inf, -inf, 0])
    assert ag.grad(lambda z: ag.log_softmax(z)[2])(logits) == [0, 0, 0]
    assert ag.hessian(ag.logsumexp)(logits) == [[0, 0, 0]] * 3
    assert (ag.logsumexp([-inf, -inf]), ag.logsumexp([inf, 1])) == (-inf, inf)


SEQUENCE_FUNCTIONS = [ag.total, ag.mean, ag.logsumexp, ag.softmax, ag.log_softmax, lambda xs: ag.dot([1, 2], xs)]


@pytest.mark.parametrize("f", SEQUENCE_FUNCTIONS)
@pytest.mark.parametrize("xs", [{0: 5.0, 1: 6.0}, {5.0, 6.0}, "56", 5.0, Value(5.0)])
def test_a_non_sequence_is_rejected(f, xs):
    with pytest.raises(TypeError, match="needs a sequence"):
        f(xs)


@pytest.mark.parametrize("f", SEQUENCE_FUNCTIONS)
def test_pandas_labels_are_not_read_as_operands(f):
    assert f(pd.Series([5.0, 6.0], index=[1, 0])) == f({"a": 5, "b": 6}.values()) == f([5.0, 6.0])
    with pytest.raises(TypeError, match="Expected a real number"):
        f(pd.DataFrame([[5.0, 6.0], [7.0, 8.0]]))
