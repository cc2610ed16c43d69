"""What Python code cannot express. native.pxd replaces these functions in the native build.

Cython compiles the engine's .py files, and takes their C types from the .pxd files of the same names.
"""

from gc import is_tracked as is_tracked
from itertools import count
from operator import is_
from typing import Any

next_sequence_number = count(1).__next__


def is_compiled() -> bool:
    return False


def has_identical_items(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b))


def untrack(obj: object) -> None:
    """Hide `obj` from the cyclic garbage collector. Its reference count still frees it."""


def track(obj: object) -> None:
    """Undo `untrack`."""
