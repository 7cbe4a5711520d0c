cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t

from cuwire._ownership.driver cimport LEGACY_STREAM, Word
from cuwire._ownership.streams cimport EventBase, Queue, cupy_stream, torch_stream


@cython.final
cdef class LastUse:
    cdef public Queue home  # where it is freed, and where an array's copies go if they are given no stream
    cdef tuple pending  # the Queues whose work may still use it
    cdef dict consumers  # each Queue that live exports have named, with their number; None if there is none
    cdef uintptr_t settled_on  # the key of a stream on which a use needs nothing done, or 0
    cdef readonly bint is_array  # its uses are put in order. A Buffer's are its user's to order
    cdef public bint is_graph_memory
    cdef int64_t exported_to  # the last capture of other code's that has used it
    cdef object lock


@cython.final
cdef class Capture:
    cdef readonly int64_t number
    cdef readonly Word graph
    cdef readonly bint is_open, has_failed
    cdef readonly dict held  # what the graph must keep alive, by node and role. Node 0 is the graph as a whole
    cdef bint is_ours
    cdef Queue queue
    cdef EventBase before
    cdef unsigned long thread
    cdef set memory  # the identities of what its work uses
    cdef object tensor_class
    cdef object __weakref__

    cdef int keep(self, Word node, dict roles) except -1
    cdef int keep_for_last_node(self, Queue queue, dict roles) except -1


@cython.final
cdef class ordered:
    cdef Queue queue
    cdef tuple things
    cdef list uses  # LastUses
    cdef list streams  # Queues of other libraries, which have work on the rest of the memory
    cdef list unguarded  # what has no LastUse, and so is kept until the work is done
    cdef list holds, locks, waited_for
    cdef Capture capture
    cdef bint pushed, host_waits, queues_nothing

    cdef int begin(self) except -1
    cdef int end(self) except -1


cdef dict captures

cdef int add_use(LastUse use, Queue queue) except -1
cdef int become_array(LastUse use, Queue queue) except -1
cdef int inherit_uses(LastUse whole, LastUse part) except -1
cdef Queue capture_before_free(LastUse use, Queue home)
cdef int wait_before_free(LastUse use, Queue home) except -1
cdef int keep_until_unused(LastUse use, object owner) except -1
cpdef LastUse last_use_of(object thing)
cpdef bint wait_for_library(Queue queue, Queue other) except -1
cdef int hold_for_graph(list holds, object thing, LastUse use) except -1
cpdef int refuse_if_captured(object identities) except -1
cpdef Queue recording_queue(Queue given=*)
cpdef int refuse_if_recording(Queue queue, str what) except -1


cdef inline bint is_settled(PyObject* use, uintptr_t key, int device) except -1:
    """Whether an array can be used on the stream with this key, which is not 0, with no wait either way."""
    if (<LastUse>use).settled_on != key:
        return False
    return (<LastUse>use).consumers is None or torch_stream(device) | cupy_stream(device) <= LEGACY_STREAM


cdef inline int note_use(PyObject* use, Queue queue) except -1:
    """After work on a stream with a key, outside a capture, that needed no wait."""
    return 0 if (<LastUse>use).settled_on == queue.key else add_use(<LastUse>use, queue)
