"""The pandas Series and DataFrame of Values that a transform passes to a function in place of numeric ones.

pandas treats object columns as not numeric: it hashes their items, finds no nan among Values, and reads a comparison
that raises as false. These subclasses compute through ValueArray instead, and reject what would differ.
"""

import sys
from functools import cache
from math import inf, nan
from typing import Any

from autograd.engine.value import Value
from autograd.value_array import as_value_array, get_numpy, is_bool_array

_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"]
_COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
_OPERATORS = [*_ARITHMETIC, *[f"r{name}" for name in _ARITHMETIC], *_COMPARISONS, "invert"]
# What each reduction reads in place of a nan that it skips.
_IDENTITIES = {"sum": 0.0, "prod": 1.0, "mean": 0.0, "var": 0.0, "std": 0.0, "min": inf, "max": -inf}
_IDENTITIES |= {"cumsum": 0.0, "cumprod": 1.0}
# These hash the items, look for nan or select numeric columns.
_UNSUPPORTED = ["isin", "unique", "nunique", "value_counts", "duplicated", "drop_duplicates", "mode", "factorize"]
_UNSUPPORTED += ["dropna", "ffill", "bfill", "interpolate", "describe", "select_dtypes", "round"]


def get_pandas() -> Any:
    """Return pandas if the program has imported it, or else None."""
    return sys.modules.get("pandas")


def is_pandas(obj: Any) -> bool:
    pandas = get_pandas()
    return pandas is not None and isinstance(obj, (pandas.Series, pandas.DataFrame))


def make_pandas(array: Any, axes: list[Any], name: Any = None) -> Any:
    """Return a Series or DataFrame of a NumPy array: of this module's subclass if it is an object array."""
    cls = _make_type(len(axes)) if array.dtype == object else _get_base_type(len(axes))
    array = get_numpy().asarray(array)
    return cls(array, *axes, name=name) if len(axes) == 1 else cls(array, *axes)


def _get_base_type(ndim: int) -> Any:
    return getattr(get_pandas(), "Series" if ndim == 1 else "DataFrame")


@cache
def _make_type(ndim: int) -> Any:
    base = _get_base_type(ndim)
    methods: dict[str, Any] = {f"__{name}__": _apply_operator for name in _OPERATORS}
    methods |= dict.fromkeys(_COMPARISONS, _compare) | dict.fromkeys(["diff", "dot"], _reject_bools)
    methods |= dict.fromkeys(_IDENTITIES, _reduce) | dict.fromkeys(_UNSUPPORTED, _reject)
    methods |= dict.fromkeys(["isna", "isnull", "notna", "notnull"], _find_nan)
    methods |= {"__array_ufunc__": _apply_ufunc, "__getitem__": _get_item, "fillna": _fill_nan}
    methods |= {"astype": _convert, "count": _count, "to_numpy": _to_numpy, "map": _map, "groupby": _group}
    namespace = {name: _override(base, name, method) for name, method in methods.items() if hasattr(base, name)}
    # pandas builds the results of its own methods through these properties.
    constructors = {"_constructor": ndim, "_constructor_sliced": 1, "_constructor_expanddim": 2}
    namespace |= {key: property(lambda _, n=n: _make_type(n)) for key, n in constructors.items()}  # type: ignore[misc]
    namespace["values"] = property(lambda self: as_value_array(base.values.fget(self)))
    namespace["__array_function__"] = _apply_function
    namespace["__reduce__"] = lambda self: (_as_subclass, (base(self),))
    return type(f"Value{base.__name__}", (base,), {**namespace, "__module__": __name__})


def _override(base: Any, name: str, replacement: Any) -> Any:
    """Return a method that calls replacement(self, name, ...), and then pandas' own if that gives NotImplemented."""

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        has_values = replacement is _get_item or any(map(_contains_values, (self, *args)))
        result = replacement(self, name, *args, **kwargs) if has_values else NotImplemented
        return _as_subclass(getattr(base, name)(self, *args, **kwargs)) if result is NotImplemented else result

    return method


def _as_subclass(obj: Any) -> Any:
    return _make_type(obj.ndim)(obj) if is_pandas(obj) and type(obj) is _get_base_type(obj.ndim) else obj


def _contains_values(obj: Any) -> bool:
    if not (is_pandas(obj) or isinstance(obj, get_numpy().ndarray)):
        return isinstance(obj, Value)
    array = get_numpy().asarray(obj)
    return bool(array.dtype == object) and any(isinstance(item, Value) for item in array.flat)


def _get_array(obj: Any) -> Any:
    np = get_numpy()
    if is_pandas(obj):
        obj = _get_base_type(obj.ndim).to_numpy(obj)
        if obj.dtype == object and (is_missing := get_pandas().isna(obj)).any():  # shift fills with None
            obj = np.where(is_missing, nan, obj)
    return as_value_array(np.array(obj) if isinstance(obj, Value) else obj)


