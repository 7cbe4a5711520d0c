"""Launches a kernel.

The common launch, whose arrays are all on its device and its stream, goes straight to the driver. Any other is handed
to the kernel's _launch_slowly(), in Python: see cuwire.core._launching.
"""

cimport cython
from cpython.ref cimport Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.limits cimport INT_MAX
from libc.stdint cimport uint64_t, uintptr_t

from cuwire._native.arrays cimport BUFFER, FOREIGN, LIBRARY, OWN_ARRAY, Memory, wrap
from cuwire._native.builtin cimport METH_FASTCALL, METH_KEYWORDS, PyCFunction_NewEx, PyMethodDef
from cuwire._native.config cimport Accepted, Extended, LaunchConfigBase, Shape, read_dimensions, read_shared_bytes
from cuwire._native.contexts cimport keeper_of, queue_of
from cuwire._native.driver cimport cu, hooks, need_driver
from cuwire._native.origins cimport Origin, origin_in
from cuwire._native.packing cimport Plan
from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.resources cimport (
    ANY_DEVICE, LEGACY_STREAM, UNKNOWN_DEVICE, BufferBase, Closable, Queue, StreamBase, drop_hold, hold_if_open,
)
from cuwire._native.sections cimport Section, begin_section, end_section
from cuwire._native.turns cimport is_settled_on, turns_of

cdef extern from "alloca.h":
    void* alloca(size_t size)

cdef enum:
    MEMORY_TYPE = 2  # two of a pointer's attributes
    DEVICE_ORDINAL = 9
    DEVICE_MEMORY = 2
    INVALID_CONTEXT = 201
    CAPTURED = -2  # not the driver's: the launch succeeded, and went into a graph
    DECLINED = -3  # nor this: nothing was launched


cdef class KernelBase:
    """A subclass provides _make_plan(strict), _launch_slowly() and _launch_error()."""

    cdef public uint64_t _handle
    cdef public unsigned int _shared_allowed  # dynamic shared memory that needs no opting in on _shared_device
    cdef public int _shared_device
    cdef public uint64_t _ready_in  # the ID of the one context in which it needs no _prepare(); 0 for any
    cdef uint64_t function, function_context  # the CUfunction in the context with this ID, or 0
    cdef Plan strict_plan, lenient_plan
    cdef object __weakref__

    def __getitem__(self, key):
        if type(key) is not tuple or not 2 <= len(<tuple>key) <= 4:
            raise TypeError(f"a launch is kernel[grid, block] or [grid, block, stream, shared_bytes], got [{key!r}]")
        cdef tuple parts = <tuple>key
        cdef Launcher launcher = Launcher.__new__(Launcher)
        launcher.kernel = self
        read_dimensions(parts[0], launcher.shape.grid, "the grid")
        read_dimensions(parts[1], launcher.shape.block, "the block")
        if len(parts) > 2 and parts[2] is not None and not (type(parts[2]) is int and parts[2] == 0):
            launcher.stream = parts[2]
            if not isinstance(parts[2], StreamBase) and not hasattr(parts[2], "__cuda_stream__"):
                queue_of(parts[2])  # most likely raises, and better here than at the call
        launcher.shape.shared_bytes = read_shared_bytes(parts[3], "shared_bytes") if len(parts) > 3 else 0
        return launcher


cdef inline Plan plan_of(KernelBase kernel, bint strict):
    cdef Section section
    begin_section(&section, <PyObject*>kernel)
    cdef Plan plan = kernel.strict_plan if strict else kernel.lenient_plan
    end_section(&section)
    if plan is None:
        plan = kernel._make_plan(strict)
        with cython.critical_section(kernel):
            if strict:
                kernel.strict_plan = plan
            else:
                kernel.lenient_plan = plan
    return plan


@cython.final
@cython.freelist(4)
cdef class Launcher:
    """A kernel with a grid and a block. Call it with the kernel's arguments, as often as you like."""

    cdef KernelBase kernel
    cdef object stream
    cdef Shape shape

    def __call__(self, *args):
        cdef KernelBase kernel = self.kernel
        if kernel is None:
            raise TypeError("a launcher comes from kernel[grid, block]")
        cdef Plan plan = plan_of(kernel, True)
        cdef Queue queue = None if self.stream is None else queue_of(self.stream)
        run(kernel, plan, &self.shape, queue, PySequence_Fast_ITEMS(args), len(args), None)

    def __repr__(self):
        return f"{self.kernel!r}[{tuple(self.shape.grid)}, {tuple(self.shape.block)}]"


