"""How busy a device is."""

from dataclasses import dataclass

from cuwire.bindings import nvml


@dataclass(frozen=True, slots=True)
class Utilization:
    """The percentages of the last sampling period in which a kernel ran, and in which memory was read or written."""

    gpu: int
    memory: int


@dataclass(frozen=True, slots=True)
class GpuDynamicPstatesUtilization:
    """The load on one of a device's engines, and the loads at which the performance state changes, in percent."""

    is_present: bool
    percentage: int
    inc_threshold: int
    dec_threshold: int


class GpuDynamicPstatesInfo(tuple[GpuDynamicPstatesUtilization, ...]):
    """An entry for each engine that a device could have."""

    __slots__ = ()


def read_dynamic_pstates(handle: int) -> GpuDynamicPstatesInfo:
    return GpuDynamicPstatesInfo(
        GpuDynamicPstatesUtilization(bool(each.b_is_present), each.percentage, each.inc_threshold, each.dec_threshold)
        for each in nvml.device_get_dynamic_pstates_info(handle).utilization
    )
