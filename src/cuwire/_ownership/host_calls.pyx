"""Host functions, as the driver's thread calls them. None starts once the interpreter has begun to exit."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_XDECREF, PyObject
from libc.stdint cimport uintptr_t
from libc.string cimport memmove

from cuwire._ownership.deferred cimport Ticket, give_back, set_in_host_function
from cuwire._ownership.exit cimport begin_host_call, end_host_call

cdef extern from "Python.h":
    PyObject* PyObject_CallNoArgs(PyObject* function)
    void PyErr_WriteUnraisable(PyObject* culprit)

ctypedef void (*HostFunction)(void*) noexcept nogil


@cython.final
cdef class HostCall:
    """Calls `target()`; or, without the GIL, the C function at `address` with `data`, for which `kept` is kept."""

    cdef readonly object target, kept
    cdef HostFunction function
    cdef void* data

    def __cinit__(self, target, uintptr_t address=0, uintptr_t data=0, kept=None):
        self.target, self.kept, self.function, self.data = target, kept, <HostFunction>address, <void*>data


cdef void call_python(PyObject* call) noexcept with gil:
    cdef PyObject* result = PyObject_CallNoArgs(<PyObject*>(<HostCall>call).target)
    if result == NULL:
        PyErr_WriteUnraisable(<PyObject*>(<HostCall>call).target)
    Py_XDECREF(result)


cdef void run(PyObject* call) noexcept nogil:
    set_in_host_function(True)
    if begin_host_call():
        if (<HostCall>call).function == NULL:
            call_python(call)
        else:
            (<HostCall>call).function((<HostCall>call).data)
    end_host_call()
    set_in_host_function(False)


cdef void run_once(Ticket* ticket) noexcept nogil:
    run(ticket.lent)
    give_back(ticket)


cdef void copy(size_t* words) noexcept nogil:
    memmove(<void*>words[0], <void*>words[1], words[2])


RUN = <uintptr_t>run  # takes the id() of a HostCall
RUN_ONCE = <uintptr_t>run_once  # takes a ticket for one
COPY = <uintptr_t>copy  # takes the address of a target, a source and a size


def address_of(memory):
    """Where something bytes-like starts, even if it is read-only."""
    cdef Py_buffer view
    PyObject_GetBuffer(memory, &view, PyBUF_SIMPLE)
    address = <uintptr_t>view.buf
    PyBuffer_Release(&view)
    return address
