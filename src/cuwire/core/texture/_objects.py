"""Texture and surface objects: what a kernel takes as cudaTextureObject_t and cudaSurfaceObject_t."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self, SupportsIndex

from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import ContextRef, entered, relaxed_capture_mode, wait_for_context
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.arrays import Use
from cuwire.core._memory.buffer import Buffer
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core._options import as_options, expect
from cuwire.core._upward import device_object
from cuwire.core.texture._arrays import OpaqueArray
from cuwire.core.texture._descriptor import ResourceDescriptor
from cuwire.core.texture._options import TextureObjectOptions
from cuwire.core.texture._owned import InContext


def _check_resource(resource: ResourceDescriptor, context: ContextRef) -> None:
    expect(resource, ResourceDescriptor, "resource")
    source, device = resource.source, context.device
    source._check_open()
    if isinstance(source, Buffer):
        with entered(context):
            facts = pointer_facts(source.handle)
        if not source.is_device_accessible or (facts.is_known and not facts.is_reachable):
            place = "in host memory" if facts.is_host_accessible else f"on device {facts.device}"
            raise ValueError(f"the buffer is {place}, which device {device} can't reach")
    elif source._context.device != device:
        raise ValueError(f"the array is on device {source._context.device}, not on device {device}")
    elif source._context is not context:
        raise ValueError(f"the array belongs to another context of device {device}")


def _broken_rule(resource: ResourceDescriptor, device: int) -> str:
    limits, address = device_object(device).properties, resource.source.handle
    if resource._element is None:
        return ""
    if address % limits.texture_alignment:
        return f"The buffer is at {address:#x}, which is not a multiple of {limits.texture_alignment}."
    if resource.pitch_bytes is None:
        return f"A texture of linear memory has at most {limits.maximum_texture1d_linear_width} elements."
    if resource.pitch_bytes % limits.texture_pitch_alignment:
        return f"pitch_bytes ({resource.pitch_bytes}) must be a multiple of {limits.texture_pitch_alignment}."
    return (
        f"The limits are a width of {limits.maximum_texture2d_linear_width}, a height of "
        f"{limits.maximum_texture2d_linear_height} and a pitch of {limits.maximum_texture2d_linear_pitch}."
    )


class _Object(InContext):
    __slots__ = ("_resource",)
    _resource: ResourceDescriptor | None

    @classmethod
    def _make(
        cls,
        context: ContextRef,
        resource: ResourceDescriptor,
        create: Callable[[driver.CUDA_RESOURCE_DESC], SupportsIndex],
    ) -> Self:
        hold = Hold(resource.source)
        try:
            with relaxed_capture_mode(context):
                handle = int(create(resource._for_driver()))
        except CUDAError as error:
            if error.status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                error.args = (f"{error} {_broken_rule(resource, context.device)}".rstrip(),)
            del hold  # or the traceback would put off the source's free
            raise
        self = cls._wrap(handle, context, hold)
        self._resource = resource
        if mapping := getattr(resource.source, "_mapping", None):
            mapping.lend(self)
        return self

    def close(self) -> None:
        """Frees the object after waiting for the device's work, or later if a graph still needs it."""
        self._resource = None
        super().close()

    @property
    def resource(self) -> ResourceDescriptor | None:
        """None once closed."""
        return self._resource

    def _as_argument(self) -> Use:
        return Use.of_handle(self, self._handle, self._context.device)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(handle={self.handle:#x})"


class TextureObject(_Object):
    """Memory that kernels read through the texture unit. It keeps that memory, even if its owner is closed."""

    __slots__ = ("_options",)
    _made_by, _c_type = "Device.create_texture_object()", "cudaTextureObject_t"
    _options: TextureObjectOptions

    @classmethod
    def _create(
        cls,
        context: ContextRef,
        resource: ResourceDescriptor,
        given: TextureObjectOptions | Mapping[str, Any] | None,
    ) -> TextureObject:
        _check_resource(resource, context)
        options = as_options(TextureObjectOptions, given)
        sampling = options._for_driver()
        self = cls._make(context, resource, lambda described: cu.cuTexObjectCreate(described, sampling, None))
        self._options = options
        return self

    def _destroy(self) -> None:
        wait_for_context(self._context)
        cu.cuTexObjectDestroy(self._handle)

    @property
    def options(self) -> TextureObjectOptions:
        return self._options


class SurfaceObject(_Object):
    """An array that kernels read and write. It keeps the array's memory, even if that is closed."""

    __slots__ = ()
    _made_by, _c_type = "Device.create_surface_object()", "cudaSurfaceObject_t"

    @classmethod
    def _create(cls, context: ContextRef, resource: ResourceDescriptor) -> SurfaceObject:
        _check_resource(resource, context)
        if not isinstance(resource.source, OpaqueArray):
            raise ValueError(f"a surface needs an OpaqueArray, or one level as such, got kind={resource.kind!r}")
        if not resource.source.is_surface_load_store:
            raise ValueError("a surface needs an array that was made with is_surface_load_store=True")
        return cls._make(context, resource, cu.cuSurfObjectCreate)

    def _destroy(self) -> None:
        wait_for_context(self._context)
        cu.cuSurfObjectDestroy(self._handle)
