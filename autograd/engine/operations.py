"""The operation table: each entry gives a name, a forward function and one partial derivative per operand.

Partials use only arithmetic and the functions defined here. So the same source runs on floats for `backward`,
on Values for higher derivatives, and on traced Values for the compiler. A forward function written the same way
compiles as it stands; any other needs a lowering in the compiler. Where a divisor can be 0, call `divide`.
"""

import math
import operator
from math import inf, nan
from typing import Any

from autograd.engine import arithmetic, ieee
from autograd.engine.docstrings import DOCSTRINGS
from autograd.engine.graph import Formula, ZeroSlope
from autograd.engine.ieee import extend
from autograd.engine.trace_state import tracing
from autograd.engine.value import OPERATIONS, Condition, Number, Operation, Value, as_number, is_condition, register

REALS, POSITIVE, UNIT = (-inf, inf), (0.0, inf), (-1.0, 1.0)
BLOCKS, PRUNES = ZeroSlope.BLOCKS, ZeroSlope.PRUNES


def define(name: str, forward: Formula, *partials: Formula | None, on: Any = REALS, **options: Any) -> Operation:
    """Enter an operation in the table. A public one with one operand is also a method of Value."""
    op = register(Operation(name, forward, partials, (on,) * len(partials), **options))
    if name in DOCSTRINGS:
        op.__doc__ = f"{DOCSTRINGS[name]}\n\nIt returns a Value if any operand is one, and otherwise a float."
        if len(partials) == 1:
            _add_method(name, op)
    return op


def _add_method(name: str, function: Any) -> None:
    def method(self: Value, *others: Number, **options: Number) -> Any:
        return function(self, *others, **options)

    method.__module__, method.__qualname__, method.__name__ = Value.__module__, f"Value.{name}", name  # for pickle
    method.__doc__ = function.__doc__
    setattr(Value, name, method)


def where(condition: Any, a: Number, b: Number) -> Any:
    """Return `a` if `condition` holds, else `b`. The other branch adds nothing to any derivative, even if it is nan."""
    if type(condition) is bool and type(a) is float and type(b) is float:
        return a if condition else b
    if not is_condition(condition):
        actual = type(condition).__name__
        raise TypeError(f"The condition of where must be a comparison, such as x > 0, or a bool, but got {actual}.")
    return _where(as_number(condition), a, b)


def require(condition: Any, result: Any, message: str) -> Any:
    """Return `result` if `condition` holds, and else raise ValueError(message).

    Compiled code cannot raise, so every result of that call or row is nan instead.
    """
    if isinstance(condition, Condition) and (state := tracing.get()):
        state.checks.append(condition)
    elif not condition:
        raise ValueError(message)
    return result


# Arithmetic

for _name, _opcode in arithmetic.OPCODES.items():
    define(_name, *arithmetic.make_formulas(_opcode), opcode=_opcode)
divide: Formula = OPERATIONS["div"].forward
identity = define("identity", operator.pos, lambda out, x: 1.0)
define("detach", operator.pos, None)
define("neg", operator.neg, lambda out, x: -1.0)


def _differentiate_base(out: Any, a: Any, b: Any) -> Any:
    if type(b) is float:  # where it can, skip the cost of scaled_pow
        if b == 2.0:
            return 2.0 * a
        if 0.0 < abs(b) <= _MAX_SCALE and (b >= 1.0 or (type(a) is float and a > _MIN_BASE) or b.is_integer()):
            return b * power(a, b - 1.0)
    return _scaled_power(b, a, b, 1.0)


