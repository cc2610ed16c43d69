"""Training compared with independent references: the delta rule in NumPy, and published worked examples."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import nn
from autograd import Value, mean


def logistic(z):
    return 0.5 + 0.5 * np.tanh(z / 2)


FORMULAS = {  # each activation and its derivative
    "identity": (lambda z: z, np.ones_like),
    "relu": (lambda z: np.maximum(z, 0), lambda z: z > 0),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": (logistic, lambda z: logistic(z) * logistic(-z)),
    "softplus": (lambda z: np.logaddexp(0, z), logistic),
    "sin": (np.sin, np.cos),
}


def apply_delta_rule(layers, xs, ys):
    """Return the mean loss and its gradient: for each neuron, its weights and then its bias."""
    a, z = [xs], []
    for name, weights, biases in layers:
        z.append(a[-1] @ weights.T + biases)
        a.append(FORMULAS[name][0](z[-1]))
        assume("relu" not in name or np.abs(z[-1]).min() > 1e-9)  # near 0, rounding decides the derivative
    cotangent, gradient = -2 / ys.shape[1] * (ys - a[-1]), []
    for k, (name, weights, _) in reversed(list(enumerate(layers))):
        delta = cotangent * FORMULAS[name][1](z[k])
        gradient[:0] = np.column_stack([delta.T @ a[k], delta.sum(0)]).ravel() / len(xs)
        cotangent = delta @ weights
    return np.mean((ys - a[-1]) ** 2), gradient


@st.composite
def draw_problem(draw):
    def draw_array(*shape):
        # Hypothesis fills most of an array with one number, which would hide a swapped index.
        noise = np.random.default_rng(draw(st.integers(0, 999))).uniform(-0.5, 0.5, shape)
        return draw(arrays(float, shape, elements=st.floats(-0.5, 0.5))) + noise

    widths = draw(st.lists(st.integers(1, 19), min_size=2, max_size=5))
    names, row_count = st.sampled_from(sorted(FORMULAS)), draw(st.integers(1, 70))
    layers = [(draw(names), draw_array(n_out, n_in), draw_array(n_out)) for n_in, n_out in pairwise(widths)]
    return layers, draw_array(row_count, widths[0]), draw_array(row_count, widths[-1])


class GradientRecorder(nn.Optimizer):
    """Records the gradient that fit passes to its rule."""

    slots = ("gradient",)

    def rule(self, weight, gradient, lr, step, _):
        return weight, gradient


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(draw_problem())
def test_gradients_follow_the_delta_rule(problem):
    layers, xs, ys = problem
    loss, gradient = apply_delta_rule(layers, xs, ys)
    model = nn.Sequential(*[nn.Layer(*weights.T.shape, name) for name, weights, _ in layers])
    for layer, (_, weights, biases) in zip(model.modules, layers):
        layer.load_state_dict({"weight": weights, "bias": biases})

    mean(nn.mse(model(x), y) for x, y in zip(xs, ys)).backward()
    np.testing.assert_allclose([p.grad for p in model.parameters()], gradient, rtol=1e-10, atol=1e-11)
    for jit in (False, True):
        recorder = GradientRecorder(model.parameters(), lr=0)
        history = nn.fit(model, xs, ys, optimizer=recorder, epochs=1, batch_size=len(xs), seed=0, jit=jit)
        np.testing.assert_allclose(recorder.state[0], gradient, rtol=1e-10, atol=1e-11)
        assert history.loss == pytest.approx([loss], rel=1e-10)


def assert_nine_decimals(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.5e-9)


def test_3_3_3_network_matches_published_values(jit):
    """From https://habr.com/ru/post/722422/."""
    model = nn.MLP(3, [3, 3], "sigmoid", "sigmoid")
    model.load_state_dict(
        {
            "layers.0.weight": [[0.88, 0.39, 0.9], [0.37, 0.14, 0.41], [0.96, 0.5, 0.6]],
            "layers.0.bias": [0.23, 0.89, 0.08],
            "layers.1.weight": [[0.29, 0.57, 0.36], [0.73, 0.53, 0.68], [0.01, 0.02, 0.58]],
            "layers.1.bias": [0.78, 0.83, 0.8],
        }
    )
    x, y, sgd = [0.03, 0.72, 0.49], [0.93, 0.74, 0.17], nn.SGD(model.parameters(), lr=0.01)

    def predict_output(module):
        return nn.predict(module, [x] * 20, jit=jit)[-1]

    assert_nine_decimals(predict_output(model.layers[0]), [0.726750911, 0.769022513, 0.681961335])
    assert_nine_decimals(predict_output(model), [0.842189045, 0.903072871, 0.771744079])
    nn.fit(model, [x], [y], optimizer=sgd, epochs=1, jit=jit)
    assert_nine_decimals([layer.neurons[0].w[0].data for layer in model.layers], [0.879999678, 0.290056544])
    nn.fit(model, [x], [y], optimizer=sgd, epochs=9_999, jit=jit)
    assert_nine_decimals(
        model.state_dict()["layers.0.weight"] + model.state_dict()["layers.1.weight"],
        [
            [0.881449843, 0.424796239, 0.923680774],
            [0.372218081, 0.193233937, 0.446228651],
            [0.957567842, 0.441628217, 0.560274759],
            [0.480573892, 0.772236752, 0.529654336],
            [0.394700365, 0.174298746, 0.381672097],
            [-0.771753134, -0.808346904, -0.127425218],
        ],
    )
    assert_nine_decimals(predict_output(model), [0.913047169, 0.741592957, 0.173072228])


