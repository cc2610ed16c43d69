"""Calls compiled code from Python, once or over rows."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

from autograd.arrays import ArrayType
from autograd.compiler.ir import Function, Module
from autograd.compiler.machine import compile_module
from autograd.compiler.memory import Buffer, Memory
from autograd.compiler.objects import builder, data_reader, python, reader, reference, rows_builder
from autograd.compiler.stage import BLOCK, PackedRows, make_pointer_array, write_stage
from autograd.compiler.tracing import Trace
from autograd.pytree import TreeDef
from autograd.stacking import unflatten_stacked
from autograd.value_array import get_numpy


class _Compiled:
    """Memory starts with the shared arguments, and the captured Values' numbers follow."""

    def __init__(self, traced: Trace, arguments: int) -> None:
        self.captured, self.memory = tuple(traced.captured), Memory()
        self.shared = range(arguments + len(self.captured))
        self.memory.allocate(len(self.shared))
        self._arguments = arguments
        self.idle: list[Buffer] = []  # each call takes a buffer for itself, so threads never share one

    def take_buffer(self, leaves: Sequence[float] = ()) -> Buffer:
        try:
            buffer = self.idle.pop()
        except IndexError:
            buffer = self.memory.new_buffer()
        if leaves:
            buffer.write(0, leaves)
        if self.captured:
            data_reader()(self.captured, buffer.address(self._arguments))
        return buffer

    def allocate_results(self, traced: Trace) -> range:
        start = self.memory.allocate(len(traced.program.outputs))
        return range(start, start + len(traced.program.outputs))


class CompiledCall(_Compiled):
    """A traced function, for arguments of one structure."""

    def __init__(self, traced: Trace, structure: TreeDef, arguments: int) -> None:
        super().__init__(traced, arguments)
        results, module = self.allocate_results(traced), Module()
        stage = write_stage(module, self.memory, traced.program, self.shared, results)

        code = Function(module, "object %arguments, ptr %memory", returns="object")
        with code.when(code.let(f"icmp ne ptr %arguments, {reference(code, None)}")):  # None: they are in memory
            refused = code.let(f"icmp eq i64 {code.call(reader(module, structure), '%arguments', '%memory')}, 0")
            with code.when(refused):
                python(code, "Py_IncRef", reference(code, NotImplemented))
            code.return_if(refused, f"ptr {reference(code, NotImplemented)}")
        thread = python(code, "PyEval_SaveThread")  # other threads may run meanwhile
        code.call(stage, "%memory", "null", "null", 0, 1, "null")
        python(code, "PyEval_RestoreThread", thread)
        code.do(f"ret ptr {code.call(builder(module, traced.structure), code.at('%memory', results.start))}")
        self._run = compile_module(module)(code)

    def __call__(self, leaves: Sequence[float]) -> Any:
        buffer = self.take_buffer(leaves)
        result = self._run(None, buffer.pointer)
        self.idle.append(buffer)
        return result

    def attempt(self, args: tuple[Any, ...]) -> Any:
        """The result if the arguments are plain numbers in the expected structure, or else NotImplemented."""
        buffer = self.take_buffer()
        result = self._run(args, buffer.pointer)
        if result is NotImplemented:
            result = self._run(tuple(map(_as_doubles, args)), buffer.pointer)
        self.idle.append(buffer)
        return result


def _as_doubles(obj: Any) -> Any:
    """Convert a NumPy array of numbers to the one layout that machine code reads."""
    is_numeric_array = (np := get_numpy()) and type(obj) is np.ndarray and obj.dtype.kind in "fiu"
    return obj.astype(float, order="C") if is_numeric_array else obj


class CompiledRows(_Compiled):
    """A traced function, for packed rows of one layout. It gives a result for each row, or their sum."""

    def __init__(self, traced: Trace, arguments: int, tables: Sequence[PackedRows], summed: bool) -> None:
        super().__init__(traced, arguments)
        self._width, module = len(traced.program.outputs), Module()
        self._treedef = traced.structure
        self._sums = self.allocate_results(traced) if summed else None
        stage = write_stage(module, self.memory, traced.program, self.shared, self._sums, tables, BLOCK)
        build = rows_builder(module, traced.structure)
        self._run, self._build = map(compile_module(module), (stage, build))

    def __call__(
        self, leaves: Sequence[float], tables: Sequence[PackedRows], divisor: int, row_axis: ArrayType | None = None
    ) -> Any:
        """With a `row_axis`, the rows' results are stacked along it instead of listed."""
        numbers, pointer = buffer = self.take_buffer(leaves)
        count = tables[0].row_count
        results = array("d", [0.0]) * (count * self._width if self._sums is None else 0)
        self._run(pointer, make_pointer_array(tables), None, 0, count, results.buffer_info()[0])
        if self._sums is not None:
            results.extend([total / divisor for total in numbers[self._sums.start : self._sums.stop]])
        self.idle.append(buffer)
        if row_axis:
            return unflatten_stacked(row_axis, self._treedef, get_numpy().asarray(results))
        rows = self._build(results.buffer_info()[0], count if self._sums is None else 1)
        return rows if self._sums is None else rows[0]
