"""The base class of models: parameter discovery and state dicts."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from inspect import isfunction
from reprlib import recursive_repr
from textwrap import indent
from typing import Any, ClassVar

from autograd import Value, as_python
from autograd.pytree import flatten, iter_leaves_with_paths
from nn.schema import Schema
from nn.table import check_row_names
from nn.validation import as_floats_like, check_keys

_MAX_ARRAY_DEPTH = 8  # ends the recursion into a list that contains itself


class Module:
    """The base class of models and their layers. A subclass keeps Values in attributes and defines `__call__`.

    The class attribute `buffers` names attributes that hold floats, or nested lists of them, to save but not train.
    `fit_schema` holds the column names, class labels and threshold that `fit` recorded.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         self.gain = autograd.Value(2.0)
    ...
    ...     def __call__(self, x):
    ...         return self.gain * x
    >>> Scale().state_dict()
    {'gain': 2.0}
    """

    buffers: ClassVar[tuple[str, ...]] = ()
    fit_schema = Schema()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isfunction(call := vars(cls).get("__call__")):
            cls.__call__ = _add_name_check(call)  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Return the output for one sample. Subclasses must override this."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x) to compute its output.")

    def parameters(self) -> list[Value]:
        """Return every leaf Value in attributes, containers and submodules, in order and without duplicates."""
        parameters: list[Value] = []
        for _, entry in _iter_entries(self, _get_attributes):
            parameters += flatten(entry)[0]
        return list(dict.fromkeys(parameters))

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Return the parameters as (path, Value) pairs, with paths such as `layers.0.neurons.3.w.2`."""
        names: dict[Value, str] = {}
        for name, entry in _iter_entries(self, _get_attributes):
            for path, parameter in iter_leaves_with_paths(entry):
                names.setdefault(parameter, name + ".%d" * len(path) % path)
        return [(name, parameter) for parameter, name in names.items()]

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to 0."""
        for parameter in self.parameters():
            parameter.grad = 0.0

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the parameters and buffers by name, as floats and nested lists of floats."""
        return {name: _as_float_lists(_read_entry(entry)) for name, entry in find_state_entries(self).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy a `state_dict`, whose entries may be arrays or tensors, into the existing parameters and buffers.

        A wrong key or shape raises and changes nothing.
        """
        load_state_entries(find_state_entries(self), state)

    def _get_state_members(self) -> Mapping[str, Any]:
        """Return the members that `state_dict` searches, by name."""
        return _get_attributes(self) | {name: _Buffer(self, name) for name in type(self).buffers}

    @recursive_repr()
    def __repr__(self) -> str:
        lines = []
        for name, entry in _iter_entries(_get_attributes(self), None):
            count = 0 if isinstance(entry, Module) else len(flatten(entry)[0])
            lines.append(f"{name}: {count} parameter{'s' * (count != 1)}" if count else f"{name}: {entry!r}")
        body = "\n" + indent("\n".join(lines), "  ") + "\n" if lines else ""
        return f"{type(self).__name__}({body})"


@dataclass
class _Buffer:
    """A reference to a buffer attribute, which loading reassigns."""

    module: Module
    name: str


def load_state_entries(entries: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    """Copy `state` into `entries`, some or all of those of `find_state_entries`, or raise and change nothing."""
    check_keys(state, entries)
    new_state = {name: as_floats_like(_read_entry(entry), state[name], name) for name, entry in entries.items()}
    updates: dict[Value, float] = {}
    for name, entry in entries.items():
        if not isinstance(entry, _Buffer):
            for parameter, data in zip(flatten(entry)[0], flatten(new_state[name])[0]):
                previous = updates.setdefault(parameter, data)
                if previous is not data and repr(previous) != repr(data):  # repr, so that nan equals nan
                    raise ValueError(f"{name} shares a parameter, but the state gives it {previous} and {data}.")
    for parameter, data in updates.items():
        parameter.data = data
    for name, entry in entries.items():
        if isinstance(entry, _Buffer):
            setattr(entry.module, entry.name, new_state[name])


def find_modules(module: Module, path: str = "", ancestor_ids: tuple[int, ...] = ()) -> dict[str, Module]:
    """Return `module` and its submodules, by the path that prefixes their keys in `state_dict`."""
    modules, ancestor_ids = {path[1:]: module}, (*ancestor_ids, id(module))
    for name, entry in _iter_entries(module._get_state_members(), None, "", ancestor_ids):
        if isinstance(entry, Module):
            modules |= find_modules(entry, f"{path}.{name}", ancestor_ids)
    return modules


def list_state_parameters(module: Module) -> list[Value]:
    """Return the parameters in the module's `state_dict`, with a shared one repeated for each occurrence."""
    return flatten([entry for entry in find_state_entries(module).values() if not isinstance(entry, _Buffer)])[0]


def find_state_entries(module: Module) -> dict[str, Any]:
    """Return the parameter array or _Buffer for each key of the module's `state_dict`."""
    entries: dict[str, Any] = {}
    for name, entry in _iter_entries(module, lambda submodule: submodule._get_state_members()):
        if entries.setdefault(name, entry) is not entry:
            raise ValueError(f"Two members of this {type(module).__name__} are both called {name!r}. Rename one.")
    return entries


def _get_attributes(module: Module) -> dict[str, Any]:
    state: Any = object.__getstate__(module)  # unlike vars, this includes __slots__
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
    attributes.pop("fit_schema", None)
    return attributes


def _iter_entries(
    obj: Any,
    get_members: Callable[[Module], Mapping[str, Any]] | None,
    path: str = "",
    ancestor_ids: tuple[int, ...] = (),
) -> Iterator[tuple[str, Any]]:
    """Yield (path, entry) for each parameter array and _Buffer. Without `get_members`, a Module is an entry too.

    A model is not a pytree: it may have reference cycles, and attributes of any type.
    """
    if id(obj) in ancestor_ids:
        return
    ancestor_ids += (id(obj),)
    if getattr(type(obj), "tolist", None) and getattr(obj, "dtype", None) == "object":
        obj = obj.tolist()
    children: Iterable[tuple[Any, Any]] = ()
    if isinstance(obj, Module) and get_members:
        children = get_members(obj).items()
    elif isinstance(obj, (Module, _Buffer)) or _is_parameter_array(obj):
        yield path[1:], obj
    elif isinstance(obj, Mapping):
        children = obj.items()
    elif isinstance(obj, (list, tuple, deque)) and not set(map(type, obj)) <= {float, int, str}:
        children = enumerate(obj)
    for key, child in children:
        yield from _iter_entries(child, get_members, f"{path}.{key}", ancestor_ids)


def _is_parameter_array(obj: Any, depth: int = 0) -> bool:
    """Return whether `obj` is a leaf Value, or nested lists and tuples of only leaf Values."""
    if not isinstance(obj, (list, tuple)):
        return isinstance(obj, Value) and obj.op is None
    if set(map(type, obj)) == {Value}:
        return not any([value.op for value in obj])  # noqa: C419  (a list is faster here)
    return bool(obj) and depth < _MAX_ARRAY_DEPTH and all(_is_parameter_array(item, depth + 1) for item in obj)


def _read_entry(entry: Any) -> Any:
    return as_python(getattr(entry.module, entry.name)) if isinstance(entry, _Buffer) else entry


def _as_float_lists(obj: Any) -> Any:
    """Like pytree.as_floats, but tuples become lists, as they do in a saved file."""
    if isinstance(obj, (list, tuple)):
        return [item.data if type(item) is Value else _as_float_lists(item) for item in obj]
    return obj.data if isinstance(obj, Value) else float(obj)


def _add_name_check(call: Callable[..., Any]) -> Callable[..., Any]:
    """A module reads its input by position, so a labelled row must have the columns that it was fitted to."""

    @wraps(call)
    def check_and_call(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        if (columns := self.fit_schema.columns) and args and type(args[0]) is not list:
            check_row_names(args[0], columns)
        return call(self, *args, **kwargs)

    return check_and_call
