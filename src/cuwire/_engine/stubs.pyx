"""Functions for other people's native code to call, which find their targets at their first call. See stubs.h."""

cimport cython
from cpython.exc cimport PyErr_Fetch, PyErr_Restore, PyErr_SetObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

from cuwire._engine.objects cimport is_finalizing
from cuwire._engine.params cimport call_with_words
from cuwire._engine.raising cimport RAISED, take_raised

from cuwire._engine.raising import IN_PYTHON

cdef extern from "stubs.h" nogil:
    enum:
        STUB_COUNT
        STUB_SIZE
    void** stub_targets
    char* first_stub
    void* (*choose_target)(int) noexcept nogil

cdef extern from "abi.h" nogil:
    """
    /* Between choose_target() and the jump to what it chose, nothing else runs on the thread. */
    static __thread int current_stub;
    static uint64_t (*relay_words)(const uint64_t *words);
    #define WORDS(X, n) X(n##0), X(n##1), X(n##2), X(n##3), X(n##4), X(n##5)
    #define ALL_WORDS(X) WORDS(X, a), WORDS(X, b), WORDS(X, c), WORDS(X, d)
    #define DECLARED(name) uint64_t name
    #define NAMED(name) name
    /* It reads more of the caller's stack than may hold arguments. */
    __attribute__((no_sanitize_address)) static uint64_t relay(ALL_WORDS(DECLARED)) {
        return relay_words((uint64_t[MAX_WORDS + MAX_FLOATS]){ALL_WORDS(NAMED)});
    }
    """
    int current_stub
    uint64_t (*relay_words)(const uint64_t*) noexcept nogil
    uint64_t relay()

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()


cdef struct Stub:
    PyObject* owner
    uint64_t failure  # its result while it has no target
    void* relayed  # a target that is written in Python
    uint32_t raised  # the status with which that one's exceptions come


cdef Stub stubs[STUB_COUNT]
cdef list owners = []


@cython.final
cdef class Stubs:
    """One stub for each of `failures`. look_up(index) should bind() that one. They last as long as the process."""

    cdef int first, count
    cdef object look_up, failures

    def __init__(self, list failures, look_up):
        self.failures, self.look_up, self.count = failures, look_up, len(failures)
        with cython.critical_section(owners):
            for owner in owners:
                self.first += (<Stubs>owner).count
            if self.first + self.count > STUB_COUNT:
                raise ImportError("the Cython-level modules can't be loaded again and again")
            owners.append(self)
        Py_INCREF(self)
        for index, failure in enumerate(failures):
            word = <uintptr_t><char*><bytes>failure if type(failure) is bytes else <uint64_t><int64_t>failure
            stubs[self.first + <int>index] = Stub(<PyObject*>self, word, NULL, 0)

    def addresses(self):
        return [<uintptr_t>(first_stub + STUB_SIZE * (self.first + index)) for index in range(self.count)]

    def bind(self, int index, uintptr_t target, int raised):
        if target in IN_PYTHON:
            stubs[self.first + index].raised, stubs[self.first + index].relayed = raised, <void*>target
        else:
            stub_targets[self.first + index] = <void*>target

    def unbind(self):
        for index in range(self.first, self.first + self.count):
            stub_targets[index] = NULL


cdef void* choose(int number) noexcept nogil:
    global current_stub
    cdef bint has_python = Py_IsInitialized() and not is_finalizing()
    if has_python and stubs[number].relayed == NULL:
        with gil:
            look_up(number)
    current_stub = number
    if stub_targets[number] != NULL:
        return stub_targets[number]
    return <void*>relay if has_python and stubs[number].relayed != NULL else <void*>fail


cdef uint64_t fail() noexcept nogil:
    return stubs[current_stub].failure


cdef void look_up(int number) noexcept:
    """A destructor may be calling, with an exception on its way, and Python can't run with one."""
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &value, &traceback)
    ask_owner(<Stubs>stubs[number].owner, number)
    PyErr_Restore(kind, value, traceback)


cdef void ask_owner(Stubs owner, int number) noexcept:
    owner.look_up(number - owner.first)


cdef uint64_t call_in_python(const uint64_t* words) noexcept nogil:
    cdef Stub* stub = &stubs[current_stub]
    cdef bint can_raise = PyGILState_GetThisThreadState() != NULL  # on a thread of C's own, nobody would look
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* traceback
    with gil:
        PyErr_Fetch(&kind, &value, &traceback)
        status = <uint32_t>call_with_words(stub.relayed, words, 24)
        if status == RAISED and can_raise and kind == NULL:
            error = take_raised()
            PyErr_SetObject(type(error), error)
            return stub.raised
        if status == RAISED:
            report_raised()
        PyErr_Restore(kind, value, traceback)
        return stub.raised if status == RAISED else status


cdef void report_raised() noexcept:
    raise take_raised()


choose_target, relay_words = choose, call_in_python


def capsule(uintptr_t address, str signature):
    name = signature.encode()
    Py_INCREF(name)  # a capsule doesn't copy it
    return PyCapsule_New(<void*>address, name, NULL)


# The runtime's functions that only fill a struct. A stub's failure can't be one.
cdef struct ThreeSizes:
    size_t x, y, z

cdef struct PitchedPointer:
    void* pointer
    size_t pitch, width, height

cdef struct ChannelFormat:
    int x, y, z, w, kind


cdef ThreeSizes three_sizes(size_t x, size_t y, size_t z) noexcept nogil:
    return ThreeSizes(x, y, z)


cdef PitchedPointer pitched_pointer(void* pointer, size_t pitch, size_t width, size_t height) noexcept nogil:
    return PitchedPointer(pointer, pitch, width, height)


cdef ChannelFormat channel_format(int x, int y, int z, int w, int kind) noexcept nogil:
    return ChannelFormat(x, y, z, w, kind)


INLINE = {
    "cudaCreateChannelDesc": <uintptr_t>channel_format,
    "make_cudaExtent": <uintptr_t>three_sizes,
    "make_cudaPitchedPtr": <uintptr_t>pitched_pointer,
    "make_cudaPos": <uintptr_t>three_sizes,
}
