"""Reads other libraries' arrays, for launches and for views: where they are, what they hold, and their streams."""

import math
import sys
from contextlib import suppress
from typing import Any, NamedTuple, SupportsInt

from cuwire._ownership.driver import initialize
from cuwire._ownership.ordering import last_use_of, wait_for_library
from cuwire._ownership.streams import Queue, bound, capture_of, foreign_queue, handle_of, torch_stream
from cuwire.bindings import driver
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.arrays import CuPyReader, ExchangeReader, Reader, Use, is_versioned, read_capsule
from cuwire.core._interop.elements import FLOAT8_E5M2, FOR_LAUNCH, dtype_of
from cuwire.core._interop.export import CPU, CUDA, CUDA_HOST, CUDA_MANAGED
from cuwire.core._memory.pointers import HOST_MEMORY
from cuwire.core._protocols import IsStreamType

StreamPointer = SupportsInt | IsStreamType | None
UNORDERED = -1
_MEMORY_TYPE, _IS_MANAGED, _DEVICE = 2, 8, 9  # of CUpointer_attribute


class Place(NamedTuple):
    kind: int  # DLPack's device type
    device: int


HOST = Place(CPU, -1)


class Interface(NamedTuple):
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes
    dtype: Any
    readonly: bool


def is_from(cls: type, module: str, name: str) -> bool:
    """A value can't be a library's unless that has been imported, so we never need to import it."""
    library = sys.modules.get(module)
    return library is not None and issubclass(cls, getattr(library, name, ()))


def is_view(cls: type) -> bool:
    return is_from(cls, "cuwire.core._interop.view_base", "ViewBase")


def native_reader(cls: type) -> Reader | None:
    """A way to read arrays of this type without running Python, if there is one."""
    if is_view(cls):  # it has the exchange API, but no current stream
        return None
    if is_from(cls, "cupy", "ndarray"):
        return CuPyReader(sys.modules["cupy"].cuda.get_current_stream, FOR_LAUNCH)
    try:
        return ExchangeReader(cls.__dlpack_c_exchange_api__, is_from(cls, "torch", "Tensor"))  # type: ignore[attr-defined]
    except (AttributeError, ValueError):
        return None


def capsule_of(array: Any, **request: int | None) -> object:
    if is_from(type(array), "torch", "Tensor"):
        if array.is_neg():
            raise BufferError("the tensor's negation is pending: call resolve_neg()")
        array = array.detach()
    if request.get("stream") == UNORDERED and is_from(type(array), "jax", "Array"):  # which takes -1 for a handle
        request["stream"] = None
    export = array.__dlpack__
    try:
        return export(**request, max_version=(1, 3))
    except TypeError:  # from before DLPack had versions
        return export(**request)


def is_secretly_read_only(array: Any, capsule: object) -> bool:
    """A capsule from before DLPack had versions has no flag for that."""
    if is_versioned(capsule):
        return False
    if is_from(type(array), "jax", "Array"):  # its interface says so too, but not for every dtype
        return True
    with suppress(Exception):
        return bool(array.__cuda_array_interface__["data"][1])
    return False


def read_interface(array: object, interface: dict[str, Any]) -> Interface:
    """CUDA's or NumPy's."""
    if interface.get("mask") is not None:
        raise BufferError("the array has a mask")
    try:
        shape, (pointer, readonly), dtype = interface["shape"], interface["data"], _dtype_in(interface, array)
    except (KeyError, TypeError, ValueError) as error:
        raise BufferError("an array interface needs a shape, a typestr, and data as (address, read-only)") from error
    if not pointer and math.prod(shape):
        raise BufferError("the array has elements but no memory")
    return Interface(int(pointer or 0), shape, interface.get("strides"), dtype, bool(readonly))