# The single neurons are from Kania Kan's book on neural networks.
XS = [1, 2, 3, 3.5, 4, 6, 7.5, 8.5, 9]


def fit_slope(slope, points, lr, epochs, jit):
    def loss(point):
        x, target = point
        return 0.5 * ((target - slope * x) / x) ** 2

    nn.fit(loss, points, optimizer=nn.SGD([slope], lr), epochs=epochs, batch_size=1, shuffle=False, jit=jit)
    return slope.data


def test_line_through_the_origin(jit):
    points = list(zip(XS, [2.4, 4.5, 5.5, 6.4, 8.5, 11.7, 16.1, 16.5, 18.3]))
    slope = fit_slope(Value(0.4), points, 0.001, 3000, jit)
    assert slope == pytest.approx(2.0562708725692196, rel=0, abs=1e-11)
    assert slope * 4 < 15


def test_two_steps_of_line_through_the_origin(jit):
    slope = Value(0.4)
    slopes = [fit_slope(slope, [point], 0.5, 1, jit) for point in [(40, 21), (20, 39)]]
    assert slopes == pytest.approx([0.4625, 1.20625], rel=1e-14)


def test_line_with_a_bias(jit):
    neuron = nn.Neuron(1, "identity")
    neuron.load_state_dict({"w": [0.4], "b": 0.3652477754014445})
    targets, sgd = [4.3, 7, 8.0, 10.1, 11.3, 14.2, 18.5, 19.3, 21.4], nn.SGD(neuron.parameters(), 0.001)
    options = {"epochs": 3000, "batch_size": 1, "shuffle": False, "jit": jit}
    nn.fit(neuron, XS, targets, loss=lambda y, t: 0.5 * (t - y) ** 2, optimizer=sgd, **options)
    assert [neuron.w[0].data, neuron.b.data] == pytest.approx([2.058410130422831, 2.5013583972057263], rel=0, abs=1e-11)
    assert neuron(4) < 15


@pytest.mark.parametrize(
    ("labels", "sizes", "is_learnable"),
    [([0, 0, 0, 1], [1], True), ([0, 1, 1, 1], [1], True), ([0, 1, 1, 0], [1], False), ([0, 1, 1, 0], [4, 1], True)],
)
def test_only_xor_needs_a_hidden_layer(labels, sizes, is_learnable, jit):
    xs, model = [[0, 0], [0, 1], [1, 0], [1, 1]], nn.MLP(2, sizes, "tanh", seed=0)
    adam = nn.Adam(model.parameters(), 0.1)
    nn.fit(model, xs, labels, loss=nn.binary_cross_entropy, optimizer=adam, epochs=200, seed=0, jit=jit)
    assert (nn.classify(model, xs) == labels) is is_learnable


def test_large_logit_does_not_overflow(jit):
    logits = [Value(800.0), Value(0.0)]
    recorder = GradientRecorder(logits, lr=0)
    history = nn.fit(lambda _: logits, [0], [1], loss=nn.cross_entropy, optimizer=recorder, epochs=1, jit=jit)
    assert (history.loss, recorder.state) == ([800.0], [[1.0, -1.0]])


def test_hidden_layer_of_width_one_supports_two_outputs(jit):
    model, xs = nn.MLP(3, [1, 2], "tanh", seed=0), [[1, 2, 3]] * 20
    assert math.isfinite(nn.fit(model, xs, [[0, 1]] * 20, epochs=1, jit=jit).loss[0])
    assert np.shape(nn.predict(model, xs, jit=jit)) == (20, 2)
