"""Turns LLVM IR into machine code for this processor. No other file imports llvmlite."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import sys
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from autograd.compiler.ir import Function, Module
from autograd.compiler.lowerings import LIBRARY

LIBRARY_PREFIX = "valuegrad_"  # under their own names, LLVM would swap some calls for others, such as sincos
YIELD = LIBRARY_PREFIX + "yield"
_REMEMBERED_SIZE = 1 << 20
_C_TYPES: dict[str, Any] = {"void": None, "i64": ctypes.c_uint64, "ptr": ctypes.c_void_p, "object": ctypes.py_object}


@dataclass(frozen=True)
class Processor:
    name: str
    features: str
    lanes: int  # doubles in a vector register
    registers: int


# The environment variable VALUEGRAD_CPU selects one of these, to try narrower vectors on a newer x86 machine.
_OLDER = {"x86-64": Processor("x86-64", "", 2, 16), "haswell": Processor("haswell", "", 4, 16)}


@cache
def can_compile() -> bool:
    """Return whether machine code can run here. If not, warn once, with the cause."""
    try:
        _check_llvmlite()
        _llvm()
    except (ImportError, OSError) as error:
        warnings.warn(f"All code runs uncompiled, and slowly. {error}", stacklevel=3)
        return False
    return True


def _check_llvmlite() -> None:
    if not find_spec("llvmlite"):
        raise ImportError("llvmlite is not installed.")
    from llvmlite import __version__ as version

    if (match := re.match(r"0\.(\d+)", version)) and int(match[1]) < 45:
        raise ImportError(f"llvmlite {version} is too old. Install 0.45 or later.")


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.check_jit_execution()  # raises OSError on a system where running the code would crash
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for symbol, function in _find_symbols(sys.platform).items():
        binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    return binding


def _find_symbols(system: str) -> dict[str, Any]:
    """Return the C functions that generated code calls, by symbol. An unresolved one would compile and then crash."""
    library = ctypes.CDLL({"win32": "ucrtbase", "darwin": "libm.dylib"}.get(system, "libm.so.6"))
    symbols = {LIBRARY_PREFIX + name: library[name] for name in LIBRARY}
    symbols |= {name: library[name] for name in ("floor", "ceil")}  # LLVM calls these where there is no instruction
    if system == "win32":
        symbols["__chkstk"] = ctypes.CDLL("ntdll")["__chkstk"]  # commits the pages of a stack frame over 4 KB
    symbols[YIELD] = ctypes.CDLL("kernel32")["SwitchToThread"] if system == "win32" else library["sched_yield"]
    return symbols


@cache
def processor() -> Processor:
    if chosen := os.environ.get("VALUEGRAD_CPU"):
        if chosen not in _OLDER:
            raise ValueError(f"VALUEGRAD_CPU is {chosen!r}. Unset it, or set it to one of {list(_OLDER)}.")
        return _OLDER[chosen]
    name = _llvm().get_host_cpu_name()
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return Processor(name, "", 2, 32)
    features = _llvm().get_host_cpu_features()
    lanes = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
    return Processor(name, features.flatten(), lanes, 32 if lanes == 8 else 16)


class MachineCode:
    """A compiled module. It is freed with the last function taken from it."""

    def __init__(self, text: str) -> None:
        llvm, host = _llvm(), processor()
        context = llvm.create_context()  # the global one never frees what it has seen
        module = llvm.parse_assembly(text, context)
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(cpu=host.name, features=host.features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(module, machine)  # takes over the module and the machine
        weakref.finalize(self, _close, self._engine, context).atexit = False
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _close(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


_remembered = lru_cache(maxsize=8)(MachineCode)
forget = _remembered.cache_clear


def compile_module(module: Module) -> Callable[[Function], Callable[..., Any]]:
    """Compile the module. The result turns any of its functions into one that Python can call."""
    text, objects = str(module), module.objects
    # Tracing a function again usually gives the same code, so the last few small modules are kept.
    code = _remembered(text) if len(text) < _REMEMBERED_SIZE else MachineCode(text)

    def link(function: Function) -> Callable[..., Any]:
        # Code that touches no Python object lets other threads run.
        prototype = ctypes.PYFUNCTYPE if "object" in function.signature else ctypes.CFUNCTYPE
        linked = prototype(*map(_C_TYPES.__getitem__, function.signature))(code.address(function.name))
        linked.needs = code, objects  # type: ignore[attr-defined]
        return linked

    return link
