"""StridedMemoryView: one description for any library's array."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from cuwire._ownership.ordering import last_use_of
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.core._interop import export, view_base, view_copies
from cuwire.core._interop.arrays import Use
from cuwire.core._interop.elements import OF_DTYPE, OPAQUE, name_of
from cuwire.core._interop.foreign import HOST, UNORDERED, Place, StreamPointer, is_from
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._interop.view_making import ViewMaking, check_itemsize, check_viewable, is_viewable
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cuwire.core import _tensor_map as tensor_map

Result = TypeVar("Result")


class StridedMemoryView(ViewMaking, export.Exportable):
    """The address, shape, strides and dtype of an array on the host or a device. It keeps the memory alive."""

    __slots__ = ()
    __dlpack_c_exchange_api__: ClassVar[object]

    def __init__(self, obj: object = None, stream_ptr: StreamPointer = None) -> None:
        warnings.warn("StridedMemoryView(...) is deprecated: use from_any_interface()", DeprecationWarning, 2)
        if obj is None:
            self._bind(None, 0, HOST, OPAQUE, StridedLayout((0,), None, 1), False)
        else:
            source = self.from_any_interface(obj, stream_ptr)
            source._derive(self, source._layout, source._known_dtype, source._element)

    @property
    def _bounds(self) -> range:
        return self._layout.span(self.ptr) if self._wider_bounds is None else self._wider_bounds

    @property
    def _place(self) -> Place:
        return Place(self.__dlpack_device__()[0], self.device_id)

    @property
    def _type_name(self) -> str | None:
        """It needs no dtype that NumPy may lack."""
        if self._element != OPAQUE:
            return name_of(self._element)
        return None if self._known_dtype is None else str(self._known_dtype)

    def _check_memory(self) -> None:
        """Holding an array doesn't always hold its memory: a tensor can be resized, and a context reset."""
        source = self.exporting_obj
        if isinstance(source, StridedMemoryView | Buffer):
            source._check_memory()
        elif is_from(type(source), "torch", "Tensor") and source.data_ptr() != self.ptr:
            storage, span = source.untyped_storage(), self._layout.span(self.ptr)
            if span and not 0 <= span.start - storage.data_ptr() <= storage.nbytes() - len(span):
                raise RuntimeError("the viewed tensor has been resized or given other memory: make a new view")

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.volume

    def view(self, layout: StridedLayout | None = None, dtype: DTypeLike | None = None) -> StridedMemoryView:
        """The same memory with another layout, another dtype of the layout's itemsize, or both."""
        if layout is None and dtype is None:
            return self
        if layout is None:
            layout = self._layout
        elif not isinstance(layout, StridedLayout):
            raise TypeError(f"view() argument 'layout': expected a view's _layout, got {type(layout).__name__}")
        new = type(self).__new__(type(self))
        if dtype is not None:
            check_itemsize(layout, known := np.dtype(dtype))
            return self._derive(new, layout, known, OF_DTYPE[known])
        if self._type_name and layout.itemsize != self._itemsize:
            raise ValueError(f"the layout's itemsize ({layout.itemsize}) is not that of {self._type_name}")
        return self._derive(new, layout, self._known_dtype, self._element)

    def _derive(
        self, new: StridedMemoryView, layout: StridedLayout, dtype: np.dtype[Any] | None, element: int
    ) -> StridedMemoryView:
        pointer = self.ptr - self._layout.slice_offset_in_bytes + layout.slice_offset_in_bytes
        bounds = self._bounds
        span = layout.span(pointer)
        if span and not bounds.start <= span.start <= span.stop <= bounds.stop:
            first, last = span.start - bounds.start, span[-1] - bounds.start
            raise ValueError(f"the layout uses bytes {first} to {last} of memory that has {len(bounds)}")
        new._bind(self.exporting_obj, pointer, self._place, element, layout, self.readonly)
        new._known_dtype, new._keep, new._wider_bounds = dtype, self._keep or self, bounds
        return new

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
        from cuwire.core._tensor_map import TensorMapDescriptor

        fields: dict[str, object] = {"box_dim": box_dim, "element_strides": element_strides, "data_type": data_type}
        fields |= {"interleave": interleave, "swizzle": swizzle, "l2_promotion": l2_promotion, "oob_fill": oob_fill}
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
        view_copies.copy(self, other, stream, allocator, blocking)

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
        view_copies.copy(other, self, stream, allocator, blocking)

    def _as_use(self, wanted: int) -> Use:
        """As a kernel's argument. Elements of no dtype suit any type, and its user has ordered its pending work."""
        self._check_memory()
        return Use(self, self.ptr, self._launch_element or wanted, self._layout.is_contiguous_c, self.readonly, 0)

    def _to_capsule(self, stream: int | None, device: tuple[int, int], versioned: bool) -> object:
        """Orders `stream` as an export of the viewed array itself would."""
        self._check_memory()
        owner: object = self
        if last_use_of(self) is not None:
            owner = export.lent(self, self, stream, device)
        elif device[0] == export.CUDA and stream != UNORDERED and is_viewable(self.exporting_obj):
            owner = self, self.from_any_interface(self.exporting_obj, stream or LEGACY_STREAM)
        return self._export(owner, device, versioned)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a StridedMemoryView is an address in this process, and can't be copied or pickled")

    def __repr__(self) -> str:
        return (
            f"StridedMemoryView(ptr={self.ptr}, shape={self.shape}, strides={self.strides}, itemsize={self._itemsize}, "
            f"dtype={self._type_name}, device_id={self.device_id}, is_device_accessible={self.is_device_accessible}, "
            f"readonly={self.readonly}, exporting_obj={type(self.exporting_obj).__name__})"
        )


StridedMemoryView.__dlpack_c_exchange_api__ = view_base.exchange_api_for(StridedMemoryView)


class Viewable:
    """An argument whose view is made once the function knows its stream."""

    __slots__ = ("obj",)

    def __init__(self, obj: object) -> None:
        check_viewable(obj)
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
