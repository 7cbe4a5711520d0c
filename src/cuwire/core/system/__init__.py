"""Watches and manages the machine's GPUs through NVML, with the API of cuda.core.system."""

from cuwire._names import publish as _publish
from cuwire.core.system import exceptions as exceptions
from cuwire.core.system import typing as typing
from cuwire.core.system._clocks import ClockInfo as ClockInfo
from cuwire.core.system._clocks import ClockOffsets as ClockOffsets
from cuwire.core.system._device import Device as Device
from cuwire.core.system._device import DeviceAttributes as DeviceAttributes
from cuwire.core.system._device_events import DeviceEvents as DeviceEvents
from cuwire.core.system._device_events import EventData as EventData
from cuwire.core.system._driver import get_driver_branch as get_driver_branch
from cuwire.core.system._driver import get_kernel_mode_driver_version as get_kernel_mode_driver_version
from cuwire.core.system._driver import get_num_devices as get_num_devices
from cuwire.core.system._driver import get_nvml_version as get_nvml_version
from cuwire.core.system._driver import get_user_mode_driver_version as get_user_mode_driver_version
from cuwire.core.system._fans import CoolerInfo as CoolerInfo
from cuwire.core.system._fans import FanInfo as FanInfo
from cuwire.core.system._fields import FieldValue as FieldValue
from cuwire.core.system._fields import FieldValues as FieldValues
from cuwire.core.system._inforom import InforomInfo as InforomInfo
from cuwire.core.system._memory import BAR1MemoryInfo as BAR1MemoryInfo
from cuwire.core.system._memory import MemoryInfo as MemoryInfo
from cuwire.core.system._memory import RepairStatus as RepairStatus
from cuwire.core.system._mig import MigInfo as MigInfo
from cuwire.core.system._nvlink import NvlinkInfo as NvlinkInfo
from cuwire.core.system._pci import PciInfo as PciInfo
from cuwire.core.system._performance import GpuDynamicPstatesInfo as GpuDynamicPstatesInfo
from cuwire.core.system._performance import GpuDynamicPstatesUtilization as GpuDynamicPstatesUtilization
from cuwire.core.system._performance import Utilization as Utilization
from cuwire.core.system._processes import ProcessInfo as ProcessInfo
from cuwire.core.system._processes import get_process_name as get_process_name
from cuwire.core.system._system_events import RegisteredSystemEvents as RegisteredSystemEvents
from cuwire.core.system._system_events import SystemEvent as SystemEvent
from cuwire.core.system._system_events import SystemEvents as SystemEvents
from cuwire.core.system._system_events import register_events as register_events
from cuwire.core.system._temperature import Temperature as Temperature
from cuwire.core.system._temperature import ThermalSensor as ThermalSensor
from cuwire.core.system._temperature import ThermalSettings as ThermalSettings
from cuwire.core.system._topology import get_p2p_status as get_p2p_status
from cuwire.core.system._topology import get_topology_common_ancestor as get_topology_common_ancestor
from cuwire.core.system.exceptions import *  # noqa: F403

# Programs written for cuda.core ask this before they use the rest.
CUDA_BINDINGS_NVML_IS_COMPATIBLE = True

_publish(globals())