def _compute_scaled_power(scale: Any, a: Any, b: Any, order: Any) -> Any:
    """scale * a ** (b - order), the form of every derivative of a ** b in a.

    Where the power could be out of range although the product is not, it is applied in two halves.
    """
    is_moderate = (abs(b) <= _MAX_SCALE) & ((abs(scale) >= 1) | (abs(a) > _MIN_BASE))
    factor = power(abs(a), (b - order) * where(is_moderate, 1.0, 0.5))
    result = where((scale == 0) | (factor == 0), 0.0 * sign(scale), scale * factor * where(is_moderate, 1.0, factor))
    if type(a) is float and a > 0:
        return result
    # b - order may round to an integer, or to one of the other parity, so the sign has to come from b itself.
    is_odd = (floor(0.5 * b) != 0.5 * b) ^ (floor(0.5 * order) != 0.5 * order)
    unit = where(floor(b) == b, where(is_odd, _copysign(1.0, a), 1.0), where((a < 0) & (a > -inf), nan, 1.0))
    return result * unit


_MAX_SCALE = 1024.0  # a subnormal power that this scales to a normal number loses at most 10 bits
_MIN_BASE = 1e-30  # above this, a small negative power cannot overflow

power = define("pow", ieee.power, _differentiate_base, lambda out, a, b: out * log(where((a == 0) & (b > 0), 1.0, a)))
_scaled_power: Operation = define(
    "scaled_pow",
    _compute_scaled_power,
    lambda out, scale, a, b, order: _scaled_power(1.0, a, b, order),
    lambda out, scale, a, b, order: _scaled_power(scale * (b - order), a, b, order + 1.0),
    lambda out, scale, a, b, order: out * log(where((a == 0) & (b > order), 1.0, a)),
    None,
)

# Exponentials and logarithms

exp = define("exp", extend(math.exp), lambda out, x: out)
expm1 = define("expm1", extend(math.expm1), lambda out, x: exp(x))
sqrt = define("sqrt", extend(math.sqrt), lambda out, x: divide(0.5, out + 0.0), on=POSITIVE)
erf = define("erf", math.erf, lambda out, x: 2 / math.sqrt(math.pi) * exp(-x * x))
erfc = define("erfc", math.erfc, lambda out, x: -2 / math.sqrt(math.pi) * exp(-x * x))
log: Operation = define("log", extend(math.log, {0: -inf}), lambda out, x: _invert(1.0, x), on=POSITIVE)
log2 = define("log2", extend(math.log2, {0: -inf}), lambda out, x: _invert(1 / math.log(2), x), on=POSITIVE)
log10 = define("log10", extend(math.log10, {0: -inf}), lambda out, x: _invert(1 / math.log(10), x), on=POSITIVE)
log1p = define("log1p", extend(math.log1p, {-1: -inf}), lambda out, x: _invert(1.0, 1.0 + x), on=(-1.0, inf))


def _invert(scale: float, x: Any) -> Any:
    """scale / x, but nan where the logarithm is. Adding 0.0, here and in sqrt, turns -0.0 into 0.0."""
    return divide(scale, x + where(x < 0, nan, 0.0))


# Trigonometry. (1 - x)(1 + x) keeps the digits that 1 - x² loses near ±1.

sin: Operation = define("sin", extend(math.sin), lambda out, x: cos(x))
cos: Operation = define("cos", extend(math.cos), lambda out, x: -sin(x))
tan = define("tan", extend(math.tan), lambda out, x: 1.0 + out * out)
asin = define("asin", extend(math.asin), lambda out, x: divide(1.0, sqrt((1.0 - x) * (1.0 + x))), on=UNIT)
acos = define("acos", extend(math.acos), lambda out, x: divide(-1.0, sqrt((1.0 - x) * (1.0 + x))), on=UNIT)
atan = define("atan", math.atan, lambda out, x: 1.0 / (1.0 + x * x))
sinh: Operation = define("sinh", extend(math.sinh), lambda out, x: cosh(x))
cosh: Operation = define("cosh", extend(math.cosh), lambda out, x: sinh(x))
tanh: Operation = define("tanh", math.tanh, lambda out, x: 4.0 * _sigmoid_derivative(2.0 * x))
asinh = define("asinh", math.asinh, lambda out, x: 1.0 / hypot(x, 1.0))
acosh = define("acosh", extend(math.acosh), lambda out, x: divide(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)), on=(1.0, inf))
atanh = define(
    "atanh", extend(math.atanh, {-1: -inf, 1: inf}), lambda out, x: _invert(1.0, (1.0 - x) * (1.0 + x)), on=UNIT
)
atan2 = define(
    "atan2",
    math.atan2,
    lambda out, y, x: divide(_normalize(x, y), hypot(x, y)),
    lambda out, y, x: divide(-_normalize(y, x), hypot(x, y)),
)
hypot: Operation = define("hypot", math.hypot, lambda out, x, y: _normalize(x, y), lambda out, x, y: _normalize(y, x))


