"""Writes the function that applies a Program to each element of some arrays, and sums some of its results."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from autograd.compiler.arithmetic import Arithmetic
from autograd.compiler.ir import Call, Function, Module, vector
from autograd.compiler.memory import CACHE_LINE, Memory, Span
from autograd.compiler.program import VARYING, Program
from autograd.compiler.threads import halves, write_call

_COST_OF_AN_ELEMENT = 8  # in multiply-adds: mostly the wait for memory


def write_elementwise(
    module: Module, memory: Memory, program: Program, inputs: Sequence[int], into: Sequence[Span], size: int
) -> Function:
    """`inputs` has an address for each input: a number's if it is shared, or an array's if it varies."""
    cells, sums = [span for span in into if span.is_cell], list[int]()
    # Each part reads the shared numbers afresh, so it needs a copy of any that another part overwrites.
    written = [span.addresses for span in into if not span.is_cell]
    addresses = dict(zip(program.inputs, inputs))
    copies = {
        node: memory.allocate(1)
        for node, address in addresses.items()
        if program.kinds[node] != VARYING and any(address in array for array in written)
    }

    def part(start: int, length: int, lanes: int = CACHE_LINE) -> Call:
        sums.append(memory.allocate(len(cells)))
        function = _write_part(module, program, addresses | copies, into, range(start, start + length, lanes))
        return Call(function, [0, sums[-1]])

    whole = size - size % CACHE_LINE
    calls = [halves(part, whole, work=size * _COST_OF_AN_ELEMENT, multiple=CACHE_LINE)] if whole else []
    calls += [part(whole, size - whole, lanes=1)] if whole < size else []

    code = Function(module, "ptr %memory")
    for node, copy in copies.items():
        code.store(code.load(code.at("%memory", addresses[node])), code.at("%memory", copy))
    for call in calls:
        write_call(code, memory, call)
    for i, cell in enumerate(cells):
        total = "-0.0"
        for start in sums:
            total = code.let(f"fadd double {total}, {code.load(code.at('%memory', start + i))}")
        code.store(total, code.at("%memory", cell.start))
    return code


def _write_part(
    module: Module, program: Program, addresses: dict[int, int], into: Sequence[Span], part: range
) -> Function:
    nodes, lanes = program.needed_for(program.outputs), part.step
    code = Function(module, "ptr %memory, ptr %sums")
    shared = Arithmetic(code, program, 1, lambda node: code.load(code.at("%memory", addresses[node])))
    for node in nodes:
        if program.kinds[node] != VARYING:
            shared.compute(node)
    used = dict.fromkeys(chain(program.outputs, *map(program.operands.__getitem__, nodes)))
    spread = {node: code.splat(shared[node], lanes) for node in used if program.kinds[node] != VARYING}
    with code.loop(part.start, part.stop, lanes, sums=sum(span.is_cell for span in into), lanes=lanes) as loop:
        here = code.at("%memory", loop.index)
        numbers = Arithmetic(code, program, lanes, lambda node: code.load(code.at(here, addresses[node]), lanes))
        numbers |= spread
        for node in nodes:
            if program.kinds[node] == VARYING:
                numbers.compute(node)
        results = [(span, numbers[node]) for span, node in zip(into, program.outputs)]  # all read before any is written
        terms = [result for span, result in results if span.is_cell]
        loop.sums = [code.let(f"fadd {vector(lanes)} {so_far}, {term}") for so_far, term in zip(loop.sums, terms)]
        for span, result in results:
            if not span.is_cell:
                code.store(result, code.at(here, span.start), lanes)
    for i, total in enumerate(loop.sums):
        code.store(code.add_lanes(total, lanes), code.at("%sums", i))
    return code
