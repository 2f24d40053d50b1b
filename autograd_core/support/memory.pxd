from autograd_core.op cimport Op
from autograd_core.support.edges cimport Edges
from autograd_core.value cimport Value

cdef extern from "Python.h":
    void _untrack "PyObject_GC_UnTrack" (object)

cdef bint _any_cyclic
cdef list _ballast
cdef size_t _made

cdef Value blank_node(Op op, Value a, Value b, Edges edges)
cdef void hide_from_collector(Value node, bint cyclic, Edges edges) noexcept
