"""Float functions that return IEEE's inf and nan where Python's raise or return a complex number."""

import math
from collections.abc import Callable
from math import copysign, inf, nan


def extend(function: Callable[[float], float], poles: dict[float, float] | None = None) -> Callable[..., float]:
    """Return `function` with nan outside its domain, the given values at its `poles`, and inf where it overflows."""

    def extended_function(x: float) -> float:
        try:
            return function(x)
        except ValueError:
            return (poles or {}).get(x, nan)
        except OverflowError:
            return copysign(inf, function(copysign(1.0, x)))

    return extended_function


def extend_rounding(function: Callable[[float], int]) -> Callable[..., float]:
    return lambda x: copysign(function(x), x) if math.isfinite(x) else x


def power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (ValueError, OverflowError):
        if a < 0 and b % 1:
            return nan
        return copysign(inf, a) if abs(b) % 2 == 1 else inf


def fmod(a: float, b: float) -> float:
    return math.fmod(a, b) if b and math.isfinite(a) else nan
