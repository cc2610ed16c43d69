import io
import math
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet

import nn
import viz
from autograd import log, sigmoid
from viz.plots import COLORS

XS, YS = [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]], [0, 0, 1, 1]


@pytest.fixture(autouse=True)
def headless_backend():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def make_classifier(boundary_x):
    return lambda point: point[0] - boundary_x


def get_classes_at(ax, *point):
    """Return the classes whose filled region in `ax` contains `point`."""
    regions = [region for region in ax.findobj(ContourSet) if region.filled]
    covering = [region for region in regions if region.get_paths()[0].contains_point(point)]
    return [COLORS.index(to_hex(region.get_facecolor()[0])) for region in covering]


def get_points_by_class(ax):
    return {scatter.get_label(): scatter.get_offsets().tolist() for scatter in ax.get_legend_handles_labels()[0]}


def test_history_plots_training_and_validation_loss():
    history = nn.fit(nn.MLP(2, [1], seed=0), XS, YS, epochs=5, validation=(XS, YS), seed=0)
    ax = viz.plot_history(history)
    assert {line.get_label(): list(line.get_ydata()) for line in ax.lines} == {
        "training": history.loss,
        "validation": history.validation_loss,
    }
    assert list(ax.lines[0].get_xdata()) == [0, 1, 2, 3, 4]
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.get_legend().texts)) == ("epoch", "loss", 2)


@pytest.mark.parametrize(
    ("losses", "scale"),
    [
        ([1.0, 0.001], "log"),
        ([1.0, math.inf, math.nan, 0.001], "log"),
        ([1.0, 0.5], "linear"),
        ([1.0, 0.0], "linear"),
        ([100.0, -1.0], "linear"),
        ([1.0], "linear"),
        ([], "linear"),
    ],
)
def test_log_scale_requires_positive_losses_spanning_a_decade(losses, scale):
    ax = viz.plot_history(nn.History(losses))
    ax.figure.canvas.draw()
    assert (ax.get_yscale(), ax.get_legend()) == (scale, None)


def test_both_plots_use_the_given_axes():
    _, (left, right) = pyplot.subplots(1, 2)
    assert viz.plot_history(nn.History([1.0]), ax=left) is left
    assert viz.plot_decision_boundary(make_classifier(0), XS, YS, ax=right) is right
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (make_classifier(0.3), {}),
        (lambda p: [p[0] - 0.3], {}),
        (lambda p: sigmoid(p[0] - 0.3), {}),
        (make_classifier(0), {"threshold": 0.3}),
        (lambda p: [0.3, p[0]], {}),
        (lambda p: 1.0 if p[0] > 0.3 else -1.0, {"jit": False}),
        (lambda p: (p[0] - 0.3) * math.inf, {}),
    ],
    ids=["logit", "list of one", "probability", "threshold", "two outputs", "branching", "infinite"],
)
def test_boundary_is_where_the_predicted_class_changes(model, options):
    ax = viz.plot_decision_boundary(model, XS, YS, **options)
    for y in (-1, 0, 1):
        assert [get_classes_at(ax, x, y) for x in (-1, 0.27, 0.33, 1)] == [[0], [0], [1], [1]]
    assert get_points_by_class(ax) == {"class 0": XS[:2], "class 1": XS[2:]}


def test_regions_agree_with_classify():
    model, xs = nn.MLP(2, [8, 4], "tanh", seed=1), np.random.default_rng(0).normal(size=(30, 2))
    predictions = nn.classify(model, xs)
    ax = viz.plot_decision_boundary(model, xs, predictions)
    assert len(set(predictions)) > 2
    assert [get_classes_at(ax, *x) for x in xs] == [[k] for k in predictions]


def test_constant_prediction_fills_the_plot():
    ax = viz.plot_decision_boundary(make_classifier(-100), XS, YS)
    assert [get_classes_at(ax, *x) for x in XS] == [[1]] * 4


def test_nan_outputs_belong_to_no_region():
    ax = viz.plot_decision_boundary(lambda p: log(p[0]), XS, YS)
    assert [get_classes_at(ax, x, 0) for x in (-0.5, 0.5, 1.1)] == [[], [0], [1]]


