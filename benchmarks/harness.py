"""Runs implementations in interleaved rounds, checks that they agree, and reports each one's best time."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import numpy as np

OURS = "valuegrad"
ROUNDS = 7
ROUND_SECONDS = 0.1


@dataclass
class Implementation:
    """`run` is timed. `result` returns the values to compare, if they differ from the return value of `run`."""

    run: Callable
    result: Callable | None = None
    is_self_timed: bool = False  # `run` returns the seconds to report
    tolerance: float = 1e-8
    rounds: int = ROUNDS


def measure_seconds(f):
    start_time = perf_counter()
    f()
    return perf_counter() - start_time


def compare_implementations(implementations):
    implementations = {
        name: item if isinstance(item, Implementation) else Implementation(item)
        for name, item in implementations.items()
    }
    _check_agreement(implementations)
    best = measure_best_seconds(implementations)
    ours = best.pop(OURS)
    comparisons = [
        f"{name} {format_duration(seconds)} ({format_ratio(seconds / ours)}×)" for name, seconds in best.items()
    ]
    return f"{format_duration(ours)} | {', '.join(comparisons)}"


def measure_best_seconds(implementations):
    gc.collect()
    gc.freeze()  # otherwise collections would traverse every imported library, penalizing whichever allocates most
    times = {name: [] for name in implementations}
    for round_index in range(ROUNDS):  # interleaved, so that transient machine load affects all equally
        for name, implementation in implementations.items():
            if round_index < implementation.rounds:
                times[name].append(
                    implementation.run()
                    if implementation.is_self_timed
                    else _measure_seconds_per_call(implementation.run)
                )
    gc.unfreeze()
    return {name: min(seconds) for name, seconds in times.items()}


def _check_agreement(implementations):
    results = {name: flatten_result((item.result or item.run)()) for name, item in implementations.items()}
    for name, result in results.items():
        tolerance = implementations[name].tolerance
        scale = np.abs(results[OURS]).max(initial=0)
        np.testing.assert_allclose(result, results[OURS], rtol=0, atol=tolerance * scale, err_msg=f"{name} disagrees")


def _measure_seconds_per_call(run):
    call_count = max(1, int(ROUND_SECONDS / measure_seconds(run)))
    gc.collect()
    start_time = perf_counter()
    for _ in range(call_count):
        run()
    gc.collect()  # charge each implementation for its own reference cycles
    return (perf_counter() - start_time) / call_count


def flatten_result(result):
    if isinstance(result, tuple):
        return np.concatenate([flatten_result(part) for part in result])
    return np.ravel(np.array(() if result is None else result, dtype=float))


def format_ratio(ratio):
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.3f}"


def format_duration(seconds):
    unit, scale = next(
        (unit, scale) for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= scale
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
