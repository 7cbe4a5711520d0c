"""The fields of core's objects that a launch reads. Their behaviour is in Python."""

cimport cython

cdef extern from "pthread.h":
    int pthread_atfork(void (*prepare)() noexcept, void (*parent)() noexcept, void (*child)() noexcept)

ANYWHERE, UNKNOWN = ANY_DEVICE, UNKNOWN_DEVICE

cdef int forks = 0


cdef void count_fork() noexcept:
    global forks
    forks += 1


pthread_atfork(NULL, NULL, count_fork)


cdef class Closable:
    def __cinit__(self):
        self.generation = forks

    def _claim(self):
        """Marks this closed. True for one caller only, and for none in a forked child: that one must free it."""
        was_open = not self._closed
        self._closed = True
        return was_open and self.generation == forks

    def _add_hold(self):
        self.holds += 1

    def _put_off(self):
        """True if it is held: the last _drop_hold() then says to free it."""
        self.is_due = self.holds > 0
        return self.is_due

    def _drop_hold(self):
        """True if the caller must now free it."""
        self.holds -= 1
        if self.holds or not self.is_due:
            return False
        self.is_due = False
        return self.generation == forks


@cython.final
@cython.no_gc
cdef class Anchor:
    """Holds something that a destructor needs.

    The garbage collector finalizes the members of a dead cycle in any order. It can't see through this, so `held`
    goes only after its holder has. `held` must not refer back to the holder.
    """

    cdef readonly object held

    def __cinit__(self, held):
        self.held = held


@cython.final
cdef class Queue:
    """A stream in a context. Holding one holds `owner`, and so keeps a stream of ours from being destroyed.

    A default stream that follows the current context has context 0. `durable` says that the handle will mean the
    same stream later and on any thread, which is not so for foreign streams or the per-thread one.
    """

    def __cinit__(self, uint64_t handle, uint64_t context, int device, bint durable, owner=None):
        self.handle, self.context, self.device, self.durable, self.owner = handle, context, device, durable, owner


cdef class StreamBase:
    """`_queue` is None once closed."""


cdef class BufferBase(Closable):
    """The free comes after the work on `_queue`, and after the event or the stream that `_after` anchors, if any."""


cdef class ArrayBase:
    """`_element` is DLPack's type code times 256, plus the bits."""

    def _bind(self, BufferBase buffer not None, uint64_t pointer, uint16_t element):
        self._buffer, self._pointer, self._element = buffer, pointer, element
