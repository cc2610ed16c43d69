"""Just-in-time compilation of a function of scalars and pytrees."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from autograd.compiler.calling import CompiledCall
from autograd.compiler.verification import call_without_writes, trace
from autograd.engine.trace_state import tracing
from autograd.engine.value import Value
from autograd.pytree import LeafError, make_cache_key, unflatten
from autograd.transforms.compiled_function import CompiledFunction, find_bool_indices, flatten_arguments
from autograd.transforms.signature import Argnums, Function, get_parameters, normalize_argnums
from autograd.transforms.tape import call_eagerly

_StaticArgument = tuple[int | str, Any, Any]  # index or keyword, cache key, value


def jit(f: Function, static_argnums: Argnums = (), *, detach: bool = False) -> Function:
    """Return `f` compiled to machine code. It is traced and compiled once for each structure of its arguments.

    Arguments at `static_argnums` stay Python objects, so `f` can branch or loop on them. They must be hashable, and
    each distinct value is compiled separately.
    If the result depends on a Value created before the call, `f` runs uncompiled and returns differentiable Values.
    With `detach`, such Values are constants that the compiled code reads at each call, and the results are floats.

    >>> sum_powers = jit(lambda x, count: sum(x**k for k in range(count)), static_argnums=1)
    >>> sum_powers(2.0, 4)
    15.0
    """
    return _JitFunction(f, detach, static_argnums)


class _JitFunction(CompiledFunction):
    def __init__(self, f: Function, detach: bool, static_argnums: Argnums) -> None:
        super().__init__(f, detach, static_argnums)
        self._has_static_args = not isinstance(static_argnums, Sequence) or len(static_argnums) > 0
        self._static_slots: dict[int, list[int | str]] = {}  # keyed by the positional argument count
        self._inline_cache: tuple[Any, Any, Any] = (None, None, None)  # the last static arguments, guards and fast path

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        static_args, args, kwargs = self._split_arguments(args, kwargs) if self._has_static_args else ((), args, kwargs)
        cached_static_args, is_current, try_call = self._inline_cache
        if static_args == cached_static_args and not kwargs and not tracing.get() and is_current():
            result = try_call(args)
            if result is not NotImplemented:
                return result
        return self._dispatch_call(static_args, args, kwargs)

    def _dispatch_call(
        self, static_args: tuple[_StaticArgument, ...], dynamic_args: tuple[Any, ...], dynamic_kwargs: dict[str, Any]
    ) -> Any:
        """The slow path: look up the compiled code, compile it on a cache miss, or fall back to eager execution."""
        hint = "A constant argument can go in static_argnums, where a method's self is 0."
        leaves, treedef = flatten_arguments((*dynamic_args, *dynamic_kwargs.values()), hint)

        def call_flat(inputs: Iterator[Any], _row: object = None) -> Any:
            values, count = unflatten(treedef, inputs), len(dynamic_args)
            args, kwargs = list(values[:count]), dict(zip(dynamic_kwargs, values[count:]))
            for slot, _, value in static_args:
                if isinstance(slot, int):
                    args.insert(slot, value)
                else:
                    kwargs[slot] = value
            return call_without_writes(self._f, args, kwargs, values)

        if (scalars := self._unwrap_leaves(leaves)) is not None:
            bool_indices = find_bool_indices(scalars)
            key = *[argument[:2] for argument in static_args], treedef, tuple(dynamic_kwargs), bool_indices
            roots = self._f, static_args
            compiled, is_current, _ = self._get_entry(
                key,
                partial(trace, call_flat, scalars, (), roots),
                lambda traced: CompiledCall(traced, treedef, len(scalars)),
            )
            if compiled:
                if not dynamic_kwargs and not bool_indices:
                    self._inline_cache = static_args, is_current, compiled.attempt
                return compiled(scalars)
        return call_eagerly(lambda: call_flat(iter(leaves)), self._detach)

    def _split_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[_StaticArgument, ...], tuple[Any, ...], dict[str, Any]]:
        """Return the static arguments, the dynamic positional arguments and the dynamic keyword arguments."""
        if len(args) not in self._static_slots:
            self._static_slots[len(args)] = _find_static_slots(self._f, self._options[0], len(args))
        remaining: dict[Any, Any] = dict(enumerate(args)) | kwargs
        static_items = [(slot, remaining.pop(slot)) for slot in self._static_slots[len(args)] if slot in remaining]
        dynamic_kwargs = {name: remaining.pop(name) for name in kwargs if name in remaining}
        try:
            static_args = tuple([(slot, make_cache_key(value, (Value,)), value) for slot, value in static_items])
        except LeafError as type_name:
            raise TypeError(
                f"A static argument must be hashable and not a Value, but got {type_name}. "
                "Pass a tuple instead of a list, or remove the argument from static_argnums."
            ) from None
        return static_args, tuple(remaining.values()), dynamic_kwargs


def _find_static_slots(f: Function, static_argnums: Argnums, positional_count: int) -> list[int | str]:
    """Return the index or keyword of each static argument, in a call with `positional_count` positional arguments."""
    keywords = {
        index: parameter.name
        for index, parameter in enumerate(get_parameters(f))
        if index >= positional_count and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    }
    argnums = static_argnums if isinstance(static_argnums, Sequence) else [static_argnums]
    indices = normalize_argnums([n for n in argnums if n not in keywords], positional_count, "static_argnums")
    return [*sorted(indices), *[name for index, name in keywords.items() if index in argnums]]
