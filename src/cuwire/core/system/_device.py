"""A GPU or a MIG instance, as NVML sees it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

from cuwire import core
from cuwire.bindings import nvml
from cuwire.bindings.checked import CUDAError
from cuwire.core._upward import device_class
from cuwire.core.system import _codes
from cuwire.core.system._clocks import ClockInfo
from cuwire.core.system._device_events import DeviceEvents
from cuwire.core.system._driver import get_num_devices
from cuwire.core.system._errors import explained
from cuwire.core.system._fans import CoolerInfo, FanInfo, read_cooler
from cuwire.core.system._fields import FieldRequest, FieldValues, clear_fields, read_fields
from cuwire.core.system._inforom import InforomInfo
from cuwire.core.system._memory import BAR1MemoryInfo, MemoryInfo, RepairStatus
from cuwire.core.system._mig import MigInfo
from cuwire.core.system._nvlink import NvlinkInfo
from cuwire.core.system._part import checked_index
from cuwire.core.system._pci import PciInfo
from cuwire.core.system._performance import GpuDynamicPstatesInfo, Utilization, read_dynamic_pstates
from cuwire.core.system._processes import ProcessInfo, read_processes
from cuwire.core.system._startup import initialize
from cuwire.core.system._temperature import Temperature
from cuwire.core.system.typing import (
    AddressingMode,
    AffinityScope,
    ClocksEventReasons,
    ClockType,
    DeviceArch,
    EventType,
    FieldId,
    GpuTopologyLevel,
)

ARCHITECTURES = {int(arch): arch for arch in DeviceArch}
UUID_PREFIXES = ("GPU-", "MIG-")


@dataclass(frozen=True, slots=True)
class DeviceAttributes:
    """A MIG instance's share of its GPU."""

    multiprocessor_count: int
    shared_copy_engine_count: int
    shared_decoder_count: int
    shared_encoder_count: int
    shared_jpeg_count: int
    shared_ofa_count: int
    gpu_instance_slice_count: int
    compute_instance_slice_count: int
    memory_size_mb: int


def _text(name: str, value: str | bytes) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError(f"{name} must be a str or bytes, got {type(value).__name__}")
    return value.decode() if isinstance(value, bytes) else value


def _find_by_uuid(uuid: str) -> int:
    # CUDA's UUIDs have no prefix, and so don't say whether they are a GPU's or an instance's.
    for spelling in [uuid] if uuid[3:4] == "-" else [prefix + uuid for prefix in UUID_PREFIXES]:
        with suppress(nvml.NotFoundError):
            return nvml.device_get_handle_by_uuid(spelling)
    raise explained(nvml.Return.ERROR_NOT_FOUND, f"NVML lists no GPU or MIG instance with the UUID {uuid}")


