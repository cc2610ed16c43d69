"""The loops that are not worth unrolling, each specialised to one shape. Strides count numbers, not bytes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from autograd.compiler.ir import Function, Module, Operand, once_per_module, vector
from autograd.compiler.machine import processor
from autograd.compiler.memory import round_up

Size = int | None  # None stands for the kernel's %count argument, which is at least 1


def _tiles(code: Function, size: Size, tile: int, even: bool = False) -> Iterator[tuple[Operand, int]]:
    """The start and size of each tile: whole ones inside a loop, then the rest. %count is rounded up instead.

    If `even`, the tiles differ in size by at most 1, so that none is too small to keep the processor busy.
    """
    if size is None:
        with code.loop(0, "%count", tile) as loop:
            yield loop.index, tile
        return
    if even:
        count = -(-size // tile)
        runs = (size % count, size // count + 1), (count - size % count, size // count)
    else:
        runs = (size // tile, tile), (1, size % tile)
    start = 0
    for count, length in runs:
        if count * length:
            with code.loop(start, start + count * length, length) as loop:
                yield loop.index, length
            start += count * length


@once_per_module
def multiply(
    module: Module, shape: tuple[Size, Size, Size], a_strides: tuple[int, int], b_stride: int, c_stride: int
) -> Function:
    """c = a @ b, plus c itself if %add. The shape is (rows of a, rows of b, columns of b).

    A tile of c stays in registers while it meets a whole strip of a and of b, so most work needs no memory.
    Rows of b are read in whole vectors, and the numbers past their end are dropped afterwards.
    """
    rows, depth, columns = shape
    code, host = Function(module, "ptr %c, ptr %a, ptr %b, i64 %count, i1 %add"), processor()
    steps = 2 if depth and depth % 2 == 0 else 1  # of the innermost loop, written out
    for row, height in _tiles(code, rows, 8 if host.registers > 16 else 6, even=True):
        a, c = code.at("%a", row, a_strides[0]), code.at("%c", row, c_stride)
        vectors = max(2, 8 // height) if columns else 2  # a low tile is wider, to keep as many sums under way
        for column, width in _tiles(code, columns, vectors * host.lanes):
            b = code.at("%b", column)
            lanes = round_up(width, host.lanes) if width > 1 else 1
            with code.loop(0, depth or "%count", steps, sums=height, lanes=lanes) as loop:
                first_a, first_b = code.at(a, loop.index, a_strides[1]), code.at(b, loop.index, b_stride)
                for step in range(steps):
                    strip = code.load(code.at(first_b, step, b_stride), lanes)
                    for i, so_far in enumerate(loop.sums):
                        factor = code.load(code.at(first_a, i * a_strides[0] + step * a_strides[1]))
                        loop.sums[i] = code.multiply_add(code.splat(factor, lanes), strip, so_far, lanes)
            corner = code.at(c, column)
            for i, result in enumerate(loop.sums):
                result = code.shuffle(result, "poison", lanes, list(range(width))) if width < lanes else result
                _accumulate(code, result, code.at(corner, i, c_stride), width, may_add=depth is None)
    return code


@once_per_module
def multiply_vector(module: Module, rows: int, depth: int, a_stride: int) -> Function:
    """Like `multiply`, where b is one column. The lanes then run along the rows of a."""
    code, lanes = Function(module, "ptr %c, ptr %a, ptr %b"), min(processor().lanes, depth)
    whole = depth - depth % lanes
    for row, height in _tiles(code, rows, 8, even=True):
        starts = [code.at(code.at("%a", row, a_stride), i, a_stride) for i in range(height)]
        with code.loop(0, whole, lanes, sums=height, lanes=lanes) as loop:
            strip = code.load(code.at("%b", loop.index), lanes)
            for i, start in enumerate(starts):
                factors = code.load(code.at(start, loop.index), lanes)
                loop.sums[i] = code.multiply_add(factors, strip, loop.sums[i], lanes)
        for i, start in enumerate(starts):
            result = code.add_lanes(loop.sums[i], lanes)
            for k in range(whole, depth):
                result = code.multiply_add(code.load(code.at(start, k)), code.load(code.at("%b", k)), result)
            code.store(result, code.at(code.at("%c", row), i))
    return code


def _accumulate(code: Function, numbers: str, target: str, lanes: int, may_add: bool) -> None:
    if may_add:
        so_far = code.summand("%add", code.load(target, lanes), lanes, per_lane=False)
        numbers = code.let(f"fadd {vector(lanes)} {so_far}, {numbers}")
    code.store(numbers, target, lanes)


@once_per_module
def add_rows(module: Module, pairs: int, block: int) -> Function:
    """For each (source, target) in the table, sum the first %count numbers at source into target."""
    code = Function(module, "ptr %memory, ptr %table, i64 %count, i1 %add")
    for comparison in ("eq", "ne") if block > 1 else ("eq",):  # a full block has no padding to mask
        with code.when(code.let(f"icmp {comparison} i64 %count, {block}")):
            real = code.first_lanes("%count", block) if comparison == "ne" else None
            with code.loop(0, 2 * pairs, 2) as loop:
                pair = code.at("%table", loop.index, element="i64")
                source, target = (code.load(code.at(pair, i, element="i64"), 1, "i64") for i in (0, 1))
                numbers = code.load(code.at("%memory", source), block)
                total = code.add_lanes(code.summand(real, numbers, block) if real else numbers, block)
                _accumulate(code, total, code.at("%memory", target), 1, may_add=True)
    return code


@once_per_module
def transpose(
    module: Module,
    shape: tuple[Size, Size],
    strides: tuple[int, int],
    tile: int,
    element: tuple[str, str] = ("double", ""),
    indexed: bool = True,
) -> Function:
    """target[column][i] = source[row][column], where row is table[first + i], or first + i if not indexed.

    The shape is the source's, and the strides are the source's and the target's. The rows are padded to whole
    tiles by repeating the last. `element` is the source's type and the instruction that makes it a double.
    """
    code = Function(module, "ptr %target, ptr %source, ptr %table, i64 %first, i64 %count")
    rows, (kind, conversion) = shape[0] or "%count", element
    last = code.let(f"sub i64 {rows}, 1")
    with code.loop(0, rows, tile) as loop:
        sources = []
        for i in range(tile):
            row = code.let(f"add i64 %first, {code.minimum(code.let(f'add i64 {loop.index}, {i}'), last)}")
            row = code.load(code.at("%table", row, element="i64"), 1, "i64") if indexed else row
            sources.append(code.at("%source", row, strides[0], kind))
        for column, width in _tiles(code, shape[1], tile):
            square = [code.load(code.at(source, column, element=kind), width, kind) for source in sources]
            if conversion:
                square = [code.let(f"{conversion} {vector(width, kind)} {x} to {vector(width)}") for x in square]
            corner = code.at(code.at("%target", loop.index), column, strides[1])
            for i, numbers in enumerate(_flipped(code, square, width)):
                code.store(numbers, code.at(corner, i, strides[1]), tile)
    return code


def _flipped(code: Function, rows: list[str], width: int) -> list[str]:
    """The columns of the rows, found by swapping the off-diagonal quarters of ever larger squares."""
    size = len(rows)
    if width == 1:
        rows = [code.splat(row, size) for row in rows]
    elif width < size:
        rows = [code.shuffle(row, "poison", width, [i % width for i in range(size)]) for row in rows]
    for power, top in product(range(size.bit_length() - 1), range(size)):
        side = 1 << power
        if not top & side:
            upper, lower = rows[top], rows[top + side]
            picks = [size + i - side if i & side else i for i in range(size)]
            rows[top] = code.shuffle(upper, lower, size, picks)
            rows[top + side] = code.shuffle(upper, lower, size, [pick + side for pick in picks])
    return rows[:width]
