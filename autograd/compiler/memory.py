"""Decides where each number lives. Compiled code keeps everything in one buffer of doubles, at fixed addresses."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from autograd.compiler.program import SHARED, VARYING, Nodes, Program
from autograd.engine.conversion import to_float

CACHE_LINE = 8  # doubles


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Span(NamedTuple):
    """Numbers in memory: an array, or a cell that holds one."""

    start: int
    size: int
    is_cell: bool

    @property
    def addresses(self) -> range:
        return range(self.start, self.start + self.size)


class Buffer(NamedTuple):
    numbers: memoryview[float]
    pointer: int

    def address(self, index: int) -> int:
        return self.pointer + 8 * index

    def write(self, index: int, numbers: Sequence[float]) -> None:
        try:
            struct.pack_into(f"{len(numbers)}d", self.numbers, 8 * index, *numbers)
        except struct.error:
            for number in numbers:  # for a message that names the cause
                to_float(number)
            raise


class Memory:
    def __init__(self) -> None:
        self.size = 0
        self._constants: list[tuple[int, array[float]]] = []

    def allocate(self, size: int) -> int:
        """The address of new space. More than one number gets whole cache lines, so any vector fits at its end."""
        alignment = 1 if size == 1 else CACHE_LINE
        address = round_up(self.size, alignment)
        self.size = address + round_up(size, alignment)
        return address

    @cached_property
    def mailbox(self) -> int:
        """Where two threads meet."""
        return self.allocate(CACHE_LINE)

    def has_mailbox(self) -> bool:
        return "mailbox" in vars(self)

    def constants(self, numbers: Sequence[float]) -> int:
        address = self.allocate(len(numbers))
        self._constants.append((address, array("d", numbers)))
        return address

    def new_buffer(self) -> Buffer:
        space = array("d", [0.0]) * (self.size + 2 * CACHE_LINE)  # room to align the start, and to read past the end
        start = space.buffer_info()[0]
        skipped = -start // 8 % CACHE_LINE
        numbers: memoryview[float] = memoryview(space)[skipped : skipped + self.size]  # type: ignore[assignment]
        for address, constants in self._constants:
            numbers[address : address + len(constants)] = constants
        return Buffer(numbers, start + 8 * skipped)


class Grid(NamedTuple):
    """Addresses at even steps."""

    start: int
    strides: tuple[int, int]


def as_grid(addresses: Sequence[Sequence[int]]) -> Grid | None:
    first = addresses[0]
    down = addresses[1][0] - first[0] if len(addresses) > 1 else 0
    across = first[1] - first[0] if len(first) > 1 else 1
    for i, row in enumerate(addresses):
        start = first[0] + i * down
        if not across or list(row) != list(range(start, start + len(row) * across, across)):
            return None
    return Grid(first[0], (down, across))


class Layout:
    """The addresses of one program's nodes. A wide node has `block` numbers in a row, one for each row of data."""

    def __init__(self, program: Program, memory: Memory, block: int) -> None:
        self.program, self.memory, self.block = program, memory, block
        self.addresses: dict[int, int] = {}
        self._matrices: dict[tuple[bool, tuple[Nodes, ...]], tuple[Grid, Sequence[int]]] = {}

    def is_wide(self, node: int) -> bool:
        return self.block > 1 and self.program.kinds[node] == VARYING

    def place(self, nodes: Sequence[int]) -> int:
        """Give the nodes, all of one width, consecutive addresses. Returns the first."""
        width = self.block if self.is_wide(nodes[0]) else 1
        start = self.memory.allocate(len(nodes) * width)
        self.addresses.update(zip(nodes, range(start, start + len(nodes) * width, width)))
        return start

    def place_constants(self, nodes: Sequence[int]) -> None:
        start = self.memory.constants([self.program.constants[node] for node in nodes])
        self.addresses.update(zip(nodes, range(start, start + len(nodes))))

    def stored(self, node: int) -> int:
        """The node, or a copy of it, in memory with one number for each row."""
        if node in self.program.constants or self.is_wide(node) != (self.block > 1):
            node = self.program.append("copy", (node,), VARYING)
        if node not in self.addresses:
            self.place([node])
        return node

    def matrix(self, rows: Sequence[Nodes], wide: bool) -> tuple[Grid, Sequence[int]]:
        """Where a kernel can read these nodes, and the nodes to compute first. They are copied only if they must be."""
        key = wide, tuple(rows)
        if key not in self._matrices:
            self._matrices[key] = self._place_matrix(rows, wide)
        return self._matrices[key]

    def _place_matrix(self, rows: Sequence[Nodes], wide: bool) -> tuple[Grid, Sequence[int]]:
        program, nodes = self.program, list(chain(*rows))
        distinct, width = set(nodes), self.block if wide else 1
        strides = len(rows[0]) * width, width
        if not wide and distinct <= program.constants.keys():
            return Grid(self.memory.constants([program.constants[node] for node in nodes]), strides), ()
        fit = not wide or all(map(self.is_wide, distinct))
        placed = fit and distinct <= self.addresses.keys()
        if placed and (grid := as_grid([list(map(self.addresses.__getitem__, row)) for row in rows])):
            return grid, nodes
        free = self.addresses.keys().isdisjoint(distinct) and program.constants.keys().isdisjoint(distinct)
        if not (fit and free and len(distinct) == len(nodes)):
            nodes = [program.append("copy", (node,), VARYING if wide else SHARED) for node in nodes]
        return Grid(self.place(nodes), strides), nodes
