from autograd_core.support.dispatch cimport Dispatcher


cdef class Op(Dispatcher):
    cdef readonly object value, validity, ufunc, libm, scipy
    cdef readonly tuple partials, cut_rules
    cdef readonly bint builtin

    cdef double _evaluate(self, tuple operands) except? -1
    cdef list _linearize(self, tuple operands, double result, list wanted)


cdef class WideOp(Op):
    pass
