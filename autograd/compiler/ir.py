"""Writes LLVM IR as text, which is far quicker than building it as objects."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, NamedTuple, ParamSpec, TypeAlias

Operand: TypeAlias = str | int  # a register's name, or a literal
Shape = ParamSpec("Shape")


def vector(lanes: int, element: str = "double") -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def intrinsic_suffix(lanes: int) -> str:
    return "f64" if lanes == 1 else f"v{lanes}f64"


def literal(number: float, lanes: int = 1) -> str:
    bits = "0x" + struct.pack(">d", number).hex()
    return bits if lanes == 1 else f"splat (double {bits})"


def integers(numbers: Iterable[int], element: str = "i32") -> str:
    return ", ".join([f"{element} {number}" for number in numbers])


class Module:
    """Functions and constant tables that are compiled together."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.globals: dict[str, None] = {}
        self.kernels: dict[Hashable, Function] = {}
        self.objects: list[object] = []  # Python objects whose addresses are in the code

    def table(self, numbers: list[int]) -> str:
        name = f"@table{len(self.globals)}"
        self.globals[f"{name} = private constant [{len(numbers)} x i64] [{integers(numbers, 'i64')}]"] = None
        return name

    def __str__(self) -> str:
        return "\n".join([*self.globals, *map(str, self.functions)])


