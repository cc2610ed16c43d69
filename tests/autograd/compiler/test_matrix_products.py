"""Programs that exercise matrix-product matching and memory allocation. The eager engine is the reference."""

import math
import random

import numpy as np
import pytest

from autograd import dot, grad, jacobian, jit, relu, sin, tanh, total, value_and_grad, vmap, where
from autograd.pytree import flatten

SIZES = [1, 2, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 19]
ROW_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 97]


def get_leaves(tree):
    return flatten(tree)[0]


def assert_close(actual, expected):
    actual, expected = np.array(get_leaves(actual)), np.array(get_leaves(expected))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * scale)


def sample_array(rng, *shape):
    return [sample_array(rng, *shape[1:]) for _ in range(shape[0])] if shape else rng.uniform(-1, 1)


SUMMATION_FORMS = {
    "dot": dot,
    "swapped": lambda ws, xs: dot(xs, ws),
    "sum": lambda ws, xs: sum(w * x for w, x in zip(ws, xs)),
    "sum from a term": lambda ws, xs: sum((x * w for w, x in zip(ws, xs)), xs[0]),
    "total": lambda ws, xs: total(w * x for w, x in zip(ws, xs)),
    "halves": lambda ws, xs: dot(ws[::2], xs[::2]) + dot(ws[1::2], xs[1::2]),
    "bias inside": lambda ws, xs: dot([*ws, ws[0]], [*xs, 1.0]),
}
ACTIVATIONS = {
    "tanh": tanh,
    "relu": relu,
    "none": lambda x: x,
    "mask": lambda x: where(x > 0.1, sin(x), 0.25 * x),
}
WEIGHT_PATTERNS = [
    *["plain", "transposed", "reversed", "strided", "tied", "tied and transposed", "repeated rows", "sliding"],
    *["constant", "partly constant", "computed", "masked", "shuffled", "varying", "partly varying"],
]
INPUT_PATTERNS = ["plain", "plain", "skip", "partly shared", "only shared", "repeated", "reversed"]


class Network:
    """A random function of parameters p and a row x. Each layer has its own weight and input pattern."""

    def __init__(self, seed, weights=None, summation_form=None):
        rng = self.rng = random.Random(seed)
        self.size, self.width = 0, rng.choice(SIZES[3:])
        self.layers, self.description = [], []
        width = self.width
        for _ in range(rng.choice([1, 2, 2, 3])):
            names = (
                weights or rng.choice(WEIGHT_PATTERNS),
                rng.choice(INPUT_PATTERNS),
                summation_form or rng.choice(list(SUMMATION_FORMS)),
            )
            height, activation = rng.choice(SIZES[5:] if weights else SIZES), rng.choice(list(ACTIVATIONS))
            inputs, width = self.make_inputs(names[1], width)
            self.layers.append(
                (self.make_weights(names[0], height, width), inputs, SUMMATION_FORMS[names[2]], ACTIVATIONS[activation])
            )
            self.description.append((height, width, *names, activation))
            width = height
        self.parameters = sample_array(rng, self.size)

    def reserve_parameters(self, count, tied=False):
        start = 0 if tied else self.size
        self.size = max(self.size, start + count)
        return start

    def make_inputs(self, name, width):
        start = self.reserve_parameters(width if "shared" in name else 0)
        return {
            "plain": (lambda p, x, h: h, width),
            "skip": (lambda p, x, h: h + x, width + self.width),
            "partly shared": (lambda p, x, h: h + p[start : start + width], 2 * width),
            "only shared": (lambda p, x, h: p[start : start + width], width),
            "repeated": (lambda p, x, h: h + h[:1], width + 1),
            "reversed": (lambda p, x, h: h[::-1], width),
        }[name]

    def make_weights(self, name, height, width):
        count = height * width
        start = self.reserve_parameters(2 * count if name == "strided" else count, tied="tied" in name)
        order, constants = self.rng.sample(range(count), count), sample_array(self.rng, count)

        def get_weight(p, x, i, j):
            k = i * width + j
            match name:
                case "transposed" | "tied and transposed":
                    k = j * height + i
                case "reversed":
                    k = count - 1 - k
                case "strided":
                    k = 2 * k
                case "repeated rows":
                    k = i % 2 * width + j
                case "sliding":
                    k = i + j
                case "shuffled":
                    k = order[k]
                case "constant":
                    return constants[k]
                case "partly constant" if order[k] % 3 == 0:
                    return [0.0, 1.0, -1.0, constants[k]][k % 4]
                case "computed":
                    return 0.5 * p[start + k] * p[0]
                case "masked":
                    return where(p[start + k] > 0, p[start + k], 0.0)
                case "varying":
                    return p[start + k] * x[k % len(x)]
                case "partly varying" if order[k] % 5 == 0:
                    return x[k % len(x)]
            return p[start + k]

        return lambda p, x: [[get_weight(p, x, i, j) for j in range(width)] for i in range(height)]

    def forward(self, p, x):
        h = x
        for weights, inputs, sum_products, activation in self.layers:
            layer_inputs = inputs(p, x, h)
            h = [activation(sum_products(row, layer_inputs) + p[i % len(p)]) for i, row in enumerate(weights(p, x))]
        return h

    def loss(self, p, x):
        h = self.forward(p, x)
        return dot(h, h) + h[0] * x[0]


