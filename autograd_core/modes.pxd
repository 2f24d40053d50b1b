cimport cython
from cpython.contextvars cimport get_value


@cython.final
cdef class Mode:
    cdef public object scope, recorder, detector
    cdef public bint grad, plain
    cdef Mode _outer
    cdef object _owner
    cdef dict _switches


cdef list _open_modes
cdef object _MODE, _set_mode

cpdef Mode current()
