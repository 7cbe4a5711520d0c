"""The one way in which things are closed and freed."""

cimport cython

from cuwire._engine.objects cimport is_finalizing
from cuwire._ownership cimport contexts
from cuwire._ownership.deferred cimport defer, must_defer

from _warnings import warn

from cuwire.bindings._errors import STICKY, CUDAError


cdef extern from *:
    "static __thread int quiet_calls;"
    int quiet_calls


# With these, the driver has already taken the resource back.
ALREADY_GONE = ("CUDA_ERROR_DEINITIALIZED", "CUDA_ERROR_CONTEXT_IS_DESTROYED")

cdef set reported = set()  # of the failures that every later free repeats


class CUDAWarning(RuntimeWarning):
    """Something failed where no exception could be raised, such as in a destructor; or it can't be checked."""


cdef void count_quiet_calls(int change) noexcept:
    global quiet_calls
    quiet_calls += change


def is_in_quiet_call():
    """Whether an exception would reach nobody, as in a destructor of ours. Being native, those leave no frame."""
    return quiet_calls != 0


cdef int free_quietly(Closable resource, bint is_open) except -1:
    count_quiet_calls(1)
    try:
        resource.close() if is_open else resource.free_now()
    except Exception as error:
        status = error.status.name if isinstance(error, CUDAError) and error.status is not None else ""
        if status not in ALREADY_GONE and status not in reported:
            if status in STICKY:
                reported.add(status)
            warn(f"freeing a {type(resource).__name__} failed: {error}", CUDAWarning)
    finally:
        count_quiet_calls(-1)
    return 0


class NoConstructor:
    """For a class whose objects come only from what its `_made_by` names."""

    __slots__ = ()

    def __init__(self, *args, **kwargs):
        if isinstance(self, Closable):
            self._claim()
        raise RuntimeError(f"{type(self).__name__} objects cannot be instantiated directly: use {self._made_by}")


cdef class Closable:
    """Calls a subclass's _free() once: on close() or when dropped, after all holds.

    Never in a forked child, nor after the end of its `_context`. A class whose _free() only drops references needs no
    __del__(), and overrides it, so that the other finalizers of a dead cycle can still use the object.
    """

    _free_is_repeatable = False  # then a _free() that Ctrl-C stops is run again

    def __cinit__(self):
        self.forks = contexts.forks

    def close(self):
        """Frees the resource, once nothing else needs it. Calling it again does nothing."""
        self.release()

    def __del__(self):
        if not self._closed and not is_finalizing():
            free_quietly(self, True)

    @property
    def is_closed(self):
        return self._closed

    @property
    def _is_lost(self):
        return has_lost_context(<PyObject*>self)

    def _check_open(self):
        begin_call(self)
        end_call(self)

    def _claim(self):
        """Marks it closed without freeing it."""
        self._closed = True

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} belongs to this process, and can't be copied or pickled")

    cdef int release(self) except -1:
        cdef Section section
        begin_section(&section, <PyObject*>self)
        cdef bint frees = not self._closed and self.forks == contexts.forks
        self._closed = True
        if frees and self.holds:  # nothing can take a hold from now on
            self.is_due, frees = True, False
        end_section(&section)
        if not frees:
            return 0
        return self.free_late() if must_defer() else self.free_now()

    cdef int free_now(self) except -1:
        try:
            if not has_lost_context(<PyObject*>self):
                self._free()
        except KeyboardInterrupt:
            if self._free_is_repeatable:
                self._free()
            raise
        finally:
            if self._context is not None and self._context.green is not None:  # keep its name, but not the context
                (<object>self)._context = contexts.new_ref(self._context.handle, 0, self._context.device)
        return 0

    cdef int free_late(self) except -1:
        """The free that was put off. Whoever sets it going didn't ask for it, and so gets no exception."""
        if must_defer():
            return defer(self._free_late, None, None, True)
        return free_quietly(self, False) if self.forks == contexts.forks and not is_finalizing() else 0

    def _free_late(self):
        self.free_late()

    cdef int refuse_closed(self) except -1:
        raise RuntimeError(f"{type(self).__name__} has been closed")


class ClosedAfterBlock:
    """Gives a Closable `with`. Being native, the exit has no bytecode at which Ctrl-C could skip the close."""

    __slots__ = ()

    def __enter__(self):
        self._check_open()
        return self

    def __exit__(self, *exception):
        try:
            self.close()
        except KeyboardInterrupt:  # in a subclass's close(), perhaps before that got to ours
            Closable.close(self)
            raise


class Resource(ClosedAfterBlock, Closable):
    """Freed once: by close(), at the end of a `with` block, or when dropped. Never in a forked child."""

    # Not in Closable, which would clear weak references only after a subclass's slots. Without the GIL, a destructor
    # that those set off can get the dying object from one.
    __slots__ = ("__weakref__",)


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


cdef Hold hold_on(Closable resource):
    cdef Hold hold = Hold.__new__(Hold)
    begin_call(resource)
    hold.resource = resource
    return hold


@cython.final
@cython.no_gc
cdef class Anchor:
    """Holds something that a destructor needs.

    The garbage collector finalizes the members of a dead cycle in any order. It can't see through this, so `held`
    goes only after its holder has. `held` must not refer back to the holder.
    """

    def __cinit__(self, held):
        self.held = held
