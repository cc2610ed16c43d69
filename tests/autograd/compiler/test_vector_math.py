"""The vectorized math functions that replace the C library's in vmap, against 40-digit arithmetic."""

import math
import sys
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest

import autograd as ag
from autograd import vmap

MAX_ULPS = {"exp": 1, "expm1": 2, "tanh": 3, "log": 1, "log1p": 2}  # as docs/compiling.md states
MAX_FLOAT, MIN_NORMAL = sys.float_info.max, sys.float_info.min


def add_adjacent_floats(points):
    return [y for x in points for y in (math.nextafter(x, -inf), x, math.nextafter(x, inf))]


def sample_points(name, count, seed=0):
    """Cover all magnitudes, the typical range, and the boundaries between formulas and between exponents."""
    rng = np.random.default_rng(seed)
    boundaries = [5e-324, MIN_NORMAL, 2.0**-1000, 1e-17, 2.0**-53, 2.0**-52, 0.5, 1.0, 2.0**53, MAX_FLOAT]
    if name.startswith("log"):
        boundaries += [math.sqrt(2) * 2.0**n - (name == "log1p") for n in (-1040, -2, -1, 0, 1, 1023)]
        magnitudes = [
            *2 ** rng.uniform(-1074, 1024, count),
            *(1 + 2 ** rng.uniform(-53, 0, count) * [1, -1][name > "log"]),
        ]
        magnitudes += [*(1 - 2 ** rng.uniform(-53, 0, count))]
    else:
        boundaries += [math.log(MAX_FLOAT), -math.log(MIN_NORMAL), 745.1332191019411, 19.0, 20.0, 40.0, 710.0, 746.0]
        boundaries += [math.log(2) * n / 4 for n in range(1, 12)]
        magnitudes = [*2 ** rng.uniform(-60, 5, count), *rng.uniform(0, 750, count)]
    points = [
        float(x)
        for magnitude in [*add_adjacent_floats(boundaries), *magnitudes, *rng.uniform(0, 2, count)]
        for x in (magnitude, -magnitude)
    ]
    return [x for x in points if {"log": 0, "log1p": -1}.get(name, -inf) < x < inf]


def compute_ulp_error(name, x, actual):
    with mp.workdps(40):
        exact = getattr(mp, name)(mp.mpf(x if name.startswith("log") else max(-1000, min(x, 1000))))
        nearest = float(exact)
        return 0.0 if actual == nearest else float(abs(actual - exact) / math.ulp(nearest))


@pytest.mark.parametrize("name", MAX_ULPS)
def test_accuracy_in_ulps(name):
    points = sample_points(name, 1000)
    for x, actual in zip(points, vmap(getattr(ag, name))(points), strict=True):
        assert compute_ulp_error(name, x, actual) <= MAX_ULPS[name], x


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", {0.0: 1.0, inf: inf, -inf: 0.0, 710.0: inf, -746.0: 0.0, -745.0: 5e-324}),
        ("expm1", {-0.0: -0.0, inf: inf, -inf: -1.0, 710.0: inf, -40.0: -1.0, -5e-324: -5e-324}),
        ("expm1", {0.0: 0.0}),
        ("tanh", {-0.0: -0.0, inf: 1.0, -inf: -1.0, 20.0: 1.0, -MAX_FLOAT: -1.0, 5e-324: 5e-324}),
        ("tanh", {0.0: 0.0}),
        ("log", {-0.0: -inf, 1.0: 0.0, inf: inf, -inf: nan, -5e-324: nan, -1.0: nan}),
        ("log1p", {-0.0: -0.0, -1.0: -inf, inf: inf, -inf: nan, -1 - 2**-52: nan, -5e-324: -5e-324}),
        ("log1p", {0.0: 0.0}),
    ],
)
def test_exact_results_for_special_values(name, expected):
    nans = np.array([0x7FF8 << 48, 0xFFF8 << 48, 0x7FF0 << 48 | 1, 2**64 - 1], dtype="u8").view("f8")
    f = vmap(getattr(ag, name))
    assert repr(f(list(expected))) == repr(list(expected.values()))
    assert np.isnan(f(nans)).all()
