cpdef double to_float(obj) except? -1
