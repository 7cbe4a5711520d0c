"""Watches and manages the machine's GPUs through NVML, with the API of cuda.core.system."""

from cuwire.core.system import exceptions as exceptions
from cuwire.core.system import typing as typing
from cuwire.core.system._clocks import ClockInfo, ClockOffsets
from cuwire.core.system._device import Device, DeviceAttributes
from cuwire.core.system._device_events import DeviceEvents, EventData
from cuwire.core.system._driver import (
    get_driver_branch,
    get_kernel_mode_driver_version,
    get_num_devices,
    get_nvml_version,
    get_user_mode_driver_version,
)
from cuwire.core.system._fans import CoolerInfo, FanInfo
from cuwire.core.system._fields import FieldValue, FieldValues
from cuwire.core.system._inforom import InforomInfo
from cuwire.core.system._memory import BAR1MemoryInfo, MemoryInfo, RepairStatus
from cuwire.core.system._mig import MigInfo
from cuwire.core.system._nvlink import NvlinkInfo
from cuwire.core.system._pci import PciInfo
from cuwire.core.system._performance import GpuDynamicPstatesInfo, GpuDynamicPstatesUtilization, Utilization
from cuwire.core.system._processes import ProcessInfo, get_process_name
from cuwire.core.system._system_events import RegisteredSystemEvents, SystemEvent, SystemEvents, register_events
from cuwire.core.system._temperature import Temperature, ThermalSensor, ThermalSettings
from cuwire.core.system._topology import get_p2p_status, get_topology_common_ancestor
from cuwire.core.system.exceptions import *  # noqa: F403

# Programs written for cuda.core ask this before they use the rest.
CUDA_BINDINGS_NVML_IS_COMPATIBLE = True

__all__ = [
    "CUDA_BINDINGS_NVML_IS_COMPATIBLE",
    "BAR1MemoryInfo",
    "ClockInfo",
    "ClockOffsets",
    "CoolerInfo",
    "Device",
    "DeviceAttributes",
    "DeviceEvents",
    "EventData",
    "FanInfo",
    "FieldValue",
    "FieldValues",
    "GpuDynamicPstatesInfo",
    "GpuDynamicPstatesUtilization",
    "InforomInfo",
    "MemoryInfo",
    "MigInfo",
    "NvlinkInfo",
    "PciInfo",
    "ProcessInfo",
    "RegisteredSystemEvents",
    "RepairStatus",
    "SystemEvent",
    "SystemEvents",
    "Temperature",
    "ThermalSensor",
    "ThermalSettings",
    "Utilization",
    "get_driver_branch",
    "get_kernel_mode_driver_version",
    "get_num_devices",
    "get_nvml_version",
    "get_p2p_status",
    "get_process_name",
    "get_topology_common_ancestor",
    "get_user_mode_driver_version",
    "register_events",
]
__all__ += exceptions.__all__
