"""A clock's frequencies, in MHz."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cuwire.bindings import nvml
from cuwire.core.system._codes import CLOCK_ID, CLOCK_TYPE
from cuwire.core.system._part import DevicePart, checked_index
from cuwire.core.system.typing import ClockId, ClockType

if TYPE_CHECKING:
    from cuwire.core.system._device import Device

PSTATES = nvml.Pstates.PSTATE_15 + 1


@dataclass(frozen=True, slots=True)
class ClockOffsets:
    """How far a clock has been moved from its standard frequency, and how far it may be."""

    clock_offset_mhz: int
    min_offset_mhz: int
    max_offset_mhz: int


class ClockInfo(DevicePart):
    """One of a device's clocks. A performance state is a number from 0, the fastest, to 15."""

    __slots__ = ("_type",)

    def __init__(self, device: Device, clock_type: ClockType | str) -> None:
        super().__init__(device)
        self._type = CLOCK_TYPE.encode(clock_type)

    def get_current_mhz(self, clock_id: ClockId | str = ClockId.CURRENT) -> int:
        """The clock's speed, or the target that `clock_id` names."""
        return nvml.device_get_clock(self._handle, self._type, CLOCK_ID.encode(clock_id))

    def get_max_mhz(self) -> int:
        """The highest speed in any state."""
        return nvml.device_get_max_clock_info(self._handle, self._type)

    def get_max_customer_boost_mhz(self) -> int:
        """The highest boost that the card's maker allows."""
        return nvml.device_get_max_customer_boost_clock(self._handle, self._type)

    def get_min_max_clock_of_pstate_mhz(self, pstate: int) -> tuple[int, int]:
        """The range of speeds in a performance state."""
        pstate = checked_index("P-state", pstate, PSTATES)
        return nvml.device_get_min_max_clock_of_p_state(self._handle, self._type, pstate)

    def get_offsets(self, pstate: int) -> ClockOffsets:
        """The clock's offset in a performance state, and its bounds."""
        found = nvml.device_get_clock_offsets(self._handle, self._type, checked_index("P-state", pstate, PSTATES))
        return ClockOffsets(found.clock_offset_m_hz, found.min_clock_offset_m_hz, found.max_clock_offset_m_hz)