class Device:
    """A GPU or a MIG instance, found by NVML's index, by UUID (with or without its prefix) or by PCI address.

    NVML ignores CUDA_VISIBLE_DEVICES and has its own order, so `index` is not a core.Device's number. Every property
    asks NVML anew, and raises NotSupportedError if the device has no answer.
    """

    __slots__ = ("__weakref__", "_raw_handle")

    def __init__(
        self, *, index: int | None = None, uuid: str | bytes | None = None, pci_bus_id: str | bytes | None = None
    ) -> None:
        if (given := sum(each is not None for each in (index, uuid, pci_bus_id))) != 1:
            raise ValueError(f"Device() takes exactly one of index, uuid and pci_bus_id, got {given}")
        initialize()
        if index is not None:
            self._raw_handle = nvml.device_get_handle_by_index_v2(index)
        elif uuid is not None:
            self._raw_handle = _find_by_uuid(_text("uuid", uuid))
        elif pci_bus_id is not None:
            self._raw_handle = nvml.device_get_handle_by_pci_bus_id_v2(_text("pci_bus_id", pci_bus_id))

    @classmethod
    def _wrap(cls, handle: int) -> Self:
        self = cls.__new__(cls)
        self._raw_handle = int(handle)
        return self

    @property
    def _handle(self) -> int:
        initialize()  # the device may have been inherited through a fork
        return self._raw_handle

    @classmethod
    def get_device_count(cls) -> int:
        """How many devices NVML sees, whatever CUDA_VISIBLE_DEVICES says."""
        return get_num_devices()

    @classmethod
    def get_all_devices(cls) -> Iterator[Self]:
        """Every GPU, in NVML's order. Their MIG instances are in `mig.get_all_devices()`."""
        return (cls(index=index) for index in range(get_num_devices()))

    @classmethod
    def get_all_devices_with_cpu_affinity(cls, cpu_index: int) -> Iterator[Self]:
        """The GPUs that are nearest to a CPU."""
        initialize()
        return map(cls._wrap, nvml.system_get_topology_gpu_set(cpu_index))

    def to_cuda_device(self) -> core.Device:
        """The core.Device with the same UUID. Raises RuntimeError if CUDA doesn't see this device."""
        uuid = self.uuid_without_prefix
        try:
            visible = device_class().get_all_devices()
        except CUDAError as error:
            if error.status is None or error.status.name != "CUDA_ERROR_NO_DEVICE":
                raise
            visible = ()
        for device in visible:
            if device.uuid == uuid:
                return device
        raise RuntimeError(
            f"No corresponding CUDA device for {self.name} ({self.uuid}) among the {len(visible)} that CUDA sees. "
            "CUDA_VISIBLE_DEVICES may hide it; and where MIG is on, CUDA sees an instance and not the whole GPU."
        )

    def __eq__(self, other: object) -> bool:
        return self._raw_handle == other._raw_handle if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._raw_handle)

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        return partial(type(self), uuid=self.uuid), ()  # a handle means nothing to another process

    def __repr__(self) -> str:
        try:
            return f"<system.Device {self.uuid} ({self.name})>"
        except nvml.NvmlError as error:  # logging the loss of a GPU must not fail
            return f"<system.Device ({type(error).__name__})>"

    # Identity

    @property
    def index(self) -> int:
        """NVML's number for it, which need not be CUDA's."""
        return nvml.device_get_index(self._handle)

    @property
    def uuid(self) -> str:
        """With its prefix, "GPU-" or "MIG-"."""
        return nvml.device_get_uuid(self._handle)

    @property
    def uuid_without_prefix(self) -> str:
        """As core.Device.uuid gives it."""
        return re.sub("^[A-Z]{3}-", "", self.uuid)

    @property
    def name(self) -> str:
        return nvml.device_get_name(self._handle)

    @property
    def brand(self) -> str:
        return _codes.BRANDS.get(nvml.device_get_brand(self._handle), "Unknown")

    @property
    def arch(self) -> DeviceArch:
        return ARCHITECTURES.get(nvml.device_get_architecture(self._handle), DeviceArch.UNKNOWN)

    @property
    def cuda_compute_capability(self) -> tuple[int, int]:
        return nvml.device_get_cuda_compute_capability(self._handle)

    @property
    def serial(self) -> str:
        return nvml.device_get_serial(self._handle)

    @property
    def module_id(self) -> int:
        """Its position on a baseboard that holds several GPUs."""
        return nvml.device_get_module_id(self._handle)

    @property
    def minor_number(self) -> int:
        """The N of /dev/nvidiaN."""
        return nvml.device_get_minor_number(self._handle)

    @property
    def inforom(self) -> InforomInfo:
        return InforomInfo(self)

    # Modes

    @property
    def is_persistence_mode_enabled(self) -> bool:
        """Whether the driver stays loaded while no process uses the device. Setting it needs root."""
        return bool(nvml.device_get_persistence_mode(self._handle))

    @is_persistence_mode_enabled.setter
    def is_persistence_mode_enabled(self, enabled: bool) -> None:
        nvml.device_set_persistence_mode(self._handle, int(bool(enabled)))

    @property
    def is_c2c_enabled(self) -> bool:
        """Whether a chip-to-chip link joins the device to the CPU."""
        return bool(nvml.device_get_c2c_mode_info_v(self._handle).is_c2c_enabled)

    @property
    def is_display_connected(self) -> bool:
        return bool(nvml.device_get_display_mode(self._handle))

    @property
    def is_display_active(self) -> bool:
        return bool(nvml.device_get_display_active(self._handle))

    @property
    def addressing_mode(self) -> AddressingMode | None:
        """None if the device can't reach the host's ordinary memory."""
        mode = nvml.device_get_addressing_mode(self._handle).value
        return None if mode == nvml.DeviceAddressingModeType.NONE else _codes.ADDRESSING_MODE.decode(mode)

    @property
    def mig(self) -> MigInfo:
        return MigInfo(self)

    @property
    def attributes(self) -> DeviceAttributes:
        found = nvml.device_get_attributes_v2(self._handle)
        return DeviceAttributes(*(getattr(found, field.name) for field in fields(DeviceAttributes)))

    # Memory and load

    @property
    def memory_info(self) -> MemoryInfo:
        found = nvml.device_get_memory_info_v2(self._handle)
        return MemoryInfo(found.total, found.free, found.used, found.reserved)

    @property
    def bar1_memory_info(self) -> BAR1MemoryInfo:
        found = nvml.device_get_bar1_memory_info(self._handle)
        return BAR1MemoryInfo(found.bar1_total, found.bar1_free, found.bar1_used)

    @property
    def repair_status(self) -> RepairStatus:
        found = nvml.device_get_repair_status(self._handle)
        return RepairStatus(bool(found.b_channel_repair_pending), bool(found.b_tpc_repair_pending))

    @property
    def utilization(self) -> Utilization:
        found = nvml.device_get_utilization_rates(self._handle)
        return Utilization(found.gpu, found.memory)

    @property
    def compute_running_processes(self) -> list[ProcessInfo]:
        return read_processes(self._handle)

    # Clocks and performance states

    def get_clock(self, clock_type: ClockType | str) -> ClockInfo:
        """One of its clocks, such as that of the multiprocessors or of the memory."""
        return ClockInfo(self, clock_type)

    @property
    def is_auto_boosted_clocks_enabled(self) -> tuple[bool, bool]:
        """Now, and by default."""
        now, by_default = nvml.device_get_auto_boosted_clocks_enabled(self._handle)
        return bool(now), bool(by_default)

    @property
    def current_clock_event_reasons(self) -> list[ClocksEventReasons]:
        return _codes.CLOCK_REASON.decode_mask(nvml.device_get_current_clocks_event_reasons(self._handle))

    @property
    def supported_clock_event_reasons(self) -> list[ClocksEventReasons]:
        return _codes.CLOCK_REASON.decode_mask(nvml.device_get_supported_clocks_event_reasons(self._handle))

    @property
    def performance_state(self) -> int | None:
        """From 0, the fastest, to 15; or None if NVML doesn't know."""
        state = int(nvml.device_get_performance_state(self._handle))
        return None if state == nvml.Pstates.PSTATE_UNKNOWN else state

    @property
    def supported_pstates(self) -> list[int]:
        states = nvml.device_get_supported_performance_states(self._handle)
        return [int(state) for state in states if state != nvml.Pstates.PSTATE_UNKNOWN]

    @property
    def dynamic_pstates_info(self) -> GpuDynamicPstatesInfo:
        return read_dynamic_pstates(self._handle)

    # Heat

    @property
    def temperature(self) -> Temperature:
        return Temperature(self)

    @property
    def cooler(self) -> CoolerInfo:
        return read_cooler(self._handle)

    @property
    def num_fans(self) -> int:
        return nvml.device_get_num_fans(self._handle)

    def get_fan(self, fan: int = 0) -> FanInfo:
        """One of its `num_fans` fans."""
        return FanInfo(self, checked_index("Fan index", fan, self.num_fans))

    # Fields

    def get_field_values(self, field_ids: Iterable[FieldRequest]) -> FieldValues:
        """Reads several fields in one call. Each is a FieldId, or a pair of one and a scope such as a link's number."""
        return read_fields(self._handle, field_ids)

    def clear_field_values(self, field_ids: Iterable[FieldRequest]) -> None:
        """Sets counters back to zero, for every user of the device."""
        clear_fields(self._handle, field_ids)

    # Connections

    @property
    def pci_info(self) -> PciInfo:
        return PciInfo(self)

    @property
    def pci_bus_id(self) -> str:
        return self.pci_info.bus_id

    def get_nvlink_count(self) -> int:
        """How many links it has, active or not."""
        return int(self.get_field_values([FieldId.DEV_NVLINK_LINK_COUNT])[0].value)

    def get_nvlink(self, link: int) -> NvlinkInfo:
        """One of its links."""
        return NvlinkInfo(self, checked_index("Link index", link, self.get_nvlink_count()))

    def get_nvlinks(self) -> Iterator[NvlinkInfo]:
        """Each of its links."""
        for link in range(self.get_nvlink_count()):
            yield NvlinkInfo(self, link)

    def get_topology_nearest_gpus(self, level: GpuTopologyLevel | str) -> Iterator[Self]:
        """The other GPUs that are joined to this one at that level."""
        return map(self._wrap, nvml.device_get_topology_nearest_gpus(self._handle, _codes.TOPOLOGY_LEVEL.encode(level)))

    # Affinity

    @property
    def numa_node_id(self) -> int:
        """The NUMA node of the device's own memory, on machines where it is one."""
        return nvml.device_get_numa_node_id(self._handle)

    def get_cpu_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """The numbers of the nearest CPUs."""
        return self._affinity(nvml.device_get_cpu_affinity_within_scope, scope)

    def get_memory_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """The numbers of the nearest NUMA nodes."""
        return self._affinity(nvml.device_get_memory_affinity, scope)

    def _affinity(self, query: Callable[[int, int, int], Iterable[int]], scope: AffinityScope | str) -> list[int]:
        cpus = os.sysconf("SC_NPROCESSORS_CONF")  # offline ones have numbers too
        words = query(self._handle, (cpus + 63) // 64, _codes.AFFINITY_SCOPE.encode(scope))
        return [64 * index + bit for index, word in enumerate(words) for bit in _codes.set_bits(int(word))]

    def set_cpu_affinity(self) -> None:
        """Binds the calling thread to the nearest CPUs."""
        nvml.device_set_cpu_affinity(self._handle)

    def clear_cpu_affinity(self) -> None:
        """Undoes set_cpu_affinity() for this thread."""
        nvml.device_clear_cpu_affinity(self._handle)

    # Events

    def get_supported_event_types(self) -> list[EventType]:
        """What register_events() can ask for."""
        return _codes.EVENT_TYPE.decode_mask(nvml.device_get_supported_event_types(self._handle))

    def register_events(self, events: EventType | str | Iterable[EventType | str]) -> DeviceEvents:
        """Starts collecting these kinds of event."""
        return DeviceEvents(self, events)
