"""What the simulator raises."""

from __future__ import annotations

from typing import Any

from cuwire.bindings import driver
from cuwire.bindings._errors import CUDAError

Triple = tuple[int, int, int]


class NotSimulatedError(CUDAError, NotImplementedError):
    """The program needs a call, a library or an instruction that the simulator lacks."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message, driver.CUresult.CUDA_ERROR_NOT_SUPPORTED)


class KernelError(CUDAError):
    """A bug that the simulator found in a kernel. `file` and `line` are None for code without line information."""

    kernel: str
    block: Triple
    thread: Triple
    file: str | None
    line: int | None
    _status = "CUDA_ERROR_LAUNCH_FAILED"

    def __init__(self, message: str = "", **place: Any) -> None:
        super().__init__(message, driver.CUresult[self._status])
        self.__dict__.update(place)


class OutOfBoundsError(KernelError):
    """An access outside every allocation and variable, or to memory that the device can't reach."""

    _status = "CUDA_ERROR_ILLEGAL_ADDRESS"


class UseAfterFreeError(KernelError):
    """An access to memory that has been freed."""

    _status = "CUDA_ERROR_ILLEGAL_ADDRESS"


class MisalignedError(KernelError):
    """An access at an address that is not a multiple of its size."""

    _status = "CUDA_ERROR_MISALIGNED_ADDRESS"


class BarrierError(KernelError):
    """A barrier, or an operation of a warp, that not all of its threads reach."""


class RaceError(KernelError):
    """Two accesses to the same memory that nothing orders, of which at least one writes; or a missing wait."""


class UninitializedError(KernelError):
    """A value that came from memory which nothing wrote decided a branch, an address or a result."""


class InvalidPTX(Exception):
    """The text is not PTX. The message is for the driver's log."""


class Aborted(Exception):
    """A kernel failed an assertion or trapped. As on a GPU, the driver gives the status and the context is lost."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status
