from autograd.engine cimport native

cdef class Rule:
    cdef readonly object name, forward, domain, zero_slope
    cdef readonly tuple partials
    cdef readonly bint variadic
    cdef readonly int opcode
    cdef dict __dict__

# 120 bytes. A cdef method would add a pointer to each node, so the functions below are not methods.
cdef class Node:
    cdef readonly Rule op
    cdef object _a, _b
    cdef readonly long long sequence_number
    cdef unsigned int _index, _use_count
    cdef double _cotangent, _value, _x, _y, _grad
    cdef object _label

cdef Node initialize(Node node, Rule op, double value, a, double x, b, double y)
cdef tuple get_operand_data(Node node)
cdef evaluate_partial(Node node, partial)
cdef tuple get_operands(Node node)
