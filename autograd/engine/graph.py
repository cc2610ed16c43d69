"""The graph as plain data: a node holds a number, the rule that computed it, and its operands."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Self, TypeAlias, TypeVar

from autograd.engine import native

Formula: TypeAlias = Callable[..., Any]  # runs on floats and on Values alike
NodeType = TypeVar("NodeType", bound="Node")


class ZeroSlope(Enum):
    """What an operation passes back to an operand in which its derivative is 0."""

    MULTIPLIES = auto()  # 0 times the gradient, so that inf becomes a visible nan
    BLOCKS = auto()  # exactly 0: the flat side of a kink
    PRUNES = auto()  # nothing, so that the operand's own derivatives are never evaluated: a branch not taken


class Rule:
    """A forward function, and for each operand a partial(out, *operands), or None where nothing passes back."""

    def __init__(
        self,
        name: str,
        forward: Callable[..., float],
        partials: tuple[Any, ...],
        domain: tuple[tuple[float, float], ...] = (),  # per operand, the interval that tests sample
        zero_slope: ZeroSlope = ZeroSlope.MULTIPLIES,
        variadic: bool = False,  # any number of operands, and one partial(out, operands) that returns all derivatives
        opcode: int = 0,  # nonzero if the formulas are those of arithmetic.py
    ) -> None:
        self.name, self.forward, self.partials, self.domain = name, forward, partials, domain
        self.zero_slope, self.variadic, self.opcode = zero_slope, variadic, opcode


class Node:
    """One number in a graph. It is created after its operands, so sequence numbers are a topological order."""

    op: Rule | None  # None for a leaf
    sequence_number: int
    _value: float
    _grad: float
    _label: str | None
    # The operands, and their numbers at the time, which later assignments cannot change. _b is None for one operand.
    # For a variadic rule or more than two operands, _a is the tuple of operands and _b that of their numbers.
    _a: Any
    _b: Any
    _x: float
    _y: float
    # Scratch space of BackwardPass.
    _index: int
    _use_count: int
    _cotangent: float

    __slots__ = "op sequence_number _value _grad _label _a _b _x _y _index _use_count _cotangent".split()  # noqa: SIM905

    @property
    def operands(self) -> tuple[Self | float, ...]:
        """What this Value was computed from, in order. Plain numbers stay floats."""
        return get_operands(self)


def initialize(node: NodeType, op: Any, value: float, a: Any, x: float, b: Any, y: float) -> NodeType:
    node.op = op
    node._value = value
    node._a = a
    node._x = x
    node._b = b
    node._y = y
    node._grad = 0.0
    node._label = None
    node._index = 0
    node.sequence_number = native.next_sequence_number()
    # Garbage collections would take most of the time on a large graph. A reference cycle can only pass through a
    # primitive, a subclass or a label, so the collector needs to see only the nodes that lead to one of those.
    if not (native.is_tracked(op) or native.is_tracked(a) or native.is_tracked(b)):
        native.untrack(node)
    return node


def get_operands(node: Node) -> tuple[Any, ...]:
    a, b = node._a, node._b
    return a if type(a) is tuple else (a, b) if b is not None else () if a is None else (a,)


def get_operand_data(node: Node) -> tuple[float, ...]:
    if type(node._a) is tuple:
        return tuple(node._b)
    if node._b is not None:
        return node._x, node._y
    return () if node._a is None else (node._x,)


def evaluate_partial(node: Node, partial: Formula) -> Any:
    """Call one of the partials of node.op on the numbers that `node` recorded."""
    if node._b is None:
        return partial(node._value, node._x)
    return partial(node._value, *node._b) if type(node._a) is tuple else partial(node._value, node._x, node._y)


def next_sequence_number() -> int:
    """Return a number above those of all existing nodes, and below those of all later ones."""
    return native.next_sequence_number()
