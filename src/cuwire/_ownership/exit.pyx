"""Waits at the program's end for the devices that we gave work, whose printf and host functions would be lost."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_start_new_thread
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdio cimport fflush
from posix.unistd cimport _exit, usleep

from cuwire._ownership.closing cimport count_quiet_calls
from cuwire._ownership.contexts cimport current, is_lost, is_running, known, primary_context, ref_at, wait_for_context
from cuwire._ownership.driver cimport cu, need_driver

import atexit
import sys
from time import monotonic

from cuwire._ownership.contexts import is_forked
from cuwire.bindings._symbols import CREATED_CONTEXTS
from cuwire.bindings.checked import CUDAError


cdef extern from "stdlib.h":
    int on_exit(void (*function)(int, void*) noexcept nogil, void* argument)
    int add "__sync_add_and_fetch"(int* cell, int number) noexcept nogil

PATIENCE = 5  # seconds

cdef int running_calls = 0, is_exiting = 0
cdef bint has_given_up = False


cdef bint begin_host_call() noexcept nogil:
    """False once the interpreter is exiting: a thread that took the GIL then would be ended in mid-call."""
    add(&running_calls, 1)
    return not add(&is_exiting, 0)


cdef void end_host_call() noexcept nogil:
    add(&running_calls, -1)


cdef void wait_for_each(void* argument) noexcept with gil:
    """On a thread of its own, as the driver's wait has no time limit. It empties the list as it goes."""
    contexts = <list>argument
    count_quiet_calls(1)
    try:
        while contexts:
            try:
                wait_for_context(contexts[-1])
            except CUDAError:  # the context has failed, so none of its work is left
                pass
            contexts.pop()
    finally:
        contexts.clear()
        Py_DECREF(contexts)


cdef list used_contexts(uint64_t device_bits):
    """A primary context's wait covers its green ones. The driver answers for a destroyed context too."""
    if not device_bits or is_forked():
        return []
    need_driver()
    devices = [device for device in range(cu.device_count) if device_bits >> (device & 63) & 1]
    primaries = [primary_context(device) for device in devices if is_running(device)]
    created = [ref_at(handle) for handle in CREATED_CONTEXTS.copy()]
    contexts = dict.fromkeys([*primaries, current(), *created, *known.copy().values()])
    return [each for each in contexts if each is not None and each.id and each.device in devices and not is_lost(each)]


cdef bint comes_true(condition) except -1:
    """Within our patience, which Ctrl-C ends. So does one that has ended the program."""
    deadline = monotonic() + (0.1 if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) else PATIENCE)
    try:
        while not condition() and monotonic() < deadline:
            with nogil:
                usleep(200)
            PyErr_CheckSignals()
    except KeyboardInterrupt:
        pass
    return condition()


def wait_for_work(bint on_any_device=False):
    """A launch through the bindings doesn't say which device it is on."""
    global has_given_up
    try:
        contexts = [] if has_given_up else used_contexts(<uint64_t>-1 if on_any_device else used_devices)
    except (CUDAError, RuntimeError):  # the driver has failed, or there is none
        return
    if contexts:
        Py_INCREF(contexts)
        PyThread_start_new_thread(wait_for_each, <void*>contexts)  # from Python 3.12, `threading` refuses by now
        if not comes_true(lambda: not contexts):
            has_given_up = True
            print(
                "cuwire: the program ended while a device was still at work, and that work was given up, with any "
                "printf or host function in it. To wait for it, call Device().sync() before the end.",
                file=sys.stderr,
            )


@atexit.register
def finish():
    wait_for_work()
    add(&is_exiting, 1)
    if not has_given_up and not is_forked():
        comes_true(lambda: not add(&running_calls, 0))


cdef void fail_if_successful(int status, void* argument) noexcept nogil:
    if status == 0:
        fflush(NULL)
        _exit(1)


def fail_at_exit():
    """Makes the exit status 1 if it would be 0. Python's own exit handlers can neither see nor change it."""
    on_exit(fail_if_successful, NULL)
