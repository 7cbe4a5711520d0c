"""How two devices are joined."""

from cuwire.bindings import nvml
from cuwire.core.system._codes import P2P_INDEX, P2P_STATUS, TOPOLOGY_LEVEL
from cuwire.core.system._device import Device
from cuwire.core.system.typing import GpuP2PCapsIndex, GpuP2PStatus, GpuTopologyLevel


def _handle_of(device: Device) -> int:
    if not isinstance(device, Device):
        raise TypeError(f"expected a system.Device, got {device!r}; a core.Device has to_system_device()")
    return device._handle


def get_topology_common_ancestor(device1: Device, device2: Device) -> GpuTopologyLevel:
    """The nearest thing that both devices are connected to."""
    return TOPOLOGY_LEVEL.decode(nvml.device_get_topology_common_ancestor(_handle_of(device1), _handle_of(device2)))


def get_p2p_status(device1: Device, device2: Device, index: GpuP2PCapsIndex | str) -> GpuP2PStatus:
    """Whether one kind of direct access between the devices works."""
    status = nvml.device_get_p2p_status(_handle_of(device1), _handle_of(device2), P2P_INDEX.encode(index))
    return P2P_STATUS.decode(status)
