cimport cython
from libc cimport math
from autograd.engine cimport arithmetic, graph
from autograd.engine.graph cimport Node, Rule

cdef object _MULTIPLIES, _BLOCKS
cdef double _UNREACHED

@cython.final
cdef class BackwardPass:
    cdef readonly list nodes
    cdef readonly bint found_earlier_node
    cdef list _ready
    cdef object _private

    @cython.locals(node=Node)
    cpdef find_nodes(self, roots, long long since=*, within=*)

    @cython.locals(scratch=Node)
    cdef inline int _count_use(self, Node node) except -1

    @cython.locals(node=Node, scratch=Node, is_reached=bint, operands=tuple, position=Py_ssize_t, derivative=double,
                   contribution=double)
    cpdef accumulate_gradients(self, roots, cotangents)

    @cython.locals(scratch=Node)
    cdef inline int _add_gradient(self, Node node, double contribution) except -1

    @cython.locals(scratch=Node)
    cpdef get_gradient(self, Node node)

    @cython.locals(node=Node, scratch=Node)
    cpdef store_gradients(self)

@cython.locals(scratch=Node)
cpdef _create_scratch()

cdef double _chain_zero(Rule op, double gradient) except? -1
cdef bint _is_reached(double gradient) noexcept
