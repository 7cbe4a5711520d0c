from cuwire._native.driver cimport Word
from cuwire._native.resources cimport Queue


cdef class DeviceBase:
    cdef public int _id
    cdef public object _memory_resource
    cdef object __weakref__


cdef object allocate_for_array(Word size, Queue queue)
