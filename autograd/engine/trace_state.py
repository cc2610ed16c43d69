"""The traces in progress, and the errors for what a trace cannot record."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, NoReturn, TypeVar

MAX_OPERATIONS = 2_000_000

Result = TypeVar("Result")


class TracingError(TypeError):
    """A function did something that its compiled form could not repeat."""


class TraceState:
    """What the engine records about one run of a function that is being traced."""

    def __init__(self) -> None:
        self.input_ids: set[int] = set()
        self.operation_count = 0
        self.conditions: list[Any] = []  # the result of each comparison
        self.forced_conditions: dict[int, bool] = {}  # what to return instead, by index in `conditions`
        self.checks: list[Any] = []  # the conditions passed to `require`
        self.errors: list[TracingError] = []  # the function may catch them
        self.thread_errors: list[TracingError] = []  # those in other threads
        self.foreign_reads: dict[int, Any] = {}  # by id, the ordinary Values whose numbers other threads have read

    def run(self, function: Callable[[], Result]) -> Result:
        """Call `function` in a context of its own, so that no interrupt can leave the caller tracing."""
        context = copy_context()
        context.run(tracing.set, self)
        try:
            active_traces.append(self)
            return context.run(function)
        finally:
            active_traces.remove(self)


tracing: ContextVar[TraceState | None] = ContextVar("tracing", default=None)
active_traces: list[TraceState] = []  # in all threads


def raise_tracing_error(action: str, hint: str, input_id: int) -> NoReturn:
    """`input_id` is the id of a trace's input, and identifies the trace in threads other than its own."""
    error = TracingError(
        f"Cannot {action} while a function is traced for compilation: the result during tracing would be "
        f"compiled as a constant. {hint}, or run the function uncompiled."
    )
    for state in active_traces.copy():
        if state is tracing.get():
            state.errors.append(error)
        elif input_id in state.input_ids and tracing.get() is None:
            state.thread_errors.append(error)
    raise error


def record_operation(operand_count: int) -> None:
    """Count towards MAX_OPERATIONS, so that an endless loop raises before it exhausts memory."""
    if state := tracing.get():
        state.operation_count += 1 + operand_count // 8
        if state.operation_count > MAX_OPERATIONS:  # saves a call per node
            check_trace_size(state.operation_count)


def record_foreign_read(value: Any) -> None:
    """This thread is not tracing, but it may be working for a function that is being traced."""
    for state in active_traces.copy():
        state.foreign_reads[id(value)] = value


def record_condition(condition: Any) -> Any:
    if not (state := tracing.get()):
        return condition
    state.conditions.append(condition)
    return state.forced_conditions.get(len(state.conditions) - 1, condition)


def check_trace_size(operation_count: int) -> None:
    if operation_count > MAX_OPERATIONS:
        raise TracingError(
            f"This function is too large to compile: the limit is {MAX_OPERATIONS:,} operations, derivatives included. "
            "Compile one step of a long loop and call it many times, use vmap for a loop over rows, "
            "or run the function uncompiled."
        )
