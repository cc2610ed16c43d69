"""Tests an analytic derivative against finite differences, with an adaptive step size.

A large step suffers truncation error, and a small step rounding error. Steps are therefore STEP_RATIO ** level, for
integer levels that span all floats, and every estimate has an error bound that covers both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from math import ceil, inf, isfinite, log, sqrt, ulp
from sys import float_info

TOLERANCE = 1e-6  # a smaller relative difference is never a mismatch
RESOLUTION = 1e-4  # a smaller relative error bound cannot hide a mismatch of 0.1%
KINK_RADIUS = 4e-6  # relative to the input; a kink within it makes the check inconclusive
SAFETY_FACTOR = 10  # a mismatch must exceed its error bound by this factor
STEP_RATIO = sqrt(4.4)  # irrational, so that no period divides every step
MAX_LEVEL = int(log(float_info.max, STEP_RATIO)) - 1


class Status(Enum):
    MATCH = "agrees"
    NEAR_ZERO = "agrees, but is too close to 0 for a relative test"
    MISMATCH = "is wrong"
    NONSMOOTH = "is near a kink, a discontinuity or a domain boundary, or varies too fast"
    ROUNDOFF = "is dominated by rounding error"


@dataclass(frozen=True)
class Estimate:
    """A numeric derivative, from the steps at `level` and the three levels below it."""

    level: int
    derivative: float
    error: float
    max_secant: float  # the largest absolute difference quotient, which gives a scale where the derivative is 0
    truncation_ratio: float  # truncation error over rounding error; if it is large, smaller steps should do better


@dataclass
class DerivativeTest:
    """Tests the analytic derivative of one output with respect to one input, at `x`."""

    x: float
    analytic: float
    f: Callable[[float], float]
    analytic_at: Callable[[float], float]
    rounding_error: float  # of f(x)
    max_term: float  # of the terms that sum to `analytic`, which loses digits if they cancel
    max_derivative: float  # over all outputs and inputs
    quantization: float  # a smaller change in f may be rounded away inside a primitive

    def __post_init__(self) -> None:
        self.get_estimate = cache(self._compute_estimate)
        self.min_level = ceil(log(4 * ulp(self.x), STEP_RATIO)) + 3
        # The length scale of f is usually that of x, or 1.
        self.initial_levels = [self.get_level(scale / 4) for scale in (abs(self.x) or 1.0, 1.0)]

    def run(self) -> tuple[Status, Estimate]:
        estimates: list[Estimate] = []
        for initial_level in dict.fromkeys(self.initial_levels):
            for estimate in self.search_levels(initial_level):
                estimates.append(estimate)
                if self.is_match(estimate) and estimate.error < TOLERANCE * abs(self.analytic):
                    return self.classify_match(estimate), estimate
        estimates.sort(key=lambda estimate: estimate.error)
        if mismatches := list(filter(self.is_mismatch, estimates)):
            confirmed = (e for e in mismatches if not self.has_conflicting_match(e, estimates))
            return next(((Status.MISMATCH, e) for e in confirmed), (Status.NONSMOOTH, mismatches[0]))
        best = next(filter(self.is_match, estimates), estimates[0])
        return self.classify_match(best) if self.is_match(best) else Status.NONSMOOTH, best

    def search_levels(self, start: int) -> Iterator[Estimate]:
        """Find the level where truncation and rounding error balance, by exponential search and then bisection."""
        limit = max(self.initial_levels) if start < max(self.initial_levels) else MAX_LEVEL + 1
        low, high, level, highest, stride, low_error = self.min_level - 1, limit, start, start, 1, inf
        while low < level < high:
            yield (estimate := self.get_estimate(level))
            if self.is_mismatch(estimate):
                return
            if self.analytic == 0 and self.is_match(estimate) and self.is_precise(estimate):
                return
            deviates = not self.get_discrepancy(estimate) < SAFETY_FACTOR * estimate.error
            if estimate.truncation_ratio > 4 or deviates or estimate.error > 0.9 * low_error:
                high, level = level, max(level - stride, (low + level) // 2)
            else:
                low, low_error, level = level, estimate.error, min(level + stride, (level + high) // 2)
            highest, stride = max(highest, level), 2 * stride
        # Rounding inside a primitive looks like truncation error, and then the optimal level is higher.
        yield from map(self.get_estimate, range(high, min(high + 48, 2 * highest - start, limit), 3))

    def classify_match(self, estimate: Estimate) -> Status:
        """Return how conclusive an `estimate` is that matches the analytic derivative."""
        if self.is_near_kink(estimate):
            return Status.NONSMOOTH
        if estimate.error < RESOLUTION * abs(self.analytic):
            # Large steps average out a high-frequency term that the analytic derivative may have omitted.
            fine_level = self.get_level(SAFETY_FACTOR * self.rounding_error / RESOLUTION / abs(self.analytic)) + 3
            has_fine_mismatch = fine_level < estimate.level and self.is_mismatch(self.get_estimate(fine_level))
            return Status.NONSMOOTH if has_fine_mismatch else Status.MATCH
        if self.is_precise(estimate):
            return Status.NEAR_ZERO
        initial_estimates = map(self.get_estimate, self.initial_levels)
        if any(e.truncation_ratio > 1000 and e.error < 10 * estimate.error for e in initial_estimates):
            return Status.NONSMOOTH  # smaller steps did not reduce the truncation error, which indicates a kink
        return Status.NEAR_ZERO if estimate.error < TOLERANCE * self.max_derivative else Status.ROUNDOFF

    def get_level(self, step: float) -> int:
        return max(round(log(min(max(step, ulp(0)), STEP_RATIO**MAX_LEVEL), STEP_RATIO)), self.min_level)

    def get_steps(self, level: int) -> list[float]:
        """Return four decreasing steps, rounded so that adding them to x is exact."""
        return [abs(self.x) + STEP_RATIO ** (level - i) - abs(self.x) for i in range(4)]

    def _compute_estimate(self, level: int) -> Estimate:
        steps, y = self.get_steps(level), self.f(self.x)
        right = [(self.f(self.x + h) - y) / h for h in steps]
        left = [(y - self.f(self.x - h)) / h for h in steps]
        derivative, truncation = _extrapolate_two_sided(steps, right, left)
        max_secant = max((abs(secant) for secant in right + left if isfinite(secant)), default=inf)
        rounding = self.rounding_error / steps[-1] + 8 * ulp(max(0.0, self.max_term - abs(self.analytic)))
        if max_secant == 0:  # the predicted change may have been rounded away
            rounding += min(self.quantization / steps[-1], abs(self.analytic))
        truncation += 8 * ulp(max_secant)
        error = 4 * (truncation + rounding)
        return Estimate(level, derivative, error if isfinite(error) else inf, max_secant, truncation / rounding)

    def get_discrepancy(self, estimate: Estimate) -> float:
        """Return by how much the difference from the analytic derivative exceeds TOLERANCE."""
        return abs(estimate.derivative - self.analytic) - TOLERANCE * abs(self.analytic)

    def is_match(self, estimate: Estimate) -> bool:
        # Steps far above the length scale of f average out any oscillation, and would match any small derivative.
        is_too_coarse = (
            estimate.level > max(self.initial_levels) and estimate.truncation_ratio > 4 and not _has_converged(estimate)
        )
        return self.get_discrepancy(estimate) <= estimate.error < inf and not is_too_coarse

    def is_precise(self, estimate: Estimate) -> bool:
        """Whether the error bound is negligible relative to nearby secants, or those and `analytic` are all 0."""
        scale = max(estimate.max_secant, self.max_term)
        if 0 < abs(self.analytic) < inf:
            return estimate.error < TOLERANCE * scale < inf
        return estimate.error < TOLERANCE * max(scale, self.max_initial_secant) < inf or self.max_initial_secant == 0

    @cached_property
    def max_initial_secant(self) -> float:
        estimates = map(self.get_estimate, self.initial_levels)
        return max((e.max_secant for e in estimates if e.max_secant < inf), default=ulp(0))

    def is_mismatch(self, estimate: Estimate) -> bool:
        """Whether `estimate` contradicts the analytic derivative. The level below must too, to rule out noise."""
        levels = (estimate.level, estimate.level - 1)
        return estimate.level > self.min_level and all(self._contradicts(self.get_estimate(level)) for level in levels)

    def _contradicts(self, estimate: Estimate) -> bool:
        if not isfinite(self.analytic):  # extreme steps can miss the kink or domain boundary that explains it
            is_moderate = min(self.initial_levels) - 8 <= estimate.level <= 0
            return is_moderate and self.is_precise(estimate) and _has_converged(estimate)
        discrepancy = self.get_discrepancy(estimate)
        if not (SAFETY_FACTOR * estimate.error < discrepancy and _has_converged(estimate)) or self.is_aliased(estimate):
            return False
        # A feature of f can be too small to affect its values, but it affects the analytic derivatives around x.
        steps = self.get_steps(estimate.level)
        right, left = ([self.analytic_at(self.x + sign * h) for h in steps] for sign in (1, -1))
        limit, truncation = _extrapolate_two_sided(steps, right, left)
        return SAFETY_FACTOR**2 * (abs(limit - self.analytic) + truncation) < discrepancy

    def is_aliased(self, estimate: Estimate) -> bool:
        """Whether f may oscillate faster than the float spacing at x, and so be sampled as a lower frequency."""
        step, spacing = STEP_RATIO**estimate.level, ulp(self.x)
        return step < 1e6 * spacing and estimate.max_secant * step < abs(self.analytic) * spacing

    def has_conflicting_match(self, mismatch: Estimate, estimates: list[Estimate]) -> bool:
        """Whether other levels match the analytic derivative, as they do for a finely quantized function."""
        levels = range(max(mismatch.level - 34, self.min_level), min(mismatch.level + 12, MAX_LEVEL), 2)
        return any(
            self.is_match(e)
            and abs(e.derivative - mismatch.derivative) > 2 * e.error
            and (self.analytic != 0 or _has_converged(e))
            for e in [*map(self.get_estimate, levels), *(e for e in estimates if e.level > mismatch.level)]
        )

    def is_near_kink(self, estimate: Estimate) -> bool:
        """Whether just one of the one-sided differences deviates, beyond the steps used but within KINK_RADIUS."""
        radius = KINK_RADIUS * abs(self.x)

        def is_asymmetric(h: float) -> bool:
            right, left = (abs((self.f(self.x + t) - self.f(self.x)) / t - self.analytic) for t in (h, -h))
            return not isfinite(right + left) or max(right, left) > 100 * min(right, left) + estimate.error

        return STEP_RATIO**estimate.level < radius and is_asymmetric(radius) and is_asymmetric(STEP_RATIO * radius)


def _has_converged(estimate: Estimate) -> bool:
    """Whether `estimate` has three significant digits, or the function is locally constant."""
    return estimate.error < (1e-3 * estimate.max_secant or inf)


def _extrapolate_two_sided(
    steps: Sequence[float], right: Sequence[float], left: Sequence[float]
) -> tuple[float, float]:
    """Return the common limit of `right` and `left` at step 0, and its truncation error."""
    mean, mean_error = _extrapolate(steps, [r / 2 + s / 2 for r, s in zip(right, left)])
    # The sides differ in proportion to the step, except across a kink, which their mean alone would hide.
    _, asymmetry_error = _extrapolate(steps, [(r - s) * (steps[-1] / h) for r, s, h in zip(right, left, steps)])
    return mean, mean_error + asymmetry_error


def _extrapolate(steps: Sequence[float], values: list[float]) -> tuple[float, float]:
    """Return the Richardson extrapolation of a series in even powers of the step, and its last correction."""
    for order in range(1, len(steps)):
        previous = values[0]
        pairs = zip(values, values[1:], steps, steps[order:])
        values = [fine + (fine - coarse) / ((large / small) ** 2 - 1) for coarse, fine, large, small in pairs]
    return values[0], abs(values[0] - previous)
