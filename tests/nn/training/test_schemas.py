"""A model records its column names, class labels and threshold, and predict and classify use them."""

import copy
import pickle
from collections import namedtuple
from functools import partial

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import exp, log, sigmoid, softmax

XS = pd.DataFrame({"city_a": np.linspace(-1, 1, 10), "city_b": [0.1, -0.1] * 5})
INDICES = [0] * 5 + [1] * 5


def train(model, ys, jit, xs=XS, **options):
    nn.fit(model, xs, ys, optimizer=nn.Adam(model.parameters(), 0.1), seed=0, jit=jit, **{"epochs": 60} | options)
    return model


def compute_log_loss(probability, y):
    return -(y * log(probability) + (1 - y) * log(1 - probability))


def test_xor_with_a_sigmoid_output(jit):
    xs, ys = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = train(nn.MLP(2, [4, 1], "tanh", "sigmoid", seed=0), ys, jit, xs)
    assert nn.classify(model, xs, jit=jit) == ys
    assert nn.classify(model, xs * 3, jit=jit) == ys * 3


@pytest.mark.parametrize(
    ("labels", "loss", "output", "threshold"),
    [
        ((0, 1), nn.mse, "identity", 0.5),
        ((False, True), nn.mse, "identity", 0.5),
        ((2, 4), partial(nn.huber, delta=2), "identity", 3),
        ((-1.0, 1.0), nn.mse, "tanh", 0),
        ((-1, 1), nn.hinge, "identity", 0),
        ((0, 1), lambda score, y: nn.hinge(score, 2 * y - 1), "identity", 0),
        ((0.0, 1.0), nn.binary_cross_entropy, "identity", 0),
        ((0, 1), lambda logit, y: (1 + 0.2 * y) * nn.binary_cross_entropy(logit, y), "identity", 0),
        ((0, 1), lambda logit, y: nn.mse(sigmoid(logit), y), "identity", 0),
        ((0, 1), compute_log_loss, "sigmoid", 0.5),
    ],
)
def test_single_output_gives_the_labels_of_ys(labels, loss, output, threshold, jit):
    ys = [labels[index] for index in INDICES]
    model = train(nn.MLP(2, [1], output=output, seed=0), np.array(ys), jit, loss=loss, epochs=150)
    assert model.fit_schema == nn.Schema(("city_a", "city_b"), labels, threshold)
    assert repr(nn.classify(model, XS, jit=jit)) == repr(ys)


@pytest.mark.parametrize(
    ("labels", "loss"),
    [((False, True), nn.cross_entropy), ((1, 2), lambda logits, y: nn.cross_entropy(logits, y - 1))],
)
def test_several_outputs_give_the_labels_of_ys(labels, loss, jit):
    ys = [labels[index] for index in INDICES]
    assert repr(nn.classify(train(nn.MLP(2, [2], seed=0), ys, jit, loss=loss), XS, jit=jit)) == repr(ys)


@pytest.mark.parametrize(
    ("ys", "classes"), [([0.1, 0.5, 0.9], (0, 1)), ([1, 1], (0, 1)), ([-1], (-1, 1)), ([0] * 99 + [1, 2], ())]
)
def test_targets_that_are_not_two_labels(ys, classes, jit):
    assert train(nn.MLP(1, [1]), ys, jit, xs=ys, epochs=1).fit_schema.classes == classes


def test_classify_rejects_a_regression(jit):
    with pytest.raises(ValueError, match="predict for a regression"):
        nn.classify(train(nn.MLP(2, [1]), range(10), jit, epochs=1), XS, jit=jit)


def test_further_training_on_one_class_keeps_the_schema(jit):
    model = train(nn.MLP(2, [1]), [2, 4] * 5, jit, epochs=1)
    assert train(model, [4], jit, xs=[[0, 0]], epochs=1).fit_schema == nn.Schema(list(XS), (2, 4), 3)


def test_failed_fit_records_nothing(jit):
    model = nn.MLP(2, [1])
    with pytest.raises(ValueError, match="row 9"):
        train(model, [1] * 9 + [0], jit, loss=nn.hinge)
    assert model.fit_schema == nn.Schema()


@pytest.mark.parametrize("model", [sigmoid, lambda x: [1 / (1 + exp(-x))], lambda x: softmax([0, x])[1]])
@pytest.mark.parametrize("repeat_count", [1, 5])
def test_probability_has_threshold_one_half_without_fit(model, repeat_count, jit):
    assert nn.classify(model, [-1, 1] * repeat_count, jit=jit) == [0, 1] * repeat_count


def test_functions_wrappers_and_slices_have_the_schema(jit):
    ys = [2 * index - 1 for index in INDICES]
    model = train(nn.Sequential(nn.Standardize(XS), nn.MLP(2, [1], seed=0)), ys, jit, loss=nn.hinge)
    function = partial(model)
    nn.fit(function, XS, ys, loss=nn.hinge, optimizer=nn.SGD(model.parameters(), 0), epochs=1, jit=jit)
    for variant in (function, autograd.jit(model, detach=True), nn.Sequential(model), model[:]):
        assert nn.classify(variant, XS, jit=jit) == ys
    assert (model[:1].fit_schema, model[1:].fit_schema) == (nn.Schema(list(XS)), nn.Schema(None, (-1, 1), 0))


class Custom(nn.Module):
    def __init__(self):
        self.net, self.columns, self.classes, self.threshold = nn.MLP(2, [1], seed=0), 1, 2, 3

    def __call__(self, x):
        return self.net(x)


