from math import inf

import pytest

import autograd as ag
from autograd import Value, first_nonfinite


def test_a_finite_graph_returns_none():
    x = Value(2.0)
    assert first_nonfinite(ag.log(x) * x) is None
    assert x.grad == 0


def test_the_earliest_nonfinite_value_takes_precedence_over_gradients():
    x = Value(0.0)
    root = ag.sqrt(x)
    expected = ag.log(x)
    assert first_nonfinite(root + 1 / x + expected) is expected
    leaf = Value(inf)
    assert first_nonfinite(ag.tanh(leaf)) is leaf


def test_a_nonfinite_derivative():
    x = Value(0.0)
    expected = ag.sqrt(x * x)
    assert first_nonfinite(2 * expected + x) is expected


def test_a_gradient_that_overflows_during_accumulation():
    x = Value(0.0)
    expected = x * 1e308
    assert first_nonfinite(expected + x * 1e308) is expected


def test_a_derivative_in_an_untaken_branch_is_ignored():
    x = Value(0.0)
    assert first_nonfinite(ag.where(x > 0, ag.sqrt(x), x)) is None


def test_root_must_be_a_value():
    with pytest.raises(TypeError, match="one Value"):
        first_nonfinite([Value(1.0)])
