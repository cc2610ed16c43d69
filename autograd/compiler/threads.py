"""Lets a second thread take half of a large kernel.

The main thread posts one half in a mailbox, does the other, and then takes the first back if no one has started on
it. So the code is the same, and gives the same bits, with a helper or without one.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from autograd.compiler.ir import Call, Function, Module, Operand, once_per_module
from autograd.compiler.machine import YIELD
from autograd.compiler.memory import Buffer, Memory

# Work is counted in multiply-adds. Below about 10 µs of it, handing over costs what it saves.
_WORTH_SHARING = 200_000

_JOB, _DONE, _STOP, _ARGUMENTS = range(4)  # places in the mailbox, whose one cache line has room for five arguments
_SPINS = 200


def halves(part: Callable[[int, int], Call], size: int, work: int, multiple: int = 1) -> Call:
    """The call part(0, size) or, if there is enough work, two that meet at a multiple near the middle."""
    middle = size // (2 * multiple) * multiple
    if work < _WORTH_SHARING or not middle:
        return part(0, size)
    return part(0, middle)._replace(beside=part(middle, size - middle))


def write_call(code: Function, memory: Memory, call: Call) -> None:
    def arguments(call: Call) -> list[Operand]:
        return [code.at("%memory", a) if isinstance(a, int) else a for a in call.arguments]

    if call.beside is None:
        code.call(call.function, *arguments(call))
        return
    mailbox, other = code.at("%memory", memory.mailbox), call.beside.function
    code.store(0, code.at(mailbox, _DONE), element="i64")
    for place, (kind, argument) in enumerate(zip(other.types, arguments(call.beside)), _ARGUMENTS):
        code.store(argument, code.at(mailbox, place), element=kind)
    code.do(f"store atomic ptr @{_job(code.module, other).name}, ptr {code.at(mailbox, _JOB)} release, align 8")
    code.call(call.function, *arguments(call))
    code.call(work_until(code.module, _DONE), mailbox)


@once_per_module
def _job(module: Module, function: Function) -> Function:
    code = Function(module, "ptr %mailbox")
    places = enumerate(function.types, _ARGUMENTS)
    code.call(function, *[code.load(code.at("%mailbox", place), element=kind) for place, kind in places])
    code.do(f"store atomic i64 1, ptr {code.at('%mailbox', _DONE)} release, align 8")
    return code


@once_per_module
def work_until(module: Module, flag: int) -> Function:
    """Does whatever job is posted, until this place in the mailbox is set."""
    code = Function(module, "ptr %mailbox")
    module.globals[f"declare void @{YIELD}()"] = None
    job = code.at("%mailbox", _JOB)
    with code.loop(0, 2**62):
        with code.loop(0, _SPINS):
            flagged = code.let(f"load atomic i64, ptr {code.at('%mailbox', flag)} acquire, align 8")
            code.return_if(code.let(f"icmp ne i64 {flagged}, 0"))
            with code.when(code.let(f"icmp ne ptr {code.let(f'load atomic ptr, ptr {job} monotonic, align 8')}, null")):
                claimed = code.let(f"atomicrmw xchg ptr {job}, ptr null acquire")
                with code.when(code.let(f"icmp ne ptr {claimed}, null")):
                    code.call_address("void", claimed, ["ptr"], ["%mailbox"])
        code.do(f"call void @{YIELD}()")  # on a busy machine, the thread that we wait for may need this core
    return code


def write_helper(module: Module) -> Function:
    return work_until(module, _STOP)


@contextmanager
def helping(helper: Callable[[int], Any], memory: Memory, buffer: Buffer) -> Iterator[None]:
    """Run the compiled helper in a thread, if the code shares any work and there is a core to spare."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores < 2 or not memory.has_mailbox():
        yield
        return
    # The thread holds the buffer, in case a Ctrl-C lets it outlive us.
    thread = threading.Thread(target=lambda: helper(buffer.address(memory.mailbox)), daemon=True)
    buffer.numbers[memory.mailbox + _STOP] = 0.0
    try:
        with suppress(RuntimeError):  # if the system has no thread to give, we do both halves
            thread.start()
        yield
    finally:
        buffer.numbers[memory.mailbox + _STOP] = 1.0
    if thread.is_alive():
        thread.join()
