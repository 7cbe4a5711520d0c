"""Launches a kernel.

The common launch, whose arrays are all on its device and its stream, goes straight to the driver. Any other follows the
rule of _ownership/ordering.pyx, after the kernel's _get_ready(), in Python, has seen to whatever else is unusual.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.limits cimport INT_MAX
from libc.stdint cimport uint64_t, uintptr_t

from cuwire._engine.builtin cimport METH_FASTCALL, METH_KEYWORDS, PyCFunction_NewEx, PyMethodDef
from cuwire._engine.objects cimport PyVectorcall_NARGS, allow_vectorcall
from cuwire._engine.raising cimport RAISED
from cuwire._engine.sections cimport Section, begin_section, end_section
from cuwire._ownership.closing cimport Closable, drop_hold, hold_if_open
from cuwire._ownership.contexts cimport (
    ContextRef, current, dict_size, ensure_context, enter, leave, primary_context, this_recording,
)
from cuwire._ownership.driver cimport LEGACY_STREAM, check_raised, cu
from cuwire._ownership.exit cimport note_work
from cuwire._ownership.ordering cimport (
    LastUse, add_use, captures, hold_for_graph, is_settled, ordered, recording_queue, refuse_if_captured,
)
from cuwire._ownership.streams cimport (
    Queue, StreamBase, bound_to, capture_of, capturing_library_stream, foreign_queue, is_same, legacy_queue, queue_of,
    synchronize,
)
from cuwire.core._interop.arrays cimport BUFFER, FOREIGN, LIBRARY, LIBRARY_HOST, OWN_ARRAY, Memory, wrap
from cuwire.core._memory.buffer_base cimport ANY_DEVICE, UNKNOWN_DEVICE, BufferBase

from cuwire.bindings.checked import driver as checked

include "config.pxi"
include "packing.pxi"
include "templates.pxi"


cdef extern from "alloca.h":
    void* alloca(size_t size)

cdef enum:
    MEMORY_TYPE = 2  # two of a pointer's attributes
    DEVICE_ORDINAL = 9
    DEVICE_MEMORY = 2
    BUFFER_POINTER = 1  # two keys of the `extra` of a launch, whose arguments the driver then copies as one block
    BUFFER_SIZE = 2
    INVALID_CONTEXT = 201
    CAPTURING = -2  # not the driver's: nothing was launched

cdef dict observers = {}  # by thread


@cython.final
cdef class observed:
    """A block in which `observer(kernel, args)` is called before each of this thread's launches."""

    cdef object observer, outer

    def __cinit__(self, observer):
        self.observer = observer

    def __enter__(self):
        self.outer, observers[PyThread_get_thread_ident()] = this_observer(), self.observer

    def __exit__(self, kind, error, traceback):
        if self.outer is None:
            del observers[PyThread_get_thread_ident()]
        else:
            observers[PyThread_get_thread_ident()] = self.outer


cdef object this_observer():
    with cython.critical_section(observers):  # Cython's get() borrows its result
        return observers.get(PyThread_get_thread_ident())


cdef class KernelBase:
    """A subclass provides _make_plan(strict), _get_ready(), _cooperative() and _launch_error()."""

    cdef public uint64_t _handle
    cdef public unsigned int _shared_allowed  # dynamic shared memory that needs no opting in on _shared_device
    cdef public int _shared_device
    cdef public uint64_t _ready_in  # the ID of the one context in which it needs no _prepare(); 0 for any
    cdef uint64_t function, function_context  # the CUfunction in the context with this ID, or 0
    cdef Plan strict_plan, lenient_plan
    cdef object __weakref__

    def __getitem__(self, key):
        cdef Launcher launcher = read_brackets(key)
        launcher.kernel = self
        return launcher


cdef inline Launcher read_brackets(object key):
    cdef Launcher launcher = Launcher.__new__(Launcher)
    launcher.vectorcall = <void*>call_launcher
    if not (type(key) is tuple and len(<tuple>key) == 2 and read_two_ints(PySequence_Fast_ITEMS(key), &launcher.shape)):
        read_any_brackets(launcher, <tuple>key if type(key) is tuple else (key,))
    return launcher


