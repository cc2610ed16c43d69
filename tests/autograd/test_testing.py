import re
import sys

import pytest
from hypothesis import settings
from hypothesis import strategies as st

import autograd as ag
from autograd import GradientError, Value, primitive
from autograd.testing import check_gradients

FAST_SETTINGS = settings(max_examples=25, derandomize=True, database=None)


def test_correct_derivatives_pass_over_intervals_and_strategies():
    check_gradients(lambda x, y: ag.log(x) * ag.sin(y), (0, 10), (-5, 5), order=2)
    check_gradients(lambda p, x: [ag.logsumexp(p) * x, x], st.lists(st.floats(-3, 3), min_size=1, max_size=3), (0, 1))


def test_kinks_and_domain_boundaries_cause_no_false_positive():
    check_gradients(lambda x, y, z: ag.maximum(x, y) + abs(z) + ag.sqrt(x * x + y * y), *[(-1, 1)] * 3)
    check_gradients(ag.asin, (-1, 1))
    check_gradients(ag.atan, (-float("inf"), float("inf")))


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_local_error_is_found_and_shrunk(scale):
    square = primitive(lambda x: x * x, lambda out, x: 2 * x * (1.001 if x > 5.5 else 1), name="square")
    with pytest.raises(GradientError, match="at fault is square") as captured:
        check_gradients(lambda y, x: scale * square(x) + y, (-10, 10), (-10, 10))
    assert str(captured.value).startswith("At x = 6.0,")
    assert re.search(r"0\.0,\s+6\.0", "".join(captured.value.__notes__))


def test_order_is_forwarded_to_gradcheck():
    cosine = primitive(ag.cos, lambda out, x: -1.001 * ag.sin(x))
    sine = primitive(ag.sin, lambda out, x: cosine(x))
    check_gradients(sine, (-3, 3), settings=FAST_SETTINGS)
    with pytest.raises(GradientError, match=r"d\^2f"):
        check_gradients(sine, (-3, 3), order=2, settings=FAST_SETTINGS)


@pytest.mark.parametrize(("f", "domain"), [(ag.log, (-2, -1)), (ag.floor, st.integers(-9, 9)), (abs, (0, 0))])
def test_too_few_conclusive_points_fail(f, domain):
    with pytest.raises(GradientError, match=r"Only 0 of \d+ points were conclusive"):
        check_gradients(f, domain, settings=FAST_SETTINGS)


def test_settings_control_the_point_count():
    points = []
    check_gradients(ag.sin, st.floats(1, 2).map(lambda x: points.append(x) or x), settings=FAST_SETTINGS)
    assert len(points) == 25


def test_compiled_derivatives_pass():
    point = st.fixed_dictionaries({"a": st.floats(-2, 2), "b": st.tuples(st.floats(0, 2))})
    check_gradients(
        lambda p, x: [ag.tanh(p["a"] * x), p["b"][0] ** 1.5], point, (-2, 2), order=2, jit=True, settings=FAST_SETTINGS
    )


def test_an_error_only_in_compiled_code_is_detected():
    square = primitive(lambda x: x * x, lambda out, x: 2 * x * (1.001 if isinstance(x, Value) else 1))
    check_gradients(square, (1, 2), settings=FAST_SETTINGS)
    with pytest.raises(GradientError, match=r"under jit: compiled code gives 2\.002, backpropagation gives 2,"):
        check_gradients(square, (1, 2), jit=True, settings=FAST_SETTINGS)


@pytest.mark.parametrize(("domain", "error"), [(3, TypeError), ((1, 2, 3), TypeError), ((2, 1), ValueError)])
def test_an_invalid_domain_is_rejected(domain, error):
    with pytest.raises(error, match=r"\(low, high\)"):
        check_gradients(ag.sin, domain)


def test_missing_hypothesis_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match=r"pip install .*\[check\]"):
        check_gradients(ag.sin, (0, 1))