@pytest.mark.parametrize("labels", [(False, True), (2, 4), (2.0, 4.0)])
def test_schema_survives_saving_and_copying(labels, tmp_path):
    ys, path = [labels[index] for index in INDICES], tmp_path / "model.json"
    nn.save(model := train(Custom(), ys, True), path)
    copies = [nn.load(path, into=Custom()), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    nn.save(nn.Sequential(train(model.net, ys, True)), path)
    for copied in [*copies, nn.load(path)]:
        assert repr(nn.classify(copied, XS)) == repr(ys)
        with pytest.raises(ValueError, match="another order"):
            nn.predict(copied, XS[["city_b", "city_a"]])
    assert (model.columns, model.classes, model.threshold) == (1, 2, 3)


REVERSED = XS[["city_b", "city_a"]]


@pytest.mark.parametrize(
    ("xs", "message"),
    [
        (XS.set_axis(["city_b", "city_c"], axis=1), r"lacks \['city_a'\] and has the extra \['city_c'\]"),
        (REVERSED, "another order"),
        ([REVERSED.iloc[0]], "another order"),
        ([[0, 0], XS.iloc[1], REVERSED.iloc[2]], "row 2 .*another order"),
        (list(REVERSED.itertuples(index=False)), "another order"),
        (REVERSED.to_records(index=False), "another order"),
    ],
)
def test_other_columns_are_rejected(xs, message, jit):
    model, ys = train(nn.MLP(2, [1]), INDICES, jit, epochs=1), [0] * len(xs)
    for call in (nn.predict, nn.classify, partial(nn.fit, ys=ys)):
        with pytest.raises(ValueError, match=message):
            call(model, xs, jit=jit)
    with pytest.raises(ValueError, match=f"validation xs.*{message}"):
        nn.fit(nn.MLP(2, [1]), XS, INDICES, validation=(xs, ys), jit=jit)


def test_matching_and_unnamed_columns_are_accepted(jit):
    model = train(nn.MLP(2, [1]), INDICES, jit, epochs=1)
    named_tuples = [namedtuple("Row", list(XS))(*row) for row in XS.to_numpy()]
    for xs in (XS.to_numpy(), pd.DataFrame(XS.to_numpy()), [row for _, row in XS.iterrows()], named_tuples):
        assert nn.predict(model, xs, jit=jit) == nn.predict(model, XS, jit=jit)


def test_labelled_rows_and_series_name_the_columns(jit):
    with pytest.raises(ValueError, match=r"row 1 .*another order"):
        nn.fit(nn.MLP(2, [1]), [XS.iloc[0], REVERSED.iloc[1]], [0, 1], jit=jit)
    with pytest.raises(ValueError, match=r"city_a.*city_b"):
        nn.predict(train(nn.MLP(1, [1]), INDICES, jit, xs=XS["city_a"], epochs=1), XS["city_b"], jit=jit)


def test_index_labels_in_different_orders_are_rejected(jit):
    ys = pd.Series(INDICES)
    with pytest.raises(ValueError, match=r"^xs and ys have the same index labels"):
        nn.fit(nn.MLP(2, [1]), XS, ys[::-1], jit=jit)
    with pytest.raises(ValueError, match="validation xs and validation ys"):
        nn.fit(nn.MLP(2, [1]), XS, ys, validation=(XS[::-1], ys), jit=jit)
    nn.fit(nn.MLP(2, [1]), XS.set_axis(range(5, 15)), ys, epochs=1, jit=jit)


@pytest.mark.parametrize(
    ("width", "activation", "loss", "message"),
    [
        (1, sigmoid, nn.binary_cross_entropy, "sigmoid, but binary_cross_entropy"),
        (1, sigmoid, lambda p, y: 3 * nn.binary_cross_entropy(p, y) + 1, "sigmoid, but binary_cross_entropy"),
        (1, lambda z: 1 / (1 + exp(-z[0])), nn.binary_cross_entropy, "sigmoid, but binary_cross_entropy"),
        (1, sigmoid, nn.hinge, "sigmoid, but hinge"),
        (3, softmax, nn.cross_entropy, "softmax, but cross_entropy"),
        (2, lambda z: softmax(z), partial(nn.cross_entropy), "softmax, but cross_entropy"),
        (3, sigmoid, nn.cross_entropy, "sigmoid, but cross_entropy"),
    ],
)
def test_probabilities_under_a_loss_on_logits_are_rejected(width, activation, loss, message, jit):
    with pytest.raises(ValueError, match=message):
        train(nn.Sequential(nn.Layer(2, width, "identity", seed=0), activation), [1] * 10, jit, loss=loss)


@pytest.mark.parametrize(
    ("activation", "loss"),
    [(autograd.log_softmax, nn.cross_entropy), (softmax, lambda ps, y: nn.cross_entropy(list(map(log, ps)), y))],
)
def test_log_probabilities_are_logits(activation, loss, jit):
    model = train(nn.Sequential(nn.Layer(2, 2, "identity", seed=0), activation), INDICES, jit, loss=loss)
    assert nn.classify(model, XS, jit=jit) == INDICES


class FirstColumn(nn.Module):
    def __init__(self):
        self.gain = autograd.Value(1.0)

    def __call__(self, x):
        return self.gain * next(iter(x))


@pytest.mark.parametrize(
    "create_model", [FirstColumn, partial(nn.MLP, 2, [1]), lambda: nn.Sequential(nn.Standardize(XS), nn.Neuron(2))]
)
def test_a_direct_call_checks_the_names_in_a_row(create_model):
    model, row = train(create_model(), INDICES, jit=False, epochs=1), XS.iloc[0]
    assert model(row).data == model(row.tolist()).data == model(row.to_numpy()).data
    for call in model, autograd.jit(model, detach=True):
        with pytest.raises(ValueError, match="another order"):
            call(row[["city_b", "city_a"]])
