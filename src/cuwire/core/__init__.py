"""CUDA as Python objects, with the API of cuda.core."""

from typing import TYPE_CHECKING

from cuwire._native.launch import launch
from cuwire.bindings.checked import CUDAError, CUDAOutOfMemoryError, NVRTCError
from cuwire.core import typing as typing
from cuwire.core._buffer import Buffer, MemoryResource
from cuwire.core._context import Context
from cuwire.core._device import Device
from cuwire.core._event import Event, EventOptions
from cuwire.core._kernel import Kernel
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._object_code import ObjectCode
from cuwire.core._pools import (
    DeviceMemoryResource,
    DeviceMemoryResourceOptions,
    PinnedMemoryResource,
    PinnedMemoryResourceOptions,
)
from cuwire.core._program import Program
from cuwire.core._program_options import ProgramOptions
from cuwire.core._resource import CUDAWarning
from cuwire.core._stream import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Stream, StreamOptions
from cuwire.core._unpooled import LegacyPinnedMemoryResource

__all__ = [
    "LEGACY_DEFAULT_STREAM",
    "PER_THREAD_DEFAULT_STREAM",
    "Buffer",
    "CUDAError",
    "CUDAOutOfMemoryError",
    "CUDAWarning",
    "Context",
    "Device",
    "DeviceMemoryResource",
    "DeviceMemoryResourceOptions",
    "Event",
    "EventOptions",
    "Kernel",
    "LaunchConfig",
    "LegacyPinnedMemoryResource",
    "MemoryResource",
    "NVRTCError",
    "ObjectCode",
    "PinnedMemoryResource",
    "PinnedMemoryResourceOptions",
    "Program",
    "ProgramOptions",
    "Stream",
    "StreamOptions",
    "launch",
]

if TYPE_CHECKING:
    from cuwire.core import system as system
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name != "system":
            raise AttributeError(f"module 'cuwire.core' has no attribute {name!r}")
        return import_module("cuwire.core.system")

    def __dir__() -> list[str]:
        return sorted({*globals(), "system"})
