"""The consumer's side of DLPack and of the array interfaces."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any, NamedTuple, SupportsInt

import numpy as np

from cuwire._native.resources import ArrayBase, Queue
from cuwire.bindings import driver
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _elements, _lookup, _queues
from cuwire.core._checking.foreign import dtype_in, is_from
from cuwire.core._export import CPU, CUDA, CUDA_HOST, CUDA_MANAGED
from cuwire.core._pointers import HOST_MEMORY
from cuwire.core._stream import handle_of
from cuwire.core._views.layout import StridedLayout
from cuwire.core.typing import IsStreamType

StreamPointer = SupportsInt | IsStreamType | None
UNORDERED = -1
_MEMORY_TYPE, _IS_MANAGED, _DEVICE = [
    driver.CUpointer_attribute["CU_POINTER_ATTRIBUTE_" + name]
    for name in ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL")
]


class Place(NamedTuple):
    kind: int  # DLPack's device type
    device: int


HOST = Place(CPU, -1)


def stream_number(stream_ptr: StreamPointer) -> int:
    if stream_ptr is None:
        raise BufferError("an array on a device needs stream_ptr: the stream that will use it, or -1 to order nothing")
    if isinstance(stream_ptr, float):
        raise TypeError(f"stream_ptr must be a stream or its handle, got {type(stream_ptr).__name__}")
    number = stream_ptr.__int__() if hasattr(stream_ptr, "__int__") else handle_of(stream_ptr)
    if number < UNORDERED:
        raise ValueError(f"stream_ptr must be a stream's handle or -1, got {number}")
    return number or LEGACY_STREAM


def follow(producer: int, consumer: int, device: int) -> None:
    """Puts the consumer's next work after the producer's. A capture can't wait for a stream outside it."""
    if consumer not in (UNORDERED, producer):
        first, second = (_queues.bound(_queues.foreign_queue(each), device) for each in (producer, consumer))
        if _queues.capture_of(second) in (0, _queues.capture_of(first)):
            _queues.wait(second, _queues.mark(first))


def hand_back(obj: Any, queue: Queue | None) -> None:
    """Puts the later work of an array's own library after the work on `queue`. A view is its user's to order."""
    if queue is None:
        return
    if isinstance(obj, ArrayBase):
        _queues.note_use([obj._buffer], queue)
    elif not _queues.capture_of(queue):
        if is_from(type(obj), "torch", "Tensor"):
            stream = obj.is_cuda and (sys.modules["torch"].cuda.current_stream(obj.device).cuda_stream or LEGACY_STREAM)
        else:
            stream = getattr(obj, "__cuda_array_interface__", {}).get("stream")
        if stream:
            follow(queue.handle, stream, queue.device)


def capsule_of(obj: Any, stream_ptr: StreamPointer) -> object:
    kind = obj.__dlpack_device__()[0]
    if kind not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise BufferError(f"the array is on DLPack device type {kind}, which is not CUDA or the CPU")
    is_tensor = is_from(type(obj), "torch", "Tensor")
    # These two refuse a stream even for page-locked memory.
    has_no_streams = kind == CPU or isinstance(obj, np.ndarray) or (is_tensor and kind != CUDA)
    stream = None if has_no_streams or (stream_ptr is None and kind != CUDA) else stream_number(stream_ptr)
    export = (obj.detach() if is_tensor else obj).__dlpack__
    try:
        return export(stream=stream, max_version=(1, 3))
    except TypeError:  # from before DLPack had versions
        return export(stream=stream)


def read_interface(obj: object, interface: dict[str, Any]) -> tuple[int, StridedLayout, np.dtype[Any], bool]:
    """The address, the layout, the dtype and whether it is read-only."""
    if interface.get("version", 0) < 3:
        raise BufferError(f"an array interface must be of version 3 or later, got {interface.get('version')}")
    if interface.get("mask") is not None:
        raise BufferError("an array with a mask can't be viewed")
    try:
        dtype, shape, (pointer, readonly) = dtype_in(obj, interface), interface["shape"], interface["data"]
    except (KeyError, TypeError, ValueError) as error:
        raise BufferError("an array interface needs a shape, a typestr, and data as (address, read-only)") from error
    layout = StridedLayout(shape, interface.get("strides"), dtype.itemsize, True)
    if not pointer and layout.volume:
        raise BufferError("the array has elements but no memory")
    return int(pointer or 0), layout, dtype, bool(readonly)


def place_of(pointer: int) -> tuple[int, int]:
    """Unlike pointer_facts(), it needs no context; and three single queries cost far less than one for all."""
    _lookup.initialize()
    status, memory = driver.cuPointerGetAttribute(_MEMORY_TYPE, pointer)
    if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise BufferError(f"the CUDA array interface gives the address {pointer:#x}, which no device knows")
    kind = (
        CUDA_MANAGED if cu.cuPointerGetAttribute(_IS_MANAGED, pointer) else CUDA_HOST if memory == HOST_MEMORY else CUDA
    )
    return kind, cu.cuPointerGetAttribute(_DEVICE, pointer)


@cache
def dtype_of(element: int) -> np.dtype[Any]:
    name = _elements.name_of(element)
    if element in _elements.NAMES and name != "bool":
        try:
            import ml_dtypes  # type: ignore[import-not-found, unused-ignore]
        except ImportError:
            raise NotImplementedError(f"NumPy has no {name}: install ml_dtypes") from None
        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    if name not in np.sctypeDict:
        raise NotImplementedError(f"NumPy has no dtype for the view's elements, which are {name}")
    return np.dtype(name)
