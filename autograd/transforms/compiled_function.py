"""The base class of the functions that `jit` and `vmap` return.

Compiled code returns floats. So when a result depends on an external Value and must stay differentiable, they fall back
to eager execution. They do the same inside another trace, which inlines the function.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import MethodType
from typing import Any, NamedTuple, TypeVar

from autograd.arrays import suppress_data_dependence
from autograd.compiler.machine import can_compile
from autograd.compiler.tracing import Trace
from autograd.compiler.verification import is_verifying
from autograd.engine.trace_state import tracing
from autograd.engine.value import Value, get_float
from autograd.pytree import SCALAR_TYPES, LeafError, TreeDef, flatten
from autograd.transforms.signature import Function

MAX_CACHE_ENTRIES = 64

Item = TypeVar("Item")


class CacheEntry(NamedTuple):
    compiled: Any  # None if the function must run eagerly
    is_current: Callable[[], bool]  # whether the Python state that was traced is unchanged
    program_key: Any


_EAGER = CacheEntry(None, lambda: True, None)  # running the function itself is right whatever has changed


class CompiledFunction:
    """Wraps `f` with a compilation cache. Like a function, it binds as a method and can be pickled."""

    def __init__(self, f: Function, detach: bool, *options: Any) -> None:
        if not callable(f):
            raise TypeError(f"jit and vmap take a function, but got {type(f).__name__}. Pass f itself, not f(x).")
        update_wrapper(self, f, updated=())  # type: ignore[arg-type]
        self._f, self._detach, self._options = f, detach, options
        self._entries: dict[Any, CacheEntry] = {}  # by the structure of the arguments
        self._code: dict[Any, Any] = {}  # by that structure and the program

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> Any:
        qualified_name = getattr(self, "__qualname__", "")
        resolved: Any = sys.modules.get(self.__module__)
        for name in qualified_name.split("."):
            resolved = getattr(resolved, name, None)
        if resolved is self:  # used as a decorator, so pickle it by name
            return qualified_name
        return type(self), (self._f, self._detach, *self._options)

    def _unwrap_leaves(self, leaves: list[Any]) -> list[Any] | None:
        """Return `leaves` as Python scalars, or None if the call must run eagerly."""
        if tracing.get() or is_verifying.get() or not can_compile():
            return None
        if SCALAR_TYPES.issuperset(map(type, leaves)):
            return leaves
        return [get_float(leaf) if isinstance(leaf, Value) else leaf for leaf in leaves] if self._detach else None

    def _get_entry(self, key: Any, trace: Callable[[Any], Trace], compile_trace: Callable[[Trace], Any]) -> CacheEntry:
        """Return the entry for `key`. If its guards fail, trace again, and compile only if the program is new."""
        entry = self._entries.get(key)
        if entry is None or not entry.is_current():
            previous_key, entry = entry and entry.program_key, _EAGER
            with suppress_data_dependence():
                traced = trace(previous_key)
                if self._detach or not traced.is_attached():  # or else compiled code would lose a gradient
                    code_key = key, traced.structure, traced.program_key
                    code = _store(self._code, code_key, self._code.get(code_key) or compile_trace(traced))
                    compiled = copy.copy(code)
                    compiled.captured = tuple(traced.captured)
                    entry = CacheEntry(compiled, traced.is_current, traced.program_key)
        return _store(self._entries, key, entry)


def _store(cache: dict[Any, Any], key: Any, value: Item) -> Item:
    """Store `value` as the most recently used, and evict the least recently used beyond MAX_CACHE_ENTRIES."""
    cache.pop(key, None)
    cache[key] = value
    for old_key in list(cache)[:-MAX_CACHE_ENTRIES]:
        cache.pop(old_key, None)
    return value


def flatten_arguments(arguments: Sequence[Any], hint: str) -> tuple[list[Any], TreeDef]:
    """`flatten`, with `hint` appended to the error for an unsupported type."""
    try:
        return flatten(arguments, depth=-1)
    except LeafError as error:
        raise TypeError(f"{error} {hint}") from None


def find_bool_indices(scalars: Sequence[Any]) -> tuple[int, ...]:
    """Only bools are traced as conditions, so their indices are part of the cache key."""
    if bool not in set(map(type, scalars)):  # fast path
        return ()
    return tuple([index for index, scalar in enumerate(scalars) if type(scalar) is bool])
