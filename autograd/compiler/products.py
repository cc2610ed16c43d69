"""Finds the matrix products in a scalar program, whatever code they came from.

This looks at the program after differentiation. A layer's forward pass and the gradient of its inputs are both dot
products that share a list, and the gradient of its weights is a grid of products summed over rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from autograd.compiler.program import SHORT_DOT, Nodes, Program

WORTH_A_KERNEL = 48  # multiplications; fewer are quicker written out
_LONGEST_SUM = 16


@dataclass(eq=False)
class Product:
    """results[i] = dot(matrix[i], shared)"""

    results: list[int]
    matrix: list[Nodes]
    shared: Nodes


@dataclass(eq=False)
class OuterProduct:
    """The sum over rows of dot(lefts[i], rights[j]) goes to the address targets[i][j]."""

    lefts: Sequence[Nodes]
    rights: Sequence[Nodes]
    targets: Sequence[Sequence[int]]


def in_order(nodes: Iterable[int], needs: Callable[[int], Iterable[int]], done: set[int]) -> list[int]:
    """The nodes in their own order, except that whatever one needs is brought before it."""
    ordered = []
    for first in nodes:
        pending = [first]
        while pending:
            node = pending[-1]
            if node in done:
                pending.pop()
            elif done.issuperset(needs(node)):
                done.add(node)
                ordered.append(pending.pop())
            else:
                pending += reversed([a for a in needs(node) if a not in done])
    return ordered


def recognize_dots(program: Program, nodes: list[int], roots: Iterable[int]) -> bool:
    """Turn sums of products, as `sum(w * x for ...)` writes them, into dot products. Returns whether it found any."""
    ops, operands = program.ops, program.operands
    uses = Counter(chain(roots, *map(operands.__getitem__, nodes)))
    absorbed: set[int] = set()
    found = False
    for node in reversed(nodes):
        if node in absorbed or ops[node] not in ("add", "total"):
            continue
        terms = list(reversed(operands[node]))
        while ops[terms[-1]] == "add" and uses[terms[-1]] == 1:
            absorbed.add(terms[-1])
            terms += reversed(operands[terms.pop()])
        if len(terms) <= SHORT_DOT:
            continue
        products = [term for term in reversed(terms) if ops[term] == "mul" and uses[term] == 1]
        # Only factors that other sums use too can form a matrix.
        if sum(max(map(uses.__getitem__, operands[term])) > SHORT_DOT for term in products) > SHORT_DOT:
            xs, ys = zip(*map(operands.__getitem__, products))
            taken = set(products)
            rest = [term for term in reversed(terms) if term not in taken]
            if (dot := program.apply("dot", xs + ys)) != node:
                program.replace(node, program.append("total", (*rest, dot), program.kinds[node]))
                found = True
    return found


def find_products(program: Program, nodes: list[int], is_wide: Callable[[int], bool]) -> list[Product]:
    """Group dot products that share a list. The other list must be the same for every row."""
    dots = [node for node in nodes if program.ops[node] == "dot"]
    if not dots:
        return []
    # Dot products at one depth cannot depend on each other.
    depth = [0] * len(program.ops)
    for node in in_order(nodes, program.operands.__getitem__, set(range(len(depth))).difference(nodes)):
        depth[node] = max(map(depth.__getitem__, program.operands[node])) + (program.ops[node] == "dot")
    sharers = Counter((depth[node], side) for node in dots for side in program.factors(node))
    groups: dict[tuple[int, Nodes], Product] = {}
    for node in dots:
        xs, ys = program.factors(node)
        if choices := [(shared, row) for shared, row in ((ys, xs), (xs, ys)) if not is_wide(row[0])]:
            shared, row = max(choices, key=lambda choice: sharers[depth[node], choice[0]])
            group = groups.setdefault((depth[node], shared), Product([], [], shared))
            group.results.append(node)
            group.matrix.append(row)
    large = [group for group in groups.values() if len(group.matrix) * len(group.shared) >= WORTH_A_KERNEL]
    return [group for group in large if len(group.matrix) > 1 or is_wide(group.results[0])]


def find_outer_products(program: Program, sums: dict[int, int]) -> list[OuterProduct]:
    """Given the node to sum into each target, find those that multiply each of some factors by each of others."""
    rows: dict[Nodes, tuple[list[Nodes], list[int]]] = defaultdict(lambda: ([], []))
    for target, node in sums.items():
        if program.ops[node] in ("mul", "dot", "total"):
            left, right = _as_dot(program, node)
            rights, targets = rows[left]
            rights.append(right)
            targets.append(target)
    grids: dict[tuple[Nodes, ...], list[Nodes]] = defaultdict(list)
    for left, (rights, _) in rows.items():
        grids[tuple(rights)].append(left)
    return [
        OuterProduct(lefts, rights, [rows[left][1] for left in lefts])
        for rights, lefts in grids.items()
        if len(lefts) * len(rights) >= max(WORTH_A_KERNEL, 2 * (len(lefts) + len(rights)))
    ]


def _as_dot(program: Program, node: int) -> tuple[Nodes, Nodes]:
    if program.ops[node] != "total":
        return program.factors(node)
    one = (program.constant(1.0),)
    terms = [program.factors(a) if program.ops[a] in ("mul", "dot") else ((a,), one) for a in program.operands[node]]
    lefts, rights = zip(*terms)
    return tuple(chain(*lefts)), tuple(chain(*rights))


def split_long_sums(program: Program, nodes: Iterable[int]) -> dict[int, int]:
    """Make each long sum a running total of short ones. Returns each new node, and the node that it can follow.

    A gradient is then added up as the backward pass goes, while its terms are still in registers.
    """
    follows = {}
    for node in nodes:
        op, terms, kind = program.ops[node], program.operands[node], program.kinds[node]
        if len(terms) <= _LONGEST_SUM:
            continue
        sides = program.factors(node) if op == "dot" else (terms,)
        step, latest, so_far = _LONGEST_SUM // len(sides), 0, None
        for i in range(0, len(sides[0]), step):
            operands = sum((side[i : i + step] for side in sides), ())
            part, latest = program.append(op, operands, kind), max(latest, *operands)
            so_far = part if so_far is None else program.append("add", (so_far, part), kind)
            follows[part] = follows[so_far] = latest
        assert so_far is not None
        program.replace(node, so_far)
    return follows
