"""Machine code that reads numbers out of Python's containers and arrays, and builds new ones from results.

A compiled function often runs in less time than Python takes to walk its arguments. This code calls CPython's stable
C interface, so it must be entered with the interpreter's lock held. Reading runs no Python code, so nothing can
change or free what it is looking at.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any

from autograd.arrays import ArrayType
from autograd.compiler.ir import Function, Module, Operand, once_per_module
from autograd.compiler.machine import compile_module
from autograd.engine.layout import find_data_offset
from autograd.engine.value import NATIVE, Value
from autograd.pytree import LEAF, TreeDef, count_leaves
from autograd.value_array import get_numpy

# Each function's result type, then its parameters' types.
_INTERFACE = {
    "PyBuffer_Release": "void ptr",
    "PyDict_New": "ptr",
    "PyDict_Next": "i32 ptr ptr ptr ptr",
    "PyDict_SetItem": "i32 ptr ptr ptr",
    "PyErr_Clear": "void",
    "PyErr_Occurred": "ptr",
    "PyEval_RestoreThread": "void ptr",
    "PyEval_SaveThread": "ptr",
    "PyFloat_AsDouble": "double ptr",
    "PyFloat_FromDouble": "ptr double",
    "PyGC_Disable": "i32",
    "PyGC_Enable": "i32",
    "PyObject_CallObject": "ptr ptr ptr",
    "PyObject_GC_Track": "void ptr",
    "PyObject_GC_UnTrack": "void ptr",
    "PyObject_GetBuffer": "i32 ptr ptr i32",
    "PyType_IsSubtype": "i32 ptr ptr",
    "Py_DecRef": "void ptr",
    "Py_IncRef": "void ptr",
    **{f"Py{kind}_Size": "i64 ptr" for kind in ("List", "Tuple", "Dict")},
    **{f"Py{kind}_New": "ptr i64" for kind in ("List", "Tuple")},
    **{f"Py{kind}_GetItem": "ptr ptr i64" for kind in ("List", "Tuple")},
    **{f"Py{kind}_SetItem": "i32 ptr i64 ptr" for kind in ("List", "Tuple")},
}
_Runs = list[tuple[TreeDef, Any]]  # each stretch of items with one structure, and its length
_HEADER = object.__basicsize__  # bytes. It ends with the object's type, and a float's number follows it.
_BUFFER_SIZE, _NDIM_OFFSET, _FORMAT_OFFSET, _SHAPE_OFFSET = 80, 36, 40, 48  # bytes, in Py_buffer of the stable ABI
_BUFFER_FLAGS = 0x3C  # PyBUF_C_CONTIGUOUS | PyBUF_FORMAT


def python(code: Function, name: str, *arguments: Operand) -> str:
    """Call a function of CPython's."""
    returns, *types = _INTERFACE[name].split()
    address = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    return code.call_address(returns, f"inttoptr (i64 {address} to ptr)", types, arguments)


def reference(code: Function, thing: object) -> str:
    """A pointer to a Python object, which then lives as long as the machine code."""
    code.module.objects.append(thing)
    return f"inttoptr (i64 {id(thing)} to ptr)"


@once_per_module
def reader(module: Module, structure: TreeDef) -> Function:
    """Stores a tree's numbers. It returns 0 unless the tree is plain numbers in exactly this structure."""
    code = Function(module, "object %tree, ptr %numbers", returns="i64")
    kind, keys, parts = structure
    if _is_plain_array(structure):
        _read_array(code, kind)
    elif isinstance(kind, type):
        _read_items(code, kind, keys, _runs(parts))
    else:  # only Python code can read a dataclass or a data frame
        code.do("ret i64 0")
        return code
    code.do("ret i64 1")
    return code


def _is_plain_array(structure: TreeDef) -> bool:
    kind, _, parts = structure
    return isinstance(kind, ArrayType) and kind.is_plain and type(parts) is int


def _read_array(code: Function, array_type: ArrayType) -> None:
    """Accepts a C-contiguous ndarray of doubles."""
    view = code.let(f"alloca i8, i64 {_BUFFER_SIZE}, align 8")

    def load_field(offset: int, element: str) -> str:
        return code.load(code.at(view, offset, element="i8"), element=element)

    def require_equal(operands: str) -> None:
        with code.when(differs := code.let(f"icmp ne {operands}")):
            python(code, "PyBuffer_Release", view)
        code.return_if(differs, "i64 0")

    _refuse_unless(code, f"ptr {_type_of(code, '%tree')}, {reference(code, get_numpy().ndarray)}")
    status = python(code, "PyObject_GetBuffer", "%tree", view, _BUFFER_FLAGS)
    with code.when(failed := code.let(f"icmp ne i32 {status}, 0")):
        python(code, "PyErr_Clear")
    code.return_if(failed, "i64 0")
    require_equal(f"i8 {code.load(load_field(_FORMAT_OFFSET, 'ptr'), element='i8')}, {ord('d')}")
    require_equal(f"i32 {load_field(_NDIM_OFFSET, 'i32')}, {len(array_type.shape)}")
    for axis, length in enumerate(array_type.shape):
        address = code.at(load_field(_SHAPE_OFFSET, "ptr"), axis, element="i64")
        require_equal(f"i64 {code.load(address, element='i64')}, {length}")
    _copy_numbers(code, load_field(0, "ptr"), "%numbers", array_type.size)
    python(code, "PyBuffer_Release", view)


