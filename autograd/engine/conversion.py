"""Which plain Python objects count as real numbers, and the errors for those that do not."""

from numbers import Real
from typing import Any

from autograd.engine.graph import Node


def unwrap_scalar(obj: Any) -> Any:
    """The Python number inside a NumPy scalar or an array with no dimensions. Any other object is unchanged."""
    return obj.tolist() if getattr(obj, "shape", None) == () else obj


def is_real(obj: object) -> bool:
    """Whether `obj` is a plain real number: a float, int, bool, Fraction or NumPy scalar, but not a Value."""
    if isinstance(obj, (float, int)):
        return True
    # NumPy's dates and durations in nanoseconds unwrap to ints.
    return isinstance(unwrap_scalar(obj), Real) and getattr(getattr(obj, "dtype", None), "kind", "") not in ("m", "M")


def to_float(obj: Any) -> float:
    """Convert a plain real number to a float. Anything else raises TypeError, a Value too."""
    if type(obj) is not float and type(obj) is not int and not is_real(obj):
        hint = "Pass its .data, or use the Value itself" if isinstance(obj, Node) else "Pass one float, int or bool"
        if hasattr(obj, "shape") or isinstance(obj, (list, tuple)):
            hint += " at a time, as in [exp(x) for x in xs]"
            hint += ", or use a ufunc such as np.exp" if hasattr(obj, "shape") else ""
        raise TypeError(f"Expected a real number, but got {type(obj).__name__} {obj!r:.60}. {hint}.")
    try:
        return float(obj)
    except OverflowError:
        raise OverflowError(
            "A number is too large for a float, whose limit is about 1.8e308. Scale it down, or use its logarithm."
        ) from None
