"""Vectorization of a function over the rows of its arguments."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from autograd.arrays import make_vector
from autograd.compiler.calling import CompiledRows
from autograd.compiler.verification import call_without_writes, trace
from autograd.engine.reductions import total
from autograd.pytree import as_lists, flatten, unflatten, zip_leaves
from autograd.stacking import unflatten_stacked
from autograd.table import Table, get_row_axis, get_row_count
from autograd.transforms.compiled_function import CompiledFunction, find_bool_indices, flatten_arguments
from autograd.transforms.signature import Function
from autograd.transforms.tape import call_eagerly


def vmap(
    f: Function,
    in_axes: int | Sequence[int | None] = 0,
    reduce: Literal["sum", "mean"] | None = None,
    *,
    detach: bool = False,
) -> Function:
    """Return a compiled function that applies `f` to each row of its arguments.

    `in_axes` has 0 for each argument that holds rows, and None for each that is broadcast to all rows. The result is a
    list with one item per row, or with `reduce` their sum or mean. If the rows come in an array, the items are stacked
    into arrays. `detach` is as for `jit`.

    >>> vmap(lambda scale, x: scale * x, in_axes=(None, 0))(2.0, [1.0, 2.0, 3.0])
    [2.0, 4.0, 6.0]
    """
    axes = in_axes if isinstance(in_axes, Sequence) else [in_axes]
    if any(axis not in (0, None) for axis in axes) or 0 not in axes:
        raise ValueError(f"in_axes must be 0, or 0 or None for each argument with at least one 0, but is {in_axes!r}.")
    if reduce not in (None, "sum", "mean"):
        raise ValueError(f"reduce must be None, 'sum' or 'mean', but is {reduce!r}.")
    return _VmapFunction(f, detach, in_axes, reduce)


class _VmapFunction(CompiledFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        hint = "Bind it first, as in vmap(functools.partial(f, name=...)) or vmap(instance.method)."
        if kwargs:
            raise TypeError(f"vmap takes arguments by position only, but got {next(iter(kwargs))} by name. {hint}")
        in_axes, reduction = self._options
        axes = in_axes if isinstance(in_axes, Sequence) else [0] * len(args)
        if len(axes) != len(args) or not args:
            raise TypeError(f"in_axes is {in_axes!r}, but the function was given {len(args)} argument(s).")
        tables = [
            arg if isinstance(arg, Table) else Table(arg, f"argument {i}", keep_arrays=True)
            for i, arg in enumerate(args)
            if axes[i] == 0
        ]
        returns_lists = any(isinstance(arg, Table) for arg in args)
        row_count, row_axis = get_row_count(tables), get_row_axis(tables)
        if reduction:
            if not row_count:
                raise ValueError(f"vmap cannot take the {reduction} over no rows.")
            row_axis = None
        elif not (row_count or all(table.row_axis for table in tables)):  # the structure of a row is unknown
            return row_axis([]) if row_axis else []
        divisor = row_count if reduction == "mean" else 1
        leaves, treedef = flatten_arguments([arg for arg, axis in zip(args, axes) if axis is None], hint)

        def call_flat(broadcast_inputs: Iterator[Any], row_inputs: Iterator[Any]) -> Any:
            broadcast_args = iter(unflatten(treedef, broadcast_inputs))
            mapped_args = (unflatten(table.treedef, row_inputs) for table in tables)
            values = [next(broadcast_args if axis is None else mapped_args) for axis in axes]
            # A Table gives out copies of its rows, so writing to one is harmless.
            checked = [value for value, arg in zip(values, args) if not isinstance(arg, Table)]
            result = call_without_writes(self._f, values, {}, checked)
            return as_lists(result) if returns_lists else result

        if row_axis and not row_count:  # one call gives the shape of the empty result
            placeholders = (leaf for table in tables for leaf in table.make_placeholder_row())
            return unflatten_stacked(row_axis, flatten(call_flat(iter(leaves), placeholders))[1], make_vector([]))

        scalars = self._unwrap_leaves(leaves)
        if scalars is not None and (self._detach or not any(table.contains_values() for table in tables)):
            packed = [table.packed for table in tables]
            first_row = [leaf for rows in packed for leaf in rows.example]
            layouts = [(rows.treedef, rows.element_type, returns_lists) for rows in packed]
            key = treedef, find_bool_indices(scalars + first_row), *layouts
            compiled = self._get_entry(
                key,
                partial(trace, call_flat, scalars, first_row, [self._f]),
                lambda traced: CompiledRows(traced, len(scalars), packed, bool(reduction)),
            ).compiled
            if compiled:
                return compiled(scalars, packed, divisor, row_axis)

        def map_rows() -> Any:
            rows = ((leaf for table in tables for leaf in table.flatten_row(i)) for i in range(row_count))
            results = [call_flat(iter(leaves), row) for row in rows]
            if row_axis:
                columns, result_treedef = zip_leaves(results, "The result for row")
                vector = make_vector([leaf for row in zip(*columns) for leaf in row])
                return unflatten_stacked(row_axis, result_treedef, vector)
            return _reduce_results(results, divisor) if reduction else results

        return call_eagerly(map_rows, self._detach)


def _reduce_results(results: list[Any], divisor: int) -> Any:
    """Return the leafwise sum of `results`, divided by `divisor`."""
    columns, treedef = zip_leaves(results, "The result for row")
    return unflatten(treedef, (total(column) / divisor if divisor != 1 else total(column) for column in columns))
