from cpython.object cimport PyObject

cdef extern from "Python.h":
    ctypedef enum PyDict_WatchEvent:
        pass
    int PyDict_AddWatcher(int (*)(PyDict_WatchEvent, PyObject*, PyObject*, PyObject*) noexcept) except -1
    int PyDict_Watch(int, object) except -1


cdef long long watch(object mapping) except -1
cdef long long version_of(object mapping) noexcept
cdef int _written(PyDict_WatchEvent event, PyObject* mapping, PyObject* key, PyObject* item) noexcept
