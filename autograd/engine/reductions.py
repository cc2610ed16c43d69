"""Functions of whole sequences, and their entries in the operation table."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any

from autograd.engine.conversion import is_real
from autograd.engine.operations import BLOCKS, define, divide, exp, log1p, select_item, where
from autograd.engine.value import Number, Value, apply, as_number


def total(xs: Iterable[Number]) -> Any:
    """Return the sum of `xs`, as one node. The built-in `sum` creates a node per term."""
    terms = as_tuple(xs, "total")
    return apply(_total, terms) if terms else 0.0


def mean(xs: Iterable[Number]) -> Any:
    """Return the arithmetic mean of `xs`."""
    terms = _as_operands(xs, "mean")
    return total(terms) / len(terms)


def dot(xs: Iterable[Number], ys: Iterable[Number]) -> Any:
    """Return the sum of the products of `xs` and `ys`, as one node."""
    left, right = as_tuple(xs, "dot"), as_tuple(ys, "dot")
    if len(left) != len(right):
        raise ValueError(f"dot needs two sequences of one length, but got {len(left)} and {len(right)} numbers.")
    return apply(_dot, left + right) if left else 0.0


def logsumexp(xs: Iterable[Number]) -> Any:
    """Return log(sum(exp(x) for x in xs)), without overflow, as one node."""
    return apply(_logsumexp, _as_operands(xs, "logsumexp"))


def softmax(xs: Iterable[Number]) -> list[Any]:
    """Return probabilities in proportion to exp(x), for each x in `xs`."""
    _, weights, weight_sum = _exponentiate(_as_operands(xs, "softmax"))
    scale = divide(1.0, weight_sum)
    return [weight * scale for weight in weights]


def log_softmax(xs: Iterable[Number]) -> list[Any]:
    """Return the logarithms of softmax(xs), without its underflow."""
    _, differences = _subtract_maximum(_as_operands(xs, "log_softmax"))
    normalizer = logsumexp(differences)
    return [x - normalizer for x in differences]


def as_tuple(xs: Any, name: str) -> tuple[Any, ...]:
    """Return the items of `xs` by position. Iteration would give a dict's keys and a data frame's column names."""
    if type(xs) is list or type(xs) is tuple:
        return tuple(xs)
    if isinstance(xs, (Mapping, set, frozenset, str, Value)) or is_real(xs):
        hint = "Pass a list of its values" if isinstance(xs, Mapping) else "Pass a list"
        raise TypeError(f"{name} needs a sequence, but got {type(xs).__name__} {xs!r:.60}. {hint}.")
    return tuple(xs.to_numpy() if hasattr(xs, "to_numpy") else xs)


def _as_operands(xs: Iterable[Number], name: str) -> tuple[Number, ...]:
    if operands := tuple(map(as_number, as_tuple(xs, name))):
        return operands
    raise ValueError(f"{name} needs at least one number, but got an empty sequence.")


def _subtract_maximum(xs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Return the maximum of `xs`, and each x minus it.

    Softmax ignores the shift, yet it stays in the graph: its gradient restores the digits that 1 - p loses near 1.
    """
    shift = _shift(*xs)
    if (shift < inf) is True:  # not traced, so the cheaper operator will do
        return shift, [x - shift for x in xs]
    return shift, [_subtract_shift(x, shift) for x in xs]


def _compute_shift(*xs: Any) -> Any:
    """The maximum of `xs`, ignoring nan. It is never -inf, so a masked logit stays -inf when it is subtracted."""
    shift = -sys.float_info.max
    for x in xs:
        shift = where(x > shift, x, shift)
    return shift


def _exponentiate(xs: Sequence[Any]) -> tuple[Any, list[Any], Any]:
    """Return the maximum of `xs`, exp(x - maximum) for each x, and the sum of those weights."""
    shift, differences = _subtract_maximum(xs)
    weights = [exp(x) for x in differences]
    return shift, weights, total(weights)


def _compute_excess(weights: list[Any], weight_sum: Any) -> Any:
    """weight_sum - 1, with the digits of small weights that adding the largest, 1, has rounded away."""
    remainder = total([where(weight < 1.0, weight, 0.0) for weight in weights])
    return where((weight_sum >= 1.0) & (weight_sum < 2.0), remainder, weight_sum - 1.0)


def _compute_logsumexp(*xs: Any) -> Any:
    shift, weights, weight_sum = _exponentiate(xs)
    return shift + log1p(_compute_excess(weights, weight_sum))


def _differentiate_logsumexp(out: Any, xs: Any) -> list[Any]:
    """softmax(xs), but zeros if every logit is masked, since a nan would spread to the gradient of other terms."""
    _, weights, weight_sum = _exponentiate(xs)
    scale = 1.0 / where(weight_sum == 0.0, 1.0, weight_sum)
    return [weight * scale for weight in weights]


def _compute_cross_entropy(label: Any, *logits: Any) -> Any:
    shift, weights, weight_sum = _exponentiate(logits)
    return log1p(_compute_excess(weights, weight_sum)) - _subtract_shift(select_item(label, *logits), shift)


def _differentiate_cross_entropy(out: Any, operands: Any) -> list[Any]:
    """softmax(logits), less 1 at the label. Where that probability p is near 1, p - 1 would cancel."""
    label, (_, weights, weight_sum) = operands[0], _exponentiate(operands[1:])
    scale = divide(1.0, weight_sum)
    p = select_item(label, *weights) * scale
    at_label = where(p > 0.75, -_compute_excess(weights, weight_sum) * scale, p - 1.0)
    return [0.0, *[where(label == index, at_label, weight * scale) for index, weight in enumerate(weights)]]


# Sums start from -0.0, which, unlike 0.0, changes nothing that it is added to.
# The operands of dot are one sequence followed by the other.


def _sum_terms(terms: tuple[float, ...]) -> float:
    result = -0.0
    for term in terms:  # in order, like compiled code: the built-in sum compensates rounding from Python 3.12 on
        result += term
    return result


def _sum_products(both: tuple[float, ...]) -> float:
    result, half = -0.0, len(both) // 2
    for index in range(half):
        x, y = both[index], both[half + index]
        result += x * y
    return result


def _swap_halves(out: Any, both: Any) -> Any:
    half = len(both) // 2
    return both[half:] + both[:half]


_total = define("total", lambda *xs: _sum_terms(xs), lambda out, xs: (1.0,) * len(xs), variadic=True)
_dot = define("dot", lambda *both: _sum_products(both), _swap_halves, variadic=True)
_shift = define("shift", _compute_shift, lambda out, xs: [x == out for x in xs], zero_slope=BLOCKS, variadic=True)
_subtract_shift = define(  # x - shift, but 0 if both are inf
    "subtract_shift", lambda x, shift: where(x == shift, 0.0, x - shift), lambda *_: 1.0, lambda *_: -1.0
)
_logsumexp = define("logsumexp", _compute_logsumexp, _differentiate_logsumexp, variadic=True)
define("cross_entropy", _compute_cross_entropy, _differentiate_cross_entropy, variadic=True)