cdef int read_any_brackets(Launcher launcher, tuple parts) except -1:
    if 2 <= len(parts) <= 4 and not isinstance(parts[0], LaunchConfigBase):
        read_dimensions(parts[0], launcher.shape.grid, "the grid", INTEGERS)
        read_dimensions(parts[1], launcher.shape.block, "the block", INTEGERS)
        launcher.shape.shared_bytes = read_shared_bytes(parts[3], "shared_bytes", INTEGERS) if len(parts) > 3 else 0
        stream = parts[2] if len(parts) > 2 else None
    elif 1 <= len(parts) <= 2 and isinstance(parts[0], LaunchConfigBase):
        launcher.config, stream = parts[0], parts[1] if len(parts) > 1 else None
    else:
        forms = "kernel[grid, block], [grid, block, stream, shared_bytes], [config] or [config, stream]"
        raise TypeError(f"a launch is {forms}, got [{', '.join(map(repr, parts))}]")
    if stream is not None and not (type(stream) is int and stream == 0):
        launcher.stream = stream
        if not isinstance(stream, StreamBase) and not hasattr(stream, "__cuda_stream__"):
            queue_of(stream)  # most likely raises, and better here than at the call
    return 0


cdef inline PyObject* plan_of(KernelBase kernel, bint strict) except NULL:
    """Borrowed: a kernel's plans are never replaced."""
    cdef Section section
    begin_section(&section, <PyObject*>kernel)
    cdef PyObject* plan = <PyObject*>kernel.strict_plan if strict else <PyObject*>kernel.lenient_plan
    end_section(&section)
    if plan != <PyObject*>None:
        return plan
    made = kernel._make_plan(strict)
    with cython.critical_section(kernel):
        if strict and kernel.strict_plan is None:
            kernel.strict_plan = made
        elif not strict and kernel.lenient_plan is None:
            kernel.lenient_plan = made
        return <PyObject*>kernel.strict_plan if strict else <PyObject*>kernel.lenient_plan


@cython.final
@cython.freelist(4)
cdef class Launcher:
    """A kernel with a grid and a block. Call it with the kernel's arguments, as often as you like."""

    # With one more pointer, compilers clear a new one by a slow string instruction.
    cdef object kernel  # a KernelBase, unless it is a template
    cdef object stream
    cdef LaunchConfigBase config  # if it was given one, which is then read at each call
    cdef Shape shape
    cdef bint is_template
    cdef void* vectorcall  # which spares a call the tuple of its arguments

    def __call__(self, *args):
        return call_launcher(<PyObject*>self, PySequence_Fast_ITEMS(args), len(args), NULL)

    def __repr__(self):
        shape = f"{tuple(self.shape.grid)}, {tuple(self.shape.block)}" if self.config is None else repr(self.config)
        return f"{self.kernel!r}[{shape}]"


cdef Launcher blank = Launcher.__new__(Launcher)
allow_vectorcall(blank, &blank.vectorcall)


# These two take plain pointers, which keeps Cython from counting references.
cdef object call_launcher(PyObject* launcher, PyObject** args, size_t count, PyObject* keywords):
    cdef PyObject* kernel = <PyObject*>(<Launcher>launcher).kernel
    count = PyVectorcall_NARGS(count)
    if kernel == <PyObject*>None or keywords != NULL:
        raise TypeError("a launcher comes from kernel[grid, block], and takes its arguments by position")
    if (<Launcher>launcher).is_template:
        instance = (<TemplateBase>kernel).instance_for(args, count)
        kernel = <PyObject*>instance
    cdef PyObject* plan = plan_of(<KernelBase>kernel, True)
    cdef Queue queue = None if (<Launcher>launcher).stream is None else queue_of((<Launcher>launcher).stream)
    if (<Launcher>launcher).config is None and not (<Plan>plan).syncs_grid:
        run(<KernelBase>kernel, <Plan>plan, &(<Launcher>launcher).shape, queue, args, count, None)
    else:
        run_with_config(<Launcher>launcher, <KernelBase>kernel, <Plan>plan, queue, args, count)