def _to_numpy(self: Any, name: str, dtype: Any = None, copy: bool = False, **options: Any) -> Any:
    if options:
        _reject(self, f"to_numpy with {next(iter(options))}")
    array = _get_array(self)
    return array.astype(dtype) if dtype is not None else array.copy() if copy else array


def _apply_elementwise(self: Any, function: Any, *operands: Any) -> Any:
    """Apply `function` to the operands' arrays, unless pandas must first align or broadcast them."""
    labelled = list(filter(is_pandas, operands))
    if not all(x.ndim == self.ndim and all(a.equals(b) for a, b in zip(x.axes, self.axes)) for x in labelled):
        return NotImplemented
    if not all(get_numpy().shape(_get_array(x)) in ((), self.shape) for x in operands):
        return NotImplemented
    name = self.name if self.ndim == 1 and all(x.name == self.name for x in labelled) else None
    return make_pandas(function(*map(_get_array, operands)), self.axes, name)


def _apply_operator(self: Any, name: str, *others: Any) -> Any:
    return _apply_elementwise(self, getattr(get_numpy().ndarray, name), self, *others)


def _compare(self: Any, name: str, other: Any, *args: Any, **kwargs: Any) -> Any:
    return NotImplemented if args or kwargs else _apply_operator(self, f"__{name}__", other)


def _apply_ufunc(self: Any, name: str, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    return _apply_elementwise(self, ufunc, *inputs) if method == "__call__" and not options else NotImplemented


def _apply_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function.__name__ == "where":
        return function(*map(_get_array, args))
    return getattr(function, "_implementation", function)(*args, **kwargs)  # NumPy's default, as named by NEP 18


def _get_item(self: Any, name: str, key: Any) -> Any:
    if _contains_values(key):  # pandas would look them up as labels
        raise IndexError("Values and arrays used as indices must be integers or bools. Use np.where or autograd.take.")
    return NotImplemented


def _reduce(self: Any, name: str, axis: Any = 0, skipna: bool = True, ddof: int = 1, **options: Any) -> Any:
    if unsupported := [key for key, value in options.items() if value and key != "numeric_only"]:
        _reject(self, f"{name} with {unsupported[0]}")
    np, array = get_numpy(), _get_array(self)
    axis = 0 if self.ndim == 1 else {"index": 0, "rows": 0, "columns": 1}.get(axis, axis)
    is_valid = array == array if skipna else np.ones(array.shape, bool)
    filled = np.where(is_valid, array, _IDENTITIES[name])
    if name.startswith("cum"):
        result = np.where(is_valid, getattr(filled, name)(axis or 0), nan)
        return make_pandas(result, self.axes, self.name if self.ndim == 1 else None)
    count = is_valid.sum(axis, keepdims=True)
    result = getattr(filled, "sum" if name in ("mean", "var", "std") else name)(axis, keepdims=True)
    if name in ("min", "max"):
        result = np.where(count > 0, result, nan)
    elif name not in ("sum", "prod"):
        result = result / count
    if name in ("var", "std"):
        squares = np.where(is_valid, (array - result) ** 2, 0.0).sum(axis, keepdims=True)
        result = squares / np.where(count > ddof, count - ddof, nan)
    result = (np.sqrt(result) if name == "std" else result).ravel()
    return result[0] if self.ndim == 1 or axis is None else make_pandas(result, [self.axes[1 - axis]])


def _find_nan(self: Any, name: str) -> Any:
    return self != self if name.startswith("is") else self == self


def _count(self: Any, name: str, axis: Any = 0) -> Any:
    return (self == self).sum(axis=axis)


def _fill_nan(self: Any, name: str, value: Any, **options: Any) -> Any:
    if options or isinstance(value, dict) or get_numpy().ndim(value):
        _reject(self, "fillna with more than one number")
    return _apply_elementwise(self, lambda x: get_numpy().where(x == x, x, value), self)


def _convert(self: Any, name: str, dtype: Any, **options: Any) -> Any:
    is_numpy_type = dtype in (float, int, bool, "float", "int", "bool", "float64", "int64", get_numpy().float64)
    return _apply_elementwise(self, lambda x: x.astype(dtype), self) if is_numpy_type else NotImplemented


def _map(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return NotImplemented if callable([*args, *kwargs.values()][0]) else _reject(self, "map with a table")


def _group(self: Any, name: str, by: Any = None, *args: Any, **kwargs: Any) -> Any:
    keys = by if isinstance(by, list) else [by]
    columns = [self.get(key) if self.ndim == 2 and isinstance(key, (str, int)) else key for key in keys]
    return _reject(self, "groupby with Values as keys") if any(map(_contains_values, columns)) else NotImplemented


def _reject_bools(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return _reject(self, f"{name} of bools") if is_bool_array(self) else NotImplemented


def _reject(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(
        f"pandas' {name} is not supported on Values. Apply it before the transformed function is called, "
        "or write it with comparisons and np.where."
    )
