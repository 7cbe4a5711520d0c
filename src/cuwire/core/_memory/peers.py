"""The other devices that can reach a pool's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cuwire._ownership.driver import device_count
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.live_set import LiveSet
from cuwire.core._memory.locations import NO_ACCESS, READ_WRITE, access_for, on_device
from cuwire.core._memory.pool import Pool
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._device import Device


class PeerAccessibleBySetProxy(LiveSet["Device"]):
    """A set of Devices, which takes numbers too. The pool's own device is never in it, and is ignored."""

    def __init__(self, pool: Pool) -> None:
        pool._check_open()
        self._pool = pool

    def _members(self) -> list[Device]:
        others = [number for number in range(device_count()) if number != self._pool.device_id]
        with self._pool._in_use() as handle:
            return [device_object(each) for each in others if cu.cuMemPoolGetAccess(handle, on_device(each))]

    def _member(self, value: Any) -> Device:
        if value is None:
            raise TypeError("a peer is a Device or a number, got None")
        device = device_object(value)
        if not device.can_access_peer(self._pool.device_id):
            raise ValueError(f"device {device.device_id} can't access the memory of device {self._pool.device_id}")
        return device

    def _change(self, added: set[Device], removed: set[Device]) -> None:
        changes = [
            access_for(device.device_id, READ_WRITE if device in added else NO_ACCESS)
            for device in added | removed
            if device.device_id != self._pool.device_id
        ]
        with self._pool._in_use() as handle:
            if changes:
                cu.cuMemPoolSetAccess(handle, changes, len(changes))
