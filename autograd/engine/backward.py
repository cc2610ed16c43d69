"""The chain rule, on floats: count the uses of each node, then pass gradients from the roots to the leaves.

A node passes its gradient on once all of its uses have added to it. Nothing recurses.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import attrgetter
from threading import Lock
from typing import Any, Self

from autograd.engine import arithmetic, graph
from autograd.engine.graph import Node, NodeType, Rule, ZeroSlope

_MULTIPLIES, _BLOCKS = ZeroSlope.MULTIPLIES, ZeroSlope.BLOCKS
_UNREACHED = -0.0  # the gradient of a node that has received nothing; adding 0.0 to each term keeps it distinct
_scratch_lock = Lock()


class BackwardPass:
    """One pass at a time works in the nodes' own scratch slots. A nested or concurrent one allocates its own."""

    def __enter__(self) -> Self:
        self.nodes: list[Any] = []
        self.found_earlier_node = False
        self._ready: list[Any] = []
        self._private: Any = None if _scratch_lock.acquire(blocking=False) else defaultdict(_create_scratch)
        return self

    def __exit__(self, *_: object) -> None:
        if self._private is None:
            _scratch_lock.release()

    def find_nodes(self, roots: Iterable[Any], since: int = 0, within: Container[Any] | None = None) -> None:
        """Fill `nodes`, and count their uses. The search stops at nodes before `since` or not `within`."""
        for root in roots:
            if isinstance(root, Node):
                self._count_use(root)
        for node in self.nodes:  # grows during the loop
            a, b = node._a, node._b
            if a is None or node.sequence_number < since or (within is not None and node not in within):
                self._count_use(node)  # a use that never ends, so the node passes nothing back
                self.found_earlier_node |= node.sequence_number < since
            elif type(a) is tuple:
                for operand in a:
                    if type(operand) is not float:
                        self._count_use(operand)
            else:
                if type(a) is not float:
                    self._count_use(a)
                if type(b) is not float and b is not None:
                    self._count_use(b)

    def _count_use(self, node: Node) -> None:
        scratch = node if self._private is None else self._private[id(node)]
        nodes = self.nodes
        if scratch._index < len(nodes) and nodes[scratch._index] is node:  # else _index is from an earlier pass
            scratch._use_count += 1
        else:
            scratch._index, scratch._use_count, scratch._cotangent = len(nodes), 1, _UNREACHED
            nodes.append(node)

    def accumulate_gradients(self, roots: Iterable[Any], cotangents: Iterable[float | None]) -> None:
        """Give each of the `roots` that were searched its cotangent, or None, and apply the chain rule."""
        for root, cotangent in zip(roots, cotangents):
            if isinstance(root, Node):
                self._add_gradient(root, _UNREACHED if cotangent is None else cotangent + 0.0)
        for node in self._ready:  # grows during the loop
            scratch = node if self._private is None else self._private[id(node)]
            op, gradient = node.op, scratch._cotangent
            is_reached = gradient != 0.0 or _is_reached(gradient)
            if is_reached and op.opcode:  # the last case would do, but is slower
                a, b = node._a, node._b
                if type(a) is not float:
                    derivative = arithmetic.differentiate(op.opcode, 0, node._value, node._x, node._y)
                    self._add_gradient(a, gradient * derivative + 0.0)
                if type(b) is not float:
                    derivative = arithmetic.differentiate(op.opcode, 1, node._value, node._x, node._y)
                    self._add_gradient(b, gradient * derivative + 0.0)
            elif is_reached and op.variadic:
                operands, derivatives = node._a, tuple(op.partials[0](node._value, node._b))
                for position, operand in enumerate(operands):
                    if type(operand) is not float:
                        derivative = derivatives[position]
                        self._add_gradient(
                            operand, gradient * derivative + 0.0 if derivative else _chain_zero(op, gradient)
                        )
            else:
                for position, operand in enumerate(graph.get_operands(node)):
                    if type(operand) is not float:
                        contribution = _UNREACHED
                        if is_reached and op.partials[position] is not None:
                            derivative = graph.evaluate_partial(node, op.partials[position])
                            contribution = gradient * derivative + 0.0 if derivative else _chain_zero(op, gradient)
                        self._add_gradient(operand, contribution)

    def _add_gradient(self, node: Node, contribution: float) -> None:
        """Add the contribution of one use to the gradient of `node`."""
        scratch = node if self._private is None else self._private[id(node)]
        scratch._cotangent += contribution
        scratch._use_count -= 1
        if not scratch._use_count:
            self._ready.append(node)

    def get_gradient(self, node: Node) -> float | None:
        """Return the gradient of `node`, or None if it has received nothing."""
        scratch = node if self._private is None else self._private[id(node)]
        is_found = scratch._index < len(self.nodes) and self.nodes[scratch._index] is node
        return scratch._cotangent if is_found and _is_reached(scratch._cotangent) else None

    def store_gradients(self) -> None:
        """Add to each leaf's .grad, and replace that of each inner node."""
        for node in self.nodes:
            scratch = node if self._private is None else self._private[id(node)]
            node._grad = node._grad + scratch._cotangent if node.op is None else scratch._cotangent or 0.0
            scratch._index = 0  # frees an int in the interpreted build


def _create_scratch() -> Node:
    scratch = Node()
    scratch._index = 0
    return scratch


def _chain_zero(op: Rule, gradient: float) -> float:
    """The contribution to an operand in which the derivative is 0."""
    return gradient * 0.0 + 0.0 if op.zero_slope is _MULTIPLIES else 0.0 if op.zero_slope is _BLOCKS else _UNREACHED


def _is_reached(gradient: float) -> bool:
    return gradient != 0 or math.copysign(1.0, gradient) > 0


def topological_order(roots: Iterable[NodeType | float], since: int = 0) -> list[NodeType]:
    """Return every Value that `roots` depend on, in the order of creation, so each comes after its operands.

    A Value with a sequence number below `since` is listed, but its operands are not.
    """
    roots = list(roots)  # a generator may itself differentiate
    with BackwardPass() as backward_pass:
        backward_pass.find_nodes(roots, since)
    return sorted(backward_pass.nodes, key=attrgetter("sequence_number"))


def backpropagate(nodes: Sequence[NodeType], seeds: Mapping[NodeType, float]) -> dict[NodeType, float]:
    """Return the gradient of every Value that receives one through `nodes`, given those in `seeds`.

    No `.grad` changes. A typical call is `backpropagate(topological_order([root]), {root: 1.0})`.
    """
    with BackwardPass() as backward_pass:
        backward_pass.find_nodes(seeds, 0, set(nodes))
        backward_pass.accumulate_gradients(seeds, seeds.values())
        gradients = zip(backward_pass.nodes, map(backward_pass.get_gradient, backward_pass.nodes))
        return {node: gradient for node, gradient in gradients if gradient is not None}