@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        (np.array(XS, dtype=np.float32), np.array(YS, dtype=bool)),
        (pd.DataFrame(XS, index=[9, 7, 5, 3]), pd.Series(YS, index=[9, 7, 5, 3])),
        (tuple(map(tuple, XS)), pd.DataFrame(YS)),
        ([*map(np.array, XS)], [[1, 0], [1, 0], [0, 1], [0, 1]]),
    ],
    ids=["numpy", "pandas", "column", "one-hot"],
)
def test_arrays_data_frames_and_one_hot_labels_are_accepted(xs, ys):
    assert get_points_by_class(viz.plot_decision_boundary(make_classifier(0), xs, ys)) == {
        "class 0": XS[:2],
        "class 1": XS[2:],
    }


def test_label_minus_one_uses_the_color_of_class_zero():
    ax = viz.plot_decision_boundary(make_classifier(0), XS, [-1, -1, 1, 1])
    assert get_points_by_class(ax) == {"class −1": XS[:2], "class 1": XS[2:]}
    assert to_hex(ax.get_legend_handles_labels()[0][0].get_facecolor()[0]) == COLORS[0]


def test_single_point_is_plotted():
    assert get_classes_at(viz.plot_decision_boundary(make_classifier(-1), [[0, 0]], [1]), 0, 0) == [1]


def test_column_names_are_literal(label):
    ax = viz.plot_decision_boundary(make_classifier(0), pd.DataFrame(XS, columns=[label, f"{label}!"]), YS)
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert {label, f"{label}!"} <= set(ElementTree.fromstring(svg.getvalue()).itertext())


@pytest.mark.parametrize(
    ("xs", "ys", "message"),
    [
        ([[1, 2, 3]], [0], "two features per row, but row 0"),
        ([1, 2], [0, 1], "two features per row"),
        ([], [], "empty"),
        (XS, [0, 1], "4 rows but ys has 2"),
        ([[0, 0], [1, math.nan]], [0, 1], "Row 1, column 1 of xs"),
        (XS, [0, 1, "cat", 1], "Row 2 of ys"),
        (XS, [0, 1, 2, 1], "Row 2 of ys is 2.*0 or 1"),
        (XS, [0, 0.5, 1, 1], "Row 1 of ys is 0.5"),
    ],
)
def test_invalid_data_raises_and_creates_no_figure(xs, ys, message):
    with pytest.raises(ValueError, match=message):
        viz.plot_decision_boundary(make_classifier(0), xs, ys)
    assert not pyplot.get_fignums()


def test_plot_history_rejects_other_types():
    with pytest.raises(TypeError, match=r"nn\.fit returns, but got list"):
        viz.plot_history([1.0, 0.5])


def test_missing_matplotlib_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        viz.plot_history(nn.History([1.0]))


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (2, 4)])
def test_fitted_classes_and_threshold_are_used(labels):
    model, ys = nn.MLP(2, [1], seed=0), [labels[y] for y in YS]
    nn.fit(model, XS, ys, optimizer=nn.SGD(model.parameters(), 0.2))
    ax = viz.plot_decision_boundary(model, XS, ys)
    assert [get_classes_at(ax, x, 0) for x in (-0.05, 0.05)] == [[0], [1]]
    assert get_points_by_class(ax) == {f"class {labels[0]}": XS[:2], f"class {labels[1]}": XS[2:]}


def test_regression_needs_an_explicit_threshold():
    model = nn.MLP(2, [1], seed=0)
    nn.fit(model, XS, [1, 2, 3, 4], optimizer=nn.SGD(model.parameters(), 0.2))
    with pytest.raises(ValueError, match="regression"):
        viz.plot_decision_boundary(model, XS, YS)
    ax = viz.plot_decision_boundary(model, XS, YS, threshold=2.5)
    assert [get_classes_at(ax, x, 0) for x in (-0.05, 0.05)] == [[0], [1]]


def test_permuted_columns_and_rows_are_rejected():
    model, xs = nn.MLP(2, [1]), pd.DataFrame(XS, columns=["a", "b"])
    nn.fit(model, xs, YS, epochs=1)
    with pytest.raises(ValueError, match="another order"):
        viz.plot_decision_boundary(model, xs[["b", "a"]], YS)
    with pytest.raises(ValueError, match="different orders"):
        viz.plot_decision_boundary(model, xs, pd.Series(YS)[::-1])
