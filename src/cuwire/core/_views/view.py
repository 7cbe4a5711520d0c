"""StridedMemoryView: one description for any library's array."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self, SupportsIndex, TypeVar

import numpy as np

from cuwire._native import views
from cuwire._native.arrays import Use
from cuwire.core import _export, _lookup
from cuwire.core._buffer import Buffer, MemoryResource
from cuwire.core._checking.foreign import is_from
from cuwire.core._elements import OF_DTYPE, OPAQUE, name_of
from cuwire.core._graph_holds import holds_on
from cuwire.core._stream import default_stream
from cuwire.core._views import copying, protocols
from cuwire.core._views.layout import StridedLayout
from cuwire.core._views.protocols import Place, StreamPointer
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cuwire.core import _tensor_map as tensor_map

Result = TypeVar("Result")


class Origin(NamedTuple):
    """What DLPack has no way to say about a view."""

    layout: StridedLayout
    dtype: np.dtype[Any] | None
    bounds: range  # the addresses that a new layout may use
    keep: object  # what holds the memory


class StridedMemoryView(views.ViewBase):
    """The address, shape, strides and dtype of an array on the host or a device. It keeps the memory alive."""

    __slots__ = ()
    _origin: Origin | None
    __dlpack_c_exchange_api__: ClassVar[object]

    def __init__(self, obj: object = None, stream_ptr: StreamPointer = None) -> None:
        warnings.warn("StridedMemoryView(...) is deprecated: use from_any_interface()", DeprecationWarning, 2)
        if obj is None:
            self._describe(
                None, 0, protocols.HOST, OPAQUE, False, Origin(StridedLayout((0,), None, 1), None, range(0), None)
            )
        else:
            source = self.from_any_interface(obj, stream_ptr)
            source._derive(self, source._layout, source._known_dtype, source._element)

    def _describe(self, obj: object, pointer: int, place: Place, element: int, readonly: bool, origin: Origin) -> Self:
        self._bind(obj, pointer, *place, element, origin.layout, readonly)
        self._origin = origin
        return self

    @classmethod
    def _from_dlpack(cls, obj: object, stream_ptr: StreamPointer) -> Self:
        if is_from(type(obj), "torch", "Tensor"):
            with contextlib.suppress(AttributeError, ValueError):
                views.read_natively(type(obj))  # from the next time on
        return cls._from_capsule(obj, protocols.capsule_of(obj, stream_ptr))

    @classmethod
    def _from_any_interface(cls, obj: object, stream_ptr: StreamPointer) -> Self:
        if hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__"):
            try:
                return cls._from_dlpack(obj, stream_ptr)
            except BufferError:  # DLPack has no records, for one
                if is_from(type(obj), "torch", "Tensor") or not _has_interface(obj):
                    raise
        if hasattr(obj, "__cuda_array_interface__"):
            return cls.from_cuda_array_interface(obj, stream_ptr)
        _check_viewable(obj)
        return cls.from_array_interface(obj)

    def _follow(self, producer: int, stream_ptr: StreamPointer) -> None:
        protocols.follow(producer, protocols.stream_number(stream_ptr), self.device_id)

    @classmethod
    def _from_interface(cls, obj: object, interface: dict[str, Any], is_cuda: bool) -> Self:
        pointer, layout, dtype, readonly = protocols.read_interface(obj, interface)
        place = protocols.HOST
        if is_cuda:
            place = protocols.place_of(pointer) if layout.volume else Place(_export.CUDA, _lookup.device_number(None))
        origin = Origin(layout, dtype, layout.span(pointer), None)
        return cls.__new__(cls)._describe(obj, pointer, place, OF_DTYPE[dtype], readonly, origin)

    @classmethod
    def from_cuda_array_interface(cls, obj: Any, stream_ptr: StreamPointer = None) -> Self:
        """Like from_dlpack(), for an object with __cuda_array_interface__."""
        if is_from(type(obj), "torch", "Tensor"):  # its interface names no stream
            return cls.from_dlpack(obj, stream_ptr)
        interface, consumer = obj.__cuda_array_interface__, protocols.stream_number(stream_ptr)
        self = cls._from_interface(obj, interface, True)
        if (producer := interface.get("stream")) is not None:
            if producer <= 0:
                raise ValueError(f"the CUDA array interface's stream must be None or positive, got {producer}")
            protocols.follow(producer, consumer, self.device_id)
        return self

    @classmethod
    def from_array_interface(cls, obj: Any) -> Self:
        """A view of host memory, for an object with NumPy's __array_interface__."""
        if is_from(type(obj), "torch", "Tensor"):
            return cls.from_dlpack(obj, protocols.UNORDERED)
        interface = obj.__array_interface__
        self = cls._from_interface(obj, interface, False)
        self._origin = self._whole._replace(keep=interface)  # a NumPy scalar's memory is a copy, which that holds
        return self

    @classmethod
    def from_buffer(
        cls,
        buffer: Buffer,
        shape: Iterable[SupportsIndex],
        strides: Iterable[SupportsIndex] | None = None,
        *,
        itemsize: int | None = None,
        dtype: DTypeLike | None = None,
        is_readonly: bool = False,
    ) -> Self:
        """A view from the start of a buffer. Strides are in elements, whose size `itemsize` or `dtype` gives."""
        if not isinstance(buffer, Buffer):
            raise TypeError(f"from_buffer() argument 'buffer': expected a Buffer, got {type(buffer).__name__}")
        kind = buffer.__dlpack_device__()[0]
        known = None if dtype is None else np.dtype(dtype)
        if itemsize is None:
            if known is None:
                raise ValueError("either itemsize or dtype must be given")
            itemsize = known.itemsize
        layout = StridedLayout(shape, strides, itemsize)
        _check_itemsize(layout, known)
        if (needed := layout.required_size_in_bytes()) > buffer.size:
            raise ValueError(f"the buffer is too small: the layout needs {needed} bytes, and it has {buffer.size}")
        start, element = buffer.handle, OPAQUE if known is None else OF_DTYPE[known]
        origin = Origin(layout, known, range(start, start + buffer.size), holds_on([buffer]))
        return cls.__new__(cls)._describe(buffer, start, Place(kind, buffer.device_id), element, is_readonly, origin)

    @property
    def _whole(self) -> Origin:
        if self._origin is None:
            layout = StridedLayout(self.shape, self.strides, self._itemsize)
            self._origin = Origin(layout, None, layout.span(self.ptr), None)
        return self._origin

    @property
    def _layout(self) -> StridedLayout:
        return self._whole.layout

    @property
    def _known_dtype(self) -> np.dtype[Any] | None:
        return None if self._origin is None else self._origin.dtype

    @property
    def _place(self) -> Place:
        return Place(self.__dlpack_device__()[0], self.device_id)

    @property
    def _type_name(self) -> str | None:
        """It needs no dtype that NumPy may lack."""
        if self._element != OPAQUE:
            return name_of(self._element)
        return None if self._known_dtype is None else str(self._known_dtype)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None if only the size of an element is known. bfloat16 and float8 need the package ml_dtypes."""
        known = self._known_dtype
        return protocols.dtype_of(self._element) if known is None and self._element != OPAQUE else known

    def view(self, layout: StridedLayout | None = None, dtype: DTypeLike | None = None) -> StridedMemoryView:
        """The same memory with another layout, another dtype of the layout's itemsize, or both."""
        if layout is None and dtype is None:
            return self
        if layout is None:
            layout = self._layout
        elif not isinstance(layout, StridedLayout):
            raise TypeError(f"view() argument 'layout': expected a view's _layout, got {type(layout).__name__}")
        new = StridedMemoryView.__new__(StridedMemoryView)
        if dtype is not None:
            _check_itemsize(layout, known := np.dtype(dtype))
            return self._derive(new, layout, known, OF_DTYPE[known])
        if self._type_name and layout.itemsize != self._itemsize:
            raise ValueError(f"the layout's itemsize ({layout.itemsize}) is not that of {self._type_name}")
        return self._derive(new, layout, self._known_dtype, self._element)

    def _derive(
        self, new: StridedMemoryView, layout: StridedLayout, dtype: np.dtype[Any] | None, element: int
    ) -> StridedMemoryView:
        pointer, bounds = (
            self.ptr - self._layout.slice_offset_in_bytes + layout.slice_offset_in_bytes,
            self._whole.bounds,
        )
        span = layout.span(pointer)
        if span and not bounds.start <= span.start <= span.stop <= bounds.stop:
            first, last = span.start - bounds.start, span[-1] - bounds.start
            raise ValueError(f"the layout uses bytes {first} to {last} of memory that has {len(bounds)}")
        origin = Origin(layout, dtype, bounds, self._whole.keep or self)
        return new._describe(self.exporting_obj, pointer, self._place, element, self.readonly, origin)

    def as_tensor_map(
        self,
        box_dim: Iterable[int] | None = None,
        *,
        options: tensor_map.TensorMapDescriptorOptions | Mapping[str, Any] | None = None,
        element_strides: Iterable[int] | None = None,
        data_type: tensor_map.TensorMapDataType | DTypeLike | None = None,
        interleave: tensor_map.TensorMapInterleave | None = None,
        swizzle: tensor_map.TensorMapSwizzle | None = None,
        l2_promotion: tensor_map.TensorMapL2Promotion | None = None,
        oob_fill: tensor_map.TensorMapOOBFill | None = None,
    ) -> tensor_map.TensorMapDescriptor:
        """A descriptor for tiled TMA copies, from `options` or else from the same fields given one by one."""
        from cuwire.core._tensor_map import TensorMapDescriptor  # that module builds on this one

        fields = {
            "box_dim": box_dim,
            "element_strides": element_strides,
            "data_type": data_type,
            "interleave": interleave,
            "swizzle": swizzle,
            "l2_promotion": l2_promotion,
            "oob_fill": oob_fill,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        if options is not None and given:
            raise TypeError(f"give either options or {', '.join(given)}, not both")
        if options is None and box_dim is None:
            raise TypeError("as_tensor_map() needs box_dim or options")
        return TensorMapDescriptor._create(self, given or options)

    def copy_from(
        self,
        other: object,
        stream: IsStreamType | None = None,
        allocator: MemoryResource | None = None,
        blocking: bool | None = None,
    ) -> None:
        """Overwrites the elements with those of a view, or any array, of the same shape and dtype. See copy_to()."""
        copying.copy(self, self._partner(other, stream), stream, allocator, blocking)

    def copy_to(
        self,
        other: object,
        stream: IsStreamType | None = None,
        allocator: MemoryResource | None = None,
        blocking: bool | None = None,
    ) -> None:
        """Copies the elements to a view, or any array, of the same shape and dtype, in the order of `stream`.

        `allocator` gives any device memory that is needed on the way. `blocking` says whether to wait for the copy;
        by default, that is done if either side is host memory.
        """
        copying.copy(self._partner(other, stream), self, stream, allocator, blocking)

    @staticmethod
    def _partner(other: object, stream: IsStreamType | None) -> StridedMemoryView:
        if isinstance(other, StridedMemoryView):
            return other
        if not is_viewable(other):
            raise TypeError(f"expected a StridedMemoryView or an array, got {type(other).__name__}")
        return StridedMemoryView.from_any_interface(other, default_stream() if stream is None else stream)

    def _as_use(self, wanted: int) -> Use:
        """As a kernel's argument. Elements of no dtype suit any type, and its user has ordered its pending work."""
        element = self._element if self._type_name else wanted
        return Use(self, self.ptr, element, self._layout.is_contiguous_c, self.readonly, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """A view doesn't know who is using the memory, so `stream` orders nothing."""
        device = _export.check_request(self.__dlpack_device__(), dl_device, copy)
        return self._export(device, _export.wants_version(max_version))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a StridedMemoryView is an address in this process, and can't be copied or pickled")

    def __repr__(self) -> str:
        return (
            f"StridedMemoryView(ptr={self.ptr}, shape={self.shape}, strides={self.strides}, itemsize={self._itemsize}, "
            f"dtype={self._type_name}, device_id={self.device_id}, is_device_accessible={self.is_device_accessible}, "
            f"readonly={self.readonly}, exporting_obj={type(self.exporting_obj).__name__})"
        )


StridedMemoryView.__dlpack_c_exchange_api__ = views.exchange_capsule(StridedMemoryView)


def _check_itemsize(layout: StridedLayout, dtype: np.dtype[Any] | None) -> None:
    if dtype is not None and dtype.itemsize != layout.itemsize:
        raise ValueError(f"itemsize ({layout.itemsize}) does not match that of {dtype} ({dtype.itemsize})")


def _has_interface(obj: object) -> bool:
    return hasattr(obj, "__cuda_array_interface__") or hasattr(obj, "__array_interface__")


def is_viewable(obj: object) -> bool:
    return (hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")) or _has_interface(obj)


def _check_viewable(obj: object) -> None:
    if not is_viewable(obj):
        raise BufferError(f"a {type(obj).__name__} supports neither DLPack nor an array interface")


class Viewable:
    """An argument whose view is made once the function knows its stream."""

    __slots__ = ("obj",)

    def __init__(self, obj: object) -> None:
        _check_viewable(obj)
        self.obj = obj

    @property
    def has_dlpack(self) -> bool:
        return hasattr(self.obj, "__dlpack__")

    def view(self, stream_ptr: StreamPointer = None) -> StridedMemoryView:
        return StridedMemoryView.from_any_interface(self.obj, stream_ptr)


def args_viewable_as_strided_memory(
    arg_indices: tuple[int, ...],
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """A decorator. The positional arguments at these indices arrive as objects with a method view(stream_ptr)."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> Result:
            given = list(args)
            for index in arg_indices:
                if not -len(args) <= index < len(args):
                    raise IndexError(f"the argument at index {index} is to be viewed, so it must be given by position")
                given[index] = Viewable(args[index])
            return function(*given, **kwargs)

        return call

    return decorate
