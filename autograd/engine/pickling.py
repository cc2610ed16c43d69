"""Lets pickle and deepcopy handle graphs of any depth, with every shared node still shared.

Both recurse into each object that is not in their memo yet. So a node first gives them its ancestors in topological
order, and when they reach any node its operands are already in the memo.
"""

import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from autograd.engine.graph import Node
from autograd.engine.trace_state import tracing

_thread_state = threading.local()

# The ids of the Values that the active transforms differentiate with respect to.
active_inputs: ContextVar[frozenset[int]] = ContextVar("active_inputs", default=frozenset())


class _Visited:
    """The nodes that the current pickler has received. Its memo keeps this object alive for just as long."""

    def __init__(self) -> None:
        self.nodes: set[Node] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        self.nodes.clear()  # a pickler reduces each object once, so this call is from a new pickler
        return tuple, ()


class _Ancestors:
    """Reduces to the ancestors of `node` that are not in `visited`."""

    def __init__(self, node: Node, visited: _Visited) -> None:
        self.node, self.visited = node, visited.nodes

    def __reduce__(self) -> tuple[Any, ...]:
        found = [self.node]
        self.visited.add(self.node)
        for node in found:
            for operand in node.operands:
                if isinstance(operand, Node) and operand not in self.visited:
                    self.visited.add(operand)
                    found.append(operand)
        return tuple, (sorted(found[1:], key=attrgetter("sequence_number")),)


def reduce_node(node: Node, restore: Callable[..., Node], fields: tuple[Any, ...], state: Any) -> str | tuple[Any, ...]:
    """The result of `__reduce__`, for a node that restore(*fields) rebuilds."""
    if tracing.get() or id(node) in active_inputs.get():
        # A separate copy would get no gradient. Given a string, copy returns the node itself and pickle raises.
        return "a Value inside a transform"
    if node.op is None:
        return restore, fields, state
    visited = _thread_state.visited() if hasattr(_thread_state, "visited") else None
    if visited is None:
        visited = _Visited()
        _thread_state.visited = weakref.ref(visited)
    ancestors = None if node in visited.nodes else _Ancestors(node, visited)
    return _restore_after_ancestors, (visited, ancestors, restore, *fields), state


def get_subclass_state(node: Node) -> Any:
    """The attributes that a subclass adds to `node`, in its `__dict__` and in its `__slots__`."""
    state: Any = object.__getstate__(node)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    slots = {name: value for name, value in slots.items() if name not in Node.__slots__}
    return (attributes, slots) if slots else attributes  # the form that a subclass's __setstate__ expects


def _restore_after_ancestors(_visited: object, _ancestors: object, restore: Callable[..., Node], *fields: Any) -> Node:
    return restore(*fields)
