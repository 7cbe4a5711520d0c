"""CUDA as Python objects, with the API of cuda.core."""

from typing import TYPE_CHECKING

from cuwire._names import publish as _publish
from cuwire._ownership.closing import CUDAWarning as CUDAWarning
from cuwire.bindings.checked import CUDAError as CUDAError
from cuwire.bindings.checked import CUDAOutOfMemoryError as CUDAOutOfMemoryError
from cuwire.bindings.checked import NVRTCError as NVRTCError

# Python 3.15 keeps a new package locked while it imports a module of it. Threads that load the names below at once
# would then block each other, so these two empty packages are imported now.
from cuwire.core import _caching, _compiling  # noqa: F401
from cuwire.core._context import Context as Context
from cuwire.core._device import Device as Device
from cuwire.core._event import Event as Event
from cuwire.core._launch.launch import launch as launch
from cuwire.core._launch_config import LaunchConfig as LaunchConfig
from cuwire.core._memory.buffer import Buffer as Buffer
from cuwire.core._memory.buffer import MemoryResource as MemoryResource
from cuwire.core._stream import LEGACY_DEFAULT_STREAM as LEGACY_DEFAULT_STREAM
from cuwire.core._stream import PER_THREAD_DEFAULT_STREAM as PER_THREAD_DEFAULT_STREAM
from cuwire.core._stream import Stream as Stream

if TYPE_CHECKING:
    from cuwire.core import checkpoint as checkpoint
    from cuwire.core import graph as graph
    from cuwire.core import system as system
    from cuwire.core import texture as texture
    from cuwire.core import typing as typing
    from cuwire.core import utils as utils
    from cuwire.core._host import Host as Host
    from cuwire.core._interop.opengl import GraphicsResource as GraphicsResource
    from cuwire.core._kernel import Kernel as Kernel
    from cuwire.core._launch.host_functions import HOST_COPY_FN as HOST_COPY_FN
    from cuwire.core._launch.host_functions import host_launch as host_launch
    from cuwire.core._launch.host_functions import pack_host_copy_args as pack_host_copy_args
    from cuwire.core._linker import Linker as Linker
    from cuwire.core._linker_options import LinkerOptions as LinkerOptions
    from cuwire.core._memory.graph_memory import GraphMemoryResource as GraphMemoryResource
    from cuwire.core._memory.managed import ManagedMemoryResource as ManagedMemoryResource
    from cuwire.core._memory.managed import ManagedMemoryResourceOptions as ManagedMemoryResourceOptions
    from cuwire.core._memory.managed_buffer import ManagedBuffer as ManagedBuffer
    from cuwire.core._memory.pools import DeviceMemoryResource as DeviceMemoryResource
    from cuwire.core._memory.pools import PinnedMemoryResource as PinnedMemoryResource
    from cuwire.core._memory.unpooled import LegacyPinnedMemoryResource as LegacyPinnedMemoryResource
    from cuwire.core._memory.virtual import VirtualMemoryBuffer as VirtualMemoryBuffer
    from cuwire.core._memory.virtual import VirtualMemoryResource as VirtualMemoryResource
    from cuwire.core._memory.virtual_options import VirtualMemoryResourceOptions as VirtualMemoryResourceOptions
    from cuwire.core._object_code import ObjectCode as ObjectCode
    from cuwire.core._option_classes import ContextOptions as ContextOptions
    from cuwire.core._option_classes import DeviceMemoryResourceOptions as DeviceMemoryResourceOptions
    from cuwire.core._option_classes import EventOptions as EventOptions
    from cuwire.core._option_classes import PinnedMemoryResourceOptions as PinnedMemoryResourceOptions
    from cuwire.core._option_classes import StreamOptions as StreamOptions
    from cuwire.core._partitions import DeviceResources as DeviceResources
    from cuwire.core._partitions import SMResource as SMResource
    from cuwire.core._partitions import SMResourceOptions as SMResourceOptions
    from cuwire.core._partitions import WorkqueueResource as WorkqueueResource
    from cuwire.core._partitions import WorkqueueResourceOptions as WorkqueueResourceOptions
    from cuwire.core._program import Program as Program
    from cuwire.core._program_options import ProgramOptions as ProgramOptions
    from cuwire.core._tensor_map import TensorMapDescriptor as TensorMapDescriptor
    from cuwire.core._tensor_map import TensorMapDescriptorOptions as TensorMapDescriptorOptions

__version__ = "1.3.1"  # of the cuda.core whose API this is

# Devices, streams, events, buffers and launches are imported at once, and the rest on first use.
_publish(
    globals(),
    "checkpoint graph system texture typing utils",
    {
        "_host": "Host",
        "_interop.opengl": "GraphicsResource",
        "_kernel": "Kernel",
        "_launch.host_functions": "HOST_COPY_FN host_launch pack_host_copy_args",
        "_linker": "Linker",
        "_linker_options": "LinkerOptions",
        "_memory.graph_memory": "GraphMemoryResource",
        "_memory.managed": "ManagedMemoryResource ManagedMemoryResourceOptions",
        "_memory.managed_buffer": "ManagedBuffer",
        "_memory.pools": "DeviceMemoryResource PinnedMemoryResource",
        "_memory.unpooled": "LegacyPinnedMemoryResource",
        "_memory.virtual": "VirtualMemoryBuffer VirtualMemoryResource",
        "_memory.virtual_options": "VirtualMemoryResourceOptions",
        "_object_code": "ObjectCode",
        "_option_classes": "ContextOptions DeviceMemoryResourceOptions EventOptions "
        "PinnedMemoryResourceOptions StreamOptions",
        "_partitions": "DeviceResources SMResource SMResourceOptions WorkqueueResource WorkqueueResourceOptions",
        "_program": "Program",
        "_program_options": "ProgramOptions",
        "_tensor_map": "TensorMapDescriptor TensorMapDescriptorOptions",
    },
)
