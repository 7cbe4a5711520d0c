"""The exceptions, and their messages: the call, the status and what to do."""

from __future__ import annotations

import os
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from enum import IntEnum
    from typing import Any

    from cuwire.bindings._library import Library


class FunctionNotFoundError(RuntimeError):
    """The installed library lacks a function."""


class CUDAError(Exception):
    """A CUDA call failed. `status` is the library's status, or None where no call was made."""

    def __init__(self, message: str = "", status: IntEnum | None = None) -> None:
        super().__init__(message)
        self.status = status


class CUDAOutOfMemoryError(CUDAError, MemoryError):
    """The device, or pinned host memory, had no room."""


class NVRTCError(CUDAError):
    """An NVRTC call failed. The message includes the compiler's log."""


_LOST = "the context is lost: the process must restart to use the GPU again."
_KERNEL = f"A kernel went wrong earlier, and {_LOST}"
_FIND_KERNEL = f"{_KERNEL} To find the kernel, run with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer."
_DEVICE = f"The device failed, and {_LOST} See nvidia-smi and the system's log."
STICKY = {  # after one of these, every call in the context fails with it
    "CUDA_ERROR_ASSERT": f"{_KERNEL} The assertion's message is on standard error.",
    "CUDA_ERROR_CONTAINED": _DEVICE,
    "CUDA_ERROR_ECC_UNCORRECTABLE": _DEVICE,
    "CUDA_ERROR_EXTERNAL_DEVICE": _DEVICE,
    "CUDA_ERROR_HARDWARE_STACK_ERROR": _FIND_KERNEL,
    "CUDA_ERROR_ILLEGAL_ADDRESS": _FIND_KERNEL,
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": _FIND_KERNEL,
    "CUDA_ERROR_INVALID_ADDRESS_SPACE": _FIND_KERNEL,
    "CUDA_ERROR_INVALID_PC": _FIND_KERNEL,
    "CUDA_ERROR_LAUNCH_FAILED": _FIND_KERNEL,
    "CUDA_ERROR_LAUNCH_TIMEOUT": f"A kernel ran for longer than the display's watchdog allows, and {_LOST}",
    "CUDA_ERROR_MISALIGNED_ADDRESS": _FIND_KERNEL,
    "CUDA_ERROR_NVLINK_UNCORRECTABLE": _DEVICE,
    "CUDA_ERROR_TENSOR_MEMORY_LEAK": _FIND_KERNEL,
}
REMEDIES = {
    **STICKY,
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": "Take the toolkit's `compat` folder off the loader's search path.",
    "CUDA_ERROR_CONTEXT_IS_DESTROYED": "The context was destroyed or reset; what was made in it can't be used.",
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE": "All blocks must be resident at once: launch fewer.",
    "CUDA_ERROR_INVALID_CONTEXT": "Make a context current on this thread, for example with Device().set_current().",
    "CUDA_ERROR_INVALID_DEVICE": "Device numbers start at 0 and follow CUDA_VISIBLE_DEVICES.",
    "CUDA_ERROR_INVALID_HANDLE": "The handle was destroyed, or belongs to another context.",
    "CUDA_ERROR_INVALID_IMAGE": "The code is not a valid cubin, fatbin or PTX.",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "Use a smaller block, or compile with max_register_count.",
    "CUDA_ERROR_NO_BINARY_FOR_GPU": "Compile for this device's architecture.",
    "CUDA_ERROR_NO_DEVICE": (
        "The driver sees no GPU: check CUDA_VISIBLE_DEVICES and nvidia-smi. "
        "Without a GPU, CUWIRE_SIMULATE=1 simulates one on the CPU, unless CUDA_VISIBLE_DEVICES hides that too."
    ),
    "CUDA_ERROR_NOT_INITIALIZED": "Call cuInit(0) first.",
    "CUDA_ERROR_OUT_OF_MEMORY": "Free some memory or ask for less.",
    "CUDA_ERROR_STUB_LIBRARY": "The libcuda that was loaded is a stub for linking: take it off LD_LIBRARY_PATH.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The kernel module and libcuda differ: reboot after a driver update.",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "The PTX is newer than the driver: compile to a cubin, or update the driver.",
}
FORKED = (
    "This process was made by fork, and CUDA can't be used in the child of a process that has used it. "
    "Start workers with spawn: multiprocessing.get_context('spawn')."
)
OLD_DRIVER = "There is no NVIDIA driver, or it is for an older CUDA: update it, or set CUWIRE_CUDA_MAJOR=12."
UNLOGGED = (
    "CUDA_ERROR_NOT_INITIALIZED",  # reading the log can crash a forked child
    "CUDA_ERROR_OUT_OF_MEMORY",  # what comes before it there is about earlier calls
)
LOG_BYTES = 25600  # all that the driver keeps
_importing_pid = os.getpid()


def dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def driver_error(driver: Library, name: str, status: IntEnum, arguments: tuple[Any, ...]) -> CUDAError:
    logged = "" if status.name in UNLOGGED else _logged_reason(driver, name, status)
    _, text = driver.function("cuGetErrorString", checked=False)(status)
    message = f"{name} failed with {status.name}" + (f": {text.decode()}." if text else ".")
    if logged:
        message += f" The driver's log says: {logged}."
    if status.name == "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER" and name in driver.types.api.EARLIER:
        message += f" These arguments need a driver for CUDA {dotted(driver.types.api.FUNCTIONS[name][1])}."
    forked = status.name == "CUDA_ERROR_NOT_INITIALIZED" and os.getpid() != _importing_pid
    if remedy := FORKED if forked else REMEDIES.get(status.name):
        message += " " + remedy
    return (CUDAOutOfMemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else CUDAError)(message, status)


def _logged_reason(driver: Library, name: str, status: IntEnum) -> str:
    """What the driver logged on this thread, just before it logged that the call fails."""
    buffer = bytearray(LOG_BYTES)
    try:
        failed, _, size = driver.function("cuLogsDumpToMemory", checked=False)(None, buffer, len(buffer), 0)
    except FunctionNotFoundError:
        return ""
    start = f"][{get_ident()}][CUDA]["
    lines = [] if failed else buffer[:size].decode(errors="replace").splitlines()
    own = [line.partition(start)[2] for line in lines if start in line]
    if not own or not own.pop().startswith(f"E] Returning {int(status)} ({status.name}) from {name}"):
        return ""
    reasons = []
    while own and own[-1].startswith("E] ") and not own[-1].startswith("E] Returning "):
        reasons.append(own.pop()[3:].rstrip(". "))
    return ". ".join(reversed(reasons))


def runtime_error(runtime: Library, name: str, status: IntEnum, arguments: tuple[Any, ...]) -> CUDAError:
    text = runtime.function("cudaGetErrorString", checked=False)(status)[1].decode()
    # The two APIs give a failure that both can have the same number.
    assert runtime.base is not None
    cause = {member.value: member.name for member in runtime.base.types.cls("CUresult")}.get(status, "")
    if status.name == "cudaErrorInitializationError":
        remedy = FORKED if os.getpid() != _importing_pid else None
    else:
        remedy = OLD_DRIVER if status.name == "cudaErrorInsufficientDriver" else REMEDIES.get(cause)
    message = f"{name} failed with {status.name}: {text}." + (f" {remedy}" if remedy else "")
    return (CUDAOutOfMemoryError if status.name == "cudaErrorMemoryAllocation" else CUDAError)(message, status)


def nvrtc_error(nvrtc: Library, name: str, status: IntEnum, arguments: tuple[Any, ...]) -> NVRTCError:
    log = program_log(nvrtc, arguments[0]) if name == "nvrtcCompileProgram" else ""
    return NVRTCError(f"{name} failed with {status.name}" + (f":\n{log}" if log else "."), status)


def program_log(nvrtc: Library, program: Any) -> str:
    failed, size = nvrtc.function("nvrtcGetProgramLogSize", checked=False)(program)
    if failed:
        return ""
    log = bytearray(size)
    nvrtc.function("nvrtcGetProgramLog", checked=False)(program, log)
    return log.rstrip(b"\0").decode(errors="replace")
