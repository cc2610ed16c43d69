"""exp, log and their relatives as branch-free arithmetic, to within a few units in the last place.

The C library takes one number at a time. These are traced like any other function, and so fill every lane.
"""

import math
import struct
from collections.abc import Callable
from functools import cache, reduce
from math import inf, nan
from typing import Any

from autograd.compiler.lowerings import add_bits, bits_down, bits_up, fused
from autograd.compiler.program import Program
from autograd.compiler.tracing import Trace
from autograd.engine.operations import where
from autograd.engine.value import OPERATIONS

# log(2) in two parts. The first is so short that its product with any exponent is exact.
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_WHOLE = 2.0**52  # from here on floats are whole numbers, and their low bits count in ones


def _polynomial(x: Any, coefficients: list[float]) -> Any:
    """Horner's rule on the even and the odd terms apart, so that the processor can overlap the two."""
    square = x * x
    even, odd = (reduce(lambda rest, c: fused(rest, square, c), reversed(coefficients[i::2])) for i in (0, 1))
    return fused(odd, x, even)


def _nearest_whole(x: Any) -> Any:
    return (x + 1.5 * _WHOLE) - 1.5 * _WHOLE


def _two_to(n: Any) -> Any:
    return bits_up(n + (_WHOLE + 1023))


def _reduced(x: Any, low: float) -> tuple[Any, Any]:
    """n and p such that exp(x) = 2**n * (1 + p), with p small."""
    x = where(x < low, low, x)
    x = where(x > 710, 710.0, x)
    n = _nearest_whole(x * (1 / math.log(2)))
    r = fused(n, -_LOG_2_LOW, fused(n, -_LOG_2_HIGH, x))
    return n, fused(r * r, _polynomial(r, [1 / math.factorial(k) for k in range(2, 14)]), r)


def exp(x: Any) -> Any:
    n, p = _reduced(x, -746.0)
    half = _nearest_whole(0.5 * n)  # 2**n itself may be out of range when the result is not
    return (1.0 + p) * _two_to(half) * _two_to(n - half)


def expm1(x: Any) -> Any:
    n, p = _reduced(x, -40.0)
    half = _two_to(n - 1.0)
    return where(abs(x) < 1e-17, x, 2.0 * fused(half, p, half - 0.5))


def tanh(x: Any) -> Any:
    t = expm1(-2.0 * abs(x))
    return OPERATIONS["copysign"](t / (t + 2.0), x)


def log(x: Any) -> Any:
    tiny = x < 2.0**-1000
    normal = where(tiny, x * 2.0**100, x)
    # Split off a power of two, leaving 1 + f between the square roots of ½ and 2.
    nudged = add_bits(normal, _bits_between(math.sqrt(0.5), 1.0))
    n = add_bits(bits_down(nudged), _WHOLE) - (_WHOLE + 1023)
    f = add_bits(normal, bits_up(_WHOLE + 4096 - n)) - 1.0
    n = n - where(tiny, 100.0, 0.0)
    s = f / (2.0 + f)  # log(1 + f) = 2 atanh(s)
    series = s * s * _polynomial(s * s, [2 / k for k in range(3, 23, 2)])
    result = fused(n, _LOG_2_HIGH, f - fused(s, f - series, n * -_LOG_2_LOW))
    return where(x > 0, where(x < inf, result, inf), where(x == 0, -inf, nan))


def log1p(x: Any) -> Any:
    rounded = 1.0 + x
    lost = where((rounded > 0) & (rounded < inf), (x - (rounded - 1.0)) / rounded, 0.0)
    return where(rounded == 1, x, log(rounded) + lost)


def _bits_between(low: float, high: float) -> Any:
    first, last = struct.unpack("2q", struct.pack("2d", low, high))
    return struct.unpack("d", struct.pack("q", last - first))[0]


VECTOR_FUNCTIONS: dict[str, Callable[[Any], Any]] = {f.__name__: f for f in (exp, expm1, tanh, log, log1p)}


@cache
def vector_program(name: str) -> Program:
    return Trace(lambda x, _: VECTOR_FUNCTIONS[name](*x), [1.0], ()).program
