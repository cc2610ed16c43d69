cimport cython
from autograd.engine cimport native

cdef class Snapshot:
    cdef public list lists, dicts, entries, objects, referents, probes
    cpdef bint is_current(self) except -1

cpdef bint is_same(actual, expected) except -1

cpdef bint has_same_items(list items, list expected) except -1

@cython.locals(index=Py_ssize_t)
cpdef bint has_same_entries(dict mapping, list expected) except -1
