from cuwire._native.driver cimport Word
from cuwire._native.origins cimport Origin
from cuwire._native.resources cimport Closable

cdef enum:
    NON_BLOCKING = 1
    DISABLE_TIMING = 2


cdef class EventBase(Closable):
    cdef public Word _handle, _context
    cdef public int _device
    cdef public unsigned int _flags
    cdef public object _keeper


cdef EventBase create_event(object cls, Origin origin, int device, unsigned int flags)
cdef object create_stream(object cls, Origin origin, int device, unsigned int flags, int priority)
cdef unsigned int flags_for(object options) except? 99
