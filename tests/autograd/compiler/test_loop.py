"""Loop and shuffled, on which compiled training is built."""

from collections import Counter
from math import inf, nan

import numpy as np
import pytest

import autograd as ag
from autograd import Value
from autograd.compiler import Loop, PackedRows, shuffled
from autograd.pytree import LEAF
from autograd.table import Table


def pack_scalars(values):
    return PackedRows(LEAF, "d", len(values), np.array(values, float).tobytes(), [1.0])


def identity(result):
    return result


def make_summing_loop(values, batch_size, seed=None):
    """Return a loop that reports the sum of each batch."""
    loop = Loop([pack_scalars(values)], batch_size, seed)
    loop.sum_rows(identity, identity, into=[loop.report])
    return loop


def test_shuffled_is_a_permutation_that_depends_only_on_seed_and_pass():
    for count in (0, 1, 2, 100):
        assert sorted(shuffled(count, 3, 5)) == list(range(count))
    assert shuffled(30, 3, 5) == shuffled(30, 3, 5)
    assert len({tuple(shuffled(30, seed, pass_index)) for seed in range(10) for pass_index in range(10)}) == 100


@pytest.mark.parametrize("vary", [lambda n: (n, 0), lambda n: (0, n)], ids=["seed", "pass"])
def test_every_order_is_equally_likely(vary):
    counts = Counter(tuple(shuffled(4, *vary(n))) for n in range(4800))
    assert len(counts) == 24
    assert sum((count - 200) ** 2 / 200 for count in counts.values()) < 50  # chi-squared, at the 0.1% level


@pytest.mark.parametrize("seed", [None, 0, 7, -1, 2**64 - 1, 2**70 + 3])
@pytest.mark.parametrize(("rows", "batch_size"), [(1, 1), (7, 1), (7, 3), (7, 100), (50, 32), (50, 33)])
def test_each_step_sees_the_rows_that_shuffled_gives(rows, batch_size, seed):
    loop = make_summing_loop([2.0**row for row in range(rows)], batch_size, seed)
    assert loop.steps_per_pass == len(range(0, rows, batch_size))
    for pass_index in (0, 1, 10**12, 0):
        order = range(rows) if seed is None else shuffled(rows, seed, pass_index)
        for step, start in enumerate(range(0, rows, batch_size), pass_index * loop.steps_per_pass):
            batch = order[start : start + batch_size]
            assert loop.run(step, step + 1) == (step + 1, [sum(2.0**row for row in batch)])
            assert loop[loop.count] == [len(batch)]


def test_reports_are_summed_per_pass_from_any_step():
    loop = make_summing_loop([1.0, 2.0, 4.0, 8.0, 16.0], 2)
    assert loop.run(0, 6) == (6, [31, 31])
    assert loop.run(1, 7, so_far=100.0) == (7, [128, 31, 3])


@pytest.mark.parametrize("nonfinite", [nan, inf, -inf])
def test_a_run_ends_at_a_report_that_is_not_finite(nonfinite):
    assert make_summing_loop([1.0, 2.0, 4.0, nonfinite, 16.0], 2).run(0, 3) == (1, [3])


def test_gradient_descent_as_in_numpy():
    rng = np.random.default_rng(0)
    xs, ys, weights = rng.normal(size=(45, 7)), rng.normal(size=45), [Value(0.0) for _ in range(7)]
    loop = Loop([Table(xs, "xs").packed, pack_scalars(ys)], 20, seed=1)
    w, grad_sums, rate = loop.bind(weights), loop.array(7), loop.cell()
    loop.sum_rows(
        lambda x, y: (ag.dot(weights, x) - y) ** 2,
        lambda loss: [loss, ag.gradients(loss, weights)],
        into=[loop.report, grad_sums],
    )
    loop.each(lambda w, grad_sum, rate, count: w - rate * grad_sum / count, [w, grad_sums, rate, loop.count], into=[w])
    loop.once(lambda rate: 0.9 * rate, [rate], into=[rate])
    loop.read_values()
    loop[rate] = [0.1]
    _, losses = loop.run(0, 12)
    loop.write_values(w)

    expected, expected_losses, step_size = np.zeros(7), [0.0] * 4, 0.1
    for pass_index in range(4):
        for batch in np.split(shuffled(45, 1, pass_index), [20, 40]):
            errors = xs[batch] @ expected - ys[batch]
            expected_losses[pass_index] += errors @ errors
            expected -= step_size * 2 * errors @ xs[batch] / len(batch)
            step_size *= 0.9
    np.testing.assert_allclose([weight.data for weight in weights], expected, rtol=1e-12)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8, 9, 17])
