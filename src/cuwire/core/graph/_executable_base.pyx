"""Launches an executable graph. All but the common launch is handed to its _launch_slowly(), in Python."""

from cpython.ref cimport PyObject

from cuwire._ownership.closing cimport Closable, begin_call, end_call
from cuwire._ownership.contexts cimport ContextRef, enter, is_lost, is_recording, leave
from cuwire._ownership.driver cimport LEGACY_STREAM, Outcome, Word, check, cu, went_well
from cuwire._ownership.ordering cimport LastUse, is_settled, note_use
from cuwire._ownership.streams cimport EventBase, Queue, known_queue


cdef extern from "pthread.h" nogil:
    """
    #define make_recursive(mutex) (*(mutex) = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP)
    """
    ctypedef struct pthread_mutex_t:
        pass
    void make_recursive(pthread_mutex_t* mutex)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)


cdef class Lock:
    """Python's RLock would add a tenth to a launch."""

    cdef pthread_mutex_t mutex

    def __enter__(self):
        acquire(&self.mutex)

    def __exit__(self, *exception):
        pthread_mutex_unlock(&self.mutex)


cdef inline void acquire(pthread_mutex_t* mutex) noexcept:
    if pthread_mutex_trylock(mutex):
        with nogil:
            pthread_mutex_lock(mutex)


cdef class ExecutableBase(Closable):
    """Each launch is followed by a record of `_event`, which is in `_event_context`, if that is not None.

    `_uses` are the LastUses of its DeviceArrays. Whatever changes these fields, or the executable, must have `_lock`.
    """

    cdef public Word _handle, _event
    cdef public ContextRef _event_context
    cdef public list _uses
    cdef readonly Lock _lock

    def __cinit__(self):
        self._lock = Lock()
        make_recursive(&self._lock.mutex)

    def launch(self, stream):
        """Runs the graph after the stream's earlier work, and after its own earlier launches."""
        begin_call(self)
        try:
            acquire(&self._lock.mutex)  # or the event's last record might not be that of the last launch
            try:
                if not launch_quickly(self, known_queue(stream)):
                    self._launch_slowly(stream)
            finally:
                pthread_mutex_unlock(&self._lock.mutex)
        finally:
            end_call(self)

    def _launch_and_record(self, Queue queue not None, EventBase done not None, needs):
        """In one step, as Ctrl-C must not come between the launch and the event that its holds wait for."""
        cdef Outcome outcome = enqueue(self, queue, done._handle)
        check(outcome.status, outcome.call)
        needs.done, self._event = done, done._handle


cdef inline Outcome enqueue(ExecutableBase graph, Queue queue, Word event) noexcept:
    cdef Outcome outcome = Outcome(0, NULL)
    with nogil:
        if went_well(&outcome, cu.cuGraphLaunch(graph._handle, queue.handle), "cuGraphLaunch"):
            went_well(&outcome, cu.cuEventRecord(event, queue.handle), "cuEventRecord")
    return outcome


cdef inline bint launch_quickly(ExecutableBase graph, Queue queue) except -1:
    cdef LastUse use
    if queue is None or not queue.key or queue.context is not graph._event_context or is_recording():
        return False
    if queue.context is not graph._context and is_lost(queue.context):
        return False
    for use in graph._uses:
        if use.home is not None and not is_settled(<PyObject*>use, queue.key, queue.context.device):
            return False
    cdef bint pushed = queue.handle == LEGACY_STREAM and enter(queue.context.handle)
    cdef Outcome outcome = enqueue(graph, queue, graph._event)
    leave(pushed)
    for use in graph._uses:
        if use.home is not None:
            note_use(<PyObject*>use, queue)
    check(outcome.status, outcome.call)
    return True