def _normalize(x: Any, y: Any) -> Any:
    """x / hypot(x, y), and 0 at the origin. Scaling avoids overflow and underflow in the length."""
    magnitude = abs(x) + abs(y)
    scale = where(magnitude > 1e300, 0.5, where(magnitude < 1e-300, 2.0**100, 1.0))
    return x * scale / where(magnitude == 0, inf, hypot(x * scale, y * scale))


# Activations. They only ever take exp of a negative number, which cannot overflow.


def _compute_sigmoid(x: Any) -> Any:
    tail = exp(-abs(x))
    return where(x < 0, tail, 1.0) / (1.0 + tail)


def _differentiate_sigmoid(x: Any) -> Any:
    tail = exp(-abs(x))  # the textbook out * (1 - out) would round to 0 in the upper tail
    return tail / ((1.0 + tail) * (1.0 + tail))


def _compute_normal_cdf(x: Any) -> Any:
    return 0.5 * erfc(x * -math.sqrt(0.5))


_CUTOFF = 800.0  # past this the tails are exactly 0; clipping there avoids inf × 0

_sigmoid_derivative: Operation = define(
    "sigmoid_derivative", _differentiate_sigmoid, lambda out, x: -out * tanh(0.5 * x)
)
sigmoid = define("sigmoid", _compute_sigmoid, lambda out, x: _sigmoid_derivative(x))
softplus = define("softplus", lambda x: relu(x) + log1p(exp(-abs(x))), lambda out, x: sigmoid(x))
silu = define(
    "silu",
    lambda x: maximum(x, -_CUTOFF) * sigmoid(x),
    lambda out, x: sigmoid(x) + clip(x, -_CUTOFF, _CUTOFF) * _sigmoid_derivative(x),
)
gelu = define(
    "gelu",
    lambda x: maximum(x, -_CUTOFF) * _compute_normal_cdf(x),
    lambda out, x: _compute_normal_cdf(x) + clip(x, -_CUTOFF, _CUTOFF) * exp(-0.5 * x * x) / math.sqrt(math.tau),
)
_leaky_relu = define(
    "leaky_relu",
    lambda x, slope: where(x > 0, x, slope * x),
    lambda out, x, slope: where(x > 0, 1.0, slope),
    lambda out, x, slope: where(x > 0, 0.0, x),
)


def leaky_relu(x: Number, slope: Number = 0.01) -> Any:
    """Return `x` where it is positive, and `slope * x` elsewhere."""
    return _leaky_relu(x, slope)


def _compute_binary_cross_entropy(x: Any, target: Any) -> Any:
    weight = where(x > 0, 1.0 - target, target)  # softplus(x) - target * x would cancel to 0 in one tail
    return where(weight == 0, 0.0, weight * abs(x)) + log1p(exp(-abs(x)))


define(
    "binary_cross_entropy",
    _compute_binary_cross_entropy,
    lambda out, x, target: (1.0 - target) * sigmoid(x) - target * sigmoid(-x),
    lambda out, x, target: -x,
)


# Kinks. A nan operand gives nan, and its gradient is not blocked.