def test_each_neither_sums_padding_nor_writes_past_its_array(size):
    loop = make_summing_loop([1.0], 1)
    before, elements, after, summed = loop.cell(), loop.array(size), loop.array(3), loop.cell()
    loop.each(lambda x: [8 / x, x / x], [elements], into=[elements, summed])
    loop[before], loop[elements], loop[after] = [5.0], [2.0] * size, [6.0] * 3
    loop.run(0, 3)
    assert (loop[before], loop[elements], loop[after], loop[summed]) == ([5], [4] * size, [6] * 3, [size])


def test_a_stage_reads_all_its_inputs_before_it_writes():
    loop = make_summing_loop([1.0], 1)
    a, b, c, xs, ys = loop.cell(), loop.cell(), loop.cell(), loop.array(5), loop.array(5)
    loop.once(lambda a, b, c: [b, a, a + b + c], [a, b, c], into=[a, b, c])
    loop.each(lambda x, y: [y, x], [xs, ys], into=[xs, ys])
    loop[a], loop[b], loop[xs], loop[ys] = [1.0], [2.0], [3.0] * 5, [4.0] * 5
    loop.run(0, 1)
    assert (loop[a], loop[b], loop[c], loop[xs], loop[ys]) == ([2], [1], [3], [4] * 5, [3] * 5)


def test_captured_values_are_read_on_request_and_a_checkpoint_restores_memory():
    step, loop = Value(2.0), make_summing_loop([1.0], 1)
    counter = loop.cell()
    loop.once(lambda n: n + step, [counter], into=[counter])
    loop.read_values()
    loop.run(0, 3)
    restore = loop.checkpoint([counter])
    step.data = 10.0
    loop.read_values()
    loop.run(0, 1)
    assert loop[counter] == [16]
    restore()
    assert loop[counter] == [6]


@pytest.mark.parametrize(("rows", "batch_size"), [([], 1), ([1.0], 0), ([1.0], -1)])
def test_a_loop_needs_rows(rows, batch_size):
    with pytest.raises(ValueError, match="at least one row"):
        make_summing_loop(rows, batch_size)


@pytest.mark.parametrize(("first", "stop"), [(0, 0), (2, 1), (-1, 1), (0, 2**63), (2**64, 2**64 + 1)])
def test_an_invalid_range_of_steps(first, stop):
    with pytest.raises(ValueError, match="cannot run"):
        make_summing_loop([1.0], 1).run(first, stop)


def test_sizes_are_checked_before_anything_runs():
    with pytest.raises(ValueError, match=r"equal row counts, but got \[2, 1\]"):
        Loop([pack_scalars([1, 2]), pack_scalars([1])], 1, None)
    loop = make_summing_loop([1.0], 1)
    three, four = loop.array(3), loop.array(4)
    with pytest.raises(ValueError, match="should return 3"):
        loop.sum_rows(identity, identity, into=[three])
    with pytest.raises(ValueError, match="one size"):
        loop.each(identity, [four], into=[three])
    with pytest.raises(ValueError, match="should return 1"):
        loop.each(lambda x: [x, x], [three], into=[three])
    loop.run(0, 1)
    with pytest.raises(RuntimeError, match="before using it"):
        loop.once(lambda: 1.0, [], into=[loop.report])


def test_a_stage_may_overwrite_a_value_that_it_captures():
    scale, xs = Value(2.0), [Value(3.0) for _ in range(9)]
    loop = make_summing_loop([1.0] * 40, 40)
    summed, shifted = loop.bind([scale]), loop.bind(xs)
    loop.sum_rows(lambda x: x * scale, identity, into=[summed])
    loop.each(lambda x: x - xs[0], [shifted], into=[shifted])
    loop.read_values()
    loop.run(0, 1)
    assert (loop[summed], loop[shifted]) == ([80], [0] * 9)


def test_work_is_done_when_no_thread_can_be_started(monkeypatch):
    def fail_to_start(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", fail_to_start)
    monkeypatch.setattr("autograd.compiler.threads._WORTH_SHARING", 1)
    loop = make_summing_loop([1.0], 1)
    xs = loop.array(32)
    loop.each(lambda x: x + 1, [xs], into=[xs])
    loop.run(0, 3)
    assert loop[xs] == [3] * 32
