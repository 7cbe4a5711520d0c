"""The consumer's side of DLPack and of the array interfaces."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple, SupportsInt

import numpy as np

from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.core import _elements, _queues
from cuwire.core._checking.foreign import dtype_in, is_from
from cuwire.core._export import CPU, CUDA, CUDA_HOST, CUDA_MANAGED
from cuwire.core._pointers import pointer_facts
from cuwire.core._stream import handle_of
from cuwire.core._views.layout import StridedLayout
from cuwire.core.typing import IsStreamType

StreamPointer = SupportsInt | IsStreamType | None
UNORDERED = -1


class Place(NamedTuple):
    kind: int  # DLPack's device type
    device: int


HOST = Place(CPU, -1)


def stream_number(stream_ptr: StreamPointer) -> int:
    if stream_ptr is None:
        raise BufferError("an array on a device needs stream_ptr: the stream that will use it, or -1 to order nothing")
    if isinstance(stream_ptr, float | str):
        raise TypeError(f"stream_ptr must be a stream or its handle, got {type(stream_ptr).__name__}")
    number = int(stream_ptr) if isinstance(stream_ptr, SupportsInt) else handle_of(stream_ptr)
    if number < UNORDERED:
        raise ValueError(f"stream_ptr must be a stream's handle or -1, got {number}")
    return number or LEGACY_STREAM


def follow(producer: int, consumer: int, device: int) -> None:
    """Puts the consumer's next work after the producer's. A capture can't wait for a stream outside it."""
    if consumer not in (UNORDERED, producer):
        first, second = (_queues.bound(_queues.foreign_queue(each), device) for each in (producer, consumer))
        if _queues.capture_of(second) in (0, _queues.capture_of(first)):
            _queues.wait(second, _queues.mark(first))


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
    if missing := {"shape", "typestr", "data"}.difference(interface):
        raise BufferError(f"the array interface lacks {', '.join(sorted(missing))}")
    if not isinstance(interface["data"], tuple | list):
        raise BufferError("the array interface must give its data as (address, read-only)")
    dtype, (pointer, readonly) = dtype_in(obj, interface), interface["data"]
    layout = StridedLayout(interface["shape"], interface.get("strides"), dtype.itemsize, divide_strides=True)
    if not pointer and layout.volume:
        raise BufferError("the array has elements but no memory")
    return int(pointer or 0), layout, dtype, bool(readonly)


def place_of(pointer: int) -> Place:
    facts = pointer_facts(pointer)
    if not facts.is_known:
        raise BufferError(f"the CUDA array interface gives the address {pointer:#x}, which no device knows")
    return Place(CUDA_MANAGED if facts.is_managed else CUDA_HOST if facts.is_host_accessible else CUDA, facts.device)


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
