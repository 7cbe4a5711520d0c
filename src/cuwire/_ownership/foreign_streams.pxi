# Part of streams.pyx: other libraries' streams, and which ones PyTorch and CuPy have current.

import sys

from cuwire.bindings import driver

cdef dict modules = sys.modules  # a library that has not been imported has no current stream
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
    cdef Word context = 0
    cdef int status
    if handle <= PER_THREAD_STREAM:
        return default_queue(handle)
    need_driver()
    with nogil:
        status = cu.cuStreamGetCtx(handle, &context)
    check(status, "cuStreamGetCtx")
    return new_queue(handle, ref_at(context), owner)


cdef inline object imported(str name):
    with cython.critical_section(modules):  # Cython's get() borrows its result
        return modules.get(name)


cpdef Word torch_stream(int device) except? 1:
    """The handle of PyTorch's current stream, or 0 if it has none. Asking must not start its CUDA."""
    cuda = imported("torch.cuda")
    if cuda is None or not getattr(cuda, "_initialized", False):
        return 0
    try:
        return imported("torch._C")._cuda_getCurrentRawStream(device) or LEGACY_STREAM
    except RuntimeError:  # it doesn't see the device, as when that is simulated
        return 0


cdef object cupy_current(int device):
    cuda = imported("cupy.cuda")
    try:
        return None if cuda is None else cuda.get_current_stream(device)
    except (AttributeError, IndexError, RuntimeError):  # it is still being imported, or doesn't see the device
        return None


cdef Word cupy_stream(int device) except? 1:
    stream = cupy_current(device)
    return 0 if stream is None else stream.ptr or LEGACY_STREAM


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
    if cupy_stream(device) == handle:
        queue.owner = cupy_current(device)
        is_permanent = type(queue.owner).__name__ != "ExternalStream"
    if torch_stream(device) == handle:  # its own are never destroyed. An external one has its handle for an ID
        is_permanent |= imported("torch.cuda").current_stream(device).stream_id != handle
    queue.is_durable = queue.is_abandoned = is_permanent
    return queue
