from autograd.engine cimport arithmetic

cpdef where(condition, a, b)
