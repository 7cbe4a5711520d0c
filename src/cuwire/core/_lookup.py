"""Which context and device to use. Contexts are plain handles here, and devices are numbers.

The current context is never cached: other libraries change it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsIndex

from cuwire._native.contexts import context_for as context_for
from cuwire._native.contexts import current_context as current_context
from cuwire._native.contexts import entered as entered
from cuwire._native.contexts import green_contexts as green_contexts
from cuwire._native.contexts import keeper_of as keeper_of
from cuwire._native.contexts import undisturbed as undisturbed
from cuwire._native.driver import HOOKS
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from cuwire.bindings._enums import member
from cuwire.bindings._errors import CUDAError, dotted, driver_error
from cuwire.bindings.checked import driver as cu

if TYPE_CHECKING:
    from cuwire.core._device import Device

# Set by the module that defines Device, which lies above streams, events and buffers.
device_object: Callable[[int], Device]

_initialized = False
_primaries: dict[int, int] = {}


def initialize() -> None:
    global _initialized
    if not _initialized:
        cu.cuInit(0)
        _initialized = True


def has_driver(version: int) -> bool:
    """`version` is as the driver gives it: 13010 for CUDA 13.1."""
    return cu.cuDriverGetVersion() >= version


def need_driver(version: int, what: str, error: type[Exception] = RuntimeError) -> None:
    if not has_driver(version):
        found = dotted(cu.cuDriverGetVersion())
        raise error(f"{what} needs a driver for CUDA {dotted(version)} or later, and this one is for {found}")


def address_of(name: str) -> int:
    """Of a driver function, for native code to call."""
    return int(getattr(driver, name).__self__.resolve())


def device_count() -> int:
    initialize()
    return cu.cuDeviceGetCount()


def device_number(device: SupportsIndex | None) -> int:
    """Checks a Device or a number. None is the current context's device, or else device 0."""
    if device is None:
        device = int(cu.cuCtxGetDevice()) if current_context() else 0
    if isinstance(device, bool) or not hasattr(device, "__index__"):
        raise TypeError(f"a device is a Device or a number, got {type(device).__name__}")
    number, count = operator.index(device), device_count()
    if not 0 <= number < count:
        raise ValueError(f"device_id must be within [0, {count}), got {number}; see CUDA_VISIBLE_DEVICES")
    return number


def primary_context(device: int) -> int:
    """Retained for the life of the process, and again after another library has reset it."""
    if device not in _primaries or not cu.cuDevicePrimaryCtxGetState(device)[1]:
        with undisturbed(0):
            _primaries[device] = int(cu.cuDevicePrimaryCtxRetain(device))
    return _primaries[device]


def ambient_context() -> int:
    """The current context, else device 0's primary one."""
    return current_context() or primary_context(device_number(0))


def ensure_context() -> int:
    """Like ambient_context(), and makes it current."""
    context = current_context()
    if not context:
        cu.cuCtxSetCurrent(context := ambient_context())
    return context


def device_of(context: int) -> int:
    with entered(context):
        return int(cu.cuCtxGetDevice())


def root_of(context: int) -> int:
    """For a green context the primary one, with which it shares memory, code and events; else the context itself."""
    if context in _primaries.values():
        return context
    with undisturbed(context):  # a new stream tells, whoever made the context and whatever is being captured
        stream = cu.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            return int(cu.cuStreamGetCtx_v2(stream)[0])
        finally:
            cu.cuStreamDestroy(stream)


def error_for(call: str, status: int) -> CUDAError:
    """For a status that native code got."""
    return driver_error(call, member(driver.CUresult, status), ())  # type: ignore[arg-type]


HOOKS.address_of, HOOKS.driver_error, HOOKS.device_count = address_of, error_for, device_count
HOOKS.primary_context, HOOKS.default_stream = primary_context, lambda: DRIVER_SYMBOLS.stream
