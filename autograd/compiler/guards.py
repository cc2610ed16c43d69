"""Finds the Python state that a function can read, so that compiled code can follow changes to it.

Objects, containers and users' classes are recorded whole. Of a module, only the names that the code mentions are.
The search reads types and descriptors, because a proxy or a mock can run any code in `getattr` and `isinstance`.
"""

import pickle
import random
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from gc import get_referents
from itertools import chain
from operator import length_hint
from types import CellType, CodeType, FrameType, FunctionType, GeneratorType, MemberDescriptorType, ModuleType
from typing import Any

from autograd.compiler.guard_check import MISSING, Snapshot, has_same_items, is_same, run_probe
from autograd.engine.value import OPERATIONS, Operation, Tracer, Value

# Packages whose functions read no state of the user's except through their arguments. Any other package is searched.
_LIBRARIES = sys.stdlib_module_names | {
    *("autograd", "nn", "viz", "numpy", "scipy", "pandas", "polars", "pyarrow", "sklearn", "mpmath", "sympy"),
    *("torch", "jax", "matplotlib", "tqdm", "IPython", "ipykernel", "pytest", "_pytest", "hypothesis"),
    *("networkx", "numba", "PIL", "rich"),
}
# Packages whose objects do output or scheduling. Their state is large, and changes all the time.
_IGNORED = {"logging", "io", "_io", "threading", "_thread", "concurrent", "asyncio", "multiprocessing", "tqdm"}
_IGNORED |= {"matplotlib", "IPython", "ipykernel", "_pytest", "llvmlite", "rich"}
_SHARED_VARIABLES = {"Event", "Synchronized", "SynchronizedArray", "Slider"}  # classes in them that hold inputs
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter"})
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, Value, CodeType, FrameType})


