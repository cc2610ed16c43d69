"""Locates the origin of a nan or inf in a graph."""

from math import isfinite

from autograd.engine.backward import backpropagate, topological_order
from autograd.engine.value import Value


def first_nonfinite(root: Value) -> Value | None:
    """Return the earliest node in the graph of `root` whose value is nan or inf.

    If all values are finite, return the first node in the backward pass that produces a nonfinite gradient, or None.

    >>> first_nonfinite((1 / Value(0.0)) * 2).op.name
    'div'
    """
    if not isinstance(root, Value):
        raise TypeError(f"first_nonfinite needs one Value, such as a loss, but got {type(root).__name__}.")
    nodes = topological_order([root])
    for node in nodes:
        if not isfinite(node.data):
            return node
    gradients = {root: 1.0}
    for node in reversed(nodes):  # the backward pass, one node at a time
        if node in gradients:
            gradients |= backpropagate(
                [node], {a: gradients[a] for a in _get_node_and_operands(node) if a in gradients}
            )
            if not all(isfinite(gradients.get(a, 0.0)) for a in _get_node_and_operands(node)):
                return node
    return None


def _get_node_and_operands(node: Value) -> list[Value]:
    return [node, *(a for a in node.operands if isinstance(a, Value))]
