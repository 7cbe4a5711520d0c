"""What the driver may assume about a copy."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from cuwire.bindings import driver
from cuwire.core._device import Device
from cuwire.core._host import Host, location_of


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
    src_location_hint: Device | Host | None = None  # the hints are for managed memory
    dst_location_hint: Device | Host | None = None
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