class Guards:
    """The state that is reachable from `roots`. `is_current()` says whether all of it is unchanged."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._snapshot = Snapshot()
        self.is_current = self._snapshot.is_current
        self.generators = _find_global_generators()  # each is a function that returns a random generator's state
        self.tracers: list[Tracer] = []
        self.has_type_tests = False
        self.names = {"__getattr__"}  # the identifiers and strings in the reachable code
        self._namespaces: dict[int, tuple[Any, set[str]]] = {}  # with the names that are already recorded
        self._attributes: list[tuple[Any, str, Any]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        self._visited: dict[int, Any] = {}
        self._pending = list(roots)
        while self._pending:
            while self._pending:
                obj = self._pending.pop()
                if type(obj) not in _ATOMS and id(obj) not in self._visited:
                    self._visited[id(obj)] = obj
                    self._visit(obj)
            for namespace, _ in list(self._namespaces.values()):
                self._record_entries(namespace, namespace.keys() & self.names, is_lookup=False)

    def select_reachable(self, objects: list[Any]) -> list[Any]:
        """Return those of `objects` that the recorded state refers to."""
        groups = [obj for obj in self._visited.values() if type(obj) in (tuple, frozenset)]
        groups += [contents for _, contents in self._containers]
        variables = [value for _, _, value in chain(self._snapshot.entries, self._attributes)]
        reachable = set(map(id, chain(self._snapshot.referents, variables, *groups)))
        return [obj for obj in objects if id(obj) in reachable]

    def find_changes(self) -> set[tuple[int, Any]]:
        """Return the owner's id and the index or name of each item that differs from its record."""
        snapshot = self._snapshot
        changes: set[tuple[int, Any]] = {(id(probe[1]), None) for probe in snapshot.probes if not run_probe(probe)}
        changes |= {(id(d), name) for d, name, x in snapshot.entries if not is_same(d.get(name, MISSING), x)}
        rows = [(id(obj), _list_contents(obj), expected) for obj, expected in (*snapshot.lists, *snapshot.dicts)]
        for owner_id, actual, expected in (*rows, (0, get_referents(*snapshot.objects), snapshot.referents)):
            if not has_same_items(actual, expected):
                changes |= {(owner_id, i) for i, pair in enumerate(zip(actual, expected)) if not is_same(*pair)}
                if len(actual) != len(expected):
                    changes.add((owner_id, "length"))
        return changes

    def get_integers(self) -> dict[Any, int]:
        """The present value of each variable, attribute and item that held an int when it was recorded."""
        variables = chain(self._snapshot.entries, self._attributes)
        values: dict[Any, Any] = {}
        for owner, name, expected in variables:
            if type(expected) is int:
                values[id(owner), name] = _get_variable(owner, name)
        for container, contents in self._containers:
            if int in map(type, contents):
                values |= {(id(container), index): x for index, x in enumerate(_list_contents(container))}
        return {key: value for key, value in values.items() if type(value) is int}

    def restore(self, is_affected: Callable[[Any], bool]) -> None:
        """Undo the changes to each container, variable and slot whose present content `is_affected`."""
        for container, contents in self._containers:
            if not has_same_items(_list_contents(container), contents) and is_affected(container):
                _set_contents(container, contents)
        for owner, name, expected in chain(self._snapshot.entries, self._attributes):
            is_dict, actual = type(owner) is dict, _get_variable(owner, name)
            if actual is not expected and is_affected(actual):
                with suppress(AttributeError):
                    if expected is MISSING:
                        owner.pop(name) if is_dict else delattr(owner, name)
                    else:
                        owner.update({name: expected}) if is_dict else setattr(owner, name, expected)

    def _visit(self, obj: Any) -> None:
        cls, snapshot = type(obj), self._snapshot
        if cls is list or cls is dict:
            (snapshot.lists if cls is list else snapshot.dicts).append((obj, self._record_contents(obj)))
        elif cls is tuple or cls is frozenset:
            self._add_pending(obj)
        elif cls is FunctionType:
            self._visit_function(obj)
        elif issubclass(cls, Tracer):
            self.tracers.append(obj)
        elif issubclass(cls, ModuleType):
            self._visit_namespace(_get_variable(obj, "__dict__"))
            self._pending.append(cls)
        elif issubclass(cls, type):
            self._visit_class(obj)
        elif cls in weakref.ProxyTypes:
            with suppress(ReferenceError, AttributeError):
                self._pending.append(obj.__repr__.__self__)
        elif get_state := _find_state_getter(obj):
            self.generators.append(get_state)
            if not is_library(cls.__module__):
                self._pending += cls, _get_variable(obj, "__dict__")
        elif issubclass(cls, Operation):
            if OPERATIONS.get(obj.name) is not obj:
                self._pending += obj.forward, obj.partials
        elif _get_package(cls.__module__) == "autograd" and hasattr(obj, "__wrapped__"):
            self._pending.append(obj.__wrapped__)  # a compiled function, without its cache
        elif issubclass(cls, threading.local):
            self._record_items(obj, lambda local: _list_contents(vars(local)))
            self._pending.append(cls)
        elif not _is_ignored(cls):
            self._visit_object(obj)

    def _visit_function(self, function: FunctionType) -> None:
        self._pending += vars(function), function.__defaults__, function.__kwdefaults__, function.__closure__
        self._record_referents(function)
        if is_library(function.__globals__.get("__name__")):
            return
        names: set[str] = set()
        codes = [function.__code__]
        for code in codes:
            names.update(code.co_names)
            self.names.update(code.co_names, [constant for constant in code.co_consts if type(constant) is str])
            self.has_type_tests |= any(type(constant) is bool for constant in code.co_consts)
            codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        self.has_type_tests |= not names.isdisjoint(("isinstance", "type", "bool", "__class__"))
        self._pending += filter(None, map(sys.modules.get, names))  # for an import inside the function
        if not names.isdisjoint(("globals", "eval")):
            names.update(function.__globals__.keys() - {"__builtins__"})
        self._record_entries(function.__globals__, names, is_lookup=True)

    def _visit_class(self, cls: type) -> None:
        if not is_library(cls.__module__):
            (namespace,) = get_referents(vars(cls))  # the dict behind the read-only proxy
            self._snapshot.dicts.append((namespace, _list_contents(namespace)))
            self._record_referents(cls)
            self._pending += *cls.__bases__, *namespace.values()
            self._attributes += [(cls, name, value) for name, value in vars(cls).items()]
        elif _get_package(cls.__module__) != "builtins":
            self._visit_namespace(vars(cls))
            self._pending += cls.__bases__

    def _visit_namespace(self, namespace: Any) -> None:
        self._namespaces.setdefault(id(namespace), (namespace, set()))

    def _record_entries(self, namespace: Any, names: set[str], is_lookup: bool) -> None:
        """A global lookup of a missing name falls back to the built-ins, so its absence is state too."""
        recorded = self._namespaces.get(id(namespace), (None, set()))[1]
        if not (is_lookup or _REFLECTION.isdisjoint(self.names) or _is_installed(namespace)):
            names = {name for name in list(namespace) if not name.startswith("__")}
        for name in names - recorded:
            recorded.add(name)
            self._snapshot.entries.append((namespace, name, value := namespace.get(name, MISSING)))
            self._pending.append(value)

    def _visit_object(self, obj: Any) -> None:
        cls = type(obj)
        self._pending.append(cls)
        if cls.__dictoffset__:
            self._pending.append(_get_variable(obj, "__dict__"))
        if issubclass(cls, Value):  # its referents would include its graph
            return
        if issubclass(cls, weakref.ref):
            self._pending.append(obj())
        elif cls is ContextVar:
            self._record_items(obj, lambda variable: [variable.get(MISSING)])
        elif issubclass(cls, (dict, list, set, deque)):
            self._record_items(obj, _list_contents)
            self._record_contents(obj)
            self._pending += get_referents(obj)
        else:
            with suppress(Exception):  # then the function cannot read the numbers either, as in a closed mmap
                self._visit_array(obj)
            self._pending += self._record_referents(obj)
            names = ("cell_contents",) if cls is CellType else _get_slot_names(cls)
            self._attributes += [(obj, name, _get_variable(obj, name)) for name in names]
            if _has_attribute(cls, "__next__"):
                self.generators.append(lambda: _get_position(obj))

    def _visit_array(self, obj: Any) -> None:
        """Record numbers that `obj` holds outside Python objects, if it has any."""
        cls, probes = type(obj), self._snapshot.probes
        if issubclass(cls, (float, int)):
            return
        if _has_attribute(cls, "tobytes") or cls is bytearray:
            kind = getattr(getattr(obj, "dtype", None), "kind", None)
            if kind != "T":  # NumPy's variable-width strings are outside the array's buffer
                probes.append((_has_same_bytes, obj, _copy_bytes(obj)))
                if kind == "O":
                    self._record_contents(obj)
                return
        packages = {_get_package(base.__module__) for base in cls.__mro__}
        if "_ctypes" in packages:
            self._record_result(obj, bytes)
        elif "polars" in packages and cls.__name__ in ("Series", "DataFrame"):
            self._record_result(obj, pickle.dumps)
        elif "torch" in packages and _has_attribute(cls, "numpy") and _can_convert_tensor(obj):
            state = _copy_bytes(obj.numpy(force=True))
            probes.append((lambda tensor, state: _has_same_bytes(tensor.numpy(force=True), state), obj, state))
        elif is_library(cls.__module__) and "pandas" not in packages:  # pandas keeps its numbers in NumPy arrays
            for method in filter(None, (getattr(cls, name, None) for name in ("tolist", "to_list", "to_pylist"))):
                self._record_result(obj, lambda array, method=method: repr(method(array)))

    def _record_result(self, obj: Any, function: Callable[..., Any]) -> None:
        self._snapshot.probes.append((lambda obj, expected: function(obj) == expected, obj, function(obj)))

    def _record_items(self, obj: Any, get_items: Callable[[Any], list[Any]]) -> None:
        items = get_items(obj)
        self._snapshot.probes.append((lambda obj, items: has_same_items(get_items(obj), items), obj, items))
        self._add_pending(items)

    def _record_referents(self, obj: Any) -> list[Any]:
        self._snapshot.objects.append(obj)
        self._snapshot.referents += (referents := get_referents(obj))
        return referents

    def _record_contents(self, container: Any) -> list[Any]:
        self._containers.append((container, contents := _list_contents(container)))
        self._add_pending(contents)
        return contents

    def _add_pending(self, items: Iterable[Any]) -> None:
        if not _ATOMS.issuperset(map(type, items)):
            self._pending += items


