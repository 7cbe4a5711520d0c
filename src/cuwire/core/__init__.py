"""CUDA as Python objects, with the API of cuda.core."""

from typing import TYPE_CHECKING

from cuwire._ownership.closing import CUDAWarning
from cuwire.bindings.checked import CUDAError, CUDAOutOfMemoryError, NVRTCError
from cuwire.core._context import Context
from cuwire.core._device import Device
from cuwire.core._event import Event
from cuwire.core._launch.launch import launch
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._stream import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Stream

__version__ = "1.3.1"  # of the cuda.core whose API this is

__all__ = [
    "HOST_COPY_FN",
    "LEGACY_DEFAULT_STREAM",
    "PER_THREAD_DEFAULT_STREAM",
    "Buffer",
    "CUDAError",
    "CUDAOutOfMemoryError",
    "CUDAWarning",
    "Context",
    "ContextOptions",
    "Device",
    "DeviceMemoryResource",
    "DeviceMemoryResourceOptions",
    "DeviceResources",
    "Event",
    "EventOptions",
    "GraphMemoryResource",
    "GraphicsResource",
    "Host",
    "Kernel",
    "LaunchConfig",
    "LegacyPinnedMemoryResource",
    "Linker",
    "LinkerOptions",
    "ManagedBuffer",
    "ManagedMemoryResource",
    "ManagedMemoryResourceOptions",
    "MemoryResource",
    "NVRTCError",
    "ObjectCode",
    "PinnedMemoryResource",
    "PinnedMemoryResourceOptions",
    "Program",
    "ProgramOptions",
    "SMResource",
    "SMResourceOptions",
    "Stream",
    "StreamOptions",
    "TensorMapDescriptor",
    "TensorMapDescriptorOptions",
    "VirtualMemoryBuffer",
    "VirtualMemoryResource",
    "VirtualMemoryResourceOptions",
    "WorkqueueResource",
    "WorkqueueResourceOptions",
    "host_launch",
    "launch",
    "pack_host_copy_args",
]

# Devices, streams, events, buffers and launches are imported at once, and the rest on first use.
_HOMES = {
    "GraphMemoryResource": "_memory.graph_memory",
    "GraphicsResource": "_interop.opengl",
    "Host": "_host",
    "HOST_COPY_FN": "_launch.host_functions",
    "host_launch": "_launch.host_functions",
    "pack_host_copy_args": "_launch.host_functions",
    "Kernel": "_kernel",
    "Linker": "_linker",
    "LinkerOptions": "_linker_options",
    "ManagedMemoryResource": "_memory.managed",
    "ManagedMemoryResourceOptions": "_memory.managed",
    "ManagedBuffer": "_memory.managed_buffer",
    "ObjectCode": "_object_code",
    "ContextOptions": "_option_classes",
    "DeviceMemoryResourceOptions": "_option_classes",
    "EventOptions": "_option_classes",
    "PinnedMemoryResourceOptions": "_option_classes",
    "StreamOptions": "_option_classes",
    "DeviceResources": "_partitions",
    "SMResource": "_partitions",
    "SMResourceOptions": "_partitions",
    "WorkqueueResource": "_partitions",
    "WorkqueueResourceOptions": "_partitions",
    "DeviceMemoryResource": "_memory.pools",
    "PinnedMemoryResource": "_memory.pools",
    "Program": "_program",
    "ProgramOptions": "_program_options",
    "TensorMapDescriptor": "_tensor_map",
    "TensorMapDescriptorOptions": "_tensor_map",
    "LegacyPinnedMemoryResource": "_memory.unpooled",
    "VirtualMemoryBuffer": "_memory.virtual",
    "VirtualMemoryResource": "_memory.virtual",
    "VirtualMemoryResourceOptions": "_memory.virtual_options",
}
_PACKAGES = ("checkpoint", "graph", "system", "texture", "typing", "utils")

if TYPE_CHECKING:
    from cuwire.core import checkpoint as checkpoint
    from cuwire.core import graph as graph
    from cuwire.core import system as system
    from cuwire.core import texture as texture
    from cuwire.core import typing as typing
    from cuwire.core import utils as utils
    from cuwire.core._host import Host
    from cuwire.core._interop.opengl import GraphicsResource
    from cuwire.core._kernel import Kernel
    from cuwire.core._launch.host_functions import HOST_COPY_FN, host_launch, pack_host_copy_args
    from cuwire.core._linker import Linker
    from cuwire.core._linker_options import LinkerOptions
    from cuwire.core._memory.graph_memory import GraphMemoryResource
    from cuwire.core._memory.managed import ManagedMemoryResource, ManagedMemoryResourceOptions
    from cuwire.core._memory.managed_buffer import ManagedBuffer
    from cuwire.core._memory.pools import DeviceMemoryResource, PinnedMemoryResource
    from cuwire.core._memory.unpooled import LegacyPinnedMemoryResource
    from cuwire.core._memory.virtual import VirtualMemoryBuffer, VirtualMemoryResource
    from cuwire.core._memory.virtual_options import VirtualMemoryResourceOptions
    from cuwire.core._object_code import ObjectCode
    from cuwire.core._option_classes import (
        ContextOptions,
        DeviceMemoryResourceOptions,
        EventOptions,
        PinnedMemoryResourceOptions,
        StreamOptions,
    )
    from cuwire.core._partitions import (
        DeviceResources,
        SMResource,
        SMResourceOptions,
        WorkqueueResource,
        WorkqueueResourceOptions,
    )
    from cuwire.core._program import Program
    from cuwire.core._program_options import ProgramOptions
    from cuwire.core._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _PACKAGES:
            return import_module(f"cuwire.core.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'cuwire.core' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"cuwire.core.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*__all__, *_PACKAGES, "__version__"})
