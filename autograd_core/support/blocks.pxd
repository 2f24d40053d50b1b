cimport cython


@cython.final
cdef class Block:
    cdef Py_ssize_t size
    cdef double* data
    cdef double* grad
    cdef long long* written
    cdef void** members
    cdef long long edits


@cython.final
cdef class Seat:
    cdef Block block
    cdef Py_ssize_t index

    cdef void write(self, double number, long long when) noexcept
