from cuwire._ownership.driver cimport Word
from cuwire._ownership.streams cimport Queue
from cuwire.core._memory.buffer_base cimport PoolBase


cdef class DeviceBase:
    cdef public int _id
    cdef readonly object _memory_resource
    cdef PoolBase pool  # the same, if it is a pool on this device that no subclass has a say in
    cdef object __weakref__


cdef object allocate_for_array(DeviceBase device, Word size, Queue queue)
