cimport cython
from cpython.ref cimport PyObject

from cuwire._engine.objects cimport published_object
from cuwire._engine.raising cimport RAISED
from cuwire._ownership.driver cimport Outcome, Word, check, cu, need_driver, went_well


cdef extern from "Python.h":
    Py_ssize_t dict_size "PyDict_GET_SIZE"(PyObject*)

cdef enum:
    RELAXED_CAPTURE = 2


@cython.final
@cython.no_gc
cdef class ContextRef:
    cdef readonly Word handle
    cdef readonly Word id  # 0 if the driver would not say; such a context never counts as lost
    cdef readonly int device
    cdef readonly object green  # what destroys it, if it is a green context of ours
    cdef object __weakref__


cdef int forks  # that lie between the first process and this one
cdef PyObject* recent  # the ContextRef that was last looked up, unless it is green
cdef dict known, greens, recordings

cdef ContextRef new_ref(Word handle, Word id, int device)
cdef ContextRef look_up(Word handle, Word id, int status)
cdef bint shows_loss(int status) except -1
cpdef object lost_error(str what)
cpdef ContextRef primary_context(int device)
cpdef ContextRef context_for(int device)
cpdef ContextRef ensure_context()
cpdef bint is_running(int device) except -1
cpdef wait_for_context(ContextRef context)
cpdef object this_recording()
cdef bint push(Word handle) except -1
cdef int pop() except -1


cdef inline ContextRef ref_at(Word handle):
    """None for the null handle. The driver must have been bound."""
    cdef Word id = 0
    if not handle:
        return None
    cdef int status = cu.cuCtxGetId(handle, &id)
    cdef PyObject* last = published_object(&recent)
    if status == 0 and last != NULL and (<ContextRef>last).handle == handle and (<ContextRef>last).id == id:
        return <ContextRef>last
    return look_up(handle, id, status)


cdef inline bint has_ended(Word handle, Word id) except -1:
    """is_lost() for the warm paths, where counting a reference to the context shows."""
    cdef Word now = 0
    cdef int status = cu.cuCtxGetId(handle, &now) if id else 0
    return shows_loss(status) if status else now != id


cdef inline bint is_lost(ContextRef context) except -1:
    return context is not None and has_ended(context.handle, context.id)


cdef inline Word current_handle() except? 1:
    cdef Word handle = 0
    need_driver()
    check(cu.cuCtxGetCurrent(&handle), "cuCtxGetCurrent")
    return handle


cdef inline bint is_recording() except -1:
    """Whether this thread is in a block of cuwire.capture()."""
    return dict_size(<PyObject*>recordings) and this_recording() is not None


cdef inline ContextRef current():
    """In a block of cuwire.capture() the driver has none, and this is the block's."""
    cdef Word handle = current_handle()
    return this_recording()._context if not handle and is_recording() else ref_at(handle)


cdef inline bint enter(Word handle) except -1:
    """Makes a context current, unless it is 0. Give the result to leave()."""
    return handle != 0 and current_handle() != handle and push(handle)


cdef inline int leave(bint pushed) except -1:
    return pop() if pushed else 0


cdef inline bint swap_capture_mode(Outcome* outcome, int* mode) noexcept nogil:
    """Under RELAXED_CAPTURE a call won't invalidate a capture. The second swap restores the thread's own mode."""
    cdef int wanted = mode[0], status = cu.cuThreadExchangeStreamCaptureMode(mode)
    if status == RAISED and wanted != RELAXED_CAPTURE:  # Ctrl-C undid it, and the thread must not stay relaxed
        cu.cuThreadExchangeStreamCaptureMode(&wanted)
    return went_well(outcome, status, "cuThreadExchangeStreamCaptureMode")
