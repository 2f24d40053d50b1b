cdef extern from "Python.h":
    void* PyThreadState_Get()
    unsigned long long PyThreadState_GetID(void*)


cdef class Mode:
    cdef public object scope, recorder, detector
    cdef public bint grad, plain


cdef Mode _latest
cdef unsigned long long _latest_thread

cpdef Mode current()
