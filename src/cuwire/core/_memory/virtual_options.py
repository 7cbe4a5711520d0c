"""The options of virtual memory, and what they mean to the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import SupportsIndex

from cuwire._engine.values import truncated
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.locations import (
    NO_ACCESS,
    ON_DEVICE,
    ON_HOST,
    ON_NUMA_NODE,
    PINNED,
    POSIX_FILE_DESCRIPTOR,
    READ_ONLY,
    READ_WRITE,
    access_for,
    on_device,
)
from cuwire.core._upward import device_object
from cuwire.core.typing import (
    VirtualMemoryAccessType,
    VirtualMemoryAllocationType,
    VirtualMemoryGranularityType,
    VirtualMemoryHandleType,
    VirtualMemoryLocationType,
)

FABRIC = 8
HANDLE_TYPES = {None: 0, "posix_fd": POSIX_FILE_DESCRIPTOR, "win32_kmt": 4, "fabric": FABRIC}
MEANINGS: dict[str, dict[str | None, int]] = {
    "allocation_type": {"pinned": PINNED},
    "location_type": {"device": ON_DEVICE, "host": ON_HOST, "host_numa": ON_NUMA_NODE},
    "handle_type": HANDLE_TYPES,
    "granularity": {"minimum": 0, "recommended": 1},
    "self_access": {None: NO_ACCESS, "r": READ_ONLY, "rw": READ_WRITE},
    "peer_access": {None: NO_ACCESS, "r": READ_ONLY, "rw": READ_WRITE},
}


@dataclass
class VirtualMemoryResourceOptions:
    allocation_type: VirtualMemoryAllocationType | str = VirtualMemoryAllocationType.PINNED
    location_type: VirtualMemoryLocationType | str = VirtualMemoryLocationType.DEVICE
    handle_type: VirtualMemoryHandleType | str | None = VirtualMemoryHandleType.POSIX_FD  # None can't be shared
    granularity: VirtualMemoryGranularityType | str = VirtualMemoryGranularityType.RECOMMENDED
    gpu_direct_rdma: bool = False
    addr_hint: int | None = 0
    addr_align: int | None = None
    peers: Iterable[SupportsIndex] = ()
    self_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE  # that of the location
    peer_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE
    numa_id: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.peers, Iterator):  # every allocation reads them
            self.peers = tuple(self.peers)


def _meaning(options: VirtualMemoryResourceOptions, name: str) -> int:
    value, meanings = getattr(options, name), MEANINGS[name]
    if value not in list(meanings):
        raise ValueError(f"Unsupported {name}: {value!r}. The driver takes {', '.join(map(repr, meanings))}")
    return meanings[value]


def _location(options: VirtualMemoryResourceOptions, device: int) -> driver.CUmemLocation:
    kind, node = _meaning(options, "location_type"), options.numa_id
    if kind != ON_NUMA_NODE and node is not None:
        raise ValueError(f"numa_id needs location_type='host_numa', got '{options.location_type}'")
    if kind == ON_NUMA_NODE and (node is None or node < 0):
        raise ValueError(f"location_type='host_numa' requires a numa_id of at least 0, got {node}")
    if kind == ON_HOST and options.handle_type is not None:
        raise ValueError("memory with location_type='host' can't be exported: pass handle_type=None")
    return on_device(device) if kind == ON_DEVICE else driver.CUmemLocation(type=kind, id=node or 0)


class Plan:
    """Options that have been checked, in the driver's terms."""

    def __init__(self, options: VirtualMemoryResourceOptions, device: int) -> None:
        location, self.handle_type = _location(options, device), _meaning(options, "handle_type")
        self.place = int(location.type), location.id
        self.properties = driver.CUmemAllocationProp(
            type=_meaning(options, "allocation_type"), requestedHandleTypes=self.handle_type, location=location
        )
        self.properties.allocFlags.gpuDirectRDMACapable = bool(options.gpu_direct_rdma)
        own, peer = _meaning(options, "self_access"), _meaning(options, "peer_access")
        peers = {each for each in map(int, options.peers) if (ON_DEVICE, each) != self.place}
        self.access = [driver.CUmemAccessDesc(location=location, flags=own)] if own else []
        self.access += [access_for(each, peer) for each in peers if peer]
        self._check_support(options, device)
        self.granule = cu.cuMemGetAllocationGranularity(self.properties, _meaning(options, "granularity"))
        self.hint = truncated("addr_hint", options.addr_hint or 0)
        self.alignment = truncated("addr_align", options.addr_align or 0) or self.granule

    def _check_support(self, options: VirtualMemoryResourceOptions, device: int) -> None:
        properties = device_object(device).properties
        if not properties.virtual_memory_management_supported:
            raise RuntimeError(f"device {device} does not support virtual memory management")
        if options.gpu_direct_rdma and not properties.gpu_direct_rdma_supported:
            raise RuntimeError(f"GPU Direct RDMA is not supported on device {device}")
        if self.handle_type == FABRIC and not properties.handle_type_fabric_supported:
            raise RuntimeError(f"fabric handles are not supported on device {device}: they need an NVLink fabric")

    def rounded(self, size: int) -> int:
        return size + -size % self.granule
