from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, SupportsIndex

from cuwire import core
from cuwire._ownership.contexts import (
    ContextRef,
    context_for,
    current_context,
    greens_in,
    primary_context,
    root_of,
    set_current,
    this_recording,
)
from cuwire._ownership.devices import device_number
from cuwire._ownership.driver import device_count
from cuwire._ownership.streams import EventBase, as_queue, handle_of
from cuwire.bindings.checked import driver as cu
from cuwire.core._context import Context
from cuwire.core._device_base import DeviceBase
from cuwire.core._device_properties import DeviceProperties
from cuwire.core._memory.buffer import MemoryResource
from cuwire.core._protocols import IsStreamType
from cuwire.core._stream import Stream, default_stream

if TYPE_CHECKING:
    from cuwire.core import graph, system, texture
    from cuwire.core._partitions import DeviceResources


class _MadeCurrent(threading.local):
    """Holds what set_current() gave this thread, even if it is closed: one for each level of `with device:`."""

    def __init__(self) -> None:
        self.contexts: list[tuple[Context, ContextRef] | None] = [None]

    def object_for(self, context: ContextRef) -> Context:
        given, ref = self.contexts[-1] or (None, None)
        return given if given is not None and ref is context and not given.is_closed else Context._wrap(context)


_made_current = _MadeCurrent()
_first_use = threading.RLock()  # settles which of several threads' objects a device keeps


class ComputeCapability(NamedTuple):
    major: int
    minor: int


