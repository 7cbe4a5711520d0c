"""The state of a device's memory when it was read. Sizes are in bytes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MemoryInfo:
    """The device's own memory. `reserved` is what the driver and the firmware keep."""

    total: int
    free: int
    used: int
    reserved: int


@dataclass(frozen=True, slots=True)
class BAR1MemoryInfo:
    """The window through which the CPU and other PCIe devices reach the device's memory."""

    total: int
    free: int
    used: int


@dataclass(frozen=True, slots=True)
class RepairStatus:
    """Whether a faulty memory channel, or a faulty group of multiprocessors, is waiting to be replaced by a spare."""

    channel_repair_pending: bool
    tpc_repair_pending: bool
