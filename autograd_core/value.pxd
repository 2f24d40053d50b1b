# The C types of value.py, where the fields are explained.

from autograd_core.modes cimport Mode, current
from autograd_core.op cimport Op
from autograd_core.support.blocks cimport Seat
from autograd_core.support.edges cimport Edges, edges_to

cdef extern from "Python.h":
    size_t _address "(size_t)" (object)

cdef long long _clock
cdef list OPEN
cdef Op add, subtract, multiply, divide, power, negative, rectifier


cdef class Value:
    cdef double* _packed  # Its data in the seat's block, or NULL.
    cdef Seat _seat
    cdef double _data, _grad
    cdef long long _written
    cdef public Op _rule
    cdef long long _stamp
    cdef int _waiting
    cdef char _cut, _live, _cyclic
    cdef double _delta, _da, _db
    cdef Value _a, _b
    cdef Edges _edges
    cdef long long _serial
    cdef public object _scope
    cdef object _label, __weakref__


cdef class Datum(Value):
    pass


cdef inline double data_of(Value node) noexcept:
    return node._packed[0] if node._packed else node._data


cdef Value wide_node(Op op, double data, Edges edges)
cdef tuple operands_of(Value node)
cdef int note_access(str what) except -1
cpdef double peek(object x) except? -1
cpdef Value link(Op op, double data, tuple operands, list slopes)