def _copy_numbers(code: Function, source: str, target: str, count: int) -> None:
    if count:
        with code.loop(0, count) as loop:
            code.store(code.load(code.at(source, loop.index)), code.at(target, loop.index))


def _read_number(code: Function, thing: str, target: str) -> None:
    kind = _type_of(code, thing)
    with code.when(is_float := code.let(f"icmp eq ptr {kind}, {reference(code, float)}")):
        code.store(code.load(code.at(thing, _HEADER, element="i8")), target)
    with code.when(code.let(f"xor i1 {is_float}, true")):
        with code.when(code.let(f"icmp ne ptr {kind}, {reference(code, int)}")):
            _refuse_unless(code, f"i32 {python(code, 'PyType_IsSubtype', kind, reference(code, float))}, 1")
        code.store(python(code, "PyFloat_AsDouble", thing), target)
        with code.when(too_large := code.let(f"icmp ne ptr {python(code, 'PyErr_Occurred')}, null")):
            python(code, "PyErr_Clear")  # the slow way has a better message
        code.return_if(too_large, "i64 0")


def _read_items(code: Function, kind: type, keys: Any, runs: _Runs) -> None:
    cursor, key, item = (code.let("alloca i64") for _ in range(3))
    code.store(0, cursor, element="i64")
    _refuse_unless(code, f"ptr {_type_of(code, '%tree')}, {reference(code, kind)}")
    if kind is type(None):
        return
    family = "List" if kind is list else "Dict" if kind is dict else "Tuple"
    _refuse_unless(code, f"i64 {python(code, f'Py{family}_Size', '%tree')}, {_length(runs)}")
    for index, part, numbers in _each_item(code, runs):
        if kind is dict:  # an equal key that is another object is left to the slow way, as is another order
            python(code, "PyDict_Next", "%tree", cursor, key, item)
            expected = python(code, "PyTuple_GetItem", reference(code, keys), index)
            _refuse_unless(code, f"ptr {code.load(key, element='ptr')}, {expected}")
        found = code.load(item, element="ptr") if kind is dict else python(code, f"Py{family}_GetItem", "%tree", index)
        if part is LEAF:
            _read_number(code, found, numbers)
        else:
            _refuse_unless(code, f"i64 {code.call(reader(code.module, part), found, numbers)}, 1")


@once_per_module
def builder(module: Module, structure: TreeDef) -> Function:
    """Returns a new tree of this structure, or null if Python has raised an error."""
    code = Function(module, "ptr %numbers", returns="object")
    if structure is LEAF:
        code.do(f"ret ptr {python(code, 'PyFloat_FromDouble', code.load('%numbers'))}")
        return code
    kind, keys, parts = structure
    if kind is type(None):
        python(code, "Py_IncRef", tree := reference(code, None))
    elif kind is dict:
        tree = _build_dict(code, keys, _runs(parts))
    elif kind is list or kind is tuple:
        tree = _build_sequence(code, "List" if kind is list else "Tuple", _runs(parts))
    elif _is_plain_array(structure):
        tree = _build_array(code, kind)
    else:
        construct = partial(tuple.__new__, kind) if isinstance(kind, type) else kind  # a type is a namedtuple's
        arguments = _build_sequence(code, "Tuple", [((tuple, None, parts), 1)])
        tree = python(code, "PyObject_CallObject", reference(code, construct), arguments)
        python(code, "Py_DecRef", arguments)
    code.do(f"ret ptr {tree}")
    return code


def _build_array(code: Function, array_type: ArrayType) -> str:
    view = code.let(f"alloca i8, i64 {_BUFFER_SIZE}, align 8")
    tree = python(code, "PyObject_CallObject", reference(code, get_numpy().empty), reference(code, (array_type.shape,)))
    _give_up_if(code, f"ptr {tree}, null")
    _give_up_if(code, f"i32 {python(code, 'PyObject_GetBuffer', tree, view, 0)}, -1", dropping=tree)
    _copy_numbers(code, "%numbers", code.load(view, element="ptr"), array_type.size)
    python(code, "PyBuffer_Release", view)
    return tree


