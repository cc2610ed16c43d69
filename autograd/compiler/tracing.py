"""Runs a function on tracers, and records what it computed as a Program."""

from __future__ import annotations

import marshal
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from math import inf
from typing import Any

from autograd.compiler.guards import is_library
from autograd.compiler.lowerings import LOWERED
from autograd.compiler.program import SHARED_INPUT, VARYING, Program
from autograd.engine.backward import topological_order
from autograd.engine.graph import next_sequence_number
from autograd.engine.trace_state import TraceState, TracingError
from autograd.engine.value import OPERATIONS, Condition, Operation, Tracer, Value, create_tracer, get_float
from autograd.pytree import LEAF, flatten

_LITERALS = frozenset({0.0, 1.0, -1.0, inf, -inf})  # simplifications depend on these, so they are never lifted


class Trace:
    """One run of a function. The program's inputs are the shared numbers, the varying ones, then `captured`.

    With `lifts_constants`, `captured` ends with a new Value for each constant, so the program omits it.
    """

    is_current: Callable[[], bool]  # whether the state that the function can read is unchanged; set by verification

    def __init__(
        self,
        f: Callable[..., Any],
        shared: Sequence[float],
        varying: Sequence[float],
        lifts_constants: bool = False,
        forced_conditions: dict[int, bool] | None = None,
    ) -> None:
        self._start, self._lifts_constants = next_sequence_number(), lifts_constants
        self._shared, self._varying = list(map(create_tracer, shared)), list(map(create_tracer, varying))
        self._state = TraceState()
        self._state.input_ids.update(map(id, self._shared + self._varying))
        self._state.forced_conditions = forced_conditions or {}
        self._state.run(lambda: self._record(f(iter(self._shared), iter(self._varying))))

    def extend(self, then: Callable[[Any], Any]) -> None:
        """Trace `then` on the result, which it returns first. A failed check makes only that part nan."""
        self._state.run(lambda: self._record(then(self._result), checked_count=len(self._outputs)))

    def same_as(self, other: Trace) -> bool:
        same_captures = list(map(id, self._external)) == list(map(id, other._external))
        same_constants = list(self._lifted) == list(other._lifted)
        return (
            same_captures
            and same_constants
            and self.structure == other.structure
            and self.program.same_as(other.program)
        )

    def is_attached(self) -> bool:
        """Whether the result, computed eagerly, would have a captured Value in its graph."""
        attached, detach = set(map(id, self._external)), OPERATIONS["detach"]
        for node in self._nodes if attached else ():
            if not (isinstance(node, Condition) or node.op is detach or attached.isdisjoint(map(id, node.operands))):
                attached.add(id(node))
        return not attached.isdisjoint(map(id, self._outputs))

    def find_foreign_leaves(self) -> list[Value]:
        """Return the leaves whose numbers other threads have used during this run."""
        return [node for node in topological_order(list(self._state.foreign_reads.values())) if node.op is None]

    def find_unused_conditions(self) -> list[int]:
        used = set(map(id, self._nodes))
        return [index for index, condition in enumerate(self._state.conditions) if id(condition) not in used]

    @cached_property
    def program_key(self) -> bytes:
        """A digest that is equal for equal programs."""
        program = self.program
        return blake2b(
            marshal.dumps((program.ops, program.operands, program.kinds, program.constants, program.outputs), 2)
        ).digest()

    @property
    def cost(self) -> int:
        """The operations that one run takes, at least 1."""
        return max(1, self._state.operation_count, self.program.length(range(len(self.program.ops))))

    @cached_property
    def max_magnitude(self) -> float:
        """The largest finite number in the graph, which bounds the rounding errors of its sums."""
        return self._state.run(lambda: max([x for x in map(abs, map(get_float, self._nodes)) if x < inf], default=0.0))

    def _record(self, result: Any, checked_count: int | None = None) -> None:
        for error in self._state.thread_errors + list(filter(_was_caught_by_user_code, self._state.errors)):
            raise TracingError(f"{error} The function caught this error, or it ended another thread.") from error
        self._result = result
        self._outputs, self.structure = flatten(result)
        self.values = list(map(get_float, self._outputs))
        nodes = topological_order([*self._outputs, *self._state.checks], since=self._start)
        external_count = bisect(nodes, self._start, key=lambda node: node.sequence_number)
        self._external, self._nodes = nodes[:external_count], nodes[external_count:]
        if any(isinstance(node, Tracer) for node in self._external):
            raise TracingError(
                "This function reads a traced number that an earlier trace stored. "
                "Clear the cache or variable that holds it, or run the function uncompiled."
            )
        self._lifted = {number: Value(number) for number in self._find_constants()} if self._lifts_constants else {}
        self.captured = [*self._external, *self._lifted.values()]
        self.program = self._write_program(checked_count)

    def _find_constants(self) -> list[float]:
        numbers = [
            a for node in self._nodes if node.op is not _POWER or not _has_integer_exponent(node) for a in node.operands
        ]
        numbers += [
            get_float(node) for node in self._nodes if node.op is None and id(node) not in self._state.input_ids
        ]
        return [x for x in chain(numbers, self._outputs) if type(x) is float and x == x and x not in _LITERALS]

    def _write_program(self, checked_count: int | None) -> Program:
        program = Program()
        groups = (self._shared, SHARED_INPUT), (self._varying, VARYING), (self.captured, SHARED_INPUT)
        index = dict(chain(*[zip(map(id, values), program.add_inputs(len(values), kind)) for values, kind in groups]))
        lifted = {number: index[id(value)] for number, value in self._lifted.items()}
        apply = program.apply
        constant = (lambda x: lifted[x] if x in lifted else program.constant(x)) if lifted else program.constant
        compositions: dict[tuple[Operation, int], Program] = {}
        for value in self._nodes:
            op = value.op
            if op is None:
                if id(value) not in index:
                    index[id(value)] = constant(get_float(value))
                continue
            get_constant = program.constant if op is _POWER and _has_integer_exponent(value) else constant
            operands = tuple([get_constant(a) if type(a) is float else index[id(a)] for a in value.operands])
            if op in LOWERED:
                index[id(value)] = apply(op.name, operands)
            else:
                key = op, len(operands)
                if key not in compositions:
                    compositions[key] = _composition(op, list(map(get_float, value.operands)))
                index[id(value)] = program.inline(compositions[key], operands)
        program.outputs = [index[id(y)] if isinstance(y, Value) else constant(float(y)) for y in self._outputs]
        program.apply_checks([index[id(check)] for check in self._state.checks], checked_count)
        return program


_POWER = OPERATIONS["pow"]


def _has_integer_exponent(power: Value) -> bool:
    """Such a power compiles to multiplications."""
    return type(exponent := power.operands[1]) is float and exponent.is_integer() and abs(exponent) <= 8


def _was_caught_by_user_code(error: TracingError) -> bool:
    """Libraries catch TypeError to probe an object, as pandas does to see whether it is hashable."""
    return error.__traceback__ is not None and not is_library(error.__traceback__.tb_frame.f_globals.get("__name__"))


def _composition(op: Operation, examples: Sequence[float]) -> Program:
    fix = "Write its forward function with autograd's functions and its own operands, or run it uncompiled."
    try:
        traced = Trace(lambda operands, _: op.forward(*operands), examples, ())
    except (TypeError, AttributeError) as error:
        raise TracingError(f"The operation {op.name} cannot be compiled. {fix} The cause: {error}") from error
    if traced.captured or traced.structure is not LEAF:
        raise TracingError(f"The operation {op.name} cannot be compiled. {fix}")
    return traced.program
