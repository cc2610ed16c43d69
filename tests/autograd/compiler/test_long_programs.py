"""Long programs are partitioned into outlined functions. Floats and conditions must cross their boundaries intact."""

import random

import numpy as np
import pytest

import autograd as ag
from autograd import Value, jit, value_and_grad, vmap, where
from autograd.pytree import as_floats

# Each keeps values between -1 and 1 and rounds identically in every mode, so results must be bitwise equal.
OPERATIONS = [
    lambda a, b, c: (a + b) / 2,
    lambda a, b, c: (a - b * c) / 2,
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: ag.sqrt(abs(a) / 2 + 0.25) - 0.6,
    lambda a, b, c: ag.maximum(a, -b),
    lambda a, b, c: where(a > 0, b, c),
    lambda a, b, c: where((a > 0) & (b > 0) | (c > 0), a, 0.25),
    lambda a, b, c: (a > 0) * b,
    lambda a, b, c: ag.take([a, b, c], (a > 0) * 1 - (b > 0)),
]


def make_random_program(size, seed):
    """Return a function of a broadcast pair and a row. It captures a Value, and its operands have long live ranges."""
    rng, captured = random.Random(seed), Value(0.3)
    instructions = [
        (
            rng.choice(OPERATIONS),
            [rng.randrange(n), n - 1, rng.randrange(n)] if n > size // 3 else rng.choices([0, 1, 2, n - 1], k=3),
        )
        for n in range(4, 4 + size)
    ]

    def f(shared, row):
        nodes = [*shared, captured.detach(), -0.7]
        for i, (operation, operands) in enumerate(instructions):  # the first third is uniform across rows
            a, b, c = (nodes[j] for j in operands)
            nodes.append(operation(a, b, row[i % 3] if i > size // 3 and i % 4 == 0 else c))
        return nodes[:: size // 20] + nodes[-5:]

    return f


@pytest.mark.parametrize(("size", "seed"), [(60, 0), (200, 1), (400, 2), (1800, 3)])
def test_random_programs(size, seed):
    f, rng = make_random_program(size, seed), np.random.default_rng(seed)
    compiled, mapped, summed = jit(f), vmap(f, (None, 0)), vmap(f, (None, 0), "sum")
    for row_count in (35, 3):
        shared, rows = rng.uniform(-1, 1, 2).tolist(), rng.uniform(-1, 1, (row_count, 3)).tolist()
        expected = as_floats([f(shared, row) for row in rows])
        assert [compiled(shared, row) for row in rows] == mapped(shared, rows) == expected
        np.testing.assert_allclose(summed(shared, rows), np.sum(expected, axis=0), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(("size", "seed"), [(60, 4), (200, 5)])
def test_gradients_of_random_programs(size, seed):
    program, rng = make_random_program(size, seed), np.random.default_rng(seed)

    def f(shared, row):
        value, (shared_gradient, row_gradient) = value_and_grad(lambda *args: ag.total(program(*args)), (0, 1))(
            shared, row
        )
        return [value, *shared_gradient, *row_gradient]

    shared, rows = rng.uniform(-1, 1, 2).tolist(), rng.uniform(-1, 1, (35, 3)).tolist()
    expected, compiled = np.array(as_floats([f(shared, row) for row in rows])), jit(f)
    np.testing.assert_allclose([compiled(shared, row) for row in rows], expected, atol=1e-12)
    np.testing.assert_allclose(vmap(f, (None, 0), "mean")(shared, rows), expected.mean(axis=0), atol=1e-12)


def make_loop_program(iteration_count, seed):
    """Return a loop whose iterations differ in their constants and operands. Two also swap their operand order."""
    rng = random.Random(seed)
    body = [(rng.choice(OPERATIONS), rng.sample(range(-5, 0), 3)) for _ in range(rng.choice([1, 3, 12]))]
    swapped_iterations, constants = (
        rng.sample(range(iteration_count), 2),
        [rng.uniform(-1, 1) for _ in range(rng.choice([1, iteration_count]))],
    )

    def f(shared, row):
        nodes, results = [*shared, *row], []
        for i in range(iteration_count):
            for operation, operands in body:
                a, b, c = (nodes[j] for j in operands)
                nodes.append(operation(b, a, c) if i in swapped_iterations else operation(a, b, c))
            nodes.append((nodes[-1] + constants[i % len(constants)] - nodes[i // 2] * row[i % 3]) / 3)
            results += nodes[-1:] if i % 7 == 0 else []
        return results + nodes[-3:]

    return f


@pytest.mark.parametrize(("iteration_count", "seed"), [(150, 0), (150, 1), (150, 2), (900, 3)])
def test_loops_with_nonidentical_iterations(iteration_count, seed):
    f, rng = make_loop_program(iteration_count, seed), np.random.default_rng(seed)
    shared, rows = rng.uniform(-1, 1, 2).tolist(), rng.uniform(-1, 1, (5, 3)).tolist()
    compiled = jit(f)
    assert (
        [compiled(shared, row) for row in rows] == vmap(f, (None, 0))(shared, rows) == [f(shared, row) for row in rows]
    )


@pytest.mark.parametrize("width", [1, 3, 9, 33, 1000])
def test_wide_rows_and_long_sums(width):
    def f(row):
        return [ag.total(row), ag.dot(row, row[::-1]), sum(row), *row[::-1]]

    rows = np.random.default_rng(width).integers(-9, 9, (35, width)).tolist()
    assert vmap(f)(rows) == list(map(jit(f), rows)) == list(map(f, rows))
