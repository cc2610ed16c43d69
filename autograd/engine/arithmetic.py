"""The formulas of + - * and /, which make up most of any graph.

They are functions, not lambdas in the table, so that the native build can compile them for C doubles as well.
"""

from math import copysign, inf
from typing import Any

ADD, SUB, MUL, DIV = 1, 2, 3, 4
OPCODES = {"add": ADD, "sub": SUB, "mul": MUL, "div": DIV}


def evaluate(opcode: int, a: Any, b: Any) -> Any:
    if opcode == ADD:
        return a + b
    if opcode == SUB:
        return a - b
    if opcode == MUL:
        return a * b
    try:
        return a / b
    except ZeroDivisionError:
        return a * copysign(inf, b)


def differentiate(opcode: int, position: int, out: Any, a: Any, b: Any) -> Any:
    """The derivative of `out` in the operand at `position`: 0 for `a`, and 1 for `b`."""
    if opcode == ADD:
        return 1.0
    if opcode == SUB:
        return 1.0 if position == 0 else -1.0
    if opcode == MUL:
        return b if position == 0 else a
    return evaluate(DIV, 1.0 if position == 0 else -out, b)


def make_formulas(opcode: int) -> tuple[Any, Any, Any]:
    """The forward function and the two partials, for the table."""
    return (
        lambda a, b: evaluate(opcode, a, b),
        lambda out, a, b: differentiate(opcode, 0, out, a, b),
        lambda out, a, b: differentiate(opcode, 1, out, a, b),
    )
