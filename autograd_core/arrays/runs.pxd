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
    cdef void place(self, double* out, Py_ssize_t* places)
    cdef void add_grad(self, double* sums, Py_ssize_t* places, double scale)


@cython.final
cdef class PackedRun(Run):
    cdef Block block
    cdef Py_ssize_t offset

    cdef void exchange(self, double* buffer, Py_ssize_t* places, bint adds, double scale) noexcept


@cython.final
cdef class Runs:
    cdef readonly Py_ssize_t size
    cdef list runs

    cpdef object read(self, bint grad=*)
    cpdef void write_data(self, object numbers)
    cpdef void write_grad(self, object numbers)
    cpdef object place(self, object buffer, object places, object seen=*)
    cpdef void add_grad(self, object sums, object places, double scale)
    cpdef object spans(self)
    cpdef count_edit(self)


cdef list cut(list items)
