"""Flattens and rebuilds pytrees: nested lists, tuples, dicts, dataclasses, arrays and data frames.

Numbers and Values are leaves. None is a container with no children.
"""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from functools import cached_property
from itertools import islice
from numbers import Complex
from typing import Any, TypeAlias

from autograd.arrays import SCALAR_TYPES as SCALAR_TYPES
from autograd.arrays import ArrayType, read_array
from autograd.arrays import as_python as as_python
from autograd.engine.conversion import is_real
from autograd.engine.value import Value, get_float

# A treedef is LEAF or (node_type, keys, children), where `keys` is None except for a dict. `children` holds a treedef
# per child, or only their count if all are leaves. Plain tuples keep treedefs fast to build, hash and compare.
# `node_type` is list, dict, NoneType or a tuple type, or else a hashable function from the children to the node.
TreeDef: TypeAlias = Any
LEAF: TreeDef = None
KeyPath: TypeAlias = tuple[Any, ...]  # the indices and dict keys from the root to a leaf
LeafPredicate: TypeAlias = Callable[[Any], bool] | None

MAX_DEPTH = 100
_LEAF_TYPES = SCALAR_TYPES | {Value}
_EXACT_KEY_TYPES = frozenset({str, int})  # equal keys of these types are interchangeable


class LeafError(TypeError):
    """A pytree holds an object of an unsupported type."""


class AttributeName(str):
    """The key of a dataclass field in a KeyPath."""


@dataclass(frozen=True)
class _DataclassType:
    cls: type
    names: tuple[str, ...]

    def __call__(self, children: Sequence[Any]) -> Any:
        # Bypass the constructor, which may convert or validate its fields a second time.
        instance: Any = object.__new__(self.cls)
        for name, child in zip(self.names, children):
            object.__setattr__(instance, name, child)
        return instance


@dataclass(frozen=True)
class _Constant:
    """A string or enum member in a dataclass field. It belongs to the structure, and has no leaves."""

    cls: type
    value: Any

    def __call__(self, children: Sequence[Any]) -> Any:
        return self.value


def flatten(tree: Any, is_leaf: LeafPredicate = None, depth: int = 0) -> tuple[list[Any], TreeDef]:
    """Return the leaves of `tree` in order, and its treedef.

    `is_leaf` selects further objects to keep unchanged as leaves; it is not called on plain containers. Any other
    object raises LeafError. `depth` is that of the root: -1 exempts an argument tuple from MAX_DEPTH.
    """
    leaves: list[Any] = []
    return leaves, _flatten_into(leaves, tree, is_leaf, depth)


def _flatten_into(leaves: list[Any], tree: Any, is_leaf: LeafPredicate, depth: int) -> TreeDef:
    node_type: Any = type(tree)
    keys = None
    if node_type is not list and node_type is not tuple:
        if node_type is not dict and (
            node_type in _LEAF_TYPES or isinstance(tree, Value) or (is_leaf and is_leaf(tree))
        ):
            leaves.append(tree)
            return LEAF
        if node_type is dict or (isinstance(tree, Mapping) and not hasattr(tree, "toarray")):  # not a DOK array
            keys = tuple(tree) if _EXACT_KEY_TYPES.issuperset(map(type, tree)) else _TypedKeys(tree)
            node_type, tree = dict, tuple(tree.values())
        elif isinstance(tree, (list, tuple)):
            node_type = node_type if hasattr(tree, "_fields") else tuple if isinstance(tree, tuple) else list
        elif tree is None:
            return type(None), None, 0
        elif _is_dataclass_instance(tree):
            return _flatten_dataclass(leaves, tree, is_leaf, _increment_depth(depth))
        else:
            array, node_type = read_array(tree)
            if node_type:
                tree = _list_elements(array, allow_masked=is_leaf is not None)
            elif isinstance(tree := as_python(array), (list, tuple)):
                node_type = type(tree)
            elif is_real(tree):
                leaves.append(tree if type(tree) in SCALAR_TYPES else get_float(tree))
                return LEAF
            else:
                actual = f"{type(tree).__name__} {reprlib.repr(tree)}"
                raise LeafError(
                    f"Expected numbers, or lists, tuples, dicts, dataclasses and arrays of them, but got {actual}."
                )
    depth = _increment_depth(depth)
    if _LEAF_TYPES.issuperset(map(type, tree)):
        leaves += tree
        return node_type, keys, len(tree)
    children = tuple([_flatten_into(leaves, child, is_leaf, depth) for child in tree])
    return node_type, keys, children if any(children) else len(children)


