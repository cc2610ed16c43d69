"""Gradient checks over whole domains, with Hypothesis to choose the points and shrink a failure."""

from __future__ import annotations

from collections.abc import Sequence
from math import isclose
from typing import Any

import autograd
from autograd.checks.finite_differences import TOLERANCE
from autograd.checks.gradcheck import GradientError, Report, compare_derivatives, compute_derivatives
from autograd.engine.conversion import is_real
from autograd.engine.value import as_value
from autograd.pytree import flatten, unflatten
from autograd.transforms.signature import Function

MIN_CONCLUSIVE_FRACTION = 0.2  # low because Hypothesis favours zeros and ties, where kinks are


def check_gradients(f: Function, *domains: Any, order: int = 1, jit: bool = False, settings: Any = None) -> None:
    """Run `gradcheck` on `f` at many points, and raise GradientError for the simplest one that fails.

    Each argument's domain is a (low, high) pair or a Hypothesis strategy. With `jit`, the compiled derivatives
    must agree too. `settings` is a `hypothesis.settings`; without it, every run uses the same points.

    >>> check_gradients(lambda x, y: x / y, (-1, 1), (1, 2))
    """
    __tracebackhide__ = True
    try:
        import hypothesis
    except ImportError as error:
        raise ImportError(
            'check_gradients needs Hypothesis. Install it with pip install ".[check]" in the valuegrad directory.'
        ) from error

    compiled = autograd.jit(lambda *args: _compute_all_derivatives(f, args, order), detach=True) if jit else None
    reports: list[Report] = []
    settings = settings or hypothesis.settings(derandomize=True, database=None)

    @hypothesis.settings(
        settings,
        phases=set(settings.phases) - {hypothesis.Phase.explain},  # it would report lines of gradcheck itself
        deadline=None,  # the first compiled call is slow, as is the step search near a kink
        report_multiple_bugs=False,
    )
    @hypothesis.given(hypothesis.strategies.tuples(*map(_make_strategy, domains)))
    def check_point(args: tuple[Any, ...]) -> None:
        reports.append(compare_derivatives(f, args, order))
        if compiled:
            _check_compiled_derivatives(reports[-1], compiled(*args), args)

    check_point()
    inconclusive = [report for report in reports if not report]
    if (conclusive_count := len(reports) - len(inconclusive)) < MIN_CONCLUSIVE_FRACTION * len(reports):
        raise GradientError(
            f"Only {conclusive_count} of {len(reports)} points were conclusive. "
            f"Choose domains where f is finite and smooth. At one inconclusive point:\n{inconclusive[-1]}"
        )


def _make_strategy(domain: Any) -> Any:
    from hypothesis import strategies

    if isinstance(domain, strategies.SearchStrategy):
        return domain
    if not (isinstance(domain, (tuple, list)) and len(domain) == 2 and all(map(is_real, domain))):
        raise TypeError(f"Each domain must be a (low, high) pair or a Hypothesis strategy, but one is {domain!r:.60}.")
    low, high = map(float, domain)
    if not low <= high:
        raise ValueError(f"A domain is (low, high), in that order, but one is {domain!r}.")
    return strategies.floats(low, high, allow_infinity=False)


def _compute_all_derivatives(f: Function, args: Sequence[Any], order: int) -> list[Any]:
    """Return the derivatives up to `order`, ordered like a Report's comparisons."""
    leaves, treedef = flatten(args)
    inputs = list(map(as_value, leaves))
    result = f(*unflatten(treedef, iter(inputs)))
    return [derivative for k in range(1, order + 1) for derivative in compute_derivatives(result, inputs, k)]


def _check_compiled_derivatives(report: Report, derivatives: Sequence[float], args: Sequence[Any]) -> None:
    for comparison, derivative in zip(report.comparisons, derivatives, strict=True):
        is_close = isclose(derivative, comparison.analytic, rel_tol=TOLERANCE, abs_tol=comparison.error)
        if comparison.conclusive and not is_close:
            raise GradientError(
                f"At the arguments {args}, {comparison.name} is wrong under jit: "
                f"compiled code gives {derivative:.10g}, {comparison.format_values()}."
            )
