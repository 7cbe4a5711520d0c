# Part of engine.pyx: what a call gives back, or raises.

from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.errno cimport errno
from libc.stdint cimport int64_t

from cuwire._engine.objects cimport is_reusable, read_small_int
from cuwire._engine.raising cimport RAISED, take_raised
from cuwire._engine.values cimport Handle, read_integer

cdef inline bint has_failed(Function function, uint64_t returned) noexcept:
    return <uint32_t>returned != 0 and function.has_status


cdef inline object finish(Function function, Frame* frame, uint64_t returned, PyObject** args, Py_ssize_t count):
    if has_failed(function, returned):
        return failure(function, returned, args, count)
    if function.returns_count and <int64_t>returned < 0:  # taking the GIL back leaves errno as it was
        raise function.make_error(-errno if <int64_t>returned == -1 else -<int64_t>returned, ())
    if function.value_type is None and function.results.count == 0:
        return function.bare_success
    if function.value_type is None and function.results.count == 1 and function.make_error is not None:
        return (<Param>function.results.items[0]).get(frame)
    return gather(function, frame, returned)


cdef object gather(Function function, Frame* frame, uint64_t returned):
    cdef Py_ssize_t index, first = (function.make_error is None) + (function.value_type is not None)
    cdef tuple results
    if can_refill(function):
        results = function.last_results
    else:
        results = PyTuple_New(first + function.results.count)
        if function.make_error is None:
            set_item(results, 0, function.success)
    for index in range(function.results.count):
        set_item(results, first + index, (<Param>function.results.items[index]).get(frame))
    if function.value_type is None:
        if function.keeps_results:
            function.last_results = results
        return results
    value = function.value_type.load(<char*>&frame.returned if function.returns_struct else <char*>&returned, None)
    set_item(results, first - 1, value)
    return value if function.make_error is not None and function.results.count == 0 else results


cdef inline void set_item(tuple results, Py_ssize_t index, object item) noexcept:
    cdef PyObject* outgoing = PyTuple_GET_ITEM(results, index)
    Py_INCREF(item)
    PyTuple_SET_ITEM(results, index, item)
    Py_XDECREF(outgoing)


cdef object failure(Function function, uint64_t returned, PyObject** args, Py_ssize_t count):
    cdef tuple results
    if <uint32_t>returned == RAISED:
        raise take_raised()
    if function.make_error is not None and <uint32_t>returned == function.not_ready:
        return False
    status = function.status_type.load(<char*>&returned, None)
    if function.make_error is not None:
        raise function.make_error(status, tuple([<object>args[i] for i in range(count)]))
    with cython.critical_section(function):
        results = function.last_failure  # a loop that polls gets the same one again and again
        if results is None or PyTuple_GET_ITEM(results, 0) != <PyObject*>status:
            results = function.last_failure = (status,) + (None,) * function.results.count
    return results


cdef inline bint can_refill(Function function) noexcept:
    """Callers nearly always unpack a result and drop it, so the last one can be used again, as zip() does."""
    return function.last_results is not None and is_reusable(<PyObject*>function.last_results)


cdef inline bint refill(PyObject* old, Output* output, Frame* frame) noexcept:
    """Whether an earlier result is an int with the output's value, or a handle that could be given it."""
    cdef int64_t number = 0
    cdef uint64_t word = frame.cells[output.index]
    if output.refill == AS_HANDLE and is_reusable(old):
        (<Handle>old).own = word
        return True
    if output.refill != AS_INT:
        return False
    word = read_integer(<char*>&word, output.size, output.is_signed)
    return read_small_int(old, &number) and number >= 0 and <uint64_t>number == word


cdef inline object only_result(Function function, Frame* frame):
    cdef Output* output = &function.outputs[0]
    return (<CType>output.ctype).load(<char*>&frame.cells[output.index], None)


cdef inline tuple refill_results(Function function, Frame* frame):
    """Unlike gather(), this keeps the ints that are unchanged, and refills the handles."""
    cdef tuple results = function.last_results  # now held twice, as making an enum member lets other threads run
    cdef Py_ssize_t index, first = PyTuple_GET_SIZE(results) - function.output_count
    cdef Output* output
    for index in range(function.output_count):
        output = &function.outputs[index]
        if unlikely(not refill(PyTuple_GET_ITEM(results, first + index), output, frame)):
            set_item(results, first + index, (<CType>output.ctype).load(<char*>&frame.cells[output.index], None))
    return results
