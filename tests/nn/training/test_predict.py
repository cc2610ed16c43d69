"""The results of predict and classify."""

import numpy as np
import pytest

import nn
from autograd import log

XS = np.random.default_rng(0).integers(0, 100, size=(13, 3))


@pytest.mark.parametrize("row_count", [0, 1, 9, 13])
@pytest.mark.parametrize("sizes", [[1], [4, 3]])
def test_predict_and_classify_match_the_model(sizes, row_count, jit):
    model, xs = nn.MLP(3, sizes, "tanh", seed=0), XS[:row_count] / 50 - 1
    outputs = [np.vectorize(lambda y: y.data)(model(x)).tolist() for x in xs]
    actual = nn.predict(model, xs, jit=jit)
    np.testing.assert_allclose(actual, outputs, rtol=1e-12)
    assert list(map(type, actual)) == list(map(type, outputs))
    assert nn.classify(model, xs, jit=jit) == [int(y > 0 if sizes == [1] else np.argmax(y)) for y in outputs]


def test_classify_at_ties_and_infinities(jit):
    assert nn.classify(lambda x: [x], [-1, 0, 1] * 3, jit=jit) == [0, 0, 1] * 3
    assert nn.classify(lambda x: (log(x), -log(x)), [0, 1, 2] * 3, jit=jit) == [1, 0, 0] * 3


def test_nan_is_predicted_but_has_no_class(jit):
    xs = [1] * 9 + [-1]
    assert np.isnan(nn.predict(log, xs, jit=jit)).tolist() == [False] * 9 + [True]
    with pytest.raises(ValueError, match="nan for row 9"):
        nn.classify(lambda x: [x, log(x)], xs, jit=jit)


@pytest.mark.parametrize("model", [lambda x: {"score": x}, lambda x: [[x], [x]], lambda x: []])
def test_classify_requires_scores(model):
    with pytest.raises(TypeError, match="one score, or a list"):
        nn.classify(model, [1])


@pytest.mark.parametrize("row_count", [2, 8, 9, 20])
def test_division_by_zero_raises_at_any_row_count(row_count, jit):
    with pytest.raises(ValueError, match=f"row {row_count - 1}: .*division by zero"):
        nn.predict(lambda x: 1 / x, [1.0] * (row_count - 1) + [0.0], jit=jit)


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_dict_keys_have_the_order_of_row_0_at_any_row_count(repeat_count, jit):
    xs = [[{"a": 1, "b": 2}], [{"b": 4, "a": 3}]] * repeat_count
    assert nn.predict(lambda row: list(row[0].values()), xs, jit=jit) == [[1, 2], [3, 4]] * repeat_count
