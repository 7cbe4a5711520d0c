"""Arrays in the texture unit's own layout, which only copies, textures and surfaces reach."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self, SupportsIndex, TypeVar

import numpy as np

from cuwire._engine.values import truncated
from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import ContextRef, entered, relaxed_capture_mode
from cuwire._ownership.ordering import last_use_of, ordered
from cuwire._ownership.streams import Queue, as_queue, bound
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.foreign import UNORDERED, hand_back
from cuwire.core._interop.view import StridedMemoryView
from cuwire.core._interop.view_making import is_viewable
from cuwire.core._memory.buffer import Buffer
from cuwire.core._memory.shortage import explaining
from cuwire.core._options import as_options
from cuwire.core.texture._formats import Element
from cuwire.core.texture._options import MipmappedArrayOptions, OpaqueArrayOptions
from cuwire.core.texture._owned import InContext
from cuwire.core.typing import ArrayFormatType, IsStreamType

Target = TypeVar("Target")
AXES = ("width", "height", "depth")
DRIVER_580 = 13000

_mipmaps: set[tuple[int, ContextRef]] = set()  # the handle and context of each that has not been destroyed


class _Array(InContext):
    __slots__ = ("_element", "_is_surface", "_shape")
    _shape: tuple[int, ...]
    _element: Element
    _is_surface: bool

    @classmethod
    def _allocate(
        cls,
        context: ContextRef,
        options: OpaqueArrayOptions | MipmappedArrayOptions,
        create: Callable[[driver.CUDA_ARRAY3D_DESCRIPTOR], SupportsIndex],
    ) -> Self:
        element = Element.checked(options.format, options.num_channels)
        width, height, depth = (*options.shape, 0, 0)[:3]
        described = driver.CUDA_ARRAY3D_DESCRIPTOR(Width=width, Height=height, Depth=depth)
        described.Format, described.NumChannels = element.driver_format, element.channels
        described.Flags = driver.CUDA_ARRAY3D_SURFACE_LDST if options.is_surface_load_store else 0
        try:
            with relaxed_capture_mode(context), explaining(math.prod(options.shape) * element.size, context.device):
                handle = int(create(described))
        except CUDAError as error:
            if error.status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                limit = _largest(context.device, options)
                error.args = (f"{error} The shape is {options.shape}, and the limit is {limit}.",)
            raise
        self = cls._wrap(handle, context)
        self._shape, self._element, self._is_surface = options.shape, element, bool(options.is_surface_load_store)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements, the width first: the reverse of a NumPy array's."""
        return self._shape

    @property
    def format(self) -> ArrayFormatType:
        return self._element.format

    @property
    def num_channels(self) -> int:
        return self._element.channels

    @property
    def is_surface_load_store(self) -> bool:
        return self._is_surface

    def _fields(self) -> str:
        return f"shape={self._shape}, format={self.format.name}, num_channels={self.num_channels}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fields()})"


def _largest(device: int, options: OpaqueArrayOptions | MipmappedArrayOptions) -> tuple[int, ...]:
    rank, kind = len(options.shape), "SURFACE" if options.is_surface_load_store else "TEXTURE"

    def limit(name: str) -> int:
        return cu.cuDeviceGetAttribute(driver.CUdevice_attribute["CU_DEVICE_ATTRIBUTE_MAXIMUM_" + name], device)

    is_mipmapped = isinstance(options, MipmappedArrayOptions) and rank < 3
    prefix = f"TEXTURE{rank}D_MIPMAPPED" if is_mipmapped else f"{kind}{rank}D"
    return tuple(limit(f"{prefix}_{axis.upper()}") for axis in AXES[:rank])