def _dtype_in(interface: dict[str, Any], array: object) -> Any:
    import numpy
    from numpy.lib.format import descr_to_dtype

    if interface["typestr"] in ("<f1", "|f1"):  # ml_dtypes has this for float8_e5m2 alone, and NumPy can't read it
        return dtype_of(FLOAT8_E5M2)
    dtype, own = numpy.dtype(interface["typestr"]), getattr(array, "dtype", None)
    if dtype.kind != "V":
        return dtype
    # A type string can't say bfloat16, or name a record's fields.
    if isinstance(own, numpy.dtype) and own.itemsize == dtype.itemsize:
        return own
    fields = interface.get("descr") or ()
    described = descr_to_dtype(list(fields)) if any(name for name, *_ in fields) else dtype
    return described if described.itemsize == dtype.itemsize else dtype


def describe(value: Any) -> Use | None:
    """As a kernel's argument, for an array that has no native reader. None if the value is not an array."""
    if is_from(type(value), "numpy", "generic"):  # a scalar is a value, though in NumPy 2.6 it offers DLPack
        return None
    if is_from(type(value), "numpy", "ndarray"):
        return _use_of(value, value.__array_interface__)
    if is_from(type(value), "torch", "Tensor"):  # from before the exchange API
        use = read_capsule(capsule_of(value, stream=UNORDERED if value.is_cuda else None))
        use.follow_pytorch()
        return use
    if hasattr(value, "__dlpack__"):
        try:  # with no stream named, the producer puts its pending work before the legacy stream's
            return read_capsule(capsule := capsule_of(value), is_secretly_read_only(value, capsule))
        except BufferError:  # DLPack has no records, for one
            if not hasattr(value, "__cuda_array_interface__"):
                raise
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _use_of(value, interface)


def _use_of(array: object, interface: dict[str, Any]) -> Use:
    pointer, shape, strides, dtype, readonly = read_interface(array, interface)
    contiguous, expected = True, dtype.itemsize
    if strides is not None and 0 not in shape:
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            contiguous &= length == 1 or stride == expected
            expected *= length
    return Use(array, pointer, FOR_LAUNCH[dtype], contiguous, readonly, int(interface.get("stream") or 0))


def place_of(pointer: int) -> Place:
    """Unlike pointer_facts(), it needs no context; and three single queries cost far less than one for all."""
    initialize()
    status, memory = driver.cuPointerGetAttribute(_MEMORY_TYPE, pointer)
    if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise BufferError(f"the CUDA array interface gives the address {pointer:#x}, which no device knows")
    kind = CUDA_HOST if memory == HOST_MEMORY else CUDA
    is_managed = cu.cuPointerGetAttribute(_IS_MANAGED, pointer)
    return Place(CUDA_MANAGED if is_managed else kind, cu.cuPointerGetAttribute(_DEVICE, pointer))


def stream_number(stream_ptr: StreamPointer) -> int:
    if stream_ptr is None:
        raise BufferError("an array on a device needs stream_ptr: the stream that will use it, or -1 to order nothing")
    number = stream_ptr.__int__() if hasattr(stream_ptr, "__int__") else handle_of(stream_ptr)
    if number < UNORDERED:
        raise ValueError(f"stream_ptr must be a stream's handle or -1, got {number}")
    return number or LEGACY_STREAM


def follow(producer: int, consumer: int, device: int) -> None:
    """Puts the consumer's next work after the producer's."""
    if consumer not in (UNORDERED, producer):
        wait_for_library(bound(foreign_queue(consumer), device), bound(foreign_queue(producer), device))


def hand_back(array: Any, queue: Queue) -> None:
    """Puts the later work of an array's own library after the work on `queue`, which it has been viewed for."""
    if last_use_of(array) is not None or capture_of(queue):
        return
    stream: int | None
    if is_from(type(array), "torch", "Tensor"):
        stream = torch_stream(array.device.index if array.is_cuda else queue.device)
    else:
        stream = getattr(array, "__cuda_array_interface__", {}).get("stream")
    if stream:
        follow(queue.handle, stream, queue.device)
