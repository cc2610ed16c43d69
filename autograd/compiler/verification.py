"""Traces a function, and raises TracingError unless compiled code would do what the function does."""

import math
import os
import random
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from contextvars import ContextVar, copy_context
from typing import Any

from autograd.compiler.guard_check import has_same_items, is_same
from autograd.compiler.guards import Guards
from autograd.compiler.tracing import Trace
from autograd.engine.trace_state import TracingError, tracing
from autograd.engine.value import get_float
from autograd.pytree import flatten, flatten_like

FlatFunction = Callable[[Iterator[Any], Iterator[Any]], Any]

is_verifying = ContextVar("is_verifying", default=False)  # then nested compiled functions run eagerly

_MAX_RUNS = 12
_OPERATION_BUDGET = 2000  # a function is run more than twice only while its runs total fewer operations than this
_MAX_FORCED_CONDITIONS = 4
_MAX_COUNTER_STEP = 2**12
_RELATIVE_TOLERANCE = 1e-5  # eager code may compute in float32

_UNCOMPILED = "or run the function uncompiled."
_IMPURE = (
    "This function computes something different each time it runs, but compiled code would repeat one run. "
    "If it draws random numbers or items of an iterator, draw them outside and pass them in as an argument, "
    f"{_UNCOMPILED}"
)
_TYPE_TEST = (
    "This function gives another result for plain numbers than for traced ones, so it tests a type or an identity, as "
    f"in isinstance(x, float) or (x > 0) is True. Treat floats and Values alike and select with where, {_UNCOMPILED}"
)
_LOST_WRITE = (
    "This function writes {}, which compiled code would not repeat. Return the new number instead, " + _UNCOMPILED
)


def trace(
    f: FlatFunction,
    shared: Sequence[float],
    varying: Sequence[float] = (),
    roots: Sequence[Any] | None = None,
    previous_key: bytes | None = None,
) -> Trace:
    """Trace f(shared, varying), which gets two iterators of inputs. Its `is_current` covers `roots`, or else `f`.

    `previous_key` is the `program_key` of a trace whose guards have failed. Constants are then inputs, so that
    changing one gives the same program.
    """
    roots = [f] if roots is None else roots
    current_counters = [guards for ref in _counting_guards.valuerefs() if (guards := ref()) and guards.is_current()]
    verifier = _Verifier(f, roots, len(shared), lifts_constants=previous_key is not None)
    traced = _trace_and_verify(verifier, roots, [*shared, *varying], previous_key)
    for guards in current_counters:
        guards.accept_own_writes()
    if leaves := traced.find_foreign_leaves():  # a worker thread may have branched on a captured Value
        leaves, is_current = verifier.guards.select_reachable(leaves), traced.is_current
        numbers = list(map(get_float, leaves))
        traced.is_current = lambda: is_current() and has_same_items(list(map(get_float, leaves)), numbers)
    return traced


def _trace_and_verify(
    verifier: "_Verifier", roots: Sequence[Any], inputs: Sequence[float], previous_key: bytes | None
) -> Trace:
    initial_guards = verifier.guards
    generator_states = verifier.get_generator_states()
    traced = verifier.run_traced(inputs)
    if has_side_effects := not initial_guards.is_current():
        integers = initial_guards.get_integers()
        verifier.run_traced(inputs)
        verifier.check_integer_steps(integers, inputs)
    if has_advanced := verifier.get_generator_states() != generator_states:
        verifier.check_draws(inputs)
    if has_side_effects or has_advanced:  # the first run may have filled a cache, and consecutive runs are compared
        traced = verifier.run_traced(inputs)
    traced.is_current = initial_guards.is_current  # if they have failed, this trace serves a single call
    try:
        if has_side_effects or traced.program_key != previous_key:
            verifier.compare_on_other_inputs(traced, inputs)
            verifier.check_unused_conditions(traced, inputs)
        verifier.compare_with_eager(traced, inputs)
    except TracingError:
        if initial_guards.is_current() or threading.active_count() == 1:
            raise
        if not has_side_effects and not traced.same_as(verifier.run_traced(inputs)):
            return traced  # the function writes nothing, so another thread changed what it reads
        is_current = Guards(roots).is_current
        if is_current() and not _is_changed_by_another_thread(is_current):
            raise
        return traced
    if not initial_guards.is_current():
        guards = Guards(roots)
        if traced.same_as(verifier.run_traced(inputs)):  # or else another thread wrote just before that snapshot
            own_writes = guards.find_changes()
            traced.is_current = (_CountingGuards(roots, own_writes) if own_writes else guards).is_current
    return traced


