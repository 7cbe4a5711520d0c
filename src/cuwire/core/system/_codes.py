"""Translates between NVML's numbers and the names that core.system uses. A number without a name is never an error."""

from collections.abc import Iterable, Iterator
from enum import IntEnum, StrEnum
from typing import Any, Generic, TypeVar, cast

from cuwire.bindings import _enums, nvml
from cuwire.core.system import typing as names

Name = TypeVar("Name", bound=StrEnum)
Member = TypeVar("Member", bound=IntEnum)


def member_of(enum: type[Member], number: int) -> Member:
    """The member of one of the bindings' enums, or UNKNOWN_<number>."""
    return cast(Member, _enums.member(cast(Any, enum), number))


def set_bits(mask: int) -> Iterator[int]:
    """The positions of a mask's ones, lowest first."""
    return (position for position in range(mask.bit_length()) if mask >> position & 1)


class Codes(Generic[Name]):
    """Pairs a string enum with NVML's by name. NVML's name may have one of `prefixes`, or be given in `renamed`."""

    def __init__(self, ours: type[Name], theirs: type[IntEnum], *prefixes: str, **renamed: str) -> None:
        self.ours, self.theirs = ours, theirs
        numbers = {
            name.removeprefix(prefix): int(number)
            for name, number in theirs.__members__.items()
            for prefix in ("", *prefixes)
        }
        self._numbers: dict[str, int] = {member: numbers[renamed.get(member.name, member.name)] for member in ours}
        # Where two members share a number, the first wins.
        self._members = {self._numbers[member]: member for member in reversed(ours)}

    def encode(self, given: Name | str) -> int:
        try:
            member = self.ours(given)
        except ValueError:
            choices = ", ".join(repr(member.value) for member in self.ours)
            raise ValueError(f"{given!r} is not a valid {self.ours.__name__}: choose from {choices}") from None
        return self._numbers[member] if member in self._numbers else int(member.removeprefix("unknown_"))

    def decode(self, number: int) -> Name:
        if number in self._members:
            return self._members[number]
        return self.ours.__members__.get("UNKNOWN") or self.ours(f"unknown_{number:d}")

    def encode_mask(self, given: Name | str | Iterable[Name | str]) -> int:
        if not isinstance(given, Iterable):
            raise TypeError(f"expected one or a list of {self.ours.__name__} or str, got {type(given).__name__}")
        mask = 0
        for each in [given] if isinstance(given, str) else given:
            mask |= self.encode(each)
        return mask

    def decode_mask(self, mask: int) -> list[Name]:
        return [self.decode(1 << position) for position in set_bits(mask)]


ADDRESSING_MODE = Codes(names.AddressingMode, nvml.DeviceAddressingModeType)
AFFINITY_SCOPE = Codes(names.AffinityScope, nvml.AffinityScope)
CLOCK_ID = Codes(names.ClockId, nvml.ClockId)
CLOCK_REASON = Codes(names.ClocksEventReasons, nvml.ClocksEventReasons, "EVENT_REASON_", "THROTTLE_REASON_")
CLOCK_TYPE = Codes(names.ClockType, nvml.ClockType, MEMORY="MEM")
COOLER_CONTROL = Codes(names.CoolerControl, nvml.CoolerControl)
COOLER_TARGET = Codes(names.CoolerTarget, nvml.CoolerTarget)
EVENT_TYPE = Codes(names.EventType, nvml.EventType)
FAN_POLICY = Codes(names.FanControlPolicy, nvml.FanControlPolicy, TEMPERATURE_CONTROLLED="TEMPERATURE_CONTINUOUS_SW")
INFOROM_OBJECT = Codes(names.InforomObject, nvml.InforomObject)
P2P_INDEX = Codes(names.GpuP2PCapsIndex, nvml.GpuP2PCapsIndex)
P2P_STATUS = Codes(names.GpuP2PStatus, nvml.GpuP2PStatus)
SYSTEM_EVENT_TYPE = Codes(names.SystemEventType, nvml.SystemEventType, "GPU_DRIVER_")
THERMAL_CONTROLLER = Codes(names.ThermalController, nvml.ThermalController)
THERMAL_TARGET = Codes(names.ThermalTarget, nvml.ThermalTarget)
THRESHOLD = Codes(names.TemperatureThresholds, nvml.TemperatureThresholds)
TOPOLOGY_LEVEL = Codes(names.GpuTopologyLevel, nvml.GpuTopologyLevel)

BRANDS: dict[int, str] = {
    nvml.BrandType.UNKNOWN: "Unknown",
    nvml.BrandType.QUADRO: "Quadro",
    nvml.BrandType.TESLA: "Tesla",
    nvml.BrandType.NVS: "NVS",
    nvml.BrandType.GRID: "GRID",
    nvml.BrandType.GEFORCE: "GeForce",
    nvml.BrandType.TITAN: "Titan",
    nvml.BrandType.NVIDIA_VAPPS: "NVIDIA vApps",
    nvml.BrandType.NVIDIA_VPC: "NVIDIA VPC",
    nvml.BrandType.NVIDIA_VCS: "NVIDIA VCS",
    nvml.BrandType.NVIDIA_VWS: "NVIDIA VWS",
    nvml.BrandType.NVIDIA_VGAMING: "NVIDIA vGaming",
    nvml.BrandType.QUADRO_RTX: "Quadro RTX",
    nvml.BrandType.NVIDIA_RTX: "NVIDIA RTX",
    nvml.BrandType.NVIDIA: "NVIDIA",
    nvml.BrandType.GEFORCE_RTX: "GeForce RTX",
    nvml.BrandType.TITAN_RTX: "Titan RTX",
    nvml.BrandType.NVIDIA_DLA: "NVIDIA DLA",
    nvml.BrandType.NVIDIA_VGAMEDEV: "NVIDIA vGameDev",
    nvml.BrandType.NVIDIA_NPU: "NVIDIA NPU",
}