def _get_variable(owner: Any, name: str) -> Any:
    """An item of a dict or an attribute, without a call to `__getattr__`, or else MISSING."""
    if type(owner) is dict:
        return owner.get(name, MISSING)
    try:
        return vars(owner)[name] if issubclass(type(owner), type) else object.__getattribute__(owner, name)
    except Exception:  # such as ValueError for an empty cell
        return MISSING


def _has_attribute(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__)


def _list_contents(container: Any) -> list[Any]:
    """The items of a container or an object array, or a dict's keys and values in turn."""
    if isinstance(container, dict):
        return list(chain.from_iterable(list(container.items())))
    return list(container if isinstance(container, (list, set, deque)) else container.flat)


def _set_contents(container: Any, contents: list[Any]) -> None:
    if not isinstance(container, (dict, list, set, deque)):
        container.flat = contents
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(zip(contents[::2], contents[1::2])))
    else:
        container.update(contents) if isinstance(container, set) else container.extend(contents)


def is_library(module_name: Any) -> bool:
    return _get_package(module_name) in _LIBRARIES


def _is_ignored(cls: type) -> bool:
    if _get_package(cls.__module__) in _IGNORED:
        return cls.__name__ not in _SHARED_VARIABLES
    return cls.__name__ == "BlockValuesRefs"  # pandas lists the views of a table here, so reading one changes it