relu: Operation = define("relu", lambda x: 0.0 if x <= 0 else x, lambda out, x: out != 0, zero_slope=BLOCKS)
define("abs", abs, lambda out, x: sign(x), zero_slope=BLOCKS)
maximum: Operation = define(
    "maximum",
    lambda a, b: a if a > b or a != a else b,
    lambda out, a, b: _differentiate_maximum(a, b),
    lambda out, a, b: _differentiate_maximum(b, a),
    zero_slope=BLOCKS,
)
minimum = define(
    "minimum",
    lambda a, b: a if a < b or a != a else b,
    lambda out, a, b: _differentiate_maximum(b, a),
    lambda out, a, b: _differentiate_maximum(a, b),
    zero_slope=BLOCKS,
)
_clip = define(
    "clip",
    lambda x, low, high: minimum(maximum(x, low), high),
    lambda out, x, low, high: (low <= x) & (x <= high) | (out != out),
    lambda out, x, low, high: (x < low) & (low <= high),
    lambda out, x, low, high: (x > high) | (low > high),
    zero_slope=BLOCKS,
)


def clip(x: Number, low: Number, high: Number) -> Any:
    """Return `x`, limited to the range from `low` to `high`. Pass -inf or inf for a side with no bound."""
    return _clip(x, low, high)


def _differentiate_maximum(a: Any, b: Any) -> Any:
    """The derivative of maximum(a, b) in a."""
    return where(a < b, 0.0, where(a == b, 0.5, 1.0))


# Steps. % and // follow Python: the remainder has the divisor's sign.

floor = define("floor", ieee.extend_rounding(math.floor), None)
ceil = define("ceil", ieee.extend_rounding(math.ceil), None)
sign: Operation = define("sign", lambda x: where(x > 0, 1.0, where(x < 0, -1.0, x)), None)
_fmod = define("fmod", ieee.fmod, None, None)
_copysign = define("copysign", math.copysign, None, None)


def _compute_modulo(a: Any, b: Any) -> Any:
    remainder = _fmod(a, b)
    return _copysign(where(sign(remainder) == -sign(b), remainder + b, remainder), b)


def _floor_divide(a: Any, b: Any) -> Any:
    remainder = _fmod(a, b)
    quotient = divide(a - remainder, b) - (sign(remainder) == -sign(b))  # an integer, up to rounding
    integer = floor(quotient)
    return where(b == 0, divide(a, b), _copysign(integer + (quotient - integer > 0.5), divide(a, b)))


_floordiv = define("floordiv", _floor_divide, None, None)
define("mod", _compute_modulo, lambda out, a, b: 1.0, lambda out, a, b: -_floordiv(a, b))

# Conditions and branches. The operand that selects comes first.

for _compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    define(_compare.__name__, lambda a, b, compare=_compare: float(compare(a, b)), None, None)
define("and", lambda a, b: float(bool(a and b)), None, None)
define("or", lambda a, b: float(bool(a or b)), None, None)

_where = define(
    "where",
    lambda c, a, b: a if c else b,
    None,
    lambda out, c, a, b: c != 0,
    lambda out, c, a, b: c == 0,
    zero_slope=PRUNES,
)


def _select_item(index: Any, *items: Any) -> Any:
    result = items[0]
    for candidate in range(1, len(items)):
        result = where(index == candidate, items[candidate], result)
    return result


select_item = define(
    "take",
    _select_item,
    lambda out, operands: [False, *(operands[0] == i for i in range(len(operands) - 1))],
    zero_slope=PRUNES,
    variadic=True,
)

# Methods that the table does not give: one with a default, and the names that NumPy's ufuncs call on objects.
for _name, _function in {"leaky_relu": leaky_relu, "arctan2": atan2, "hypot": hypot, "fabs": abs}.items():
    _add_method(_name, _function)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    setattr(Value, f"arc{_name}", getattr(Value, f"a{_name}"))
Value.__floor__, Value.__ceil__ = Value.floor, Value.ceil  # type: ignore[attr-defined]
