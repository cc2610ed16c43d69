"""From a Python function to machine code: tracing, program, plan, LLVM IR.

These names are for building compiled loops over packed rows. Most users need only `autograd.jit` and `vmap`.
"""

from autograd.compiler.loop import Loop
from autograd.compiler.machine import can_compile
from autograd.compiler.memory import Span
from autograd.compiler.shuffling import shuffled
from autograd.compiler.stage import ELEMENT_TYPES, PackedRows

__all__ = ["ELEMENT_TYPES", "Loop", "PackedRows", "Span", "can_compile", "shuffled"]