class _CountingGuards:
    """The guards of a function that writes in every run, as to a call counter.

    Two traces that share a counter, such as those of f and grad(f), would otherwise invalidate each other forever.
    """

    def __init__(self, roots: Sequence[Any], own_writes: set[Any]) -> None:
        self._roots, self._own_writes, self._guards = roots, own_writes, Guards(roots)
        _counting_guards[id(self)] = self

    def is_current(self) -> bool:
        return self._guards.is_current()

    def accept_own_writes(self) -> None:
        """Record the state again if it differs only where the function itself writes."""
        if not self.is_current() and self._guards.find_changes() <= self._own_writes:
            self._guards = Guards(self._roots)


_counting_guards = weakref.WeakValueDictionary[int, _CountingGuards]()


def call_without_writes(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], checked: Any) -> Any:
    """Return f(*args, **kwargs), but while tracing raise if it writes to `checked`, a copy of arguments."""
    if not tracing.get():
        return f(*args, **kwargs)
    leaves, treedef = flatten(checked, depth=-1)
    result = f(*args, **kwargs)
    try:
        new_leaves, new_treedef = flatten(checked, depth=-1)
    except TypeError:
        new_leaves, new_treedef = [], None
    if new_treedef != treedef or not all(map(is_same, new_leaves, leaves)):
        raise TracingError(_LOST_WRITE.format("to an argument"))
    return result


