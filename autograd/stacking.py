"""Turns an array of pytrees into a pytree of arrays, for Jacobians and for the results of vmap.

A rectangular nested list of numbers becomes trailing axes, so result[i][j] selects the same number either way.
"""

from typing import Any

from autograd.arrays import ArrayType
from autograd.pytree import LEAF, TreeDef, build_node, count_leaves, get_children


def infer_array_type(treedef: TreeDef, sequence_types: tuple[type, ...] = (list,)) -> ArrayType | None:
    """Return the type of the array that `treedef` amounts to: a number, an array or a rectangular list of numbers."""
    if treedef is not LEAF and isinstance(node_type := treedef[0], ArrayType):
        return node_type if type(treedef[2]) is int else None
    shape = []
    while treedef is not LEAF:
        children = get_children(treedef)
        if treedef[0] not in sequence_types or len(set(children)) > 1:
            return None
        shape.append(len(children))
        treedef = children[0] if children else LEAF
    return ArrayType(tuple(shape))


def unflatten_stacked(outer: ArrayType, treedef: TreeDef, vector: Any) -> Any:
    """Return the pytree of `treedef` with the axes of `outer` in front of each array and number.

    `vector` is a NumPy array that holds the leaves of one pytree for each element of `outer`, one after another.
    """
    matrix, start = vector.reshape(outer.size, count_leaves(treedef)), 0

    def build(treedef: TreeDef) -> Any:
        nonlocal start
        if (inner := infer_array_type(treedef)) is None:
            return build_node(treedef, list(map(build, get_children(treedef))))
        start += inner.size
        return outer.append_axes(inner).wrap(matrix[:, start - inner.size : start].copy())

    return build(treedef)
