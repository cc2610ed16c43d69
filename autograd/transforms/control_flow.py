"""Control flow that can depend on a traced Value."""

from collections.abc import Sequence
from typing import Any

from autograd.engine.conversion import is_real
from autograd.engine.operations import floor, require, select_item
from autograd.engine.reductions import as_tuple
from autograd.engine.trace_state import tracing
from autograd.engine.value import Number, Value, as_number, get_float
from autograd.pytree import unflatten, zip_leaves


def take(items: Sequence[Any], index: Number) -> Any:
    """Return `items[index]`, where `index` may be a traced Value.

    With a traced index, all items must have the same structure. An index that is out of range or not an integer raises
    IndexError. In compiled code, it makes every result of that call or row nan.

    >>> take([[1.0, 2.0], [3.0, 4.0]], Value(1.0))
    [3.0, 4.0]
    """
    items = as_tuple(items, "take")
    size = len(items)
    if isinstance(index, Value) and tracing.get() and size:
        return _take_traced(items, index)
    index = get_float(as_number(index))
    if not (index.is_integer() and -size <= index < size):
        raise IndexError(f"take needs an integer index below {size}, but got {index:g}.")
    item = items[int(index)]
    return float(item) if is_real(item) else item


def _take_traced(items: Sequence[Any], index: Value) -> Any:
    size = len(items)
    columns, treedef = zip_leaves(items, "With a traced index, take needs items of one shape. Item")
    is_valid = (index == floor(index)) & (index >= -size) & (index < size)
    index = require(is_valid, index + size * (index < 0), f"take needs an integer index below {size}.")
    return unflatten(treedef, (select_item(index, *column) for column in columns))
