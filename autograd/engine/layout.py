"""Where a Value stores its number, for machine code that reads it."""

import ctypes
import struct

from autograd.engine.value import NATIVE, Value


def find_data_offset() -> int:
    """Return the byte offset in a Value of a C double if NATIVE, and otherwise of a pointer to a Python float."""
    number = 0.123
    probe = Value(number)
    field = struct.pack("d", number) if NATIVE else struct.pack("P", id(number))
    return ctypes.string_at(id(probe), Value.__basicsize__).index(field)