class OpaqueArray(_Array):
    """An array of one to three dimensions. Freeing it waits for the device's work."""

    __slots__ = ("_is_borrowed",)
    _made_by = "Device.create_opaque_array()"
    _is_borrowed: bool

    @classmethod
    def _create(cls, context: ContextRef, given: OpaqueArrayOptions | Mapping[str, Any]) -> OpaqueArray:
        self = cls._allocate(context, replace(as_options(OpaqueArrayOptions, given)), cu.cuArray3DCreate)
        self._is_borrowed = False
        return self

    @classmethod
    def _borrow(cls, handle: int, context: ContextRef, hold: object) -> OpaqueArray:
        with entered(context):
            described = cu.cuArray3DGetDescriptor(handle)
        element = Element.described(described)
        self = cls._wrap(handle, context, hold)
        self._shape = tuple(length for length in (described.Width, described.Height, described.Depth) if length)
        self._element, self._is_surface = element, bool(described.Flags & driver.CUDA_ARRAY3D_SURFACE_LDST)
        self._is_borrowed = True
        return self

    def _destroy(self) -> None:
        if not self._is_borrowed:
            cu.cuArrayDestroy(self._handle)

    @property
    def element_bytes(self) -> int:
        """With all its channels."""
        return self._element.size

    @property
    def size_bytes(self) -> int:
        """Of all the elements with no gaps, as a copy has them."""
        return math.prod(self._shape) * self._element.size

    def copy_from(self, src: object, *, stream: IsStreamType) -> None:
        """Fills the array from the first size_bytes of a Buffer, or of any C-contiguous array on the host or device."""
        self._copy("dst", "src", src, stream)

    def copy_to(self, dst: Target, *, stream: IsStreamType) -> Target:
        """The reverse of copy_from(). Returns `dst`."""
        self._copy("src", "dst", dst, stream)
        return dst

    def _copy(self, own_side: str, other_side: str, other: object, stream: IsStreamType) -> None:
        self._check_open()
        queue = bound(as_queue(stream), device := self._context.device)
        if queue.device != device:
            raise ValueError(f"the array is on device {device}, but the stream is on device {queue.device}")
        pointer, size, owner = _memory_of(other, other_side, queue)
        if size < self.size_bytes:
            raise ValueError(f"{other_side} has {size} bytes, fewer than the array's {self.size_bytes}")
        width, height, depth = (*self._shape, 1, 1)[:3]
        params = driver.CUDA_MEMCPY3D(WidthInBytes=width * self._element.size, Height=height, Depth=depth)
        fields = {
            f"{own_side}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_ARRAY,
            f"{own_side}Array": self._handle,
            f"{other_side}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED,
            f"{other_side}Device": pointer,
            f"{other_side}Pitch": params.WidthInBytes,
            f"{other_side}Height": height,
        }
        for name, value in fields.items():
            setattr(params, name, value)
        with ordered(queue, self, owner):
            cu.cuMemcpy3DAsync(params, queue.handle)
        hand_back(other, queue)


def _memory_of(other: Any, name: str, queue: Queue) -> tuple[int, int, object]:
    """Its address, its size and what keeps it alive."""
    if isinstance(other, Buffer):
        other._check_open()
        return other._pointer, other._size, other
    if not is_viewable(other):
        try:
            memory = memoryview(other)
        except TypeError:
            raise TypeError(f"{name} must be a Buffer, an array or bytes, got {type(other).__name__}") from None
        if memory.readonly and name == "dst":
            raise BufferError(f"dst is a {type(other).__name__}, which is not writable")
        if not memory.c_contiguous:
            raise BufferError(f"{name} is not contiguous in C order")
        view = StridedMemoryView.from_array_interface(np.frombuffer(memory, np.uint8))
    else:
        memory = None
        view = StridedMemoryView.from_any_interface(other, UNORDERED if last_use_of(other) else queue.handle)
    if not view._layout.is_contiguous_c:
        raise ValueError(f"{name} is not contiguous in C order")
    if view.readonly and name == "dst":
        raise ValueError("dst is read-only")
    # A copy with ordinary host memory is over on return, and a hold on its bytes would stop it being resized.
    return view.ptr, view.size * view._itemsize, view if memory is None else other


class MipmappedArray(_Array):
    """An array with smaller versions of itself, for a texture's levels of detail."""

    __slots__ = ("_levels",)
    _made_by = "Device.create_mipmapped_array()"
    _levels: int

    @classmethod
    def _create(cls, context: ContextRef, given: MipmappedArrayOptions | Mapping[str, Any]) -> MipmappedArray:
        options = replace(as_options(MipmappedArrayOptions, given))
        # The reset frees them but leaves them in the context's list, and adding to that corrupts the process's heap.
        was_reset = any(each.handle == context.handle and each.is_lost for _, each in _mipmaps.copy())
        if was_reset and cu.cuDriverGetVersion() == DRIVER_580:
            raise RuntimeError(
                "the context was reset while it had a mipmapped array, after which driver 580 can't safely make "
                "another. Close mipmapped arrays before a reset."
            )
        self = cls._allocate(context, options, lambda each: cu.cuMipmappedArrayCreate(each, options.num_levels))
        self._levels = options.num_levels
        _mipmaps.add((self._handle, context))
        return self

    def _destroy(self) -> None:
        _mipmaps.discard((self._handle, self._context))
        cu.cuMipmappedArrayDestroy(self._handle)

    @property
    def num_levels(self) -> int:
        """As asked for. The levels end sooner if every length has come down to 1."""
        return self._levels

    def get_level(self, level: SupportsIndex) -> OpaqueArray:
        """One level as an array, which keeps the memory of all of them."""
        self._check_open()
        level, count = truncated("level", level), min(self._levels, max(self._shape).bit_length())
        if not 0 <= level < count:
            raise ValueError(f"level must be within [0, {count}), got {level}")
        with Hold(self), entered(self._context):
            handle = int(cu.cuMipmappedArrayGetLevel(self._handle, level))
        return OpaqueArray._borrow(handle, self._context, Hold(self))

    def _fields(self) -> str:
        return f"{super()._fields()}, num_levels={self._levels}"
