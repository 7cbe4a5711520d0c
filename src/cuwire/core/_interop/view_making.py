"""The ways to make a view, one for each protocol."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np

from cuwire._engine.values import truncated
from cuwire._ownership.devices import device_number
from cuwire._ownership.ordering import holds_on
from cuwire.core._interop import export, view_base
from cuwire.core._interop.elements import FOR_LAUNCH, OF_DTYPE, OPAQUE
from cuwire.core._interop.foreign import (
    HOST,
    UNORDERED,
    StreamPointer,
    capsule_of,
    follow,
    is_from,
    place_of,
    read_interface,
    stream_number,
)
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._memory.buffer import Buffer

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class ViewMaking(view_base.ViewBase):
    __slots__ = ()

    @property
    def _launch_element(self) -> int | None:
        if self._known_dtype is not None:
            return FOR_LAUNCH[self._known_dtype]
        return None if self._element == OPAQUE else self._element

    @staticmethod
    def _way_for(kind: type) -> int:
        """The native code reads the arrays of the libraries whose DLPack it can count on."""
        if is_from(kind, "torch", "Tensor"):
            with contextlib.suppress(AttributeError, ValueError):  # from before the exchange API
                view_base.use_exchange_api(kind)
                return view_base.AS_TENSOR
        if kind is np.ndarray and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            return view_base.WITHOUT_STREAM
        if is_from(kind, "cupy", "ndarray") and int(sys.modules["cupy"].__version__.partition(".")[0]) >= 14:
            return view_base.WITH_STREAM
        return view_base.BY_PYTHON

    @classmethod
    def _from_dlpack(cls, obj: Any, stream_ptr: StreamPointer) -> Self:
        kind = obj.__dlpack_device__()[0]
        if kind not in (export.CPU, export.CUDA, export.CUDA_HOST, export.CUDA_MANAGED):
            raise BufferError(f"the array is on DLPack device type {kind}, which is not CUDA or the CPU")
        refuses_stream = isinstance(obj, np.ndarray) or is_from(type(obj), "torch", "Tensor")  # even if page-locked
        is_unordered = kind == export.CPU or (kind != export.CUDA and (refuses_stream or stream_ptr is None))
        return cls._from_capsule(obj, capsule_of(obj, stream=None if is_unordered else stream_number(stream_ptr)))

    @classmethod
    def _from_interfaces(cls, obj: object, stream_ptr: StreamPointer, refusal: BufferError | None) -> Self:
        if refusal is not None and (is_from(type(obj), "torch", "Tensor") or not _has_interface(obj)):
            raise refusal
        if (interface := getattr(obj, "__cuda_array_interface__", None)) is not None:
            return cls._from_cuda_interface(obj, interface, stream_ptr)
        check_viewable(obj)
        return cls.from_array_interface(obj)

    @classmethod
    def _from_interface(cls, obj: object, interface: dict[str, Any], is_cuda: bool) -> Self:
        if interface.get("version", 0) < 3:
            raise BufferError(f"an array interface must be of version 3 or later, got {interface.get('version')}")
        pointer, shape, strides, dtype, readonly = read_interface(obj, interface)
        layout = StridedLayout(shape, strides, dtype.itemsize, True)
        place: tuple[int, int] = HOST
        if is_cuda:
            place = place_of(pointer) if layout.volume else (export.CUDA, device_number(None))
        self = cls.__new__(cls)
        self._bind(obj, pointer, place, OF_DTYPE[dtype], layout, readonly)
        self._known_dtype, self._keep = dtype, interface  # a NumPy scalar's memory is a copy, which that holds
        return self

    @classmethod
    def _from_cuda_interface(cls, obj: object, interface: dict[str, Any], stream_ptr: StreamPointer) -> Self:
        consumer, self = stream_number(stream_ptr), cls._from_interface(obj, interface, True)
        if consumer != UNORDERED and (producer := interface.get("stream")) is not None:
            if producer <= 0:
                raise ValueError(f"the CUDA array interface's stream must be None or positive, got {producer}")
            follow(producer, consumer, self.device_id)
        return self

    @classmethod
    def from_cuda_array_interface(cls, obj: Any, stream_ptr: StreamPointer = None) -> Self:
        """Like from_dlpack(), for an object with __cuda_array_interface__."""
        if is_from(type(obj), "torch", "Tensor"):  # its interface names no stream
            return cls.from_dlpack(obj, stream_ptr)
        return cls._from_cuda_interface(obj, obj.__cuda_array_interface__, stream_ptr)

    @classmethod
    def from_array_interface(cls, obj: Any) -> Self:
        """A view of host memory, for an object with NumPy's __array_interface__."""
        if is_from(type(obj), "torch", "Tensor"):
            if obj.is_cuda:
                raise BufferError("from_array_interface() is for host memory, and the tensor is on a device")
            return cls.from_dlpack(obj, UNORDERED)
        return cls._from_interface(obj, obj.__array_interface__, False)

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
        layout = StridedLayout(shape, strides, truncated("itemsize", itemsize))
        check_itemsize(layout, known)
        if (needed := layout.required_size_in_bytes()) > buffer.size:
            raise ValueError(f"the buffer is too small: the layout needs {needed} bytes, and it has {buffer.size}")
        self, start, element = cls.__new__(cls), buffer.handle, OPAQUE if known is None else OF_DTYPE[known]
        self._bind(buffer, start, (kind, buffer.device_id), element, layout, is_readonly)
        self._known_dtype, self._keep, self._wider_bounds = known, holds_on([buffer]), range(start, start + buffer.size)
        return self


def check_itemsize(layout: StridedLayout, dtype: np.dtype[Any] | None) -> None:
    if dtype is not None and dtype.itemsize != layout.itemsize:
        raise ValueError(f"itemsize ({layout.itemsize}) does not match that of {dtype} ({dtype.itemsize})")


def _has_interface(obj: object) -> bool:
    return hasattr(obj, "__cuda_array_interface__") or hasattr(obj, "__array_interface__")


def is_viewable(obj: object) -> bool:
    return (hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")) or _has_interface(obj)


def check_viewable(obj: object) -> None:
    if not is_viewable(obj):
        raise BufferError(f"a {type(obj).__name__} supports neither DLPack nor an array interface")
