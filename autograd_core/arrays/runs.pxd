cimport cython

from autograd_core.support.blocks cimport Block, Seat
from autograd_core.support.native cimport floats_of, integers_of, new_array
from autograd_core.value cimport Value, data_of, note_access


cdef class Run:
    cdef Py_ssize_t start, size
    cdef list loose

    cdef void read(self, double* out, bint grad)
    cdef void write_data(self, double* new, long long when)
    cdef void write_grad(self, double* new, Py_ssize_t step)


@cython.final
cdef class PackedRun(Run):
    cdef Block block
    cdef Py_ssize_t offset


@cython.final
cdef class Runs:
    cdef readonly Py_ssize_t size
    cdef list runs
    cdef object _spans

    cpdef object read(self, bint grad=*)
    cpdef void write_data(self, object numbers)
    cpdef void write_grad(self, object numbers)
    cpdef object spans(self)
    cpdef count_edit(self)


cdef object listed(object items)
cdef list cut(object items)
