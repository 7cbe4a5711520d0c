from cuwire._ownership.driver cimport Word
from cuwire._ownership.streams cimport Queue


cdef class DeviceBase:
    cdef public int _id
    cdef public object _memory_resource
    cdef object __weakref__


cdef object allocate_for_array(DeviceBase device, Word size, Queue queue)
