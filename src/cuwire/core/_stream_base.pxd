from cuwire._ownership.contexts cimport ContextRef


cdef object create_stream(object cls, ContextRef context, unsigned int flags, int priority)
