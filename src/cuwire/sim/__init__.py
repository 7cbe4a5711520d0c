"""Simulated devices, which run kernels on the CPU and check them for bugs."""

from cuwire.sim._errors import (
    BarrierError,
    KernelError,
    MisalignedError,
    NotSimulatedError,
    OutOfBoundsError,
    RaceError,
    UninitializedError,
    UseAfterFreeError,
)
from cuwire.sim._switch import enable, is_enabled

__all__ = [
    "BarrierError",
    "KernelError",
    "MisalignedError",
    "NotSimulatedError",
    "OutOfBoundsError",
    "RaceError",
    "UninitializedError",
    "UseAfterFreeError",
    "enable",
    "is_enabled",
]
