"""The call engine: turns a list of parameter kinds and an address into a builtin function."""

cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

from cuwire._native.builtin cimport METH_FASTCALL, METH_KEYWORDS, PyCFunction_NewEx, PyMethodDef
from cuwire._native.params cimport (
    MAX_FLOATS, MAX_PARAMS, MAX_RETURNED, MAX_WORDS, Frame, Param, call_for_struct, call_with_words,
)
from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.values cimport CType, Handle, HandleType, quick_word

cdef extern from "objects.h":
    bint is_reusable(PyObject* result)


cdef struct Params:
    int count
    PyObject* items[MAX_PARAMS]  # borrowed from Function.params


# An argument of a direct call.
cdef struct Input:
    int64_t low
    uint64_t high
    int word


cdef inline void append(Params* params, Param param) noexcept:
    params.items[params.count] = <PyObject*>param
    params.count += 1


@cython.final
cdef class Function:
    """The `self` of a bound builtin. Its first call runs load(function), which must call configure()."""

    cdef PyMethodDef definition
    cdef bytes c_name, c_doc
    cdef str name, module
    cdef object load
    cdef Function older_form
    cdef Py_ssize_t older_count

    cdef void* address
    cdef tuple params
    cdef Params arguments, puts, reviews, effects, results
    cdef int argument_index[MAX_PARAMS]
    cdef int word_count
    cdef Py_ssize_t direct_count  # of arguments, if every parameter can go directly; else -1
    cdef Input inputs[MAX_PARAMS]
    cdef bint keeps_gil, has_status, returns_struct, returns_count
    cdef CType status_type, value_type
    cdef object success, bare_success, make_error
    cdef tuple last_pair  # (success, output), as a direct call with one output last returned it
    cdef bint returns_pair, returns_handle
    cdef uint32_t not_ready

    def __init__(self, str module, str name, load):
        self.module, self.name, self.load = module, name, load
        self.older_count = self.direct_count = -1

    def builtin(self, str doc):
        self.c_name, self.c_doc = self.name.encode(), doc.encode()
        self.definition = PyMethodDef(self.c_name, <void*>call, METH_FASTCALL | METH_KEYWORDS, self.c_doc)
        return PyCFunction_NewEx(&self.definition, <PyObject*>self, self.module)

    def set_older_form(self, Function older_form not None, Py_ssize_t argument_count):
        self.older_form, self.older_count = older_form, argument_count

    def configure(
        self, uintptr_t address, tuple params, *,
        CType status_type not None, bint has_status, CType value_type, make_error, uint32_t not_ready, bint keeps_gil,
        bint returns_count,
    ):
        """With make_error(status, arguments) a failure raises; without, the status leads a tuple of results.

        With `returns_count`, a negative result is a failure: its status is -errno for -1, and otherwise its magnitude.
        """
        cdef Param param
        cdef uint64_t zero = 0
        success = status_type.load(<char*>&zero, None)
        for param in params:
            if param.index >= MAX_PARAMS or param.word + param.word_count > MAX_WORDS + MAX_FLOATS:
                raise ValueError(f"{self.name} has more arguments than the engine can pass")
        cdef bint returns_struct = value_type is not None and value_type.size > 8
        if returns_struct and (value_type.size > MAX_RETURNED or any([param.word >= 12 for param in params])):
            raise ValueError(f"{self.name} has more of a result, or more arguments, than the engine can handle")
        bare_success = (success,) if make_error is None else True if not_ready else None
        cdef bint is_direct = all([param.direct_in is not None or param.direct_out is not None for param in params])
        if self.address != NULL:  # another thread got here first, and may be in a call
            return
        self.params = params
        for param in params:
            self.word_count = max(self.word_count, param.word + param.word_count)
            if param.is_argument:
                self.argument_index[self.arguments.count] = param.index
                if param.direct_in is not None:
                    self.inputs[self.arguments.count] = Input(param.direct_in.low, param.direct_in.high, param.word)
                append(&self.arguments, param)
            if param.is_result:
                append(&self.results, param)
            if param.reviews:
                append(&self.reviews, param)
            if param.has_effect:
                append(&self.effects, param)
            if not param.is_late:
                append(&self.puts, param)
        for param in params:
            if param.is_late:
                append(&self.puts, param)
        self.status_type, self.has_status, self.value_type = status_type, has_status, value_type
        self.success, self.bare_success, self.make_error = success, bare_success, make_error
        self.not_ready, self.keeps_gil, self.returns_struct = not_ready, keeps_gil, returns_struct
        self.returns_count = returns_count
        if is_direct and self.results.count == 1 and value_type is None and make_error is None:
            self.returns_pair = True
            self.returns_handle = isinstance((<Param>self.results.items[0]).direct_out, HandleType)
        self.address = <void*>address
        if is_direct and not returns_struct:
            self.direct_count = self.arguments.count

    def resolve(self):
        """The address of the C function."""
        if self.address == NULL:
            self.load(self)
        return <uintptr_t>self.address

    def redirect(self, uintptr_t address):
        """Makes later calls of a resolved function go to another one with the same prototype."""
        if self.address == NULL or address == 0:
            raise ValueError(f"{self.name} can't be redirected before it is resolved, or to null")
        self.address = <void*>address

    def __reduce__(self):
        # A builtin with a `self` pickles as getattr(self, name), so we stand for the module.
        from importlib import import_module
        return import_module, (self.module,)


