cimport cython

from autograd_core.compiler.runtime.placement cimport Placement
from autograd_core.support.native cimport (
    Entry, address_of, are_finite, call, floats_of, integers_of, is_row, new_array
)


@cython.final
cdef class Memory:
    cdef object space, tables, order, positions
    cdef Py_ssize_t size, columns, slope, end, checked
    cdef double* weights
    cdef double* row
    cdef double* numbers
    cdef double* passed
    cdef double* totals
    cdef Py_ssize_t* words
    cdef size_t start, frame
    cdef Placement placement
    cdef long long seen, due
    cdef bint sure

    cdef bint take_row(self, object x, Py_ssize_t axes) except -1
    cdef void take_rows(self, object rows)
    cdef void answer_in(self, object results, object passed)
    cdef object copy_from(self, Py_ssize_t first)


@cython.final
cdef class Direct:
    cdef object kernel, feed, tables
    cdef Placement weights
    cdef Py_ssize_t guards, inputs, columns, passes, trainable, draws
    cdef double work, thread_work
    cdef bint exact, bounded
    cdef list idle
    cdef Memory spare

    cdef Memory borrow(self, tuple args)
    cdef void put_back(self, Memory memory)
    cdef bint is_shared(self, Py_ssize_t count) noexcept
    cdef void count_draws(self, Py_ssize_t count)
    cdef void set_up(self, Memory memory, Py_ssize_t first, Py_ssize_t count)
    cdef void run(self, Memory memory, Py_ssize_t count)
    cdef list add_up(self, object rows, tuple args)
    cdef void add_grad(self, list[Memory] memories, double scale)


cdef void _work(Memory memory) noexcept nogil
