ctypedef fused Number:
    double
    object

cdef int ADD, SUB, MUL, DIV

cdef Number evaluate(int opcode, Number a, Number b)
cdef Number differentiate(int opcode, int position, Number out, Number a, Number b)
cdef tuple make_formulas(int opcode)
