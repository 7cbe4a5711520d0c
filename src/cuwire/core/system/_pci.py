"""A device's place on the PCI bus, and its link."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuwire.bindings import nvml
from cuwire.core.system._part import DevicePart

if TYPE_CHECKING:
    from cuwire.core.system._device import Device


class PciInfo(DevicePart):
    """The address and the IDs are read once. The link is asked about at each use."""

    __slots__ = ("_info",)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._info = nvml.device_get_pci_info_ext(self._handle)

    @property
    def bus_id(self) -> str:
        """The whole address, such as "00000000:4A:00.0"."""
        return self._info.bus_id

    @property
    def domain(self) -> int:
        return self._info.domain

    @property
    def bus(self) -> int:
        return self._info.bus

    @property
    def device(self) -> int:
        return self._info.device_

    @property
    def subsystem_id(self) -> int:
        return self._info.pci_sub_system_id

    @property
    def base_class(self) -> int:
        return self._info.base_class

    @property
    def sub_class(self) -> int:
        return self._info.sub_class

    @property
    def vendor_id(self) -> int:
        return self._info.pci_device_id & 0xFFFF

    @property
    def device_id(self) -> int:
        return self._info.pci_device_id >> 16

    @property
    def link_generation(self) -> int:
        """The newest generation that both the device and this machine support."""
        return nvml.device_get_max_pcie_link_generation(self._handle)

    @property
    def max_link_generation(self) -> int:
        """The newest generation that the device supports."""
        return nvml.device_get_gpu_max_pcie_link_generation(self._handle)

    @property
    def current_link_generation(self) -> int:
        return nvml.device_get_curr_pcie_link_generation(self._handle)

    @property
    def max_link_width(self) -> int:
        return nvml.device_get_max_pcie_link_width(self._handle)

    @property
    def current_link_width(self) -> int:
        return nvml.device_get_curr_pcie_link_width(self._handle)

    @property
    def rx_throughput(self) -> int:
        """In KB/s. The call waits while NVML samples the link."""
        return nvml.device_get_pcie_throughput(self._handle, nvml.PcieUtilCounter.RX_BYTES)

    @property
    def tx_throughput(self) -> int:
        """In KB/s. The call waits while NVML samples the link."""
        return nvml.device_get_pcie_throughput(self._handle, nvml.PcieUtilCounter.TX_BYTES)

    @property
    def replay_counter(self) -> int:
        return nvml.device_get_pcie_replay_counter(self._handle)
