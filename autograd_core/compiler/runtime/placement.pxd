cimport cython

from autograd_core.arrays.runs cimport PackedRun, Run, Runs
from autograd_core.support.blocks cimport Block
from autograd_core.support.native cimport floats_of, integers_of
from autograd_core.value cimport Value, data_of, note_access


@cython.final
cdef class Placement:
    cdef readonly Py_ssize_t size
    cdef object places, table
    cdef list loose, blocks
    cdef Py_ssize_t* stretches
    cdef Py_ssize_t count

    cdef long long edits(self) noexcept
    cpdef void place(self, object buffer)
    cdef void place_loose(self, double* buffer)
    cdef void place_packed(self, double* buffer) noexcept nogil
    cpdef void add_grad(self, object sums, object more, double scale)
