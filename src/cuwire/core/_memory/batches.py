"""Copies, prefetches and discards of many buffers in one call.

The driver's batches need CUDA 13, and refuse the legacy default stream and capture.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import entered
from cuwire._ownership.devices import require_driver
from cuwire._ownership.ordering import ordered
from cuwire._ownership.streams import Queue, bound, capture_of, default_queue, mark, wait
from cuwire.bindings import driver
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._device import Device
from cuwire.core._host import Host, location_of
from cuwire.core._memory.buffer import Buffer
from cuwire.core._memory.copy_options import CopyOptions, copy_with_options, has_batches
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core.typing import IsStreamType

Item = TypeVar("Item")
Options = CopyOptions | Mapping[str, Any]
Locations = Device | Host | Sequence[Device | Host]


def copy_batch(
    stream: IsStreamType,
    srcs: Sequence[Buffer],
    dsts: Sequence[Buffer],
    *,
    options: Options | Sequence[Options] | None = None,
) -> None:
    """Copies each source to its destination, in no order: none may write what another uses."""
    _check_buffers("copy_batch", srcs)
    _check_buffers("copy_batch", dsts)
    if len(srcs) != len(dsts):
        raise ValueError(f"copy_batch: there are {len(srcs)} srcs and {len(dsts)} dsts")
    for index, (src, dst) in enumerate(zip(srcs, dsts, strict=True)):
        if src._size != dst._size:
            raise ValueError(f"copy_batch: size mismatch at index {index}: src has {src.size} bytes, dst {dst.size}")
    chosen: Sequence[Any] = _for_each("copy_batch", "options", CopyOptions() if options is None else options, len(srcs))
    if None in chosen:
        raise TypeError("copy_batch: each of the options must be a CopyOptions, got None")
    with ExitStack() as holds:
        for buffer in (*srcs, *dsts):
            holds.enter_context(Hold(buffer))
        copy_with_options(dsts[0]._bound(stream), srcs, dsts, chosen)


def prefetch_batch(stream: IsStreamType, buffers: Sequence[Buffer], locations: Locations) -> None:
    """Moves managed memory to one location, or each buffer to its own."""
    prefetch("prefetch_batch", stream, buffers, locations)


def discard_batch(stream: IsStreamType, buffers: Sequence[Buffer]) -> None:
    """Gives up the contents of managed memory, so that they are never moved. They are undefined until written."""
    discard("discard_batch", stream, buffers)


def discard_prefetch_batch(stream: IsStreamType, buffers: Sequence[Buffer], locations: Locations) -> None:
    """Like discard_batch(), and readies the memory at the locations."""
    discard_prefetch("discard_prefetch_batch", stream, buffers, locations)


def prefetch(call: str, stream: IsStreamType, buffers: Sequence[Buffer], locations: Locations) -> None:
    places = _places(call, buffers, locations)
    queue = _managed_queue(call, stream, buffers)
    if len(places) > 1 and has_batches(queue):
        _move(cu.cuMemPrefetchBatchAsync, queue, buffers, places)
        return
    with ordered(queue, *buffers):
        for buffer, place in zip(_filled(buffers), places, strict=True):
            cu.cuMemPrefetchAsync(buffer._pointer, buffer._size, place, 0, queue.handle)


def discard(call: str, stream: IsStreamType, buffers: Sequence[Buffer]) -> None:
    _check_buffers(call, buffers)
    queue = _discarding_queue(call, stream, buffers)
    if filled := _filled(buffers):
        with ordered(queue, *buffers):
            cu.cuMemDiscardBatchAsync(*_ranges(filled), 0, queue.handle)


def discard_prefetch(call: str, stream: IsStreamType, buffers: Sequence[Buffer], locations: Locations) -> None:
    places = _places(call, buffers, locations)
    _move(cu.cuMemDiscardAndPrefetchBatchAsync, _discarding_queue(call, stream, buffers), buffers, places)


def _move(batch: Callable[..., None], queue: Queue, buffers: Sequence[Buffer], places: list[Any]) -> None:
    if places:
        with ordered(queue, *buffers):
            batch(*_ranges(_filled(buffers)), places, list(range(len(places))), len(places), 0, queue.handle)


def _check_buffers(call: str, buffers: Sequence[Buffer]) -> None:
    if not isinstance(buffers, Sequence):
        raise TypeError(f"{call}: expected a sequence of Buffers, got {type(buffers).__name__}")
    if not buffers:
        raise ValueError(f"{call}: the sequence of buffers is empty")
    for buffer in buffers:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"{call}: expected a Buffer, got {type(buffer).__name__}")
        buffer._check_open()


def _for_each(call: str, name: str, given: Item | Sequence[Item], count: int) -> Sequence[Item]:
    if not isinstance(given, Sequence):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{call}: the length of {name} is {len(given)}, and there are {count} buffers")
    return given


def _filled(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The driver refuses empty ones."""
    return [buffer for buffer in buffers if buffer._size]


def _ranges(buffers: list[Buffer]) -> tuple[list[int], list[int], int]:
    return [buffer._pointer for buffer in buffers], [buffer._size for buffer in buffers], len(buffers)


def _places(call: str, buffers: Sequence[Buffer], locations: Locations) -> list[driver.CUmemLocation]:
    """One for each buffer that is not empty."""
    _check_buffers(call, buffers)
    places = map(location_of, _for_each(call, "locations", locations, len(buffers)))
    return [place for buffer, place in zip(buffers, places, strict=True) if buffer._size]


def _managed_queue(call: str, stream: IsStreamType, buffers: Sequence[Buffer]) -> Queue:
    if not all(buffer.is_managed or pointer_facts(buffer._pointer).is_managed for buffer in _filled(buffers)):
        raise ValueError(f"{call} requires managed memory, such as a ManagedMemoryResource's")
    queue = buffers[0]._bound(stream)
    if capture_of(queue):  # the driver would spoil the capture
        status = driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
        raise CUDAError(f"{call} can't be captured into a graph ({status.name})", status)
    return queue


def _discarding_queue(call: str, stream: IsStreamType, buffers: Sequence[Buffer]) -> Queue:
    require_driver(13000, call)
    queue = _managed_queue(call, stream, buffers)
    if queue.handle != LEGACY_STREAM:
        return queue
    # The per-thread stream can stand in for it: the legacy stream's later work waits for that by itself.
    with entered(queue.context):
        stand_in = bound(default_queue(PER_THREAD_STREAM))
    wait(stand_in, mark(queue))
    return stand_in
