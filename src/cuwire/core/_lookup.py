"""Which context and device to use. Contexts are plain handles here, and devices are numbers.

The current context is never cached: other libraries change it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsIndex
from weakref import ref

from cuwire._native.resources import Anchor
from cuwire.bindings import driver
from cuwire.bindings._errors import dotted
from cuwire.bindings.checked import driver as cu

if TYPE_CHECKING:
    from cuwire.core._device import Device

RELAXED_CAPTURE = 2

# Set by the module that defines Device, which lies above streams, events and buffers.
device_object: Callable[[int], Device]

_initialized = False
_primaries: dict[int, int] = {}
green_contexts: dict[int, ref[object]] = {}  # ours, by their CUcontext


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


def current_context() -> int:
    if not _initialized:
        initialize()
    return int(cu.cuCtxGetCurrent())


def primary_context(device: int) -> int:
    """Retained for the life of the process, and again after another library has reset it."""
    if device not in _primaries or not cu.cuDevicePrimaryCtxGetState(device)[1]:
        with undisturbed(0):
            _primaries[device] = int(cu.cuDevicePrimaryCtxRetain(device))
    return _primaries[device]


def context_for(device: int) -> int:
    """The current context if it is on this device, else the device's primary one."""
    context = current_context()
    return context if context and int(cu.cuCtxGetDevice()) == device else primary_context(device)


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


def keeper_of(context: int) -> object:
    """Whatever remembers a context must hold this too: it keeps a green one from being destroyed."""
    green = green_contexts.get(context)
    return green and Anchor(green())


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


class entered:
    """Makes a context current for a block, and restores the caller's. Context 0 changes nothing."""

    __slots__ = ("context", "pushed")

    def __init__(self, context: int) -> None:
        self.context = context

    def __enter__(self) -> None:
        self.pushed = self.context != 0 and int(cu.cuCtxGetCurrent()) != self.context
        if self.pushed:
            cu.cuCtxPushCurrent(self.context)

    def __exit__(self, *exception: object) -> None:
        if self.pushed:
            driver.cuCtxPopCurrent()


class undisturbed(entered):
    """The same, for set-up and clean-up that may come at any time: it won't invalidate a stream capture."""

    __slots__ = ("mode",)

    def __enter__(self) -> None:
        entered.__enter__(self)
        self.mode = driver.cuThreadExchangeStreamCaptureMode(RELAXED_CAPTURE)[1]

    def __exit__(self, *exception: object) -> None:
        if self.mode is not None:
            driver.cuThreadExchangeStreamCaptureMode(self.mode)
        entered.__exit__(self)
