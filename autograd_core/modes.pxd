cdef class Mode:
    cdef public object scope, recorder, detector
    cdef public bint grad, plain
