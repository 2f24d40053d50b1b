from autograd_core.modes cimport current
from autograd_core.support.edges cimport Edges
from autograd_core.value cimport Value

cdef long long _latest_stamp
cdef list OPEN
cdef object _lock, _unlock

cdef int accumulate(Value root) except -1
cdef long long new_stamp() noexcept
