"""Carries an exception from a symbol that is written in Python, across the C call, to the caller of the binding."""

cimport cython

from _thread import _local

IN_PYTHON = set()  # the addresses of such symbols

# A stack for each thread: a destructor may make another call before the first exception is taken.
cdef object waiting = _local()


@cython.final
cdef class Catcher:
    """What ctypes should call in place of `function`, as ctypes would print an exception and return junk.

    Being native, it leaves no bytecode outside its `try` at which a KeyboardInterrupt could arrive.
    """

    cdef object function

    def __init__(self, function):
        self.function = function

    def __call__(self, *args):
        try:
            return self.function(*args)
        except BaseException as error:
            waiting.__dict__.setdefault("errors", []).append(error)
            return RAISED


cdef object take_raised():
    """The exception behind the status RAISED."""
    errors = waiting.__dict__.get("errors")
    return errors.pop() if errors else SystemError("a library returned the status that stands for an exception")
