"""Lets threads take turns with a resource: a re-entrant lock that costs nothing to make, and Ctrl-C can interrupt.

Moving a DeviceArray to another stream takes several driver calls, and so a turn. A launch on the stream that it is
already on takes none: it checks afterwards that nobody else has had one.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libc.string cimport memset
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

from cuwire._native.resources cimport pthread_mutex_t

cdef extern from "pthread.h" nogil:
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* deadline)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)


cdef int wait_for_turn(Closable resource) except -1:
    cdef timespec deadline
    cdef int failed = True
    if resource.is_inherited():  # the thread that has it is not in this process
        memset(&resource.mutex, 0, sizeof(pthread_mutex_t))
        resource.turn_depth = 0
    while failed:
        PyErr_CheckSignals()
        with nogil:
            clock_gettime(CLOCK_REALTIME, &deadline)
            deadline.tv_sec += 1
            failed = pthread_mutex_timedlock(&resource.mutex, &deadline)
    return 0


cdef int begin_turn(Closable resource) except -1:
    cdef unsigned long thread = PyThread_get_thread_ident()
    if resource.turn_holder != thread and pthread_mutex_trylock(&resource.mutex):
        wait_for_turn(resource)
    with cython.critical_section(resource):
        resource.turn_holder = thread
        resource.turn_depth += 1
        resource.turns_taken += 1
    return 0


cdef void end_turn(Closable resource) noexcept:
    with cython.critical_section(resource):
        resource.turn_depth -= 1
        if not resource.turn_depth:
            resource.turn_holder = 0
            pthread_mutex_unlock(&resource.mutex)


@cython.final
cdef class turn_with:
    """A block in which no other thread has a turn with these resources."""

    cdef list resources
    cdef Py_ssize_t taken

    def __cinit__(self, *resources):
        self.resources = sorted(resources, key=id) if len(resources) > 1 else list(resources)  # against a deadlock

    def __enter__(self):
        try:
            for resource in self.resources:
                begin_turn(<Closable?>resource)
                self.taken += 1
        except BaseException:
            self.__exit__(None, None, None)
            raise

    def __exit__(self, kind, error, traceback):
        while self.taken:
            self.taken -= 1
            end_turn(<Closable>self.resources[self.taken])