def _build_sequence(code: Function, family: str, runs: _Runs) -> str:
    tree = python(code, f"Py{family}_New", _length(runs))
    _give_up_if(code, f"ptr {tree}, null")
    # Python code may run while a container is made, and gc.get_objects must not give it a tree with items missing.
    if hidden := any(part is not LEAF for part, _ in runs):
        python(code, "PyObject_GC_UnTrack", tree)
    for index, item in _built_items(code, tree, runs):
        python(code, f"Py{family}_SetItem", tree, index, item)
    if hidden:
        python(code, "PyObject_GC_Track", tree)
    return tree


def _build_dict(code: Function, keys: Any, runs: _Runs) -> str:
    tree = python(code, "PyDict_New")
    _give_up_if(code, f"ptr {tree}, null")
    for index, item in _built_items(code, tree, runs):
        key = python(code, "PyTuple_GetItem", reference(code, keys), index)
        status = python(code, "PyDict_SetItem", tree, key, item)
        python(code, "Py_DecRef", item)  # unlike a list, a dict takes a reference of its own
        _give_up_if(code, f"i32 {status}, -1", dropping=tree)
    return tree


def _built_items(code: Function, tree: str, runs: _Runs) -> Iterator[tuple[str, str]]:
    for index, part, numbers in _each_item(code, runs):
        item = code.call(builder(code.module, part), numbers)
        _give_up_if(code, f"ptr {item}, null", dropping=tree)
        yield index, item


def _give_up_if(code: Function, equal: str, dropping: str = "null") -> None:
    with code.when(failed := code.let(f"icmp eq {equal}")):
        python(code, "Py_DecRef", dropping)  # which ignores null
    code.return_if(failed, "ptr null")


@lru_cache(maxsize=32)
def rows_reader(structure: TreeDef) -> Callable[[list[Any], bytes, int], int]:
    """Like `reader`, for a list of one or more such trees. Call it with the rows, a buffer and the count."""
    code = Function(Module(), "object %tree, ptr %numbers, i64 %count", returns="i64")
    _read_items(code, list, None, [(structure, "%count")])
    code.do("ret i64 1")
    return compile_module(code.module)(code)


@cache
def data_reader() -> Callable[[tuple[Value, ...], int], None]:
    """Call it with one or more Values and an address, to store their numbers there."""
    code = Function(Module(), "object %values, ptr %numbers")
    with code.loop(0, python(code, "PyTuple_Size", "%values")) as loop:
        value = python(code, "PyTuple_GetItem", "%values", loop.index)
        field = code.at(value, find_data_offset(), element="i8")
        number = code.load(field) if NATIVE else python(code, "PyFloat_AsDouble", code.load(field, element="ptr"))
        code.store(number, code.at("%numbers", loop.index))
    return compile_module(code.module)(code)


def rows_builder(module: Module, structure: TreeDef) -> Function:
    """Like `builder`, for a list of one or more such trees."""
    code = Function(module, "ptr %numbers, i64 %count", returns="object")
    code.do(f"ret ptr {_build_sequence(code, 'List', [(structure, '%count')])}")
    # Python 3.11 would stop to look for garbage among the new rows, again and again. Later versions wait, as this does.
    paused = Function(module, "ptr %numbers, i64 %count", returns="object")
    was_enabled = python(paused, "PyGC_Disable")
    rows = paused.call(code, "%numbers", "%count")
    with paused.when(paused.let(f"icmp ne i32 {was_enabled}, 0")):
        python(paused, "PyGC_Enable")
    paused.do(f"ret ptr {rows}")
    return paused


def _runs(parts: Any) -> _Runs:
    if isinstance(parts, int):
        return [(LEAF, parts)] if parts else []
    return [(part, len(list(run))) for part, run in groupby(parts)]


def _length(runs: _Runs) -> Operand:
    return runs[0][1] if len(runs) == 1 else sum(length for _, length in runs)


def _each_item(code: Function, runs: _Runs) -> Iterator[tuple[str, TreeDef, str]]:
    """One loop per run. It gives an item's index, its structure, and the address of its first number."""
    first: Operand = 0
    numbers = "%numbers"
    for part, length in runs:
        with code.loop(0, length) as loop:
            yield code.let(f"add i64 {first}, {loop.index}"), part, code.at(numbers, loop.index, count_leaves(part))
        first, numbers = code.let(f"add i64 {first}, {length}"), code.at(numbers, length, count_leaves(part))


def _type_of(code: Function, thing: str) -> str:
    return code.load(code.at(thing, _HEADER - 8, element="i8"), element="ptr")


def _refuse_unless(code: Function, equal: str) -> None:
    code.return_if(code.let(f"icmp ne {equal}"), "i64 0")