cdef int run_with_config(
    Launcher launcher, KernelBase kernel, Plan plan, Queue queue, PyObject** args, Py_ssize_t count
) except -1:
    cdef LaunchConfigBase config = launcher.config
    cdef Shape shape = launcher.shape if config is None else config.shape
    if plan.syncs_grid:
        extras = () if config is None or config._extras is None else tuple(config._extras.items())
        grid, block = (shape.grid[0], shape.grid[1], shape.grid[2]), (shape.block[0], shape.block[1], shape.block[2])
        config = kernel._cooperative(grid, block, shape.shared_bytes, extras)
    return run(kernel, plan, &shape, queue, args, count, None if config._extras is None else config)


cdef object call_launch(PyObject* module, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 3 or keywords != NULL:
        named = {name: <object>args[count + i] for i, name in enumerate(<tuple>keywords if keywords != NULL else ())}
        return launch(*bind_launch(*[<object>args[i] for i in range(count)], **named))
    cdef PyObject* stream = args[0]
    cdef PyObject* config = args[1]
    cdef PyObject* kernel = args[2]
    if not isinstance(<object>kernel, KernelBase):
        raise TypeError(f"launch() argument 'kernel': expected a Kernel, got {type(<object>kernel).__name__}")
    if not isinstance(<object>config, LaunchConfigBase):
        raise TypeError(f"launch() argument 'config': expected a LaunchConfig, got {type(<object>config).__name__}")
    cdef Queue queue = queue_of(<object>stream)
    cdef Shape shape = (<LaunchConfigBase>config).shape
    cdef PyObject* plan = plan_of(<KernelBase>kernel, False)
    if (<LaunchConfigBase>config)._extras is None:
        config = <PyObject*>None
    run(<KernelBase>kernel, <Plan>plan, &shape, queue, args + 3, count - 3, <LaunchConfigBase>config)


def launch(stream, config, kernel, *kernel_args):
    return stream, config, kernel, *kernel_args


# A function with *args would copy them into a tuple, so that one only binds keywords for this builtin.
bind_launch = launch
cdef PyMethodDef definition = PyMethodDef(
    "launch", <void*>call_launch, METH_FASTCALL | METH_KEYWORDS,
    "launch(stream, config, kernel, *kernel_args)\n--\n\n"
    "Launches a kernel on a stream, after checking the arguments against the kernel's parameters.",
)
launch = PyCFunction_NewEx(&definition, NULL, __name__)


def pack(KernelBase kernel not None, tuple args not None):
    """Checks arguments as launch() does. Returns their bytes, a Use for each that is memory, and a node's holds."""
    cdef Plan plan = <Plan>plan_of(kernel, False)
    cdef bytearray packed = bytearray(plan.size + 16)
    cdef Memory* memories = <Memory*>alloca((plan.pointer_count + 1) * sizeof(Memory))
    cdef PyObject** items = PySequence_Fast_ITEMS(args)
    cdef Call call = Call(NULL, items, len(args), packed, plan.size, NULL, memories, 0, 0, 0, 0, NULL)
    try:
        plan.pack(&call)
        return packed, uses_of(&call), holds_for_graph(&call)
    finally:
        finish(&call)


cdef list uses_of(Call* call):
    return [wrap(&call.memories[index]) for index in range(call.used)]


cdef list holds_for_graph(Call* call):
    """What a kernel's node must keep alive: memory, and whatever else is no plain number and so may stand for some."""
    cdef list holds = []
    cdef Memory* memory = call.memories
    cdef Memory* end = call.memories + call.used
    cdef int position
    for position in range(call.count):
        arg = <object>call.args[position]
        if not (memory < end and memory.position == position or isinstance(arg, (int, float))):
            holds.append(arg)
        while memory < end and memory.position == position:  # a struct may have several
            use = None if memory.last_use == NULL else <LastUse>memory.last_use
            hold_for_graph(holds, arg if isinstance(arg, ArrayBase) else <object>memory.value, use)
            memory += 1
    return holds


cdef int run(
    KernelBase kernel, Plan plan, Shape* shape, Queue queue, PyObject** args, Py_ssize_t count, LaunchConfigBase config
) except -1:
    """`config` is None unless the launch has attributes."""
    # The driver limits a kernel's parameters to 32 KiB.
    cdef char* packed = <char*>alloca(plan.size + 16)
    cdef Memory* memories = <Memory*>alloca((plan.pointer_count + 1) * sizeof(Memory))
    cdef Call call = Call(shape, args, count, packed, plan.size, NULL, memories, 0, 0, 0, 0, NULL)
    try:
        if dict_size(<PyObject*>observers) and (observer := this_observer()) is not None:
            return launch_observed(kernel, plan, &call, queue, config, observer)
        plan.pack(&call)
        return launch_at_once(kernel, &call, queue, config) or launch_in_order(kernel, plan, &call, queue, config)
    finally:
        finish(&call)


cdef int launch_observed(
    KernelBase kernel, Plan plan, Call* call, Queue queue, LaunchConfigBase config, object observer
) except -1:
    cdef Queue recorded = recording_queue(queue)
    cdef bint pushed = recorded is not None and enter(recorded.context.handle)  # an array's library may need it
    try:
        plan.pack(call)
        observer(kernel, [<object>call.args[index] for index in range(call.count)])
        return launch_in_order(kernel, plan, call, recorded or queue, config)
    finally:
        leave(pushed)


cdef inline bint launch_at_once(KernelBase kernel, Call* call, Queue queue, LaunchConfigBase config) except -1:
    """False if there is more to do than call the driver."""
    cdef PyObject* context = NULL if queue is None or queue.context is None else <PyObject*>queue.context
    cdef uint64_t stream = 0 if queue is None else queue.handle
    cdef uintptr_t key = 0 if context == NULL else queue.key
    cdef bint asks = queue is None or not queue.is_private, is_current = context == NULL
    cdef Memory* memory
    if context == NULL:
        if (now := current()) is None or (queue is None and captures):
            return False
        context, stream = <PyObject*>now, stream or choose_stream(call, now.device)
        key = <uintptr_t>context if stream == LEGACY_STREAM else 0
    cdef int device = (<ContextRef>context).device
    if not (needs_no_order(call, stream, key, device) and is_prepared(kernel, call.shape, <ContextRef>context, config)):
        return False
    asks &= stream != LEGACY_STREAM
    cdef int status = call_driver(kernel, call, stream, <ContextRef>context, config, asks, is_current)
    if status == CAPTURING or status == INVALID_CONTEXT:
        return False
    note_work(device)
    for memory in call.memories[:call.used]:  # a Buffer may be new to the stream, or another thread have moved an array
        if memory.last_use != NULL and (<LastUse>memory.last_use).settled_on != key:
            add_use(<LastUse>memory.last_use, legacy_queue(<ContextRef>context) if stream == LEGACY_STREAM else queue)
        call.released += 1
        if memory.source == BUFFER:
            drop_hold(memory.value)
    return status == 0 or fail(kernel, call, status, <ContextRef>context, config)


cdef int fail(KernelBase kernel, Call* call, int status, ContextRef context, LaunchConfigBase config) except -1:
    check_raised(status)
    raise kernel._launch_error(status, tuple(call.shape.grid), tuple(call.shape.block), context, config)


cdef inline Memory* deciding_array(Call* call) noexcept:
    """For a launch that is given no stream: its first array, if that one's library has a current stream."""
    cdef int index
    for index in range(call.used):
        if call.memories[index].source != BUFFER:
            return &call.memories[index] if call.memories[index].source in (LIBRARY, LIBRARY_HOST) else NULL
    return NULL


cdef inline uint64_t choose_stream(Call* call, int device) except 0:
    cdef Memory* first = deciding_array(call)
    return first.stream if first != NULL else capturing_library_stream(device) or cu.default_stream


cdef inline bint needs_no_order(Call* call, uint64_t stream, uintptr_t key, int device) except -1:
    """Whether all the memory is within reach, with no work on another stream to wait for, and none to keep."""
    cdef Memory* memory
    if key and call.buffers_there == call.used and call.device == device:
        return True
    for memory in call.memories[:call.used]:
        if memory.device != device and not is_within_reach(memory, device):
            return False
        if memory.source == BUFFER:
            if not key and memory.last_use != NULL:
                return False
        elif memory.source == OWN_ARRAY:
            if not (key and is_settled(memory.last_use, key, device)):
                return False
        elif memory.source != LIBRARY or memory.stream != stream:
            return False
    return True


cdef bint is_within_reach(Memory* memory, int device) except -1:
    """False if Python must find out. A Buffer that was made from an address learns here that it is on the device."""
    cdef int status, kind = 0, owner = -1
    cdef int[2] names = [MEMORY_TYPE, DEVICE_ORDINAL]
    cdef (void*)[2] answers = [&kind, &owner]
    if memory.device == UNKNOWN_DEVICE and memory.source == BUFFER and isinstance(<object>memory.value, BufferBase):
        with nogil:
            status = cu.cuPointerGetAttributes(2, names, answers, memory.pointer)
        check_raised(status)
        if status == 0 and kind == DEVICE_MEMORY and owner == device:
            memory.device = (<BufferBase>memory.value)._device = device
    return memory.device == device or memory.device == ANY_DEVICE


cdef inline bint is_prepared(KernelBase kernel, Shape* shape, ContextRef context, LaunchConfigBase config) noexcept:
    if kernel._ready_in and kernel._ready_in != context.id:
        return False
    if shape.shared_bytes and (shape.shared_bytes > kernel._shared_allowed or context.device != kernel._shared_device):
        return False
    return config is None or is_accepted(config, shape, context)


cdef bint is_accepted(LaunchConfigBase config, Shape* shape, ContextRef context) noexcept:
    with cython.critical_section(config):
        accepted = config._accepted
    if accepted is None or accepted.extras is not config._extras or accepted.context_id != context.id:
        return False
    for axis in range(3):
        if shape.grid[axis] > INT_MAX // accepted.cluster[axis]:
            return False
    return True


cdef inline int call_driver(
    KernelBase kernel, Call* call, uint64_t stream, ContextRef context, LaunchConfigBase config,
    bint stops_at_capture, bint is_current,
) noexcept:
    """Launches the kernel's CUfunction if it has the one for this context, which saves the driver a look-up."""
    cdef uint64_t handle = kernel._handle, function, known_id, now = context.handle
    cdef Shape* shape = call.shape
    cdef Extended extended
    cdef (void*)[5] block = [<void*>BUFFER_POINTER, call.packed, <void*>BUFFER_SIZE, &call.size, NULL]
    cdef void** extra = &block[0] if call.size and call.params == NULL else NULL
    cdef bint has_attributes = config is not None
    cdef int status, capture = 0
    cdef Section section
    begin_section(&section, <PyObject*>kernel)
    function, known_id = kernel.function, kernel.function_context
    end_section(&section)
    if has_attributes:
        with cython.critical_section(config):
            accepted = config._accepted  # which has the attributes' memory
        extended = accepted.config
        extended.shape, extended.stream = shape[0], stream
        for axis in range(3):  # the driver counts blocks, not clusters
            extended.shape.grid[axis] *= accepted.cluster[axis]
    with nogil:
        if stops_at_capture:
            if cu.cuStreamIsCapturing(stream, &capture) == RAISED:
                return RAISED
            if capture:
                return CAPTURING
        if has_attributes:
            return cu.cuLaunchKernelEx(&extended, handle, call.params, extra)
        status = 0 if is_current else cu.cuCtxGetCurrent(&now)
        if status == RAISED:
            return status
        is_current = status == 0 and now == context.handle and context.id != 0
        if not is_current or context.id != known_id:
            function = 0
        status = cu.cuLaunchKernel(
            function or handle, shape.grid[0], shape.grid[1], shape.grid[2],
            shape.block[0], shape.block[1], shape.block[2], shape.shared_bytes, stream, call.params, extra,
        )
        if status or function or not is_current:
            return status
        status = cu.cuKernelGetFunction(&function, handle)
        if status:  # the launch itself succeeded
            return RAISED if status == RAISED else 0
    with cython.critical_section(kernel):
        kernel.function, kernel.function_context = function, context.id
    return 0


cdef int launch_in_order(KernelBase kernel, Plan plan, Call* call, Queue queue, LaunchConfigBase config) except -1:
    call.params = <void**>alloca((plan.count + 1) * sizeof(void*))  # the form that readers of a captured node expect
    for index in range(plan.count):
        call.params[index] = call.packed + plan.slots[index].offset
    if queue is None:
        queue = choose_queue(call)
    elif queue.context is None:
        ensure_context()
        queue = bound_to(queue, -1)
    cdef bint has_pageable = get_ready(kernel, call, queue, config)
    cdef ordered order = ordered.__new__(ordered, queue)
    cdef Memory* memory
    for memory in call.memories[:call.used]:
        if memory.last_use != NULL:
            order.uses.append(<object>memory.last_use)
        elif memory.source in (LIBRARY_HOST, FOREIGN):
            order.unguarded.append(<object>memory.value)
        if memory.source >= LIBRARY and memory.stream:
            other = bound_to(foreign_queue(memory.stream), memory.stream_device)
            if not any([is_same(other, each) for each in order.streams]):
                order.streams.append(other)
    order.begin()
    try:
        roles = None if order.capture is None else {"kernel": [kernel], "args": holds_for_graph(call)}
        status = call_driver(kernel, call, queue.handle, queue.context, config, False, True)
        if status:
            fail(kernel, call, status, queue.context, config)
        if roles is not None:
            order.capture.keep_for_last_node(queue, roles)
            order.capture.memory.update(identities_of(call))
    finally:
        order.end()
    if has_pageable and plan is kernel.strict_plan and roles is None:  # NumPy would not wait before it reads
        synchronize(queue)
    elif has_pageable and (recording := this_recording()) is not None:
        recording._has_pageable = True
    return 0


cdef list identities_of(Call* call):
    """By which a capture knows what it has used."""
    cdef Memory* memory
    return [
        <object>memory.last_use if memory.source == OWN_ARRAY else memory.pointer
        for memory in call.memories[:call.used]
        if memory.pointer
    ]


cdef Queue choose_queue(Call* call):
    """For a launch that was given no stream. It joins any capture that one of its arrays' libraries is making."""
    cdef Memory* memory = deciding_array(call)
    if memory != NULL and current() is None:  # so that this thread's later launches take the short way
        checked.cuCtxSetCurrent(primary_context(memory.stream_device).handle)
    cdef int device = memory.stream_device if memory != NULL else ensure_context().device
    queue = bound_to(foreign_queue(choose_stream(call, device)), device)
    if capture_of(queue):
        return queue
    for memory in call.memories[:call.used]:
        if memory.source in (LIBRARY, LIBRARY_HOST) and memory.stream != queue.handle:
            if capture_of(other := bound_to(foreign_queue(memory.stream), memory.stream_device)):
                return other
    if captures:
        refuse_if_captured(identities_of(call))
    return queue


cdef int get_ready(KernelBase kernel, Call* call, Queue queue, LaunchConfigBase config) except -1:
    """With attributes, Python checks each launch that may be captured: a failure would spoil the capture.

    Returns whether there is ordinary host memory among the arguments.
    """
    cdef bint is_ready = config is None and is_prepared(kernel, call.shape, queue.context, None)
    cdef bint pushed, has_pageable = False
    cdef int index
    for index in range(call.used):
        is_ready &= is_within_reach(&call.memories[index], queue.context.device)
    if not is_ready:
        pushed = enter(queue.context.handle)
        try:
            devices = kernel._get_ready(queue, uses_of(call), call.shape.shared_bytes, config)
        finally:
            leave(pushed)
        for index in range(call.used):
            has_pageable |= devices[index] is None
            if call.memories[index].source == FOREIGN:
                call.memories[index].stream_device = queue.context.device if devices[index] is None else devices[index]
    return has_pageable
