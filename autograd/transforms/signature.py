"""Resolves `argnums` options against a function's arguments."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from autograd.engine.primitive import get_signature

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def get_parameters(f: Function) -> list[inspect.Parameter]:
    try:
        return list(get_signature(f).parameters.values())
    except ValueError:  # some built-in functions have no signature
        return []


def normalize_argnums(argnums: Argnums, argument_count: int, option_name: str) -> list[int]:
    """Return `argnums` as distinct non-negative indices below `argument_count`."""
    indices = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(index, int) for index in indices):
        raise TypeError(f"{option_name} must be an int or a tuple of ints, but is {argnums!r}.")
    if not all(-argument_count <= index < argument_count for index in indices):
        raise TypeError(
            f"{option_name} is {argnums}, but the function was given {argument_count} positional argument(s)."
        )
    indices = [index % argument_count for index in indices]
    if len(set(indices)) < len(indices):
        raise ValueError(f"{option_name} is {argnums}, which selects an argument twice.")
    return indices