def _list_elements(array: Any, allow_masked: bool) -> Any:
    """Return the elements of a NumPy array in row-major order, with None for a masked one."""
    if not hasattr(array, "mask"):
        array = array.__array__()  # a matrix would stay two-dimensional
    elif array.mask.any() and not allow_masked:
        raise LeafError("A masked array has masked elements. Replace them with .filled(value), or use .compressed().")
    return as_python(array.ravel())


def _is_dataclass_instance(obj: Any) -> bool:
    return hasattr(type(obj), "__dataclass_fields__")


def _flatten_dataclass(leaves: list[Any], tree: Any, is_leaf: LeafPredicate, depth: int) -> TreeDef:
    cls = type(tree)
    # __post_init__ may add attributes. A cached property is left out, to be computed from the new leaves.
    names = dict.fromkeys([*[field.name for field in fields(tree)], *getattr(tree, "__dict__", ())])
    attributes = {
        name: getattr(tree, name)
        for name in names
        if not isinstance(getattr(cls, name, None), cached_property) and name != "__orig_class__"
    }
    children = [
        (_Constant(type(child), child), None, 0)
        if isinstance(child, (str, Enum))
        else _flatten_into(leaves, child, is_leaf, depth)
        for child in attributes.values()
    ]
    return _DataclassType(cls, tuple(attributes)), None, tuple(children) if any(children) else len(children)


def unflatten(treedef: TreeDef, leaves: Iterator[Any]) -> Any:
    """Build the pytree of `treedef`, consuming only as many of `leaves` as it holds."""
    if treedef is LEAF:
        return next(leaves)
    node_type, _, children = treedef
    items = list(islice(leaves, children)) if type(children) is int else [unflatten(c, leaves) for c in children]
    return items if node_type is list else build_node(treedef, items)


def build_node(treedef: TreeDef, items: list[Any]) -> Any:
    """Build the root container of `treedef` around `items`."""
    node_type, keys, _ = treedef
    if node_type is dict:
        return dict(zip(keys, items))
    if node_type is list or not isinstance(node_type, type):
        return node_type(items)
    # Bypass a namedtuple's constructor, which may convert or validate its fields a second time.
    return None if node_type is type(None) else tuple.__new__(node_type, items)


def get_children(treedef: TreeDef) -> Sequence[TreeDef]:
    children = treedef[2]
    return (LEAF,) * children if type(children) is int else children


def replace_arrays(treedef: TreeDef) -> TreeDef:
    """Return `treedef` with nested lists in place of each array."""
    if treedef is LEAF or (type(treedef[2]) is int and not isinstance(treedef[0], ArrayType)):
        return treedef
    node_type, keys, _ = treedef
    children = map(replace_arrays, get_children(treedef))

    def make_node(node_type: Any, items: tuple[TreeDef, ...]) -> TreeDef:
        return node_type, keys, items if any(items) else len(items)

    def nest(shape: tuple[int, ...]) -> TreeDef:
        return make_node(list, tuple([nest(shape[1:]) for _ in range(shape[0])])) if shape else next(children)

    return nest(node_type.shape) if isinstance(node_type, ArrayType) else make_node(node_type, tuple(children))


def as_lists(tree: Any) -> Any:
    """Return a copy of `tree` with nested lists in place of each array."""
    leaves, treedef = flatten(tree)
    return unflatten(replace_arrays(treedef), iter(leaves))


def is_not_container(obj: Any) -> bool:
    """The `is_leaf` predicate for pytrees with leaves of any type, None included."""
    return not (isinstance(as_python(obj), (list, tuple, Mapping)) or _is_dataclass_instance(obj))


def map_leaves(f: Callable[[Any], Any], tree: Any, is_leaf: LeafPredicate = None) -> Any:
    """Return a copy of `tree` with f(leaf) in place of each leaf."""
    leaves, treedef = flatten(tree, is_leaf)
    return unflatten(treedef, map(f, leaves))


def as_floats(tree: Any) -> Any:
    """Return a copy of `tree` with a float in place of each number or Value, and nested lists for each array."""
    leaves, treedef = flatten(tree)
    return unflatten(replace_arrays(treedef), map(get_float, leaves))


def iter_leaves_with_paths(tree: Any, is_leaf: LeafPredicate = None) -> Iterator[tuple[KeyPath, Any]]:
    """Iterate over (path, leaf) pairs, in the order of `flatten`."""
    leaves, treedef = flatten(tree, is_leaf)
    return zip(_iter_paths(treedef, ()), leaves)


def _iter_paths(treedef: TreeDef, path: KeyPath) -> Iterator[KeyPath]:
    if treedef is LEAF:
        yield path
    else:
        is_array = isinstance(treedef[0], ArrayType)
        subpaths = treedef[0].iter_paths() if is_array else zip(_get_keys(treedef))
        for subpath, child in zip(subpaths, get_children(treedef)):
            yield from _iter_paths(child, (*path, *subpath))


