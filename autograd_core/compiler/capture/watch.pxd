cimport cython

from autograd_core.compiler.capture.snapshots cimport Snapshot


@cython.final
cdef class Watch:
    cdef dict __dict__
    cdef list _snapshots
    cdef bint _rebound

    cpdef bint rebound(self) except -1
