"""Validates and converts the samples, counts, seeds and state dicts that users pass."""

import random
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any, TypeAlias

from autograd import Number, Value, as_python, is_real
from autograd.table import describe_non_number

Seed: TypeAlias = int | random.Random | None


def as_vector(obj: Any, name: str) -> tuple[Number, ...]:
    """Convert a list, tuple or array to a tuple of floats and Values. A scalar gives a tuple of length 1."""
    if type(obj) is not list and type(obj) is not tuple:
        obj = as_python(obj)
        if isinstance(obj, Value) or is_real(obj):
            obj = (obj,)
        elif isinstance(obj, (str, bytes, Mapping, Set)) or not isinstance(obj, Iterable):
            raise _make_non_number_error(obj, name, "a number or a list of numbers")
    items = tuple(obj)
    item_types = set(map(type, items))
    if item_types <= {float, Value}:
        return items
    if item_types <= {float, int, bool}:
        return tuple(map(float, items))
    for column, item in enumerate(items):
        if not (isinstance(item, Value) or is_real(item)):
            raise _make_non_number_error(item, f"{name}, column {column},")
    return tuple([item if isinstance(item, Value) else float(item) for item in items])


def as_input(x: Any, width: int, module_name: str) -> tuple[Number, ...]:
    """Convert one sample to a tuple of exactly `width` floats and Values."""
    inputs = as_vector(x, f"The input of {module_name}")
    if len(inputs) != width:
        hint = " In fit and predict a flat xs is one number per row, so write one sample as [x]." * is_real(x)
        raise ValueError(f"This {module_name} takes {width} number(s) per sample, but was given {len(inputs)}.{hint}")
    return inputs


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} should be an integer, but is {value!r:.60}.")
    if int(value) < minimum:
        raise ValueError(f"{name} should be at least {minimum}, but is {value}.")
    return int(value)


def as_rng(seed: Any) -> Any:
    """Return the random number generator for a `seed` argument."""
    if seed is None or seed is random:
        return random  # the global generator, so that random.seed applies
    if isinstance(seed, random.Random):
        return seed
    if not isinstance(seed, Integral):
        raise TypeError(f"seed should be an integer, a random.Random or None, but is {seed!r:.60}.")
    return random.Random(int(seed))


def check_keys(state: Any, keys: Iterable[str]) -> None:
    """Raise unless `state` is a mapping with exactly these `keys`."""
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected a dict such as state_dict() returns, but got {type(state).__name__}.")
    expected = dict.fromkeys(keys)
    if missing := [key for key in expected if key not in state]:
        raise ValueError(f"The state lacks {missing!r:.200}. Its keys are {list(state)!r:.200}.")
    if extra := [key for key in state if key not in expected]:
        raise ValueError(f"The state has the unexpected keys {extra!r:.200}. Expected only {list(expected)!r:.200}.")


def as_floats_like(template: Any, obj: Any, name: str) -> Any:
    """Convert `obj` to new nested lists of floats, or raise unless it has the shape of `template`."""
    obj = as_python(obj)
    if not isinstance(template, (list, tuple)):
        if isinstance(obj, (list, tuple)):
            raise ValueError(f"{name} should be a scalar, but is a list of {len(obj)}.")
        if not is_real(obj):
            raise _make_non_number_error(obj, name)
        return float(obj)
    if not isinstance(obj, (list, tuple)) or len(obj) != len(template):
        actual = f"has {len(obj)}" if isinstance(obj, (list, tuple)) else f"is {obj!r:.60}"
        raise ValueError(f"{name} should be a list of {len(template)} items, but {actual}.")
    if set(map(type, obj)) == {float} and set(map(type, template)) <= {Value, float}:
        return list(obj)
    return [as_floats_like(child, item, f"{name}[{index}]") for index, (child, item) in enumerate(zip(template, obj))]


def _make_non_number_error(obj: Any, location: str, expected: str = "a number") -> Exception:
    message = describe_non_number(obj, location, expected)
    if isinstance(obj, (str, bytes)):
        message += " Convert strings to numbers first."
    elif isinstance(as_python(obj), (list, tuple)):
        message += " Pass one flat sample at a time; nn.predict takes many."
    return ValueError(message) if obj is None else TypeError(message)
