# The native forms of the functions in native.py.

from libc.string cimport memcmp

cdef extern from "Python.h":
    void** PySequence_Fast_ITEMS(object items)
    bint is_tracked "PyObject_GC_IsTracked" (object obj)
    void PyObject_GC_Track(void* obj)
    void PyObject_GC_UnTrack(void* obj)

cdef extern from *:
    "static long long sequence_counter;"  # one per extension module, so only graph.py may use it
    long long sequence_counter

cdef inline long long next_sequence_number() noexcept:
    global sequence_counter
    sequence_counter += 1
    return sequence_counter

cdef inline bint is_compiled() noexcept:
    return True

cdef inline bint has_identical_items(list a, list b) except -1:
    size = len(a) * sizeof(void*)
    return len(a) == len(b) and (size == 0 or memcmp(PySequence_Fast_ITEMS(a), PySequence_Fast_ITEMS(b), size) == 0)

cdef inline void untrack(obj) noexcept:
    PyObject_GC_UnTrack(<void*>obj)

cdef inline void track(obj) noexcept:
    if not is_tracked(obj):
        PyObject_GC_Track(<void*>obj)
