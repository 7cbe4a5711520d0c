"""A device's fans and its cooler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cuwire.bindings import nvml
from cuwire.core.system._codes import COOLER_CONTROL, COOLER_TARGET, FAN_POLICY
from cuwire.core.system._part import DevicePart
from cuwire.core.system.typing import CoolerControl, CoolerTarget, FanControlPolicy

if TYPE_CHECKING:
    from cuwire.core.system._device import Device


@dataclass(frozen=True, slots=True)
class CoolerInfo:
    """`signal_type` is None where the cooler can't be controlled."""

    signal_type: CoolerControl | None
    target: list[CoolerTarget]


def read_cooler(handle: int) -> CoolerInfo:
    found = nvml.device_get_cooler_info(handle)
    signal = None if found.signal_type == nvml.CoolerControl.NONE else COOLER_CONTROL.decode(found.signal_type)
    return CoolerInfo(signal, COOLER_TARGET.decode_mask(found.target))


class FanInfo(DevicePart):
    """One fan. Speeds are percentages of its rated maximum, except for `speed_rpm`."""

    __slots__ = ("_fan",)

    def __init__(self, device: Device, fan: int) -> None:
        super().__init__(device)
        self._fan = fan

    @property
    def speed(self) -> int:
        """Setting it needs root, and stops the fan from following the temperature until set_default_speed()."""
        return nvml.device_get_fan_speed_v2(self._handle, self._fan)

    @speed.setter
    def speed(self, speed: int) -> None:
        nvml.device_set_fan_speed_v2(self._handle, self._fan, speed)

    @property
    def speed_rpm(self) -> int:
        return nvml.device_get_fan_speed_rpm(self._handle, self._fan)

    @property
    def target_speed(self) -> int:
        return nvml.device_get_target_fan_speed(self._handle, self._fan)

    @property
    def min_max_speed(self) -> tuple[int, int]:
        return nvml.device_get_min_max_fan_speed(self._handle)

    @property
    def control_policy(self) -> FanControlPolicy:
        return FAN_POLICY.decode(nvml.device_get_fan_control_policy_v2(self._handle, self._fan))

    def set_default_speed(self) -> None:
        """Makes the fan follow the temperature again."""
        nvml.device_set_default_fan_speed_v2(self._handle, self._fan)
