"""The NumPy array of Values that a transform passes to a function in place of a numeric array.

A plain object array applies Python's rules to its elements: max(nan, 0) is 0, True + True is 2, and a comparison calls
bool, which a traced Value rejects. ValueArray replaces those rules with NumPy's rules for float and bool arrays.
"""

import operator
import sys
from collections.abc import Callable
from functools import cache, partialmethod
from math import inf, pi
from typing import Any

from autograd.engine.operations import ceil, floor, maximum, minimum, where
from autograd.engine.reductions import dot, logsumexp
from autograd.engine.trace_state import tracing
from autograd.engine.value import OPERATIONS, Value, get_float, is_condition


def get_numpy() -> Any:
    """Return NumPy if the program has imported it, as it has once an array exists, or else None."""
    return sys.modules.get("numpy")


def as_value_array(obj: Any) -> Any:
    """View a plain object array as a ValueArray, and return any other object unchanged."""
    is_object_array = type(obj) is get_numpy().ndarray and obj.dtype == object
    return obj.view(_make_array_type()) if is_object_array else obj


@cache
def _make_array_type() -> type:
    return type("ValueArray", (_ValueArrayMethods, get_numpy().ndarray), {"__module__": __name__})


def _to_condition(x: Any) -> Any:
    return x if is_condition(x) else x != 0


def _to_number(x: Any) -> Any:
    return x * 1.0 if is_condition(x) else x


def _invert(x: Any) -> Any:
    if not is_condition(x):
        raise TypeError("~ needs a bool array, such as x > 0, but got numbers. Write x == 0.")
    return x ^ True


def _truncate(x: Any) -> Any:
    return where(x < 0, ceil(x), floor(x))