class Device(DeviceBase):
    """A GPU, numbered as the driver numbers it. There is one object for each.

    Its methods work in the current context if that is on this device, else in the device's primary context. Only
    set_current() and `with device:` change the current context.
    """

    __slots__ = ("_capability", "_properties", "_resources")
    _all: ClassVar[dict[int, Device]]
    _capability: ComputeCapability | None
    _properties: DeviceProperties
    _resources: DeviceResources | None

    def __new__(cls, device_id: SupportsIndex | None = None) -> Device:
        """With no number, the current context's device, or else device 0."""
        number = device_number(device_id)
        if number not in cls._all:
            self = super().__new__(cls)
            self._id, self._properties = number, DeviceProperties(number)
            self._capability = self._resources = None
            cls._all.setdefault(number, self)
        return cls._all[number]

    @classmethod
    def get_all_devices(cls) -> tuple[Device, ...]:
        """The devices that the driver shows this process."""
        return tuple(cls(number) for number in range(device_count()))

    @property
    def device_id(self) -> int:
        return self._id

    @property
    def name(self) -> str:
        return cu.cuDeviceGetName(256, self._id).partition(b"\0")[0].decode()

    @property
    def uuid(self) -> str:
        from uuid import UUID

        return str(UUID(bytes=cu.cuDeviceGetUuid(self._id).bytes))

    @property
    def pci_bus_id(self) -> str:
        return cu.cuDeviceGetPCIBusId(32, self._id).partition(b"\0")[0].decode()

    @property
    def properties(self) -> DeviceProperties:
        return self._properties

    @property
    def resources(self) -> DeviceResources:
        """All of the device, whichever context is current."""
        if self._resources is None:
            from cuwire.core._partitions import DeviceResources

            made = DeviceResources._of(self._id)
            with _first_use:
                self._resources = self._resources or made
        return self._resources

    @property
    def compute_capability(self) -> ComputeCapability:
        if self._capability is None:
            known = self._properties
            self._capability = ComputeCapability(known.compute_capability_major, known.compute_capability_minor)
        return self._capability

    @property
    def arch(self) -> str:
        """The compute capability as it follows `sm_`, such as "90"."""
        return "{}{}".format(*self.compute_capability)

    @property
    def context(self) -> Context:
        return _made_current.object_for(context_for(self._id))

    @property
    def default_stream(self) -> Stream:
        return default_stream()

    @property
    def memory_resource(self) -> MemoryResource:
        """What allocate() uses: at first the device's current memory pool, where it supports pools."""
        if self._memory_resource is None:
            from cuwire.core._memory.pools import DeviceMemoryResource
            from cuwire.core._memory.unpooled import SynchronousMemoryResource

            pooled = self._properties.memory_pools_supported
            made = (DeviceMemoryResource if pooled else SynchronousMemoryResource)(self._id)
            with _first_use:
                if self._memory_resource is None:
                    self._use_resource(made)
        return self._memory_resource  # type: ignore[return-value]

    @memory_resource.setter
    def memory_resource(self, resource: MemoryResource) -> None:
        if not isinstance(resource, MemoryResource):
            raise TypeError(f"memory_resource must be a MemoryResource, got {type(resource).__name__}")
        with _first_use:
            self._use_resource(resource)

    def set_current(self, ctx: Context | None = None) -> Context | None:
        """Makes the primary context current on this thread; or makes any `ctx` current and returns the one before."""
        if ctx is None:
            set_current(primary_context(self._id))
            _made_current.contexts[-1] = None
            return None
        if not isinstance(ctx, Context):
            raise TypeError(f"set_current() argument 'ctx': expected a Context, got {type(ctx).__name__}")
        context, before = ctx._open_ref(), current_context()
        previous = None if before is None else _made_current.object_for(before)
        set_current(context)
        _made_current.contexts[-1] = ctx, context
        return previous

    def __enter__(self) -> Self:
        if this_recording() is None:
            cu.cuCtxPushCurrent(context_for(self._id).handle)
        else:
            set_current(context_for(self._id))
        _made_current.contexts.append(None)
        return self

    def __exit__(self, *exception: object) -> None:
        if this_recording() is None:
            cu.cuCtxPopCurrent()
        if len(_made_current.contexts) > 1:
            _made_current.contexts.pop()

    def create_context(self, options: core.ContextOptions | Mapping[str, Any] | None = None) -> Context:
        """A green context, whose work runs on the given part of the device. It is not made current."""
        return Context._create_green(self._id, options)

    def _stream_from(self, obj: IsStreamType | None, options: core.StreamOptions | Mapping[str, Any] | None) -> Stream:
        if obj is None:
            return Stream._create(context_for(self._id), options)
        if options is not None:
            raise ValueError("obj and options cannot be both specified: an existing stream has its own")
        if isinstance(obj, Stream):
            return Stream._of(as_queue(obj))
        return Stream._borrow(handle_of(obj), obj)

    def _stream_in(self, context: ContextRef, options: core.StreamOptions | Mapping[str, Any] | None) -> Stream:
        return Stream._create(context, options)

    # Graphs and textures are not on core's import path, as most programs never need them.

    def create_graph_builder(self) -> graph.GraphBuilder:
        """A builder with a stream of its own."""
        from cuwire.core.graph import GraphBuilder

        return GraphBuilder._wrap(self.create_stream())

    def create_opaque_array(self, options: texture.OpaqueArrayOptions | Mapping[str, Any]) -> texture.OpaqueArray:
        """Allocates a CUDA array, whose layout is the driver's, for textures and surfaces."""
        from cuwire.core.texture import OpaqueArray

        return OpaqueArray._create(self._root_context(), options)

    def create_mipmapped_array(
        self, options: texture.MipmappedArrayOptions | Mapping[str, Any]
    ) -> texture.MipmappedArray:
        """Allocates CUDA arrays of halving sizes, one for each level."""
        from cuwire.core.texture import MipmappedArray

        return MipmappedArray._create(self._root_context(), options)

    def create_texture_object(
        self,
        *,
        resource: texture.ResourceDescriptor,
        options: texture.TextureObjectOptions | Mapping[str, Any] | None = None,
    ) -> texture.TextureObject:
        """Makes what a kernel takes as a cudaTextureObject_t. It keeps the resource alive."""
        from cuwire.core.texture import TextureObject

        return TextureObject._create(self._root_context(), resource, options)

    def create_surface_object(self, *, resource: texture.ResourceDescriptor) -> texture.SurfaceObject:
        """Makes what a kernel takes as a cudaSurfaceObject_t. It keeps the array alive."""
        from cuwire.core.texture import SurfaceObject

        return SurfaceObject._create(self._root_context(), resource)

    def _root_context(self) -> ContextRef:
        return root_of(context_for(self._id))

    def _wait_for_greens(self, context: ContextRef) -> None:
        """A primary context's wait covers its green ones, but driver 580 misses a graph launched on their streams."""
        for green in greens_in(context):
            event = EventBase._create(green)
            cu.cuCtxRecordEvent(green.handle, event._handle)
            event.sync()

    def can_access_peer(self, peer: SupportsIndex) -> bool:
        """Whether this device can be given access to the other's memory. True for itself."""
        other = device_number(peer)
        return other == self._id or bool(cu.cuDeviceCanAccessPeer(self._id, other))

    def to_system_device(self) -> system.Device:
        """The device with the same UUID in NVML. Raises system.NotFoundError if NVML doesn't list it."""
        from cuwire.core import system  # not on core's import path: most programs never need it

        return system.Device(uuid=self.uuid)

    def __index__(self) -> int:
        return self._id

    def __reduce__(self) -> tuple[type[Device], tuple[int]]:
        return Device, (self._id,)

    def __repr__(self) -> str:
        return f"<Device {self._id} ({self.name})>"


Device._all = Device._construct_natively()