class Function:
    """A function being written. Methods append instructions, and return the register that holds the result.

    Beside LLVM's types, its signature may use `object` for a pointer to a Python object.
    """

    def __init__(self, module: Module, parameters: str, returns: str = "void", optimize: bool = True) -> None:
        self.module, self.name = module, f"f{len(module.functions)}"
        self.signature = [returns, *(parameter.partition(" %")[0].strip() for parameter in parameters.split(","))]
        self.returns, *self.types = (kind.replace("object", "ptr") for kind in self.signature)
        parameters = parameters.replace("object ", "ptr ")
        attributes = "nounwind" if optimize else "nounwind noinline optnone"
        self.lines = [f"define {self.returns} @{self.name}({parameters}) {attributes} {{", "entry:"]
        self.block = "entry"
        module.functions.append(self)

    def __str__(self) -> str:
        return "\n".join([*self.lines, "ret void\n}" if self.returns == "void" else "}"])

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%t{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, callee: Function, *arguments: Operand) -> str:
        return self.call_address(callee.returns, f"@{callee.name}", callee.types, arguments)

    def call_address(self, returns: str, address: str, types: Sequence[str], arguments: Sequence[Operand]) -> str:
        typed = ", ".join([f"{kind} {argument}" for kind, argument in zip(types, arguments, strict=True)])
        instruction = f"call {returns} {address}({typed})"
        if returns == "void":
            self.do(instruction)
            return ""
        return self.let(instruction)

    def at(self, pointer: str, index: Operand, stride: int = 1, element: str = "double") -> str:
        """The address of pointer[index * stride]."""
        if stride != 1:
            index = index * stride if isinstance(index, int) else self.let(f"mul i64 {index}, {stride}")
        return self.let(f"getelementptr {element}, ptr {pointer}, i64 {index}") if index else pointer

    def load(self, pointer: str, lanes: int = 1, element: str = "double") -> str:
        return self.let(f"load {vector(lanes, element)}, ptr {pointer}, align 1")

    def store(self, number: Operand, pointer: str, lanes: int = 1, element: str = "double") -> None:
        self.do(f"store {vector(lanes, element)} {number}, ptr {pointer}, align 1")

    def minimum(self, a: Operand, b: Operand) -> str:
        return self.let(f"call i64 @llvm.smin.i64(i64 {a}, i64 {b})")

    def splat(self, number: str, lanes: int) -> str:
        if lanes == 1:
            return number
        kind = vector(lanes)
        first = self.let(f"insertelement {kind} poison, double {number}, i32 0")
        return self.let(f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer")

    def shuffle(self, a: str, b: str, lanes: int, picks: list[int]) -> str:
        kind = vector(lanes)
        return self.let(f"shufflevector {kind} {a}, {kind} {b}, <{len(picks)} x i32> <{integers(picks)}>")

    def first_lanes(self, count: str, lanes: int) -> str:
        """A condition that holds in the first `count` lanes. Comparing floats suits every instruction set."""
        limit = self.splat(self.let(f"sitofp i64 {count} to double"), lanes)
        positions = ", ".join(f"double {lane}.0" for lane in range(lanes))
        return self.let(f"fcmp ogt {vector(lanes)} {limit}, <{positions}>")

    def summand(self, counts: str, numbers: str, lanes: int, per_lane: bool = True) -> str:
        """The numbers where they count, and elsewhere -0.0, which changes nothing that it is added to."""
        kind, condition = vector(lanes), vector(lanes if per_lane else 1, "i1")
        return self.let(f"select {condition} {counts}, {kind} {numbers}, {kind} {literal(-0.0, lanes)}")

    def multiply_add(self, a: str, b: str, c: str, lanes: int = 1) -> str:
        kind = vector(lanes)
        return self.call_address(kind, f"@llvm.fmuladd.{intrinsic_suffix(lanes)}", [kind] * 3, (a, b, c))

    def add_lanes(self, numbers: str, lanes: int) -> str:
        if lanes == 1:
            return numbers
        reduction = f"@llvm.vector.reduce.fadd.{intrinsic_suffix(lanes)}"
        return self.let(f"call reassoc double {reduction}(double -0.0, {vector(lanes)} {numbers})")

    def start_block(self, name: str) -> None:
        self.do(f"{name}:")
        self.block = name

    def return_if(self, condition: str, result: str = "void") -> None:
        name = f"check{len(self.lines)}"
        self.do(f"br i1 {condition}, label %{name}.leave, label %{name}\n{name}.leave:\nret {result}")
        self.start_block(name)

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        name = f"when{len(self.lines)}"
        self.do(f"br i1 {condition}, label %{name}, label %{name}.end")
        self.start_block(name)
        yield
        self.do(f"br label %{name}.end")
        self.start_block(f"{name}.end")

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: int = 1, sums: int = 0, lanes: int = 1) -> Iterator[Loop]:
        """A loop that runs at least once. It carries `sums` vectors that start at -0.0; the body replaces them."""
        name, before = f"loop{len(self.lines)}", self.block
        self.do(f"br label %{name}")
        self.start_block(name)
        head = len(self.lines)
        self.do("")  # the phi instructions go here, once the end of the body is known
        loop = Loop(f"%{name}.index", [f"%{name}.sum{i}" for i in range(sums)])
        carried = list(loop.sums)
        yield loop
        following = self.let(f"add nsw i64 {loop.index}, {step}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {following}, {stop}')}, label %{name}, label %{name}.end")
        phis = [(loop.index, "i64", start, following)]
        phis += [(old, vector(lanes), literal(-0.0, lanes), new) for old, new in zip(carried, loop.sums)]
        self.lines[head] = "\n".join(
            f"{old} = phi {kind} [{first}, %{before}], [{new}, %{self.block}]" for old, kind, first, new in phis
        )
        self.start_block(f"{name}.end")


class Loop:
    def __init__(self, index: str, sums: list[str]) -> None:
        self.index, self.sums = index, sums


class Call(NamedTuple):
    """A call that is yet to be written. An int argument is an address in memory."""

    function: Function
    arguments: Sequence[Operand]
    beside: Call | None = None  # one that another thread may make at the same time


def once_per_module(
    write: Callable[Concatenate[Module, Shape], Function],
) -> Callable[Concatenate[Module, Shape], Function]:
    """Makes a function writer reuse what it has already written for the same arguments."""

    @wraps(write)
    def find(module: Module, /, *args: Shape.args, **kwargs: Shape.kwargs) -> Function:
        key = write, args, tuple(kwargs.items())
        if key not in module.kernels:
            module.kernels[key] = write(module, *args, **kwargs)
        return module.kernels[key]

    return find