# The scalar function for each ufunc, by NumPy's name.
_PREDICATES: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == inf,
    "isfinite": lambda x: abs(x) < inf,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": _invert,
    "invert": _invert,
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    **OPERATIONS,  # exp, maximum, sign, clip and most others have NumPy's name
    **{f"arc{name}": OPERATIONS[f"a{name}"] for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **_PREDICATES,
    "divide": OPERATIONS["div"],
    "power": OPERATIONS["pow"],
    "float_power": OPERATIONS["pow"],
    "fabs": abs,
    "trunc": _truncate,
    "reciprocal": lambda x: OPERATIONS["div"](1.0, x),
    "exp2": lambda x: OPERATIONS["pow"](2.0, x),
    "radians": lambda x: x * (pi / 180),
    "deg2rad": lambda x: x * (pi / 180),
    "degrees": lambda x: x * (180 / pi),
    "rad2deg": lambda x: x * (180 / pi),
    "expit": OPERATIONS["sigmoid"],
    "logaddexp": lambda a, b: logsumexp([a, b]),
    "fmax": lambda a, b: where(a != a, b, where(b != b, a, maximum(a, b))),
    "fmin": lambda a, b: where(a != a, b, where(b != b, a, minimum(a, b))),
}
# NumPy's object loop is right for these, since it applies Python's operator.
_OPERATOR_UFUNCS = {"add", "subtract", "multiply", "negative", "positive", "absolute", "square", "conjugate"}
_OPERATOR_UFUNCS |= {"floor_divide", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor", "matmul", "vecdot"}
_OPERATOR_UFUNCS |= {"matvec", "vecmat"}
del _UFUNCS["add"]
del _UFUNCS["fmod"], _UFUNCS["copysign"]  # the engine's versions have no derivatives

# Given only bools, NumPy returns bools from these.
_CLOSED_OVER_BOOLS = {"add", "multiply", "maximum", "minimum", "fmax", "fmin", "absolute", "matmul", "dot", "inner"}
_CLOSED_OVER_BOOLS |= {"outer", "vdot", "vecdot", "tensordot", "einsum", "kron", "convolve", "correlate"}
# These sort by Python's comparisons, under which nan has no position.
_SORTING_METHODS = {"sort", "argsort", "partition", "argpartition", "argmax", "argmin", "searchsorted"}
_SORTING_FUNCTIONS = {"median", "percentile", "quantile", "unique", "lexsort"}


class _ValueArrayMethods:
    """The methods of ValueArray, whose other base class, ndarray, is not available at import."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        np, inputs = get_numpy(), tuple(map(_as_plain_array, inputs))
        mask = options.pop("where", True) if out and method == "__call__" else True
        with np.errstate(all="ignore"):  # operations on Values never warn
            result = _apply_ufunc(ufunc, method, inputs, options)
        if not out:
            return as_value_array(result)
        np.copyto(_as_plain_array(out[0]), _as_plain_array(result), casting="unsafe", where=mask)
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in _SORTING_FUNCTIONS:
            _check_no_nan(self, name)
        result = _FUNCTIONS[name](*args, **kwargs) if name in _FUNCTIONS else NotImplemented
        if result is NotImplemented:
            result = get_numpy().ndarray.__array_function__(self, function, types, args, kwargs)
        if name in _CLOSED_OVER_BOOLS and all(is_bool_array(arg) for arg in args if not isinstance(arg, str)):
            result = _map_elements(_to_condition, result)
        return as_value_array(result)

    def astype(self: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = get_numpy().dtype(dtype)
        if self.dtype == object:
            if dtype.kind == "b":
                return self != 0
            if dtype.kind in "iu" and not tracing.get():  # a step function, so no gradient is lost
                return _map_elements(get_float, self).astype(float).astype(dtype)
            if dtype.kind in "fiu" and (dtype in (float, int) or is_bool_array(self)):
                return as_value_array(_map_elements(_to_number if dtype.kind == "f" else _truncate, self))
        return get_numpy().ndarray.astype(self, dtype, *args, **kwargs)

    def dot(self, other: Any) -> Any:
        return get_numpy().dot(self, other)

    def _call_sorting_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        _check_no_nan(self, name)
        return getattr(_as_plain_array(self), name)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_value_array, (_as_plain_array(self),)


for _name in _SORTING_METHODS:
    setattr(_ValueArrayMethods, _name, partialmethod(_ValueArrayMethods._call_sorting_method, _name))


def _apply_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    np, name = get_numpy(), ufunc.__name__
    if not any(np.asarray(x).dtype == object for x in inputs):  # as after np.zeros_like(x, dtype=int)
        return getattr(ufunc, method)(*inputs, **options)
    if options.get("dtype") is not None and np.dtype(options["dtype"]) == (bool if name in _PREDICATES else float):
        del options["dtype"]
        inputs = inputs if name in _PREDICATES else (_map_elements(_to_number, inputs[0]), *inputs[1:])
    is_boolean = all(map(is_bool_array, inputs))
    if is_boolean and name in ("subtract", "negative"):
        raise TypeError("NumPy does not subtract or negate bool arrays. Use ^ or ~, or convert with .astype(float).")
    if is_boolean and name in ("add", "multiply") and method in ("reduce", "accumulate", "reduceat"):
        inputs, is_boolean = (_map_elements(_to_number, inputs[0]), *inputs[1:]), False
    if name.startswith("logical_"):
        inputs = tuple([_map_elements(_to_condition, x) for x in inputs])
    if name in _UFUNCS:
        ufunc = np.frompyfunc(_UFUNCS[name], ufunc.nin, 1, identity=ufunc.identity)
    elif name not in _OPERATOR_UFUNCS:
        raise TypeError(
            f"The ufunc {name} is not supported on an array of Values. "
            "Write it with arithmetic and np.where, or define it with autograd.primitive."
        )
    result = _multiply_matrices(*inputs) if name == "matmul" and not options else NotImplemented
    if result is NotImplemented:
        result = getattr(ufunc, method)(*inputs, **options)
    if is_boolean and name in _CLOSED_OVER_BOOLS and result is not None:
        result = _map_elements(_to_condition, result)
    if name in _PREDICATES and not any(isinstance(x, Value) for x in np.asarray(result).flat):
        return result.astype(bool) if hasattr(result, "astype") else np.bool_(result)  # usable as a mask
    return result


def _multiply_matrices(a: Any, b: Any, *out: Any, **options: Any) -> Any:
    """Return a @ b with one `dot` node per entry, which the compiler recognises, or else NotImplemented."""
    np, a, b = get_numpy(), _as_plain_array(a), _as_plain_array(b)
    if out or options or not all(type(x) is np.ndarray and x.ndim in (1, 2) and x.size for x in (a, b)):
        return NotImplemented
    if a.shape[-1] != b.shape[0]:
        return NotImplemented
    rows, columns = np.atleast_2d(a).tolist(), np.atleast_2d(b.T).tolist()
    entries = np.fromiter((dot(row, column) for row in rows for column in columns), object)
    return entries.reshape(a.shape[:-1] + b.shape[1:])[()]


def _select_elements(condition: Any, *branches: Any) -> Any:
    if len(branches) != 2:
        return NotImplemented
    result = _map_elements(where, _map_elements(_to_condition, condition), *branches)
    return _map_elements(_to_condition, result) if all(map(is_bool_array, branches)) else result


def _replace_nonfinite(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    np, limit = get_numpy(), sys.float_info.max
    result = np.where(x == inf, limit if posinf is None else posinf, np.where(x != x, nan, x))
    result = np.where(x == -inf, -limit if neginf is None else neginf, result)
    if not copy:
        x[...] = result
    return result


# Replacements for NumPy functions. One that returns NotImplemented defers to NumPy's.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _select_elements,
    "dot": _multiply_matrices,
    "nan_to_num": _replace_nonfinite,
    "count_nonzero": lambda a, axis=None, keepdims=False: (a != 0).sum(axis, keepdims=keepdims),
}


def _as_plain_array(obj: Any) -> Any:
    return get_numpy().asarray(obj) if isinstance(obj, _ValueArrayMethods) else obj


def _map_elements(function: Callable[..., Any], *arrays: Any) -> Any:
    np = get_numpy()
    with np.errstate(all="ignore"):
        return np.frompyfunc(function, len(arrays), 1)(*map(_as_plain_array, arrays))


def is_bool_array(obj: Any) -> bool:
    array = get_numpy().asarray(obj)
    return bool(array.dtype == bool or (array.dtype == object and array.size and all(map(is_condition, array.flat))))


def _check_no_nan(array: Any, name: str) -> None:
    if (array != array).any():
        raise ValueError(f"{name} cannot order an array of Values that contains nan. Replace it with np.nan_to_num.")
