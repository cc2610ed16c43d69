cimport cython
from autograd.engine.operations cimport where

cpdef tuple as_tuple(xs, name)

@cython.locals(term=double, result=double)
cdef double _sum_terms(tuple terms) except? -1

@cython.locals(x=double, y=double, result=double, half=Py_ssize_t, index=Py_ssize_t)
cdef double _sum_products(tuple both) except? -1
