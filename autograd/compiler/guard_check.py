"""The comparison that runs before every compiled call. The native build compiles it, as it does the engine."""

from gc import get_referents
from typing import Any

from autograd.engine import native

MISSING = object()


class Snapshot:
    """The contents of some Python objects, to be compared with what they hold later."""

    def __init__(self) -> None:
        self.lists: list[tuple[list[Any], list[Any]]] = []  # (list, its items)
        self.dicts: list[tuple[dict[Any, Any], list[Any]]] = []  # (dict, its keys and values in turn)
        self.entries: list[tuple[Any, str, Any]] = []  # (namespace, name, its value or MISSING)
        self.objects: list[Any] = []  # of fixed size, such as instances, cells and functions
        self.referents: list[Any] = []  # all that `objects` refer to
        self.probes: list[tuple[Any, Any, Any]] = []  # (is_unchanged, object, state), for anything else

    def is_current(self) -> bool:
        for namespace, name, expected in self.entries:
            if not is_same(namespace.get(name, MISSING), expected):
                return False
        for items, expected in self.lists:
            if not has_same_items(items, expected):
                return False
        for mapping, expected in self.dicts:
            if not has_same_entries(mapping, expected):
                return False
        if self.objects and not has_same_items(get_referents(*self.objects), self.referents):
            return False
        for probe in self.probes:  # noqa: SIM110  (Cython cannot compile a generator here)
            if not run_probe(probe):
                return False
        return True


def run_probe(probe: tuple[Any, Any, Any]) -> bool:
    is_unchanged, obj, state = probe
    try:
        return bool(is_unchanged(obj, state))
    except Exception:  # it has become unreadable, as a released memoryview has
        return False


def is_same(actual: Any, expected: Any) -> bool:
    """Equality is not enough: 1 equals 1.0, 0.0 equals -0.0, and different Values can be equal."""
    if actual is expected:
        return True
    return type(actual) is type(expected) and type(actual) in (float, int, str) and repr(actual) == repr(expected)


def has_same_items(items: list[Any], expected: list[Any]) -> bool:
    return native.has_identical_items(items, expected) or (
        len(items) == len(expected) and all(map(is_same, items, expected))
    )


def has_same_entries(mapping: dict[Any, Any], expected: list[Any]) -> bool:
    if 2 * len(mapping) != len(expected):
        return False
    index = 0
    try:
        for key, value in mapping.items():
            if key is not expected[index] or not is_same(value, expected[index + 1]):
                return False
            index += 2
    except RuntimeError:  # another thread changed its size
        return False
    return True