def assert_compiled_matches_eager(network):
    print(network.description)
    rng, p = network.rng, network.parameters
    value_and_gradients = value_and_grad(network.loss, argnums=(0, 1))
    distinct_rows = sample_array(rng, 3, network.width)
    row_indices = [rng.randrange(3) for _ in range(rng.choice(ROW_COUNTS))]
    rows = [distinct_rows[i] for i in row_indices]
    expected = np.array([get_leaves(value_and_gradients(p, x)) for x in distinct_rows])

    assert_close(jit(value_and_gradients)(p, distinct_rows[0]), expected[0].tolist())
    assert_close(vmap(value_and_gradients, (None, 0), "sum")(p, rows), expected[row_indices].sum(axis=0).tolist())
    outputs = [network.forward(p, x) for x in distinct_rows]
    assert_close(vmap(network.forward, (None, 0))(p, rows), [outputs[i] for i in row_indices])


@pytest.mark.parametrize("weights", WEIGHT_PATTERNS)
def test_each_weight_pattern(weights):
    assert_compiled_matches_eager(Network(weights, weights=weights, summation_form="dot"))


@pytest.mark.parametrize("summation_form", SUMMATION_FORMS)
def test_each_summation_form(summation_form):
    assert_compiled_matches_eager(Network(summation_form, weights="plain", summation_form=summation_form))


@pytest.mark.parametrize("seed", range(12))
def test_random_combinations(seed):
    assert_compiled_matches_eager(Network(seed))


def layer(w, x):
    return [tanh(dot(row, x)) for row in w]


def two_layers(ws, x):
    y = layer(ws[1], layer(ws[0], x))
    return dot(y, y)


@pytest.fixture(scope="module")
def weights():
    rng = random.Random(0)
    return [sample_array(rng, 11, 9), sample_array(rng, 7, 11)]


@pytest.fixture(scope="module")
def summed():
    return vmap(value_and_grad(two_layers), (None, 0), "sum")


@pytest.fixture(scope="module")
def per_row():
    return vmap(value_and_grad(two_layers, argnums=1), (None, 0))


def test_every_row_count_up_to_three_blocks(weights, summed, per_row):
    rows = sample_array(random.Random(1), 98, 9)
    cumulative_sums = np.cumsum([get_leaves(value_and_grad(two_layers)(weights, x)) for x in rows], axis=0)
    all_results = per_row(weights, rows)
    assert_close(all_results, [value_and_grad(two_layers, argnums=1)(weights, x) for x in rows])
    for count in range(98, 0, -1):  # descending, so that the buffers hold stale rows from the previous call
        assert_close(summed(weights, rows[:count]), cumulative_sums[count - 1].tolist())
        assert per_row(weights, rows[-count:]) == all_results[-count:]  # bitwise equal in any lane


@pytest.mark.parametrize("nonfinite", [math.nan, math.inf, -math.inf])
def test_a_nonfinite_row_does_not_affect_other_rows(weights, per_row, nonfinite):
    rows = sample_array(random.Random(2), 35, 9)
    baseline = per_row(weights, rows)
    for index in (0, 7, 8, 31, 32, 34):
        row = [nonfinite, -nonfinite, *rows[index][2:]]
        results = per_row(weights, [*rows[:index], row, *rows[index + 1 :]])
        assert_close(results.pop(index), value_and_grad(two_layers, argnums=1)(weights, row))
        assert results == baseline[:index] + baseline[index + 1 :]


@pytest.mark.parametrize("nonfinite", [math.nan, math.inf])
def test_a_nonfinite_call_leaves_no_stale_state(weights, summed, nonfinite):
    rows = sample_array(random.Random(3), 41, 9)
    for count in (1, 3, 9, 17, 31, 33, 41):
        baseline = summed(weights, rows[:count])
        assert math.isnan(summed(weights, [[nonfinite] * 9] * 64)[0])
        assert summed(weights, rows[:count]) == baseline


@pytest.mark.parametrize("count", [1, 3, 9, 33])
def test_padding_is_not_summed_where_a_row_of_zeros_would_give_nan(weights, count):
    def f(w, x):
        y = layer(w, [a / x[0] for a in x])
        return dot(y, y) / x[1]

    rows = sample_array(random.Random(4), count, 9)
    expected = np.sum([get_leaves(value_and_grad(f)(weights[0], x)) for x in rows], axis=0)
    assert_close(vmap(value_and_grad(f), (None, 0), "sum")(weights[0], rows), expected.tolist())


