"""Moves a process's GPU state to host memory and back: lock(), checkpoint(), restore(), unlock()."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Mapping
from typing import Any, cast

from cuwire._ownership.devices import require_driver
from cuwire._ownership.driver import initialize
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core.typing import ProcessStateType

__all__ = ["Process"]


class Process:
    """A process that uses CUDA. Each step needs the state that the one before leaves."""

    __slots__ = ("_pid",)

    def __init__(self, pid: int) -> None:
        self._pid = _integer(pid, "pid")
        if self._pid <= 0:
            raise ValueError(f"pid must be positive, got {pid}")

    @property
    def pid(self) -> int:
        return self._pid

    @property
    def state(self) -> ProcessStateType:
        """Where the process is in the steps from lock() to unlock()."""
        name = self._call(cu.cuCheckpointProcessGetState).name
        return cast(ProcessStateType, name.removeprefix("CU_PROCESS_STATE_").lower())

    @property
    def restore_thread_id(self) -> int:
        """The thread that a tool such as CRIU must let run while the GPU's state is restored."""
        return int(self._call(cu.cuCheckpointProcessGetRestoreThreadId))

    def lock(self, timeout_ms: int = 0) -> None:
        """Waits for the process's work, and makes its further CUDA calls block. A timeout of 0 is none."""
        if _integer(timeout_ms, "timeout_ms") < 0:
            raise ValueError(f"timeout_ms must be at least 0, got {timeout_ms}")
        self._step(cu.cuCheckpointProcessLock, driver.CUcheckpointLockArgs(timeoutMs=timeout_ms), "running")

    def checkpoint(self) -> None:
        """Moves the locked process's GPU memory to the host, and releases its GPUs."""
        self._step(cu.cuCheckpointProcessCheckpoint, None, "locked")

    def restore(self, gpu_mapping: Mapping[Any, Any] | None = None) -> None:
        """Moves the memory back, and leaves the process locked. `gpu_mapping` gives each GPU's new one, by UUID."""
        if gpu_mapping is not None and not isinstance(gpu_mapping, Mapping):
            raise TypeError(f"gpu_mapping maps UUIDs to UUIDs, got {type(gpu_mapping).__name__}")
        arguments = None
        if gpu_mapping:
            pairs = [
                driver.CUcheckpointGpuPair(oldUuid=_uuid(old), newUuid=_uuid(new)) for old, new in gpu_mapping.items()
            ]
            arguments = driver.CUcheckpointRestoreArgs(gpuPairs=pairs)
            require_driver(13000, "gpu_mapping")  # an older one would ignore it
        self._step(cu.cuCheckpointProcessRestore, arguments, "checkpointed")

    def unlock(self) -> None:
        """Lets the locked process go on."""
        self._step(cu.cuCheckpointProcessUnlock, None, "locked")

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        initialize()
        try:
            return function(self._pid, *arguments)
        except CUDAError as error:
            if error.status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:  # which is about the other process
                error.args = (
                    f"{function.__name__} failed with {error.status.name}: process {self._pid} is not using CUDA.",
                )
            raise

    def _step(self, function: Callable[..., None], arguments: object, needs: ProcessStateType) -> None:
        try:
            self._call(function, arguments)
        except CUDAError as error:
            if error.status == driver.CUresult.CUDA_ERROR_ILLEGAL_STATE and (state := self.state) != needs:
                error.args = (f"{error} Process {self._pid} is {state}, and must be {needs}.",)
            raise

    def __repr__(self) -> str:
        return f"<Process pid={self._pid}>"


def _integer(value: int, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, got {type(value).__name__}")
    return operator.index(value)


def _uuid(value: object) -> driver.CUuuid:
    if isinstance(value, driver.CUuuid):
        return value
    if not isinstance(value, str | uuid.UUID):
        raise TypeError(f"a GPU is named by its UUID, as a str, a uuid.UUID or a CUuuid, got {type(value).__name__}")
    try:
        return driver.CUuuid(bytes=uuid.UUID(str(value).removeprefix("GPU-")).bytes)
    except ValueError:
        raise ValueError(f"{value!r} is not a GPU's UUID, which has 32 hexadecimal digits") from None
