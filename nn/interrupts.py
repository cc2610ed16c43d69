"""Keeps weights and optimizer state consistent when an exception, such as KeyboardInterrupt, lands between writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograd import Value


def run_to_completion(write: Callable[[], object]) -> None:
    """Call the idempotent function `write`. If it is interrupted, call it again before the interrupt propagates."""
    try:
        write()
    except (KeyboardInterrupt, SystemExit):
        run_to_completion(write)
        raise


def create_checkpoint(params: Sequence[Value], *objects: object) -> Callable[[], None]:
    """Return a function that restores the current `.data` of `params`, and the attributes of `objects` in place."""
    weights = [parameter.data for parameter in params]
    seen_ids = {id(params)}
    copies = [(container, container.copy()) for obj in objects for container in _iter_containers(vars(obj), seen_ids)]

    def restore_checkpoint() -> None:
        for parameter, weight in zip(params, weights):
            parameter.data = weight
        for container, contents in copies:
            if isinstance(container, dict):
                container.clear()
                container.update(contents)
            else:
                container[:] = contents

    return lambda: run_to_completion(restore_checkpoint)


def _iter_containers(obj: Any, seen_ids: set[int]) -> Iterator[Any]:
    """Yield the dicts, lists and writable arrays in `obj`, and in the attributes of an optimizer that it holds."""
    if id(obj) in seen_ids:
        return
    seen_ids.add(id(obj))
    if isinstance(obj, (dict, list)):
        yield obj
        children = obj.values() if isinstance(obj, dict) else obj
        # A list that starts with a number is a vector, and scanning it at each step would be slow.
        if isinstance(obj, dict) or (obj and not isinstance(obj[0], (float, int, Value))):
            for child in children:
                if not isinstance(child, (float, int, str, tuple)):
                    yield from _iter_containers(child, seen_ids)
    elif hasattr(obj, "load_state_dict") and hasattr(obj, "params"):
        yield from _iter_containers(vars(obj), seen_ids)
    elif getattr(obj, "ndim", 0) and getattr(getattr(obj, "flags", None), "writeable", False):
        yield obj