def test_where_keeps_the_nan_of_masked_rows_out_of_a_summed_gradient(weights):
    def masked(ws, x, keep):
        return where(keep, two_layers(ws, x), 0.0)

    rows = sample_array(random.Random(5), 37, 9)
    keep = [i % 3 > 0 for i in range(37)]
    expected = np.sum([get_leaves(value_and_grad(two_layers)(weights, x)) for x, k in zip(rows, keep) if k], axis=0)
    rows = [x if k else [math.nan] * 9 for x, k in zip(rows, keep)]
    assert_close(vmap(value_and_grad(masked), (None, 0, 0), "sum")(weights, rows, keep), expected.tolist())


def test_a_nonfinite_weight_affects_only_its_own_output(weights):
    w = [list(row) for row in weights[0]]
    w[3][8], w[10][0] = math.nan, math.inf
    rows = sample_array(random.Random(6), 5, 9)
    expected = [layer(w, x) for x in rows]
    assert_close(vmap(layer, (None, 0))(w, rows), expected)
    assert_close(jit(layer)(w, rows[0]), expected[0])


def test_a_constant_zero_times_inf_is_still_nan():
    def f(x):
        return [dot([float(i == j) * 2 for j in range(8)], x) for i in range(8)]

    row = [math.inf] + [1.0] * 7
    assert_close([jit(f)(row), vmap(f)([row])], [f(row)] * 2)


@pytest.mark.parametrize(("height", "depth", "width"), [(7, 9, 5), (8, 8, 8), (1, 60, 1), (17, 5, 3)])
def test_a_product_of_two_matrices_and_its_gradient(height, depth, width):
    def f(a, b):
        return total(sin(dot(row, column)) for row in a for column in zip(*b))

    rng, value_and_gradients = random.Random(7), value_and_grad(f, (0, 1))
    a, b = sample_array(rng, height, depth), sample_array(rng, depth, width)
    expected = value_and_gradients(a, b)
    assert_close(jit(value_and_gradients)(a, b), expected)
    assert_close(vmap(value_and_gradients, (None, 0), "mean")(a, [b] * 3), expected)
    assert_close(vmap(value_and_gradients, (0, None))([a] * 3, b), [expected] * 3)
    assert_close(vmap(value_and_gradients, 0, "mean")([a] * 3, [b] * 3), expected)


def test_a_recurrent_layer_accumulates_gradients_over_all_steps():
    def f(w, x):
        for _ in range(6):
            x = layer(w, x)
        return total(x)

    rng = random.Random(8)
    w, rows = sample_array(rng, 9, 9), sample_array(rng, 35, 9)
    assert_close(vmap(grad(f), (None, 0), "mean")(w, rows), np.mean([grad(f)(w, x) for x in rows], axis=0).tolist())


def test_second_derivatives_through_layers(weights):
    def squared_gradient_norm(ws, x):
        gradient = grad(two_layers, argnums=1)(ws, x)
        return dot(gradient, gradient)

    rows = sample_array(random.Random(9), 3, 9)
    expected = np.sum([get_leaves(grad(squared_gradient_norm)(weights, x)) for x in rows], axis=0)
    assert_close(vmap(grad(squared_gradient_norm), (None, 0), "sum")(weights, rows), expected.tolist())
    compute_jacobian = jacobian(lambda x: layer(weights[1], layer(weights[0], x)))
    assert_close(vmap(compute_jacobian)(rows), [compute_jacobian(x) for x in rows])


@pytest.mark.parametrize("layout", ["rows", "columns", "backwards", "twice", "interleaved", "shuffled"])
def test_summed_outer_products_in_any_layout(layout):
    def f(a, b):
        grid = [x * y for x in a for y in b]
        return {
            "rows": grid,
            "columns": [x * y for y in b for x in a],
            "backwards": grid[::-1],
            "twice": grid + grid,
            "interleaved": [(product, 1.0) for product in grid],
            "shuffled": random.Random(0).sample(grid, len(grid)),
        }[layout]

    rng = random.Random(10)
    left, right = sample_array(rng, 37, 9), sample_array(rng, 37, 11)
    expected = np.sum([get_leaves(f(a, b)) for a, b in zip(left, right)], axis=0)
    assert_close(vmap(f, reduce="sum")(left, right), expected.tolist())
    for axes, arguments in ((None, 0), (left[0], [right[0]] * 37)), ((0, None), ([left[0]] * 37, right[0])):
        assert_close(vmap(f, axes, "mean")(*arguments), f(left[0], right[0]))
