"""A traced function as a flat list of operations, with repeats shared and trivial ones folded away."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import nan

from autograd.engine.value import OPERATIONS

# What a node can change with. A VARYING node has one number per row; the others have one for all rows.
CONSTANT, SHARED_INPUT, SHARED, VARYING = range(4)

CONDITIONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "and", "or"})
SHORT_DOT = 4  # up to this length, a dot product is simply written out

Nodes = tuple[int, ...]


class Program:
    """A node is an index into `ops`, `operands` and `kinds`."""

    def __init__(self) -> None:
        self.ops: list[str] = []
        self.operands: list[Nodes] = []
        self.kinds: list[int] = []
        self.constants: dict[int, float] = {}
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.checks: list[int] = []  # conditions that eager code raises for, unless they hold
        self._known: dict[object, int] = {}

    def same_as(self, other: Program) -> bool:
        return self._known == other._known and self.outputs == other.outputs

    def add_inputs(self, count: int, kind: int) -> range:
        nodes = range(len(self.ops), len(self.ops) + count)
        self.inputs += nodes
        self.ops += ["input"] * count
        self.operands += [()] * count
        self.kinds += [kind] * count
        return nodes

    def append(self, op: str, operands: Nodes, kind: int) -> int:
        self.ops.append(op)
        self.operands.append(operands)
        self.kinds.append(kind)
        return len(self.ops) - 1

    def constant(self, number: float) -> int:
        key = number if number and number == number else repr(number)  # as floats, 0.0 == -0.0 and nan != nan
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self.append("constant", (), CONSTANT)
            self.constants[node] = number
        return node

    def apply(self, op: str, operands: Nodes) -> int:
        """A node that computes `op` of the operands."""
        key = (op, operands)
        node = self._known.get(key)
        if node is None:
            kind = CONSTANT
            for operand in operands:  # far quicker than max, for two
                if self.kinds[operand] > kind:
                    kind = self.kinds[operand]
            if kind == CONSTANT:
                node = self.constant(OPERATIONS[op].forward(*map(self.constants.__getitem__, operands)))
            elif op not in _SIMPLIFY or (node := _SIMPLIFY[op](self, *operands)) is None:
                node = self.append(op, operands, SHARED if kind < SHARED else kind)
            self._known[key] = node
        return node

    def inline(self, other: Program, operands: Nodes) -> int:
        """A node that computes the other program's one output from the operands."""
        nodes = list(operands)
        for node in range(len(nodes), len(other.ops)):
            if node in other.constants:
                nodes.append(self.constant(other.constants[node]))
            else:
                nodes.append(self.apply(other.ops[node], tuple([nodes[a] for a in other.operands[node]])))
        self.checks += [nodes[check] for check in other.checks]
        return nodes[other.outputs[0]]

    def apply_checks(self, checks: Iterable[int], output_count: int | None = None) -> None:
        """Make the first `output_count` outputs, or all, nan unless `checks` and those of inlined programs hold."""
        self.checks = sorted({*self.checks, *checks})
        if self.checks:
            is_valid = reduce(lambda a, b: self.apply("and", (a, b)), self.checks)
            self.outputs[:output_count] = [self._mask_output(node, is_valid) for node in self.outputs[:output_count]]

    def _mask_output(self, node: int, is_valid: int) -> int:
        """Return where(is_valid, node, nan). Masking one factor instead keeps a weight gradient an outer product."""
        op, operands, invalid = self.ops[node], self.operands[node], self.constant(nan)
        if op == "total" and self.ops[operands[0]] in ("mul", "dot"):
            return self.apply(op, (self._mask_output(operands[0], is_valid), *operands[1:]))
        if op in ("mul", "dot") and self.kinds[operands[0]] >= SHARED:
            return self.apply(op, (self.apply("where", (is_valid, operands[0], invalid)), *operands[1:]))
        return self.apply("where", (is_valid, node, invalid))

    def replace(self, node: int, equivalent: int) -> None:
        """Compute `node` another way. After this, an operand may come later in the list than its user."""
        self.ops[node], self.operands[node] = "copy", (equivalent,)

    def needed_for(self, roots: Iterable[int]) -> list[int]:
        """The operations that the roots depend on, oldest first. Inputs and constants are left out."""
        operands = self.operands
        found = latest = set(roots)
        while latest:
            latest = {a for node in latest for a in operands[node] if a not in found}
            found |= latest
        return sorted(filter(operands.__getitem__, found))

    def length(self, nodes: Iterable[int]) -> int:
        """The work in these nodes, counted in operations of two operands."""
        return sum(map(len, map(self.operands.__getitem__, nodes))) // 2

    def factors(self, node: int) -> tuple[Nodes, Nodes]:
        """The two lists of a dot product, or the two factors of a multiplication."""
        both = self.operands[node]
        return both[: len(both) // 2], both[len(both) // 2 :]

    def sum_of_products(self, xs: Sequence[int], ys: Sequence[int]) -> int:
        return self.apply("total", tuple([self.apply("mul", pair) for pair in zip(xs, ys)]))


# Each rule gives an equal but cheaper node, or None. None of them changes a nan, an inf or the sign of a zero.


def _multiply(program: Program, a: int, b: int) -> int | None:
    if a in program.constants:
        a, b = b, a
    factor = program.constants.get(b)
    return a if factor == 1 else program.apply("neg", (a,)) if factor == -1 else None


def _power(program: Program, base: int, exponent: int) -> int | None:
    n = program.constants.get(exponent)
    if n == -1:
        return program.apply("div", (program.constant(1.0), base))
    if n is None or n not in range(9):
        return None
    if n < 2:
        return base if n else program.constant(1.0)
    halves = [program.apply("pow", (base, program.constant(part))) for part in (n // 2, n - n // 2)]
    return program.apply("mul", tuple(halves))


def _where(program: Program, condition: int, a: int, b: int) -> int | None:
    if condition in program.constants:
        return a if program.constants[condition] else b
    return a if a == b else None


def _differs(program: Program, a: int, b: int) -> int | None:
    return a if program.ops[a] in CONDITIONS and program.constants.get(b) == 0 else None


def _total(program: Program, *terms: int) -> int | None:
    return terms[0] if len(terms) == 1 else None


def _dot(program: Program, *both: int) -> int | None:
    """Split off terms of another kind, such as a skip connection's, so that the rest can join a matrix product."""
    xs, ys = both[: len(both) // 2], both[len(both) // 2 :]
    if len(xs) <= SHORT_DOT:
        return program.sum_of_products(xs, ys)
    kind = program.kinds.__getitem__
    for side, other in (xs, ys), (ys, xs):
        if program.constants.get(side[0]) == 1 and len(set(side)) == 1:
            return program.apply("total", other)
    if len(set(map(kind, xs))) == len(set(map(kind, ys))) == 1:
        return None
    parts: dict[Nodes, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for x, y in zip(xs, ys):
        left, right = parts[kind(x), kind(y)]
        left.append(x)
        right.append(y)
    return program.apply("total", tuple([program.apply("dot", (*left, *right)) for left, right in parts.values()]))


_SIMPLIFY: dict[str, Callable[..., int | None]] = {
    "identity": _total,
    "detach": _total,
    "total": _total,
    "mul": _multiply,
    "pow": _power,
    "where": _where,
    "ne": _differs,
    "dot": _dot,
}
