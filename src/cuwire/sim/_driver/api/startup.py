"""The calls that work before cuInit, and the profiler's."""

from __future__ import annotations

import re
from collections.abc import Callable

from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM, SIMULATION
from cuwire.sim._driver import places, state
from cuwire.sim._driver.calls import DESCRIBED, address_of, api
from cuwire.sim._driver.state import Process, names_in, need
from cuwire.sim._driver.version import VERSION
from cuwire.sim._switch import current_checks

STATUS_NAMES = names_in("CUresult", "")
FOUND, NOT_FOUND, VERSION_TOO_OLD = range(3)
EXPLANATIONS = {
    "CUDA_SUCCESS": "the call succeeded",
    "CUDA_ERROR_ASSERT": "an assertion failed in a kernel (a reset of its context recovers a simulated device)",
    "CUDA_ERROR_INVALID_VALUE": "an argument is out of range, or does not fit the others",
    "CUDA_ERROR_LAUNCH_FAILED": "a kernel stopped before its end",
    "CUDA_ERROR_NO_BINARY_FOR_GPU": "the code is not for the simulated device's architecture (CUWIRE_SIMULATE_ARCH)",
    "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT": "the legacy stream can't be used while a blocking stream is being captured",
    "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": "an earlier error spoiled the capture",
    "CUDA_ERROR_STREAM_CAPTURE_ISOLATION": "a captured stream can't wait for work outside its capture",
    "CUDA_ERROR_STREAM_CAPTURE_UNJOINED": "a stream joined the capture, and the first one never waited for it",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": "this can't be done during a stream capture",
}


@api
def cuInit(flags: int) -> None:
    need(flags == 0)
    current_checks()  # a misspelt one is better reported now than at a launch
    with state.lock:
        if not Process.is_initialized:
            slots = places.visible_slots(SIMULATION.devices)
            need(slots, "NO_DEVICE")
            places.devices[:] = [places.Device(ordinal, slot) for ordinal, slot in enumerate(slots)]
            Process.is_initialized = True


@api
def cuDriverGetVersion() -> int:
    return VERSION


@api
def cuGetErrorName(status: int) -> str:
    need(status in STATUS_NAMES)
    return STATUS_NAMES[status]


@api
def cuGetErrorString(status: int) -> str:
    name = cuGetErrorName(status)
    return EXPLANATIONS.get(name) or name.removeprefix("CUDA_ERROR_").replace("_", " ").lower()


@api
def cuGetProcAddress(name: str, version: int, flags: int) -> tuple[int, int]:
    return find_function(address_of, name, version, flags)


def find_function(address_of: Callable[[str, int], int], name: str, version: int, flags: int) -> tuple[int, int]:
    need(version <= VERSION)
    forms = [(since, symbol) for symbol, (_, since, *_) in DESCRIBED.items() if re.sub(r"_v\d+$", "", symbol) == name]
    known = [form for form in forms if form[0] <= version]
    if not known:
        return 0, VERSION_TOO_OLD if forms else NOT_FOUND
    return address_of(max(known)[1], PER_THREAD_STREAM if flags == PER_THREAD_STREAM else LEGACY_STREAM), FOUND


@api
def cuProfilerStart() -> None:
    """As on a GPU with no profiler attached, it only needs a context."""
    places.current()


@api
def cuProfilerStop() -> None:
    places.current()
