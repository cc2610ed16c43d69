"""Cuts straight-line code into pieces, and writes each distinct piece once.

LLVM's time grows faster than a function's length, so long code must be cut. A Python loop was unrolled by tracing;
cutting where the operations repeat, and addressing memory relative to a few pointers, rolls it up again.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import nlargest
from itertools import accumulate, chain, count, pairwise
from typing import NamedTuple

from autograd.compiler.arithmetic import Arithmetic
from autograd.compiler.ir import Call, Function, Module
from autograd.compiler.memory import Layout
from autograd.compiler.program import Program

_SHORTEST, _LONGEST = 200, 1600  # operations in a piece
_LONGEST_OPTIMIZED = 6000  # operations in all the distinct pieces; past this LLVM would take seconds
_POINTERS = 8


def cut(program: Program, nodes: list[int]) -> Iterator[list[int]]:
    """Where it can, each piece ends just before its own beginning comes round again."""
    # With a letter for each kind of operation, finding a repeat is a search in a string.
    letters = defaultdict[str, str](map(chr, count(ord("a"))).__next__)
    words = [letters[program.ops[node]].ljust(len(program.operands[node]) - 1) for node in nodes]  # a sum is long
    text, offsets, first = "".join(words), list(accumulate(map(len, words), initial=0)), 0
    while first < len(nodes):
        start = offsets[first]
        repeat = text.find(text[start : start + _SHORTEST], start + _SHORTEST, start + _LONGEST)
        last = bisect_left(offsets, max(repeat, start + _SHORTEST))
        yield nodes[first:last]
        first = last


class _Piece(NamedTuple):
    nodes: list[int]
    places: dict[int, tuple[int, int]]  # for each node in memory, which pointer it lies after, and how far
    pointers: list[tuple[bool, int]]  # whether each leads to wide nodes, and its address
    shape: Hashable  # equal for pieces whose code is the same


def write_pieces(module: Module, layout: Layout, pieces: list[list[int]], lanes: int) -> list[Call]:
    """A call for each piece. Whatever one piece reads of another gets an address here."""
    program = layout.program
    reads = [sorted(set(chain(*map(program.operands.__getitem__, piece))).difference(piece)) for piece in pieces]
    homeless = set(chain(*reads)).difference(layout.addresses)
    if program.length(chain(*pieces)) > _LONGEST_OPTIMIZED:  # as data, constants cannot make like pieces differ
        layout.place_constants(sorted(homeless & program.constants.keys()))
    # What is only handed to the next piece goes last. The rest then lies evenly, wherever the cuts fell.
    lasting = set(chain(*[set(read).difference(before) for before, read in zip([[], *pieces], reads)]))
    for node in sorted(filter(homeless.__contains__, chain(*pieces)), key=lambda node: node not in lasting):
        layout.place([node])

    described = [_describe(layout, piece, read) for piece, read in zip(pieces, reads)]
    distinct = {piece.shape: piece for piece in described}
    optimize = program.length(chain(*[piece.nodes for piece in distinct.values()])) <= _LONGEST_OPTIMIZED
    functions = {shape: _write(module, layout, piece, lanes, optimize) for shape, piece in distinct.items()}
    calls = []
    for piece in described:
        rows = "%count" if layout.is_wide(piece.nodes[0]) else "1"
        calls.append(Call(functions[piece.shape], [rows, *(address for _, address in piece.pointers)]))
    return calls


def _describe(layout: Layout, nodes: list[int], reads: list[int]) -> _Piece:
    program, addresses = layout.program, layout.addresses
    in_memory = sorted([(layout.is_wide(a), addresses[a], a) for a in chain(reads, nodes) if a in addresses])
    # A new pointer starts after each of the widest gaps, and where the wide nodes begin.
    gaps = [(b[0] != a[0], b[1] - a[1], b) for a, b in pairwise(in_memory)]
    starts = {*in_memory[:1], *[gap[2] for gap in nlargest(_POINTERS - 1, gaps)]}
    places, pointers = {}, list[tuple[bool, int]]()
    for entry in in_memory:
        if entry in starts:
            pointers.append(entry[:2])
        places[entry[2]] = len(pointers) - 1, entry[1] - pointers[-1][1]

    # An operand is named by its position in the piece, or else its place, or else as the constant that it is.
    names: dict[int, Hashable] = {node: places.get(node, str(node)) for node in reads}
    names.update(zip(nodes, count()))
    operands = list(map(program.operands.__getitem__, nodes))
    aspects: tuple[Iterable[Hashable], ...] = (
        map(program.ops.__getitem__, nodes),
        map(len, operands),
        map(names.__getitem__, chain(*operands)),
        map(places.get, nodes),
        [layout.is_wide(nodes[0]), *(wide for wide, _ in pointers)],
    )
    return _Piece(nodes, places, pointers, tuple(map(tuple, aspects)))


def _write(module: Module, layout: Layout, piece: _Piece, lanes: int, optimize: bool) -> Function:
    # noalias holds because each node is reached through one pointer, and a node that is stored has its own address.
    names = [f"%pointer{i}" for i in range(len(piece.pointers))]
    code = Function(module, ", ".join(["i64 %count", *[f"ptr noalias {name}" for name in names]]), optimize=optimize)
    if not layout.is_wide(piece.nodes[0]):
        _write_arithmetic(code, layout, piece, 1, names)
        return code
    with code.loop(0, "%count", lanes) as loop:
        moved = [code.at(name, loop.index) if wide else name for name, (wide, _) in zip(names, piece.pointers)]
        _write_arithmetic(code, layout, piece, lanes, moved)
    return code


def _write_arithmetic(code: Function, layout: Layout, piece: _Piece, lanes: int, pointers: list[str]) -> None:
    """Compute the nodes, and store those that have a place."""

    def address(node: int) -> str:
        pointer, offset = piece.places[node]
        return code.at(pointers[pointer], offset)

    def fetch(node: int) -> str:
        return code.load(address(node), lanes) if layout.is_wide(node) else code.splat(code.load(address(node)), lanes)

    numbers = Arithmetic(code, layout.program, lanes, fetch, in_memory=piece.places)
    for node in piece.nodes:
        numbers.compute(node)
        if node in piece.places:
            code.store(numbers[node], address(node), lanes)
