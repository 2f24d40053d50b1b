cdef class Op:
    cdef dict __dict__
    cdef object __weakref__
    cdef readonly object name, value, validity, ufunc, libm
    cdef readonly tuple partials, cut_rules
    cdef readonly int arity
    cdef readonly bint builtin

    cdef double _evaluate(self, tuple operands) except? -1
    cdef list _linearize(self, tuple operands, double result, list wanted)


cdef class WideOp(Op):
    pass
