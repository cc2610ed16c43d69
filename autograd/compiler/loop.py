"""A loop over batches of rows that runs wholly in machine code, built from traced functions."""

from __future__ import annotations

import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from autograd.compiler.elementwise import write_elementwise
from autograd.compiler.ir import Function, Module, literal
from autograd.compiler.machine import compile_module
from autograd.compiler.memory import Buffer, Memory, Span
from autograd.compiler.shuffling import write_shuffle
from autograd.compiler.stage import BLOCK, PackedRows, make_pointer_array, write_stage
from autograd.compiler.threads import helping, write_helper
from autograd.compiler.tracing import Trace
from autograd.compiler.verification import trace
from autograd.engine.value import Value
from autograd.pytree import unflatten


class Loop:
    """Each step takes the next batch of the tables' rows, and runs the stages in the order that they were added.

    The cell `count` holds the size of the batch. A stage must write the cell `report`, which `run` sums for each
    pass over the rows. With a `seed`, each pass takes the rows in the order that `shuffled` gives.
    `previous` is a Loop with the same stages that is no longer current. The new code is then independent of constants.
    """

    def __init__(
        self, tables: Sequence[PackedRows], batch_size: int, seed: int | None, previous: Loop | None = None
    ) -> None:
        self._previous_keys = previous._program_keys.copy() if previous else []
        self._program_keys: list[bytes] = []
        self._guards: list[Callable[[], bool]] = []
        self._tables, self._rows, self._seed = tables, tables[0].row_count, seed
        if any(table.row_count != self._rows for table in tables):
            raise ValueError(f"A Loop needs equal row counts, but got {[table.row_count for table in tables]}.")
        if min(self._rows, batch_size) < 1:
            raise ValueError("A Loop needs at least one row in its tables, and in each batch.")
        self._batch_size = min(batch_size, self._rows)
        self.steps_per_pass = -(-self._rows // self._batch_size)
        self._module, self._memory = Module(), Memory()
        self._stages: list[tuple[Function, list[str]]] = []
        self._addresses: dict[Value, int] = {}
        self._bound: dict[Span, Sequence[Value]] = {}
        self.count, self.report = self.cell(), self.cell()

    def cell(self) -> Span:
        return Span(self._memory.allocate(1), 1, True)

    def array(self, size: int) -> Span:
        return Span(self._memory.allocate(size), size, False)

    def bind(self, values: Sequence[Value]) -> Span:
        """An array that stands for these Values wherever a stage's function captures them."""
        span = self.array(len(values))
        self._addresses.update(zip(values, span.addresses))
        self._bound[span] = values
        return span

    def sum_rows(self, f: Callable[..., Any], then: Callable[[Any], Any], into: Sequence[Span]) -> None:
        """Add a stage that sums then(f(*row)) over the batch. Only f is verified and guarded."""
        structures = [table.treedef for table in self._tables]
        examples = [leaf for table in self._tables for leaf in table.example]
        traced = self._trace(lambda _, row: f(*[unflatten(structure, row) for structure in structures]), (), examples)
        traced.extend(then)
        block = BLOCK if self._batch_size > 1 else 1
        stage = self._stage(traced, (), into, self._tables, block, self._seed is not None)
        self._stages.append((stage, ["%tables", "%order", "%start", "%stop", "null"]))

    def once(
        self,
        f: Callable[..., Any],
        cells: Sequence[Span],
        into: Sequence[Span],
        then: Callable[[Any], Any] | None = None,
    ) -> None:
        """Add a stage that stores f(*cells), or then(f(*cells))."""
        traced = self._trace(lambda numbers, _: f(*numbers), [1.0] * len(cells), ())
        if then:
            traced.extend(then)
        stage = self._stage(traced, cells, into)
        self._stages.append((stage, ["null", "null", "0", "1", "null"]))

    def each(self, f: Callable[..., Any], spans: Sequence[Span], into: Sequence[Span]) -> None:
        """Add a stage that applies f(*spans) to the arrays' elements. A result that goes into a cell is summed."""
        cells, arrays = [span for span in spans if span.is_cell], [span for span in spans if not span.is_cell]
        if len({span.size for span in [*spans, *into] if not span.is_cell}) != 1 or not arrays:
            raise ValueError("Loop.each needs arrays of one size.")

        def run(shared: Iterator[Value], varying: Iterator[Value]) -> Any:
            return f(*[next(shared if span.is_cell else varying) for span in spans])

        traced = self._trace(run, [1.0] * len(cells), [1.0] * len(arrays))
        _check_outputs(traced, len(into))
        inputs = [span.start for span in cells + arrays] + self._addresses_of(traced.captured)
        stage = write_elementwise(self._module, self._memory, traced.program, inputs, into, arrays[0].size)
        self._stages.append((stage, []))

    def __getitem__(self, span: Span) -> list[float]:
        return self._buffer.numbers[span.start : span.start + span.size].tolist()  # type: ignore[return-value]

    def __setitem__(self, span: Span, numbers: Sequence[float]) -> None:
        if len(numbers) != span.size:
            raise ValueError(f"This span holds {span.size} number(s), but was given {len(numbers)}.")
        self._buffer.write(span.start, numbers)

    def read_values(self) -> None:
        """Copy in the present numbers of all bound and captured Values."""
        for span, values in self._bound.items():
            self[span] = [value.data for value in values]

    def write_values(self, span: Span) -> None:
        """Copy a bound array's numbers out to its Values."""
        for value, number in zip(self._bound[span], self[span]):
            value.data = number

    def checkpoint(self, spans: Sequence[Span]) -> Callable[[], None]:
        """A function that puts back what the spans hold now."""
        views = [self._buffer.numbers[span.start : span.start + span.size].cast("B") for span in spans if span.size]
        copies = list(map(bytes, views))

        def restore() -> None:
            for view, copy in zip(views, copies):
                view[:] = copy

        return restore

    def run(self, first: int, stop: int, so_far: float = 0.0) -> tuple[int, list[float]]:
        """Take the steps from `first` to `stop`, but end after one whose report is nan or inf.

        Returns the number of that step, or else `stop`, and the reports' sum for each pass, starting from `so_far`.
        """
        if not 0 <= first < stop < 2**62:
            raise ValueError(f"A Loop cannot run from step {first} to step {stop}.")
        totals = array.array("d", [0.0]) * ((stop - 1) // self.steps_per_pass - first // self.steps_per_pass + 1)
        totals[0] = so_far
        data = make_pointer_array(self._tables), self._order.buffer_info()[0], totals.buffer_info()[0]
        driver, helper = self._machine_code
        with helping(helper, self._memory, self._buffer):
            reached = driver(self._buffer.pointer, *data, self._rows, self._batch_size, self._seed or 0, first, stop)
        return reached, totals.tolist()

    def is_current(self) -> bool:
        """Whether the Python state that the stages read is unchanged."""
        return all(is_current() for is_current in self._guards)

    def _trace(self, f: Callable[..., Any], shared: Sequence[float], varying: Sequence[float]) -> Trace:
        traced = trace(f, shared, varying, previous_key=self._previous_keys.pop(0) if self._previous_keys else None)
        self._program_keys.append(traced.program_key)
        self._guards.append(traced.is_current)
        return traced

    def _stage(self, traced: Trace, cells: Sequence[Span], into: Sequence[Span], *rows: Any) -> Function:
        targets = list(chain(*[span.addresses for span in into]))
        _check_outputs(traced, len(targets))
        shared = [cell.start for cell in cells] + self._addresses_of(traced.captured)
        return write_stage(self._module, self._memory, traced.program, shared, targets, *rows)

    def _addresses_of(self, values: Sequence[Value]) -> list[int]:
        if "_buffer" in vars(self):
            raise RuntimeError("Add all of a Loop's stages before using it.")
        self.bind([value for value in values if value not in self._addresses])
        return list(map(self._addresses.__getitem__, values))

    @cached_property
    def _buffer(self) -> Buffer:
        return self._memory.new_buffer()

    @cached_property
    def _order(self) -> Any:
        return array.array("q", [-1]) * (1 if self._seed is None else self._rows + 1)

    @cached_property
    def _machine_code(self) -> list[Callable[..., Any]]:
        functions = self._write_driver(), write_helper(self._module)
        return list(map(compile_module(self._module), functions))

    def _write_driver(self) -> Function:
        parameters = "ptr %memory, ptr %tables, ptr %order, ptr %totals, i64 %rows, i64 %size, i64 %seed"
        code = Function(self._module, f"{parameters}, i64 %first, i64 %last", returns="i64")
        per_pass = code.let(f"udiv i64 {code.let('add i64 %rows, ' + code.let('sub i64 %size, 1'))}, %size")
        first_pass = code.let(f"udiv i64 %first, {per_pass}")
        with code.loop("%first", "%last") as step:
            pass_index = code.let(f"udiv i64 {step.index}, {per_pass}")
            code.do(f"%start = mul i64 {code.let(f'urem i64 {step.index}, {per_pass}')}, %size")
            code.do(f"%stop = call i64 @llvm.smin.i64(i64 {code.let('add i64 %start, %size')}, i64 %rows)")
            count = code.let(f"sitofp i64 {code.let('sub i64 %stop, %start')} to double")
            code.store(count, code.at("%memory", self.count.start))
            if self._seed is not None:
                code.call(write_shuffle(self._module), "%order", "%rows", "%seed", pass_index)
            for stage, arguments in self._stages:
                code.call(stage, "%memory", *arguments)
            report = code.load(code.at("%memory", self.report.start))
            zero = code.let(f"fmul double {report}, 0.0")
            code.return_if(code.let(f"fcmp uno double {zero}, {literal(0.0)}"), f"i64 {step.index}")
            total = code.at("%totals", code.let(f"sub i64 {pass_index}, {first_pass}"))
            code.store(code.let(f"fadd double {code.load(total)}, {report}"), total)
        code.do("ret i64 %last")
        return code


def _check_outputs(traced: Trace, expected: int) -> None:
    if len(traced.program.outputs) != expected:
        raise ValueError(f"This function should return {expected} number(s), but gave {len(traced.program.outputs)}.")
