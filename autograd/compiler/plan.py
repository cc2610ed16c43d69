"""Turns a Program into calls: kernels for its matrix products and sums, and pieces of straight-line code between.

Rows are taken a block at a time and transposed, so that each scalar operation becomes a vector operation with one
row per lane. Whatever is the same for all rows is computed once, beforehand. A plain function call is the case of
one row, in a block of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, groupby
from math import prod

from autograd.compiler import kernels, products
from autograd.compiler.ir import Call, Module
from autograd.compiler.kernels import Size
from autograd.compiler.machine import processor
from autograd.compiler.memory import Grid, Layout, Memory, as_grid, round_up
from autograd.compiler.pieces import cut, write_pieces
from autograd.compiler.program import VARYING, Program
from autograd.compiler.threads import halves
from autograd.engine.trace_state import check_trace_size


class Plan:
    """`shared` holds the address of each shared input. The varying ones are expected from `columns` on.

    In its calls, %count is the number of rows in this block, and %add is false in the first block.
    Each output is summed over the rows into its address in `targets`. With no targets, it is left in `outputs`.
    """

    def __init__(
        self,
        module: Module,
        memory: Memory,
        program: Program,
        block: int,
        shared: Sequence[int],
        targets: Sequence[int] | None,
    ) -> None:
        self.module, self.program, self.block = module, program, block
        self.lanes = min(block, processor().lanes)
        self.layout = layout = Layout(program, memory, block)
        varying = [node for node in program.inputs if program.kinds[node] == VARYING]
        layout.addresses.update(zip([node for node in program.inputs if program.kinds[node] != VARYING], shared))
        self._copy_overwritten_inputs(set(targets or ()))
        self.columns = layout.place(varying) if varying else 0
        self.before: list[Call] = []
        self.per_block: list[Call] = []
        self.after: list[Call] = []

        sums = dict(zip(targets or (), program.outputs))
        outers = products.find_outer_products(program, sums)
        for target in chain.from_iterable(row for outer in outers for row in outer.targets):
            del sums[target]
        outputs = program.outputs if targets is None else list(sums.values())
        self._choose_products(outputs + [a for outer in outers for a in chain(*outer.lefts, *outer.rights)])
        summing = [call for outer in outers for call in self._outer_product(outer)]
        self.outputs = self._stored(outputs)
        self._schedule()
        self.per_block += summing
        if sums:
            self.per_block.append(self._add_rows(self.outputs, list(sums), block, "%count", "%add"))

    def _copy_overwritten_inputs(self, targets: set[int]) -> None:
        """A sum may be stored over an input while other sums, or later rows, have yet to read it."""
        program, addresses = self.program, self.layout.addresses
        for i, node in enumerate(program.inputs):
            if addresses.get(node) in targets:
                program.inputs[i] = original = program.append("input", (), program.kinds[node])
                addresses[original] = addresses.pop(node)
                program.replace(node, original)

    def _choose_products(self, roots: list[int]) -> None:
        program = self.program
        self.wanted = program.needed_for(roots)
        if products.recognize_dots(program, self.wanted, roots):
            self.wanted = program.needed_for(roots)
        self.calls: dict[int, Call] = {}  # by the first result of each product
        self.needs: dict[int, Sequence[int]] = {}  # what comes before a node, where that is not its operands
        found = products.find_products(program, self.wanted, self.layout.is_wide)
        for product, address in [(product, self.layout.place(product.results)) for product in found]:
            self._product(product, address)
        unrolled = [node for node in self.wanted if node not in self.needs]
        check_trace_size(program.length(unrolled))
        follows = products.split_long_sums(program, unrolled)
        self.wanted = sorted([*self.wanted, *follows], key=lambda node: follows.get(node, node))

    def _product(self, product: products.Product, address: int) -> None:
        first = product.results[0]
        wide = self.layout.is_wide(first)
        a, a_nodes = self.layout.matrix(product.matrix, wide=False)
        b, b_nodes = self.layout.matrix([product.shared], wide)
        rows, depth, step = len(product.results), len(product.shared), b.strides[1]
        if wide:
            c = Grid(address, (self.block, 1))
            call = self._multiply((rows, depth, None), c, a, Grid(b.start, (step, 1)), "false")
        elif a.strides[1] == step == 1:
            kernel = kernels.multiply_vector(self.module, rows, depth, a.strides[0])
            call = Call(kernel, [address, a.start, b.start])
        elif a.strides[0] == 1:  # the matrix lies column by column, so multiply from the other side
            call = self._multiply((1, depth, rows), Grid(address, (0, 1)), b, Grid(a.start, a.strides[::-1]), "false")
        else:
            call = self._multiply((rows, depth, 1), Grid(address, (1, 1)), a, Grid(b.start, (step, 1)), "false")
        self.calls[first] = call
        self.needs |= dict.fromkeys(product.results, (first,))
        self.needs[first] = [*a_nodes, *b_nodes]

    def _outer_product(self, outer: products.OuterProduct) -> list[Call]:
        lefts, rights, memory = outer.lefts, outer.rights, self.layout.memory
        c = as_grid(outer.targets)
        if c and c.strides[0] == 1:
            lefts, rights, c = rights, lefts, Grid(c.start, (c.strides[1], 1))
        if not c or c.strides[1] != 1:  # the kernel stores whole vectors, so it needs a place of its own
            targets = list(chain(*outer.targets))
            c = Grid(memory.allocate(len(targets)), (len(rights), 1))
            self.after.append(self._add_rows(range(c.start, c.start + len(targets)), targets, 1, "1", "false"))
        # The right factors are flipped to lie one row of data after another, so padding rows are never read.
        stride = round_up(len(rights), self.lanes)
        b = Grid(memory.allocate(stride * self.block), (stride, 1))
        flip = kernels.transpose(self.module, (len(rights), None), (1, stride), self.lanes)
        calls: list[Call] = []
        for left, right in zip(zip(*lefts), zip(*rights)):
            a, a_nodes = self.layout.matrix([left], wide=self.block > 1)
            self.wanted += a_nodes
            a = Grid(a.start, (a.strides[1], 1))
            calls += [
                Call(flip, [b.start, 0, self.module.table(self._stored(right)), "0", "%count"]),
                self._multiply((len(left), None, len(right)), c, a, b, "true" if calls else "%add"),
            ]
        return calls

    def _multiply(self, shape: tuple[int, Size, Size], c: Grid, a: Grid, b: Grid, add: str) -> Call:
        """A call for c = a @ b."""
        rows, depth, columns = shape

        def part(start: int, size: int) -> Call:
            kernel = kernels.multiply(self.module, (size, depth, columns), a.strides, b.strides[0], c.strides[0])
            count = "%count" if None in shape else "1"
            return Call(kernel, [c.start + start * c.strides[0], a.start + start * a.strides[0], b.start, count, add])

        return halves(part, rows, work=prod(size or self.block for size in shape))

    def _stored(self, nodes: Sequence[int]) -> list[int]:
        copies = {node: self.layout.stored(node) for node in dict.fromkeys(nodes)}
        self.wanted += copies.values()
        return [self.layout.addresses[copies[node]] for node in nodes]

    def _add_rows(self, sources: Sequence[int], targets: Sequence[int], block: int, count: str, add: str) -> Call:
        table = self.module.table(list(chain(*zip(sources, targets))))
        return Call(kernels.add_rows(self.module, len(targets), block), [0, table, count, add])

    def _schedule(self) -> None:
        program, layout, needs = self.program, self.layout, self.needs
        given = {*program.inputs, *program.constants}
        order = products.in_order(self.wanted, lambda node: needs.get(node, program.operands[node]), given)
        order = [node for node in order if node in self.calls or node not in needs]
        steps: list[list[int]] = []  # each is a piece, or the first result of a product
        order.sort(key=layout.is_wide)
        for (is_product, _), run in groupby(order, lambda node: (node in self.calls, layout.is_wide(node))):
            nodes = list(run)
            steps += [[node] for node in nodes] if is_product else cut(program, nodes)
        lanes = 2 * self.lanes  # two vectors at a time, so that one proceeds while the other waits for a result
        pieces = iter(write_pieces(self.module, layout, [step for step in steps if step[0] not in self.calls], lanes))
        for first, *_ in steps:
            call = self.calls.get(first) or next(pieces)
            (self.per_block if layout.is_wide(first) or self.block == 1 else self.before).append(call)