class _Verifier:
    def __init__(self, f: FlatFunction, roots: Sequence[Any], shared_count: int, lifts_constants: bool) -> None:
        self._f, self._roots, self._shared_count, self._lifts_constants = f, roots, shared_count, lifts_constants
        self.guards = Guards(roots)

    def get_generator_states(self) -> list[Any]:
        return [get_state() for get_state in self.guards.generators]

    def run_traced(self, inputs: Sequence[float], forced_conditions: dict[int, bool] | None = None) -> Trace:
        count = self._shared_count
        try:
            return Trace(self._f, inputs[:count], inputs[count:], self._lifts_constants, forced_conditions)
        finally:
            if not self.guards.is_current():
                self._check_escapes()

    def _check_escapes(self) -> None:
        known = set(map(id, self.guards.tracers))

        def holds_new_tracer(*objects: Any) -> bool:
            return not known.issuperset(map(id, Guards(objects).tracers))

        if holds_new_tracer(*self._roots):
            self.guards.restore(holds_new_tracer)
            if not isinstance(sys.exception(), (TracingError, KeyboardInterrupt)):
                raise TracingError(_LOST_WRITE.format("a traced number to a variable, attribute or container"))

    def check_draws(self, inputs: Sequence[float]) -> None:
        """Raise if a generator advances in every run. One that the function seeds ends in the same state."""
        generators = self.guards.generators
        for _ in range(3):
            states = [(get_state, get_state()) for get_state in generators]
            self.run_traced(inputs)
            if not (generators := [get_state for get_state, state in states if get_state() != state]):
                return
        if not all(map(_is_changed_by_another_thread, generators)):
            raise TracingError(_IMPURE)

    def check_integer_steps(self, previous: dict[Any, int], inputs: Sequence[float]) -> None:
        """Raise if an int takes large, uneven steps, as a hand-written generator's state does and a counter doesn't."""
        if any(name == "time" or name.endswith("_ns") for name in self.guards.names):  # a clock does too
            return
        current = self.guards.get_integers()
        steps = {key: {x - previous[key]} for key, x in current.items() if x != previous.get(key, x)}
        if any(abs(step) > _MAX_COUNTER_STEP for (step,) in steps.values()):
            for _ in range(2):
                self.run_traced(inputs)
                previous, current = current, self.guards.get_integers()
                for key, sizes in steps.items():
                    sizes.add(current.get(key, 0) - previous.get(key, 0))
            is_uneven = any(len(sizes - {0}) == 3 for sizes in steps.values())
            if is_uneven and not _is_changed_by_another_thread(self.guards.get_integers):
                raise TracingError(_IMPURE)

    def compare_on_other_inputs(self, traced: Trace, inputs: Sequence[float]) -> None:
        """The branches of a type test can agree at the first inputs, and a random choice can repeat."""
        rng = random.Random(0)
        for run in range(1, min(max(2, _OPERATION_BUDGET // traced.cost), _MAX_RUNS)):
            scale = (1.0, -1.0, 30.0, -30.0)[run // 2 % 4]
            other_inputs = [not x if type(x) is bool else scale * rng.uniform(-(run % 2), 1) for x in inputs]
            try:
                other = self.run_traced(other_inputs)
            except (ValueError, ArithmeticError):  # outside the domain of a primitive
                other = self.run_traced(other_inputs := list(inputs))
            if not traced.same_as(other):
                raise TracingError(_IMPURE)
            self.compare_with_eager(other, other_inputs)
            if self.guards.has_type_tests and not self.guards.names.isdisjoint(("int", "Integral")):
                self.compare_with_eager(other, [x if type(x) is bool else _IntegerLike(x) for x in other_inputs])

    def check_unused_conditions(self, traced: Trace, inputs: Sequence[float]) -> None:
        """A comparison that the program ignores must also be ignored when it gives a bool."""
        for index in traced.find_unused_conditions()[:_MAX_FORCED_CONDITIONS] if self.guards.has_type_tests else ():
            for outcome in True, False:
                with suppress(ValueError, IndexError):  # as from `require`
                    if not traced.same_as(self.run_traced(inputs, {index: outcome})):
                        raise TracingError(_TYPE_TEST)

    def compare_with_eager(self, traced: Trace, inputs: Sequence[float]) -> None:
        if (expected := self._run_eagerly(inputs, traced)) is None:
            return
        tolerances = [1e-9 * traced.max_magnitude + _RELATIVE_TOLERANCE * abs(y) for y in expected]
        if _is_close(traced.values, expected, tolerances):
            return
        # An ill-conditioned function can amplify a difference in rounding, such as that of NumPy's pairwise sum.
        for factor in 1 - 1e-12, 1 + 1e-12:
            nearby = (
                self._run_eagerly([type(x)(x * factor) if isinstance(x, float) else x for x in inputs], traced)
                or expected
            )
            tolerances = [tolerance + 100 * abs(a - b) for tolerance, a, b in zip(tolerances, nearby, expected)]
        is_repeatable = repr(self._run_eagerly(inputs, traced)) == repr(expected) and traced.same_as(
            self.run_traced(inputs)
        )
        if not (is_repeatable and _is_close(traced.values, expected, tolerances)):
            raise TracingError(_TYPE_TEST if is_repeatable else _IMPURE)

    def _run_eagerly(self, inputs: Sequence[float], traced: Trace) -> list[float] | None:
        """Return the leaves of the result, or None if there is none: Python raises where compiled code gives nan."""
        count, detector, numpy = self._shared_count, _EntropyDetector(), sys.modules.get("numpy")
        try:
            with numpy.errstate(all="ignore") if numpy else nullcontext(), detector:  # no warnings about made-up inputs
                context = copy_context()
                context.run(is_verifying.set, True)
                result = context.run(self._f, iter(inputs[:count]), iter(inputs[count:]))
            leaves = flatten(result)[0]
        except Exception:
            leaves = None
        if detector.is_triggered:
            raise TracingError(_IMPURE)
        if leaves is None:
            return None
        with suppress(ValueError):  # a different structure
            leaves = flatten_like(traced.structure, result, "The result")  # a dict's keys may be in another order
        return list(map(get_float, leaves))


class _IntegerLike(float):
    """Passes isinstance(x, int), as a later argument may. Real ints could grow without bound in a loop."""

    __class__ = int  # type: ignore[assignment]


class _EntropyDetector:
    """Notices a generator that takes its numbers or seed from the operating system, so has no state to watch."""

    is_triggered = False

    def __enter__(self) -> None:
        if sys.getprofile() is None:  # another profiler could not be reinstalled
            sys.setprofile(self._observe)

    def __exit__(self, *_: object) -> None:
        if sys.getprofile() == self._observe:
            sys.setprofile(None)

    def _observe(self, frame: Any, event: str, callee: Any) -> None:
        if callee is os.urandom or (frame.f_code is _SEED_CODE and event == "call" and frame.f_locals["a"] is None):
            self.is_triggered = True


_SEED_CODE = random.Random.seed.__code__


def _is_close(actual: Sequence[float], expected: Sequence[float], tolerances: Iterable[float]) -> bool:
    """A nan or inf on either side is no evidence of a difference."""
    differences = (abs(a - b) for a, b in zip(actual, expected))
    return len(actual) == len(expected) and not any(t < d < math.inf for d, t in zip(differences, tolerances))


def _is_changed_by_another_thread(get_state: Callable[[], Any]) -> bool:
    """Whether some state changes while this thread is idle."""
    if threading.active_count() == 1:
        return False
    state = get_state()
    time.sleep(0.05)
    return bool(get_state() != state)
