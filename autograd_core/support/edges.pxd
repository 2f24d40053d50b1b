cimport cython


@cython.final
cdef class Edges:
    cdef tuple operands
    cdef double* slopes
    cdef list cut


cdef Edges edges_to(tuple operands)
