cdef class Dispatcher:
    cdef dict __dict__
    cdef object __weakref__
    cdef readonly object name
    cdef readonly int arity

    cdef double _evaluate(self, tuple operands) except? -1
