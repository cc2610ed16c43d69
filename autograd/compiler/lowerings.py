"""The LLVM instructions for each operation that is not composed of others.

In a template, $r is the result and $0, $1... are the operands. $t is the type of a number, $b of a condition and
$i of a number's bits, each with one element per lane, and $f is the suffix that LLVM's intrinsics take for $t.
"""

import math

from autograd.engine.value import OPERATIONS, Operation

_COMPARISONS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}


def _choose(comparison: str) -> str:
    return f"""$r.wins = fcmp {comparison} $t $0, $1
               $r.nan = fcmp uno $t $0, $0
               $r.first = or $b $r.wins, $r.nan
               $r = select $b $r.first, $t $0, $t $1"""


TEMPLATES = {
    "neg": "$r = fneg $t $0",
    "add": "$r = fadd $t $0, $1",
    "sub": "$r = fsub $t $0, $1",
    "mul": "$r = fmul $t $0, $1",
    "div": "$r = fdiv $t $0, $1",
    "abs": "$r = call $t @llvm.fabs.$f($t $0)",
    "sqrt": "$r = call $t @llvm.sqrt.$f($t $0)",
    "floor": "$r = call $t @llvm.floor.$f($t $0)",
    "ceil": "$r = call $t @llvm.ceil.$f($t $0)",
    "copysign": "$r = call $t @llvm.copysign.$f($t $0, $t $1)",
    "relu": """$r.flat = fcmp ole $t $0, zeroinitializer
               $r = select $b $r.flat, $t zeroinitializer, $t $0""",
    "maximum": _choose("ogt"),
    "minimum": _choose("olt"),
    "where": "$r = select $b $0, $t $1, $t $2",
    "and": "$r = and $b $0, $1",
    "or": "$r = or $b $0, $1",
    **{name: f"$r = fcmp {predicate} $t $0, $1" for name, predicate in _COMPARISONS.items()},
    "fused": "$r = call $t @llvm.fmuladd.$f($t $0, $t $1, $t $2)",
    "add_bits": """$r.a = bitcast $t $0 to $i
                   $r.b = bitcast $t $1 to $i
                   $r.sum = add $i $r.a, $r.b
                   $r = bitcast $i $r.sum to $t""",
    "bits_up": """$r.bits = bitcast $t $0 to $i
                  $r.moved = shl $i $r.bits, $52
                  $r = bitcast $i $r.moved to $t""",
    "bits_down": """$r.bits = bitcast $t $0 to $i
                    $r.moved = lshr $i $r.bits, $52
                    $r = bitcast $i $r.moved to $t""",
}

# How many of an operation's first operands are conditions rather than numbers.
CONDITION_OPERANDS = {"where": 1, "and": 2, "or": 2}

# Functions of the C library, which Python's math module calls too.
LIBRARY = frozenset(
    {"exp", "expm1", "log", "log2", "log10", "log1p", "pow", "erf", "erfc", "fmod", "hypot", "atan2"}
    | {prefix + name + suffix for prefix in ("", "a") for name in ("sin", "cos", "tan") for suffix in ("", "h")}
)

# Instructions that only vector_math.py uses. They are traced but never run in Python.
fused, add_bits, bits_up, bits_down = _INSTRUCTIONS = [
    Operation(name, lambda *_: math.nan, (None,) * count)
    for name, count in {"fused": 3, "add_bits": 2, "bits_up": 1, "bits_down": 1}.items()
]

# Any other operation is compiled by tracing its forward function.
LOWERED = frozenset(
    [op for name, op in OPERATIONS.items() if name in {*TEMPLATES, *LIBRARY, "identity", "detach", "total", "dot"}]
    + _INSTRUCTIONS
)