cdef object call_launch(PyObject* module, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 3 or keywords != NULL:
        named = {name: <object>args[count + i] for i, name in enumerate(<tuple>keywords if keywords != NULL else ())}
        return launch(*bind_launch(*[<object>args[i] for i in range(count)], **named))
    config, kernel = <object>args[1], <object>args[2]
    if not isinstance(kernel, KernelBase):
        raise TypeError(f"launch() argument 'kernel': expected a Kernel, got {type(kernel).__name__}")
    if not isinstance(config, LaunchConfigBase):
        raise TypeError(f"launch() argument 'config': expected a LaunchConfig, got {type(config).__name__}")
    cdef KernelBase base = <KernelBase>kernel
    cdef Queue queue = queue_of(<object>args[0])
    cdef Shape shape = (<LaunchConfigBase>config).shape
    extended = None if (<LaunchConfigBase>config)._extras is None else config
    run(base, plan_of(base, False), &shape, queue, args + 3, count - 3, extended)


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
    """Checks arguments as launch() does. Returns their bytes, and a Use for each that is memory."""
    cdef Plan plan = plan_of(kernel, False)
    cdef bytearray packed = bytearray(plan.size + 16)
    cdef Memory* memories = <Memory*>alloca((plan.pointer_count + 1) * sizeof(Memory))
    cdef PyObject* keep = NULL
    cdef int index, used
    try:
        with cython.critical_section(plan):
            used = plan.pack(PySequence_Fast_ITEMS(args), len(args), packed, memories, &keep)
        return packed, [wrap(&memories[index]) for index in range(used)]
    finally:
        Py_XDECREF(keep)


cdef int run(
    KernelBase kernel, Plan plan, Shape* shape, Queue queue, PyObject** args, Py_ssize_t count, object config
) except -1:
    # The driver limits a kernel's parameters to 32 KiB.
    cdef char* packed = <char*>alloca(plan.size + 16)
    cdef void** pointers = <void**>alloca((plan.count + 1) * sizeof(void*))
    cdef Memory* memories = <Memory*>alloca((plan.pointer_count + 1) * sizeof(Memory))
    cdef PyObject* keep = NULL
    cdef int index, used, held = 0
    for index in range(plan.count):
        pointers[index] = packed + plan.slots[index].offset
    try:
        with cython.critical_section(plan):
            used = plan.pack(args, count, packed, memories, &keep)
        while held < used:
            if memories[held].source == BUFFER and not hold_if_open(memories[held].value):
                (<Closable>memories[held].value).refuse_closed()
            held += 1
        return launch_packed(kernel, shape, queue, args, count, config, pointers, memories, used)
    finally:
        for index in range(held):
            if memories[index].source == BUFFER:
                drop_hold(memories[index].value)
        Py_XDECREF(keep)


cdef inline int launch_packed(
    KernelBase kernel, Shape* shape, Queue queue, PyObject** args, Py_ssize_t count, object config,
    void** pointers, Memory* memories, int used,
) except -1:
    need_driver()
    cdef uint64_t stream = cu.default_stream, context = 0, turns = 0
    cdef Origin origin
    cdef int index, device = -1, status = 0
    if queue is not None:
        stream, context, origin, device = queue.handle, queue.context, queue.origin, queue.device
    else:
        for index in range(used):
            if memories[index].source != BUFFER:  # the first array decides
                if memories[index].source == LIBRARY:
                    stream = memories[index].stream
                break
    if context == 0:
        status = cu.cuCtxGetCurrent(&context) or cu.cuCtxGetDevice(&device)
        if status == RAISED:
            raise take_raised()
        if status:
            context = 0
        origin = origin_in(context)

    cdef bint is_prepared = kernel._ready_in == 0 or kernel._ready_in == origin.id
    if context and is_prepared and is_ready(memories, used, stream, origin.id, device, &turns) and (
        shape.shared_bytes == 0 or (shape.shared_bytes <= kernel._shared_allowed and device == kernel._shared_device)
    ):
        if config is None:
            status = call_driver(kernel, shape, stream, origin, pointers)
        else:
            status = call_with_attributes(kernel, shape, stream, context, pointers, <LaunchConfigBase>config)
        if status == 0:
            if turns and turns_with_arrays(memories, used) != turns:  # another thread may have moved one
                arrays = [<object>memories[index].value for index in range(used) if memories[index].source == OWN_ARRAY]
                if queue is None or not queue.context:
                    queue = Queue(stream, context, device, stream == LEGACY_STREAM, keeper_of(context))
                hooks.note_use(arrays, queue)
            return 0
        if status == RAISED:
            raise take_raised()
        if status not in (INVALID_CONTEXT, CAPTURED, DECLINED):
            raise kernel._launch_error(status, tuple(shape.grid), tuple(shape.block), device)
    uses = [wrap(&memories[index]) for index in range(used)]
    given = tuple([<object>args[index] for index in range(count)])
    if status == CAPTURED:
        hooks.keep_for_graph(Queue(stream, context, device, False), kernel, given, uses)
        return 0
    kernel._launch_slowly(
        queue, uses, tuple(shape.grid), tuple(shape.block), shape.shared_bytes, <uintptr_t>pointers, config, given
    )
    return 0


cdef inline int call_driver(KernelBase kernel, Shape* shape, uint64_t stream, Origin origin, void** params) noexcept:
    """Launches the kernel's CUfunction if it has the one for this context, which saves the driver a look-up."""
    cdef uint64_t handle = kernel._handle, function, known_id, current = 0
    cdef bint is_current
    cdef int status, capture = 0
    cdef Section section
    begin_section(&section, <PyObject*>kernel)
    function, known_id = kernel.function, kernel.function_context
    end_section(&section)
    with nogil:
        if stream > LEGACY_STREAM and cu.cuStreamIsCapturing(stream, &capture) == RAISED:
            return RAISED
        status = cu.cuCtxGetCurrent(&current)
        if status == RAISED:
            return status
        is_current = status == 0 and current == origin.context and origin.id != 0
        if not is_current or origin.id != known_id:
            function = 0
        status = cu.cuLaunchKernel(
            function or handle, shape.grid[0], shape.grid[1], shape.grid[2],
            shape.block[0], shape.block[1], shape.block[2], shape.shared_bytes, stream, params, NULL,
        )
        if status == 0 and capture:
            return CAPTURED
        if status or function or not is_current:
            return status
        status = cu.cuKernelGetFunction(&function, handle)
        if status:  # the launch itself succeeded
            return RAISED if status == RAISED else 0
    with cython.critical_section(kernel):
        kernel.function, kernel.function_context = function, origin.id
    return 0


cdef int call_with_attributes(
    KernelBase kernel, Shape* shape, uint64_t stream, uint64_t context, void** params, LaunchConfigBase given
) noexcept:
    """Python explains any failure, and takes a launch that is captured: a failure would spoil the capture."""
    cdef Accepted accepted
    with cython.critical_section(given):
        accepted = given._accepted
    if accepted is None or accepted.extras is not given._extras or accepted.context != context:
        return DECLINED
    cdef Extended config = accepted.config
    cdef uint64_t handle = kernel._handle
    cdef int axis, status = 0, capture = 0
    config.shape, config.stream = shape[0], stream
    for axis in range(3):  # the driver counts blocks, not clusters
        if shape.grid[axis] > INT_MAX // accepted.cluster[axis]:
            return DECLINED
        config.shape.grid[axis] *= accepted.cluster[axis]
    with nogil:
        if stream > LEGACY_STREAM:
            status = cu.cuStreamIsCapturing(stream, &capture)
        if status == 0 and not capture:
            status = cu.cuLaunchKernelEx(&config, handle, params, NULL)
    return status if status in (0, RAISED) and not capture else DECLINED


cdef int place(Memory* memory, int device) except -1:
    """A Buffer made from an address learns that it is on the launch's device, if the driver says so."""
    cdef int status, kind = 0, owner = -1
    cdef int names[2]
    cdef void* answers[2]
    names[0], names[1], answers[0], answers[1] = MEMORY_TYPE, DEVICE_ORDINAL, &kind, &owner
    with nogil:
        status = cu.cuPointerGetAttributes(2, names, answers, memory.pointer)
    if status == RAISED:
        raise take_raised()
    if status == 0 and kind == DEVICE_MEMORY and owner == device and isinstance(<object>memory.value, BufferBase):
        memory.device = (<BufferBase>memory.value)._device = device
    return 0


cdef inline bint is_ready(
    Memory* memories, int used, uint64_t stream, uint64_t context_id, int device, uint64_t* turns
) except -1:
    """Whether all the memory is within reach, with no pending work on another stream."""
    cdef int index
    cdef Memory* memory
    for index in range(used):
        memory = &memories[index]
        if memory.device == UNKNOWN_DEVICE and memory.source == BUFFER:
            place(memory, device)
        if memory.source == FOREIGN or (memory.device != device and memory.device != ANY_DEVICE):
            return False
        if memory.source == LIBRARY and memory.stream != stream:
            return False
        if memory.source == OWN_ARRAY and not is_settled_on(memory.value, stream, context_id, turns):
            return False
    return True


cdef inline uint64_t turns_with_arrays(Memory* memories, int used) noexcept:
    cdef uint64_t turns = 0
    cdef int index
    for index in range(used):
        if memories[index].source == OWN_ARRAY:
            turns += turns_of(memories[index].value)
    return turns