def _get_keys(treedef: TreeDef) -> Sequence[Any]:
    node_type, keys, _ = treedef
    if isinstance(node_type, _DataclassType):
        return list(map(AttributeName, node_type.names))
    return keys or range(len(get_children(treedef)))


def count_leaves(treedef: TreeDef) -> int:
    if treedef is LEAF:
        return 1
    children = treedef[2]
    return children if isinstance(children, int) else sum(map(count_leaves, children))


def flatten_like(treedef: TreeDef, tree: Any, name: str) -> list[Any]:
    """Return the leaves of `tree` in the order of `treedef`, or raise an error that locates the mismatch in `name`.

    Lists, tuples and arrays are interchangeable, and a dict's keys and pandas labels may come in any order.
    """
    if treedef is not LEAF and isinstance(treedef[0], ArrayType):
        return flatten_like(replace_arrays(treedef), treedef[0].align(tree, name), name)
    tree = as_python(tree)
    if treedef is LEAF:
        if isinstance(tree, Value) or is_real(tree):
            return [tree]
        error_type = ValueError if tree is None or isinstance(tree, (str, list, tuple, Mapping)) else TypeError
        raise error_type(f"{name} should be a number, but is {reprlib.repr(tree)}.")  # reprlib limits the depth
    node_type, keys, children = treedef
    child_count = children if type(children) is int else len(children)
    if node_type is type(None) or isinstance(node_type, _Constant):
        if tree != (expected := build_node(treedef, [])):
            raise ValueError(f"{name} should be {expected!r}, but is {reprlib.repr(tree)}.")
    elif isinstance(node_type, _DataclassType):
        if type(tree) is not node_type.cls:
            raise ValueError(f"{name} should be a {node_type.cls.__name__}, but is {reprlib.repr(tree)}.")
        tree = {key: getattr(tree, key) for key in node_type.names}
    elif keys is not None:
        if not isinstance(tree, Mapping) or tree.keys() != set(keys):
            raise ValueError(f"{name} should be a dict with the keys {list(keys)}, but is {reprlib.repr(tree)}.")
    elif not isinstance(tree, (list, tuple)):
        raise ValueError(f"{name} should be a list of {child_count} items, but is {reprlib.repr(tree)}.")
    elif len(tree) != child_count:
        raise ValueError(f"{name} should have {child_count} items, but has {len(tree)}.")
    elif type(children) is int and _LEAF_TYPES.issuperset(map(type, tree)):
        return list(tree)
    leaves = []
    for key, child in zip(_get_keys(treedef), get_children(treedef)):
        if child is LEAF and type(tree[key]) in _LEAF_TYPES:
            leaves.append(tree[key])
        else:
            leaves += flatten_like(child, tree[key], f"{name}, column {key!r}")
    return leaves


def zip_leaves(trees: Sequence[Any], name: str) -> tuple[Iterator[tuple[Any, ...]], TreeDef]:
    """Return tuples of the corresponding leaves of `trees`, and their treedef. Errors give `name` and an index."""
    _, treedef = flatten(trees[0])
    return zip(*[flatten_like(treedef, tree, f"{name} {i}") for i, tree in enumerate(trees)]), treedef


def make_cache_key(obj: Any, rejected_types: tuple[type, ...] = (), depth: int = 0) -> Any:
    """Return a key that is equal only for interchangeable objects: two nans, but not 1 and 1.0, or 0.0 and -0.0.

    Raises LeafError with the name of any type in `obj` that is unhashable or in `rejected_types`.
    """
    if isinstance(obj, rejected_types) or type(obj).__hash__ is None:
        raise LeafError(type(obj).__name__)
    if isinstance(obj, (tuple, frozenset)):
        return type(obj), *[make_cache_key(item, rejected_types, _increment_depth(depth)) for item in obj]
    if not isinstance(obj, int) and isinstance(obj, Complex):
        return type(obj), repr(obj)
    return type(obj), hash(obj), obj  # objects that hold different Values can be equal, but their hashes differ


class _TypedKeys(tuple[Any, ...]):
    """Dict keys that are compared by `make_cache_key`, so that 1, 1.0 and True differ."""

    def __eq__(self, other: object) -> bool:
        return bool(make_cache_key(self) == make_cache_key(other))

    __hash__ = tuple.__hash__


def _increment_depth(depth: int) -> int:
    """Enforce MAX_DEPTH, which bounds the recursion of every function over pytrees and treedefs."""
    if depth >= MAX_DEPTH:
        raise ValueError(
            f"Lists, tuples and dicts may be nested {MAX_DEPTH} deep, but this one is deeper or contains itself. "
            "Put its numbers in a flat list."
        )
    return depth + 1
