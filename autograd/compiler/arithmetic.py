"""Writes a Program's operations as straight-line code, on single numbers or on vectors of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from functools import cache

from autograd.compiler.ir import Function, Module, intrinsic_suffix, literal, once_per_module, vector
from autograd.compiler.lowerings import CONDITION_OPERANDS, TEMPLATES
from autograd.compiler.machine import LIBRARY_PREFIX
from autograd.compiler.program import CONDITIONS, Program
from autograd.compiler.vector_math import VECTOR_FUNCTIONS, vector_program


@cache
def _formatters(lanes: int) -> dict[str, Callable[..., str]]:
    """Each template as a function of the result's and the operands' registers."""
    fields = {"t": vector(lanes), "b": vector(lanes, "i1"), "i": vector(lanes, "i64"), "f": intrinsic_suffix(lanes)}
    fields |= {"r": "{0}", "0": "{1}", "1": "{2}", "2": "{3}", "52": "52" if lanes == 1 else "splat (i64 52)"}
    return {op: re.sub(r"\$(\w+)", lambda match: fields[match[1]], text).format for op, text in TEMPLATES.items()}


class Arithmetic(dict[int, str]):
    """The register that holds each node's number. One that was not computed here is fetched when first needed."""

    def __init__(
        self, code: Function, program: Program, lanes: int, fetch: Callable[[int], str], in_memory: Container[int] = ()
    ) -> None:
        self.code, self.program, self.lanes, self.fetch, self.in_memory = code, program, lanes, fetch, in_memory
        self.formatters = _formatters(lanes)
        self.conditions: dict[int, str] = {}  # a comparison stays a bit unless its 0 or 1 is asked for

    def __missing__(self, node: int) -> str:
        kind, bit = vector(self.lanes), vector(self.lanes, "i1")
        if node in self.program.constants and node not in self.in_memory:
            number = literal(self.program.constants[node], self.lanes)
        elif node in self.conditions:
            one = literal(1.0, self.lanes)
            number = self.code.let(f"select {bit} {self.conditions[node]}, {kind} {one}, {kind} zeroinitializer")
        else:
            number = self.fetch(node)
        self[node] = number
        return number

    def condition(self, node: int) -> str:
        if node not in self.conditions:
            self.conditions[node] = self.code.let(f"fcmp une {vector(self.lanes)} {self[node]}, zeroinitializer")
        return self.conditions[node]

    def compute(self, node: int) -> None:
        op, operands = self.program.ops[node], self.program.operands[node]
        if op in CONDITION_OPERANDS:
            count = CONDITION_OPERANDS[op]
            registers = [*map(self.condition, operands[:count]), *map(self.__getitem__, operands[count:])]
        else:
            registers = list(map(self.__getitem__, operands))
        if op in self.formatters:
            result = f"%t{len(self.code.lines)}"
            self.code.lines.append(self.formatters[op](result, *registers))
            (self.conditions if op in CONDITIONS else self)[node] = result
        else:
            self[node] = self._without_template(op, registers)

    def _without_template(self, op: str, operands: list[str]) -> str:
        code, kind = self.code, vector(self.lanes)
        if op == "dot":
            operands = [code.let(f"fmul {kind} {x}, {y}") for x, y in zip(operands, operands[len(operands) // 2 :])]
        if op in ("dot", "total", "copy"):
            result = operands[0]
            for term in operands[1:]:
                result = code.let(f"fadd {kind} {result}, {term}")
            return result
        if self.lanes == 1:
            return _call_library(code, op, operands)
        return code.call(_vector_function(code.module, op, len(operands), self.lanes), *operands)


def _call_library(code: Function, name: str, operands: list[str]) -> str:
    function = f"double @{LIBRARY_PREFIX}{name}"
    code.module.globals[f"declare {function}({', '.join(['double'] * len(operands))}) nounwind memory(none)"] = None
    return code.let(f"call {function}({', '.join(f'double {a}' for a in operands)})")


@once_per_module
def _vector_function(module: Module, name: str, arity: int, lanes: int) -> Function:
    kind = vector(lanes)
    code = Function(module, ", ".join(f"{kind} %x{i}" for i in range(arity)), returns=kind)
    if name in VECTOR_FUNCTIONS:
        program = vector_program(name)
        numbers = Arithmetic(code, program, lanes, fetch=lambda node: f"%x{node}")
        for node in program.needed_for(program.outputs):
            numbers.compute(node)
        result = numbers[program.outputs[0]]
    else:
        result = "poison"
        for lane in range(lanes):
            operands = [code.let(f"extractelement {kind} %x{i}, i32 {lane}") for i in range(arity)]
            number = _call_library(code, name, operands)
            result = code.let(f"insertelement {kind} {result}, double {number}, i32 {lane}")
    code.do(f"ret {kind} {result}")
    return code
