cimport cython
from autograd.engine cimport arithmetic, conversion, graph, native
from autograd.engine.graph cimport Node, Rule

cdef dict _table, _INTEGERS
cdef list _traces

cdef class Operation(Rule):
    pass

cdef class Value(Node):
    pass

@cython.locals(node=Value, has_values=bint, is_tracked=bint)
cpdef apply(Operation op, tuple operands)

cdef _apply_unary(Operation op, Value value)

@cython.locals(node=Value, op=Operation, a=object, x=double, y=double, result=double)
cdef _apply_operator(name, Value value, other, bint is_reflected)

@cython.locals(op=Operation, node=Value)
cdef _compare(name, Value value, other)

cdef Value _allocate_traced(tuple operands)
cdef bint _is_traced(Value value) except -1
cdef int _raise_if_traced(value, action, hint) except -1
cdef _set_label(Value value, label)

@cython.locals(value=Value)
cpdef _restore(cls, op, data, a, x, b, y, grad, label)

@cython.locals(node=Value)
cpdef double get_float(number) except? -1

@cython.locals(leaf=Value)
cpdef get_primals(Value node, tuple operands)

cdef bint _is_identical(double a, double b) except -1
