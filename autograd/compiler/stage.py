"""Writes the function that runs one Program over a range of rows."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler import kernels
from autograd.compiler.ir import Call, Function, Module
from autograd.compiler.memory import Memory
from autograd.compiler.plan import Plan
from autograd.compiler.program import Program
from autograd.compiler.threads import write_call
from autograd.pytree import TreeDef

BLOCK = 32  # rows: enough to fill a tile of the matrix product, and few enough to stay in the cache
_BUNDLE = 64  # calls

# For each format of the buffer protocol, LLVM's type and the instruction that converts it to a double.
ELEMENT_TYPES = {"d": ("double", ""), "f": ("float", "fpext")} | {
    code: (f"i{8 * struct.calcsize(code)}", "sitofp" if code.islower() else "uitofp") for code in "bhilqBHILQ?"
}


class PackedRows(NamedTuple):
    """Rows that share one tree structure, as contiguous bytes."""

    treedef: TreeDef
    element_type: str  # a key of ELEMENT_TYPES
    row_count: int
    data: bytes  # row_count * width elements, in row-major order
    example: Sequence[float]  # one row's leaves to trace with, in which a bool marks a condition

    @property
    def width(self) -> int:
        return len(self.example)


def make_pointer_array(tables: Sequence[PackedRows]) -> ctypes.Array[ctypes.c_char_p]:
    """Return a stage's %tables argument."""
    return (ctypes.c_char_p * len(tables))(*[table.data for table in tables])


def write_stage(
    module: Module,
    memory: Memory,
    program: Program,
    shared: Sequence[int],
    targets: Sequence[int] | None,
    tables: Sequence[PackedRows] = (),
    block: int = 1,
    shuffled: bool = False,
) -> Function:
    """The function reads rows %start to %stop of the tables or, if `shuffled`, the rows that %order lists there.

    `shared` and `targets` are as for `Plan`. With no targets, the outputs go to %results, row after row.
    """
    plan = Plan(module, memory, program, block, shared, targets)
    code = Function(module, "ptr %memory, ptr %tables, ptr %order, i64 %start, i64 %stop, ptr %results")

    def write(*calls: Call) -> None:
        for call in calls:
            write_call(code, memory, call)

    write(*_bundled(module, memory, plan.before, count="1", add="false"))
    with code.loop("%start", "%stop", block) as rows:
        left = code.let(f"sub i64 %stop, {rows.index}")
        code.do(f"%count = call i64 @llvm.smin.i64(i64 {left}, i64 {block})")
        code.do(f"%add = icmp ne i64 {rows.index}, %start")
        address = plan.columns
        for i, table in enumerate(tables):
            if width := table.width:
                element = ELEMENT_TYPES[table.element_type]
                read = kernels.transpose(module, (None, width), (width, block), plan.lanes, element, shuffled)
                data = code.load(code.at("%tables", i, element="ptr"), element="ptr")
                write(Call(read, [address, data, "%order", rows.index, "%count"]))
                address += width * block
        write(*_bundled(module, memory, plan.per_block, count="%count", add="%add"))
        if targets is None and (width := len(plan.outputs)):
            copy = kernels.transpose(module, (width, None), (1, width), 1)
            write(Call(copy, [code.at("%results", rows.index, width), 0, module.table(plan.outputs), "0", "%count"]))
    write(*plan.after)
    return code


def _bundled(module: Module, memory: Memory, calls: list[Call], count: str, add: str) -> list[Call]:
    """The same calls, made by a few functions, since LLVM's time grows faster than a function's length."""
    if len(calls) <= _BUNDLE:
        return calls
    bundles = []
    for start in range(0, len(calls), _BUNDLE):
        code = Function(module, "ptr %memory, i64 %count, i1 %add")
        for call in calls[start : start + _BUNDLE]:
            write_call(code, memory, call)
        bundles.append(Call(code, [0, count, add]))
    return bundles
