# Part of streams.pyx: other libraries' streams, and which ones PyTorch and CuPy have current.

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid

from cuwire._engine.dlpack cimport DL_CUDA, ExchangeAPI, exchange_api

import sys

from cuwire.bindings import driver
from cuwire.bindings._symbols import SIMULATION

cdef dict OLDER_HANDLES = {"torch.cuda.streams": "cuda_stream", "cupy.cuda.stream": "ptr"}


def handle_of(stream):
    """Follows the __cuda_stream__ protocol, whose first form was an attribute."""
    if stream is None:
        raise TypeError("a stream is required; for the default stream, pass Device().default_stream")
    protocol, cls = getattr(stream, "__cuda_stream__", None), type(stream)
    if protocol is None and cls.__module__ in OLDER_HANDLES and cls.__name__.endswith("Stream"):
        return getattr(stream, OLDER_HANDLES[cls.__module__])  # from before those two had the protocol
    if protocol is None:
        hint = "; wrap a raw handle with Stream.from_handle()" if isinstance(stream, int) else ""
        raise TypeError(f"expected a stream (an object with __cuda_stream__), got {cls.__name__}{hint}")
    answer = protocol() if callable(protocol) else protocol
    if not isinstance(answer, (tuple, list)) or len(answer) != 2 or answer[0] != 0:
        raise RuntimeError(f"{cls.__name__}.__cuda_stream__ must give (0, handle), got {answer!r}")
    return int(driver.CUstream(answer[1]))


cpdef Queue foreign_queue(Word handle, object owner=None):
    """A stream that we did not make. The driver says where it is."""
    cdef Word context = 0, green = 0
    cdef int status
    if handle <= PER_THREAD_STREAM:
        return default_queue(handle)
    need_driver()
    with nogil:
        if cu.cuStreamGetCtx_v2 == NULL:
            status = cu.cuStreamGetCtx(handle, &context)
        else:  # from CUDA 12.5 to 12.9, the other one refuses a green context's stream
            status = cu.cuStreamGetCtx_v2(handle, &context, &green)
        if green and not status:
            status = cu.cuCtxFromGreenCtx(&context, green)
    check(status, "cuStreamGetCtx")
    return new_queue(handle, ref_at(context), owner)


# A launch with no stream asks both libraries, so what it needs of them is looked up only when modules come or go.
cdef dict modules = sys.modules
cdef Py_ssize_t module_count = 0
cdef object torch_cuda = None, cupy_current = None, cupy_default = None
cdef ExchangeAPI* torch_api = NULL  # once PyTorch has started its CUDA, which asking must not do
# CuPy exports get_current_stream to other Cython code. Its optional arguments are their count, and the device.
cdef object (*cupy_current_in_c)(int, int*)
cdef const char* CUPY_SIGNATURE = (
    b"PyObject *(int __pyx_skip_dispatch, "
    b"struct __pyx_opt_args_4cupy_4cuda_6stream_get_current_stream *__pyx_optional_args)"
)


cpdef int find_libraries(bint even_if_simulated=False) except -1:
    """Neither library sees a simulated device, and would fail if asked."""
    global module_count, torch_cuda, torch_api, cupy_current, cupy_current_in_c, cupy_default
    count, visible = len(modules), {} if SIMULATION.devices and not even_if_simulated else modules
    cupy, torch_cuda, torch_api = visible.get("cupy.cuda"), visible.get("torch.cuda"), NULL
    cupy_current = getattr(cupy, "get_current_stream", None)
    cupy_default = getattr(getattr(cupy, "Stream", None), "null", None)
    capsule = getattr(getattr(cupy, "stream", None), "__pyx_capi__", {}).get("get_current_stream")
    is_known = PyCapsule_IsValid(capsule, CUPY_SIGNATURE)
    cupy_current_in_c = <object (*)(int, int*)>(PyCapsule_GetPointer(capsule, CUPY_SIGNATURE) if is_known else NULL)
    module_count = count
    return 0


cpdef Word torch_stream(int device) except? 1:
    """The handle of PyTorch's current stream, or 0 if it has none."""
    global torch_api
    cdef void* stream = NULL
    if dict_size(<PyObject*>modules) != module_count:
        find_libraries()
    cdef ExchangeAPI* api = torch_api
    if api == NULL and (torch_cuda is None or not getattr(torch_cuda, "_initialized", False)):
        return 0
    if api == NULL and hasattr(tensor := getattr(modules.get("torch"), "Tensor", None), "__dlpack_c_exchange_api__"):
        api = torch_api = exchange_api(tensor.__dlpack_c_exchange_api__)
    if api == NULL:
        return torch_cuda.current_stream(device).cuda_stream or LEGACY_STREAM
    api.current_stream(DL_CUDA, device, &stream)
    return <uintptr_t>stream or LEGACY_STREAM


cdef Word cupy_stream(int device) except? 1:
    global cupy_current
    if dict_size(<PyObject*>modules) != module_count:
        find_libraries()
    if cupy_current is None:
        return 0
    try:
        stream = cupy_current_in_c(1, [1, device]) if cupy_current_in_c else cupy_current(device)
    except RuntimeError:  # its runtime can't start, as on a driver that is too old for it, and so it has no work
        cupy_current = None
        return 0
    return LEGACY_STREAM if stream is cupy_default else stream.ptr or LEGACY_STREAM


cdef Word capturing_library_stream(int device) except? 1:
    """The current stream of PyTorch or CuPy, if that is being captured; else 0."""
    cdef Word stream = torch_stream(device)
    if stream > LEGACY_STREAM and capture_of(bound_to(foreign_queue(stream), device)):
        return stream
    stream = cupy_stream(device)
    return stream if stream > LEGACY_STREAM and capture_of(bound_to(foreign_queue(stream), device)) else 0


def capturing_library_queue(int device):
    """Where work that was given no stream must go, so as to join another library's capture. None if there is none."""
    cdef Word stream = capturing_library_stream(device)
    return bound_to(foreign_queue(stream), device) if stream else None


cpdef Queue named_queue(Word handle, int device, bint is_permanent=False):
    """A stream that is known only by its handle, made durable if we can be sure that it will stay."""
    if handle <= PER_THREAD_STREAM:  # the legacy stream waits for every thread's own, and those for it
        return legacy_queue(context_for(device))
    with cython.critical_section(own_queues):
        weak = own_queues.get(handle)
    if weak is not None and (own := weak()) is not None and not own.is_lost:
        return own
    queue = foreign_queue(handle)
    if torch_stream(device) == handle:  # its own are never destroyed. An external one has its handle for an ID
        is_permanent |= torch_cuda.current_stream(device).stream_id != handle
    if cupy_stream(device) == handle:
        queue.owner = cupy_current(device)
        is_permanent |= type(queue.owner).__name__ != "ExternalStream"
    queue.is_durable = queue.is_abandoned = is_permanent
    return queue
