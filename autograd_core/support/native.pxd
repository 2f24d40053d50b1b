ctypedef void (*Entry)(void*) noexcept nogil

cdef bint is_row(object array, Py_ssize_t axes, Py_ssize_t size) except -1
cdef bint are_finite(double* numbers, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
cdef bint is_table(object x, Py_ssize_t columns) except -1
cdef object new_array(Py_ssize_t size, bint whole)
cdef void* start_of(object array) except? NULL
cpdef object address_of(object array)
cdef double* floats_of(object array) except? NULL
cdef Py_ssize_t* integers_of(object array) except? NULL
cdef void call(size_t start, size_t frame) noexcept nogil
