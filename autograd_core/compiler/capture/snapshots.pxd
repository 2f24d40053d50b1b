cimport cython
from cpython.object cimport PyObject

from autograd_core.support.versions cimport version_of, watch

cdef extern from "Python.h":
    PyObject* in_cell "PyCell_GET" (object)  # Borrowed, which Cython's own declaration overlooks.


cdef class Snapshot:
    cdef readonly object subject
    cdef object name
    cdef list keys, items

    cdef bint intact(self) except -1


cdef class Variables(Snapshot):
    cdef dict namespace
    cdef long long version

    cdef bint is_as_before(self) except -1


@cython.final
cdef class Attributes(Variables):
    cdef object select, cls
    cdef bint weak, ordinary
    cdef list present, expected

    cdef object owner(self)
    cdef object current(self, object owner)


cdef class Fields(Snapshot):
    pass


cdef class Items(Snapshot):
    pass


cdef class Numbers(Snapshot):
    cdef object layout, content


cdef class Table(Snapshot):
    cdef object copy