cdef object call(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    """Most calls have only ints and handles to pass. They skip what the other kinds need, and all error handling."""
    cdef Frame frame
    cdef Input* expected
    cdef PyObject* output
    cdef int index
    if count != function.direct_count or keywords != NULL:
        return call_generally(function, args, count, keywords)
    for index in range(count):
        expected = &function.inputs[index]
        if not quick_word(<object>args[index], expected.low, expected.high, &frame.words[expected.word]):
            return call_generally(function, args, count, keywords)
    for index in range(function.results.count):
        output = function.results.items[index]
        frame.cells[(<Param>output).index] = 0
        frame.words[(<Param>output).word] = <uintptr_t>&frame.cells[(<Param>output).index]
    cdef uint64_t returned = invoke(function, &frame)
    if <uint32_t>returned == 0 and function.results.count == 0 and function.value_type is None:
        return function.bare_success
    if <uint32_t>returned == 0 and function.returns_pair:
        refill_pair(function, <char*>&frame.cells[(<Param>function.results.items[0]).index])
        return function.last_pair
    return finish(function, &frame, returned, args, count)


cdef inline int refill_pair(Function function, char* cell) except -1:
    """Callers nearly always unpack a result and drop it, so the last one can be used again, as zip() does."""
    cdef PyObject* pair = <PyObject*>function.last_pair
    cdef PyObject* outgoing
    if function.last_pair is not None and function.returns_handle and is_reusable(pair):
        outgoing = PyTuple_GET_ITEM(<object>pair, 1)
        if is_reusable(outgoing):
            (<Handle>outgoing).own = (<uint64_t*>cell)[0]
            return 0
    output = (<Param>function.results.items[0]).direct_out.load(cell, None)
    pair = <PyObject*>function.last_pair  # making an enum member runs Python, and so other threads
    if function.last_pair is not None and is_reusable(pair):
        outgoing = PyTuple_GET_ITEM(<object>pair, 1)
        set_item(<tuple>pair, 1, output)
        Py_XDECREF(outgoing)
    else:
        function.last_pair = function.success, output
    return 0


cdef object call_generally(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Frame frame
    cdef int index
    cdef uint64_t returned
    cdef Py_ssize_t total = count + (PyTuple_GET_SIZE(<object>keywords) if keywords != NULL else 0)
    if total == function.older_count:
        return call(function.older_form, args, count, keywords)
    if function.address == NULL:
        function.resolve()
    frame.count, frame.holds = function.puts.count, False
    for index in range(frame.count):
        frame.values[index], frame.cells[index] = NULL, 0
    if keywords == NULL and count == function.arguments.count:
        for index in range(count):
            frame.values[function.argument_index[index]] = args[index]
    else:
        bind(function, &frame, args, count, keywords)
    try:
        put_arguments(function, &frame)
        if function.returns_struct:
            with nogil:
                frame.returned = call_for_struct(function.address, frame.words)
        returned = 0 if function.returns_struct else invoke(function, &frame)
        while function.reviews.count and must_repeat(function, &frame, &returned):
            returned = invoke(function, &frame)
        for index in range(function.effects.count):
            (<Param>function.effects.items[index]).effect(&frame, not has_failed(function, returned))
        return finish(function, &frame, returned, frame.values, frame.count)
    finally:
        if frame.holds:
            for index in range(frame.count):
                Py_XDECREF(frame.held[index])


cdef int bind(Function function, Frame* frame, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
    cdef Py_ssize_t index, position
    cdef Param param
    names = [(<Param>function.arguments.items[index]).name for index in range(function.arguments.count)]
    if count > len(names):
        raise TypeError(f"{function.name}({', '.join(names)}) takes {len(names)} arguments, got {count}")
    for index in range(count):
        frame.values[function.argument_index[index]] = args[index]
    for index in range(PyTuple_GET_SIZE(<object>keywords) if keywords != NULL else 0):
        name = <object>PyTuple_GET_ITEM(<object>keywords, index)
        if name not in names:
            raise TypeError(f"{function.name}({', '.join(names)}) has no argument {name!r}")
        position = function.argument_index[<Py_ssize_t>names.index(name)]
        if frame.values[position] != NULL:
            raise TypeError(f"{function.name}() got two values for {name!r}")
        frame.values[position] = args[count + index]
    for index in range(function.arguments.count):
        param = <Param>function.arguments.items[index]
        if frame.values[param.index] == NULL:
            if not param.has_default:
                raise TypeError(f"{function.name}({', '.join(names)}) is missing {param.name!r}")
            frame.values[param.index] = <PyObject*>param.default
    return 0


cdef inline int put_arguments(Function function, Frame* frame) except -1:
    cdef int index = 0
    try:
        for index in range(function.puts.count):
            (<Param>function.puts.items[index]).put(frame)
    except (TypeError, ValueError, OverflowError) as error:
        error.args = (f"{function.name}() argument {(<Param>function.puts.items[index]).name!r}: {error}",)
        raise
    return 0


cdef bint must_repeat(Function function, Frame* frame, uint64_t* returned) except -1:
    cdef bint again = False
    cdef int index
    for index in range(function.reviews.count):
        again |= (<Param>function.reviews.items[index]).review(frame, returned)
    return again


cdef inline uint64_t invoke(Function function, Frame* frame) noexcept:
    if function.keeps_gil:
        return call_with_words(function.address, frame.words, function.word_count)
    with nogil:
        return call_with_words(function.address, frame.words, function.word_count)


cdef inline bint has_failed(Function function, uint64_t returned) noexcept:
    return <uint32_t>returned != 0 and function.has_status


cdef object finish(Function function, Frame* frame, uint64_t returned, PyObject** args, Py_ssize_t count):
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
    cdef int index, first = (function.make_error is None) + (function.value_type is not None)
    cdef char* value = <char*>&frame.returned if function.returns_struct else <char*>&returned
    cdef tuple results = PyTuple_New(first + function.results.count)
    if function.make_error is None:
        set_item(results, 0, function.success)
    if function.value_type is not None:
        set_item(results, first - 1, function.value_type.load(value, None))
    for index in range(function.results.count):
        set_item(results, first + index, (<Param>function.results.items[index]).get(frame))
    return results[0] if function.make_error is not None and len(results) == 1 else results


cdef inline void set_item(tuple results, int index, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(results, index, item)


cdef object failure(Function function, uint64_t returned, PyObject** args, Py_ssize_t count):
    if <uint32_t>returned == RAISED:
        raise take_raised()
    if function.make_error is not None and <uint32_t>returned == function.not_ready:
        return False
    status = function.status_type.load(<char*>&returned, None)
    if function.make_error is not None:
        raise function.make_error(status, tuple([<object>args[i] for i in range(count) if args[i] != NULL]))
    return (status,) + (None,) * function.results.count
