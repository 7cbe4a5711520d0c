"""What the driver may assume about a copy, and copies that say so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from cuwire import core
from cuwire._ownership.devices import has_driver
from cuwire._ownership.ordering import ordered
from cuwire._ownership.streams import Queue, capture_of, synchronize
from cuwire.bindings import driver
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core._host import Host, location_of
from cuwire.core._options import as_options


class MemcpySrcAccessOrder(StrEnum):
    """When the source is read."""

    STREAM = "stream"
    DURING_API_CALL = "during_api_call"  # so it may be changed once the call returns
    ANY = "any"  # perhaps before the stream's earlier work, which must therefore not write to it


class MemcpyOverlapMode(StrEnum):
    """Whether a copy should prefer to run beside kernels."""

    DEFAULT = "default"
    PREFER_OVERLAP_WITH_COMPUTE = "prefer_overlap_with_compute"


@dataclass(frozen=True)
class CopyOptions:
    src_access_order: MemcpySrcAccessOrder | str = "stream"
    src_location_hint: core.Device | Host | None = None  # the hints are for managed memory
    dst_location_hint: core.Device | Host | None = None
    overlap_mode: MemcpyOverlapMode | str = "default"

    def __post_init__(self) -> None:
        for name, kind in (("src_access_order", MemcpySrcAccessOrder), ("overlap_mode", MemcpyOverlapMode)):
            if (value := getattr(self, name)) not in list(kind):
                raise ValueError(f"invalid {name}: {value!r} is not one of {', '.join(kind)}")
            object.__setattr__(self, name, kind(value))


def attributes_of(options: CopyOptions) -> driver.CUmemcpyAttributes:
    attributes = driver.CUmemcpyAttributes(
        srcAccessOrder=driver.CUmemcpySrcAccessOrder["CU_MEMCPY_SRC_ACCESS_ORDER_" + options.src_access_order.upper()],
        flags=driver.CUmemcpyFlags["CU_MEMCPY_FLAG_" + options.overlap_mode.upper()],
    )
    if options.src_location_hint is not None:
        attributes.srcLocHint = location_of(options.src_location_hint)
    if options.dst_location_hint is not None:
        attributes.dstLocHint = location_of(options.dst_location_hint)
    return attributes


def copy_with_options(
    queue: Queue,
    srcs: Sequence[core.Buffer],
    dsts: Sequence[core.Buffer],
    given: Sequence[CopyOptions | Mapping[str, Any]],
) -> None:
    """Where the driver has no batch, plain copies keep every promise but that of having read the source."""
    copies = [
        (src, dst, as_options(CopyOptions, each)) for src, dst, each in zip(srcs, dsts, given, strict=True) if src._size
    ]
    starts = [index for index, copy in enumerate(copies) if not index or copy[2] is not copies[index - 1][2]]
    attributes = [attributes_of(copies[index][2]) for index in starts]
    reads_now = any(copies[index][2].src_access_order is MemcpySrcAccessOrder.DURING_API_CALL for index in starts)
    is_captured = capture_of(queue)
    if is_captured and reads_now:
        raise TypeError("a copy that is captured into a graph runs later, so it can't read its source during_api_call")
    if is_captured or not has_batches(queue) or any(dst._is_peer_copy(src) for src, dst, _ in copies):
        for src, dst, _ in copies:
            dst._copy(src, queue)
        if reads_now:
            synchronize(queue)
    elif copies:
        targets, sources, sizes = zip(*[(dst._pointer, src._pointer, src._size) for src, dst, _ in copies], strict=True)
        with ordered(queue, *srcs, *dsts):
            cu.cuMemcpyBatchAsync(targets, sources, sizes, len(sizes), attributes, starts, len(starts), queue.handle)


def has_batches(queue: Queue) -> bool:
    return queue.handle != LEGACY_STREAM and has_driver(13000)