def _is_installed(namespace: Any) -> bool:
    """Whether this is the namespace of a library, or of another module in site-packages."""
    return is_library(namespace.get("__name__")) or "site-packages" in str(namespace.get("__file__"))


def _get_package(module_name: Any) -> str:
    return str(module_name).partition(".")[0]


def _get_slot_names(cls: type) -> list[str]:
    return [
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    ]


def _get_layout(array: Any) -> tuple[Any, Any]:
    return getattr(array, "shape", None), getattr(array, "dtype", None)


def _to_bytes(array: Any) -> Any:
    return array if type(array) is bytearray else array.tobytes()


def _copy_bytes(array: Any) -> tuple[Any, bytearray]:
    return _get_layout(array), bytearray(_to_bytes(array))


def _can_convert_tensor(tensor: Any) -> bool:
    with suppress(TypeError):  # NumPy lacks some of PyTorch's types
        return tensor.numpy(force=True) is not None
    return False


def _has_same_bytes(array: Any, state: tuple[Any, bytearray]) -> bool:
    layout, expected = state
    is_equal = expected.__eq__(array)  # without a copy, if the array is contiguous
    return layout == _get_layout(array) and (expected == _to_bytes(array) if is_equal is NotImplemented else is_equal)


def _get_position(iterator: Any) -> Any:
    """Something that changes when `iterator` advances. For itertools.count it does not, as that is a call counter."""
    if type(iterator) is GeneratorType:
        return repr([x for x in get_referents(iterator) if type(x) in (int, float)])
    if type(iterator).__module__ == "builtins":
        return length_hint(iterator)
    attributes = _get_variable(iterator, "__dict__")
    return type(attributes) is dict and repr([x for x in list(attributes.values()) if type(x) in (int, float)])


def _find_state_getter(obj: Any) -> Callable[[], Any] | None:
    """If `obj` is a random generator of Python, NumPy or PyTorch, return a function that returns its state."""
    cls = type(obj)
    if issubclass(cls, random.Random):
        return (lambda: None) if issubclass(cls, random.SystemRandom) else obj.getstate
    if _get_package(cls.__module__) not in ("numpy", "torch"):
        return None
    if cls.__name__ in ("RandomState", "Generator") and hasattr(cls, "get_state"):
        return lambda: pickle.dumps(obj.get_state()) if cls.__name__ == "RandomState" else obj.get_state().tolist()
    source = obj.bit_generator if hasattr(cls, "bit_generator") else obj
    return (lambda: pickle.dumps(source.state)) if hasattr(type(source), "random_raw") else None


def _find_global_generators() -> list[Callable[[], Any]]:
    """Libraries draw from these without being given a generator."""
    generators: list[Callable[[], Any]] = [random.getstate]
    if numpy_random := sys.modules.get("numpy.random"):
        generators.append(lambda: pickle.dumps(numpy_random.get_state(legacy=False)))
    if torch_random := sys.modules.get("torch.random"):
        generators.append(lambda: torch_random.get_rng_state().tolist())
    return generators
