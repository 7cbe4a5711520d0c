"""MIG, which splits a GPU into instances that are devices of their own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cuwire._ownership.closing import CUDAWarning
from cuwire.bindings import nvml
from cuwire.core.system._codes import member_of
from cuwire.core.system._part import DevicePart

if TYPE_CHECKING:
    from cuwire.core.system._device import Device


class MigInfo(DevicePart):
    """A device's division into instances that work as GPUs of their own."""

    __slots__ = ()

    @property
    def is_mig_device(self) -> bool:
        """Whether the device is an instance, rather than a whole GPU."""
        return bool(nvml.device_is_mig_device_handle(self._handle))

    @property
    def mode(self) -> bool:
        """Whether MIG is on. Setting it needs root, and warns if the change is left pending."""
        return nvml.device_get_mig_mode(self._handle)[0] == nvml.DeviceMig.ENABLE

    @mode.setter
    def mode(self, mode: bool) -> None:
        if activation := nvml.device_set_mig_mode(self._handle, int(bool(mode))):
            status = member_of(nvml.Return, activation).name
            warnings.warn(f"the MIG mode is pending: activating it gave {status}", CUDAWarning, stacklevel=2)

    @property
    def pending_mode(self) -> bool:
        """Whether MIG will be on after the next reset."""
        return nvml.device_get_mig_mode(self._handle)[1] == nvml.DeviceMig.ENABLE

    @property
    def device_count(self) -> int:
        """The number of slots for instances, filled or not."""
        return nvml.device_get_max_mig_device_count(self._handle)

    @property
    def parent(self) -> Device:
        """The GPU that an instance is part of."""
        return self._device._wrap(nvml.device_get_device_handle_from_mig_device_handle(self._handle))

    def get_device_by_index(self, index: int) -> Device:
        """The instance in a slot. An empty slot raises NotFoundError."""
        return self._device._wrap(nvml.device_get_mig_device_handle_by_index(self._handle, index))

    def get_all_devices(self) -> Iterator[Device]:
        """The instances that exist."""
        for index in range(self.device_count):
            try:
                instance = self.get_device_by_index(index)
            except nvml.NotFoundError:
                continue
            yield instance
