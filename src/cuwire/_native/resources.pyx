"""When core's objects are freed, and those of their fields that a launch reads."""

cimport cython

from cuwire._native.driver cimport hooks
from cuwire._native.handover cimport must_postpone, postpone
from cuwire._native.objects cimport is_finalizing
from cuwire._native.origins cimport origin_in

cdef extern from "Python.h":
    object PyObject_CallMethodNoArgs(object receiver, object name)

cdef extern from "pthread.h":
    int pthread_atfork(void (*prepare)() noexcept, void (*parent)() noexcept, void (*child)() noexcept)

cdef extern from *:
    "static __thread int quiet_calls;"
    int quiet_calls

ANYWHERE, UNKNOWN = ANY_DEVICE, UNKNOWN_DEVICE

cdef int forks = 0


cdef void count_fork() noexcept:
    global forks
    forks += 1


pthread_atfork(NULL, NULL, count_fork)


cdef int call_quietly(object resource, str method) except -1:
    global quiet_calls
    quiet_calls += 1
    try:
        PyObject_CallMethodNoArgs(resource, method)
    except Exception as error:
        hooks.warn_unfreed(resource, error)
    finally:
        quiet_calls -= 1
    return 0


def is_in_destructor():
    """Whether this thread is in one of ours. Being native, they leave no frame to tell by."""
    return quiet_calls != 0


cdef class Closable:
    """Calls a subclass's _free() once: on close() or when dropped, after all holds.

    Never in a forked child, nor after the end of the context that it is tied to.
    """

    def __cinit__(self):
        self.generation = forks

    def _claim(self):
        """Marks this closed without freeing it."""
        self._closed = True

    def _tie(self, uint64_t context):
        """For what ends with a context."""
        self.origin = origin_in(context)

    def _tie_like(self, Closable other not None):
        self.origin = other.origin

    @property
    def _is_lost(self):
        return is_lost(&self.origin)

    def close(self):
        """Frees the resource, once nothing else needs it. Calling it again does nothing."""
        self.release()

    def __del__(self):
        if self._closed or is_finalizing():
            return
        call_quietly(self, "close")

    def _free_quietly(self):
        self.free_late()

    cdef int release(self) except -1:
        cdef bint was_closed
        with cython.critical_section(self):
            was_closed, self._closed = self._closed, True
            if was_closed or self.is_inherited():
                return 0
            self.is_due = self.holds > 0  # then the last to let go frees it: nothing can take a hold from now on
            if self.is_due:
                return 0
        return self.free_late() if must_postpone() else self.free_now()

    cdef int free_now(self) except -1:
        if not is_lost(&self.origin):
            self._free()
        return 0

    cdef int refuse_closed(self) except -1:
        raise RuntimeError(f"{type(self).__name__} has been closed")

    cdef int free_late(self) except -1:
        """The free that a hold put off. Whoever let go of that didn't ask for it, and so gets no exception."""
        if must_postpone():
            return postpone(self._free_quietly)
        if not self.is_inherited() and not is_finalizing() and not is_lost(&self.origin):
            call_quietly(self, "_free")
        return 0

    cdef bint is_inherited(self) noexcept:
        """Whether it was made before a fork, of which this process is the child."""
        return self.generation != forks


cdef class Hold:
    """Puts off an open resource's free, even that of a close(), for as long as it lives or for a `with` block."""

    def __init__(self, Closable resource not None):
        begin_call(resource)
        self.resource = resource

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        resource, self.resource = self.resource, None
        if resource is not None:
            end_call(resource)

    def __del__(self):
        if self.resource is not None:
            end_call(self.resource)


@cython.final
@cython.no_gc
cdef class Anchor:
    """Holds something that a destructor needs.

    The garbage collector finalizes the members of a dead cycle in any order. It can't see through this, so `held`
    goes only after its holder has. `held` must not refer back to the holder.
    """

    def __cinit__(self, held):
        self.held = held


@cython.final
@cython.freelist(8)
cdef class Queue:
    """A stream in a context. Holding one holds `owner`, and so keeps a stream of ours from being destroyed.

    A default stream that follows the current context has context 0. `durable` says that the handle will mean the
    same stream later and on any thread, which is not so for foreign streams or the per-thread one.
    """

    def __init__(self, uint64_t handle, uint64_t context, int device, bint durable, owner=None):
        self.handle, self.context, self.device, self.durable, self.owner = handle, context, device, durable, owner
        self.origin = origin_in(context)

    @property
    def handle(self):
        """Python has no other way to the handle, and so never gives the driver a stale one."""
        check_queue(self)
        return self.handle

    @property
    def context_id(self):
        return self.origin.id

    @property
    def is_lost(self):
        return is_lost(&self.origin)


cdef Queue make_queue(uint64_t handle, Origin origin, int device, bint durable, object owner):
    cdef Queue queue = Queue.__new__(Queue)
    queue.handle, queue.context, queue.origin = handle, origin.context, origin
    queue.device, queue.durable, queue.owner = device, durable, owner
    return queue


cdef class StreamBase:
    """`_queue` is None once closed."""


cdef class BufferBase(Closable):
    """The free comes after the work on `_queue`, and after the event or the stream that `_after` anchors, if any."""


cdef class ArrayBase:
    """`_element` is DLPack's type code times 256, plus the bits."""
