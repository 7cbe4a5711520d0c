"""Descriptors for the tensor memory accelerator (TMA) of compute capability 9.0 and later."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire._ownership.closing import Hold, NoConstructor, Resource
from cuwire._ownership.contexts import context_for, entered
from cuwire._ownership.devices import device_number
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.arrays import Use
from cuwire.core._interop.export import CUDA
from cuwire.core._interop.foreign import UNORDERED
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._interop.layout_base import integers
from cuwire.core._interop.view_making import ViewMaking
from cuwire.core._options import as_options, expect
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core._interop.view import StridedMemoryView

MAX_RANK, MAX_BOX, MAX_ELEMENT_STRIDE, MAX_LENGTH, STRIDE_LIMIT = 5, 256, 8, 1 << 32, 1 << 40


class TensorMapDataType(IntEnum):
    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    INT32 = 3
    UINT64 = 4
    INT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9
    FLOAT32_FTZ = 10
    TFLOAT32 = 11
    TFLOAT32_FTZ = 12


class TensorMapInterleave(IntEnum):
    NONE = 0
    INTERLEAVE_16B = 1
    INTERLEAVE_32B = 2


class TensorMapSwizzle(IntEnum):
    NONE = 0
    SWIZZLE_32B = 1
    SWIZZLE_64B = 2
    SWIZZLE_128B = 3


class TensorMapL2Promotion(IntEnum):
    NONE = 0
    L2_64B = 1
    L2_128B = 2
    L2_256B = 3


class TensorMapOOBFill(IntEnum):
    NONE = 0  # zeros
    NAN_REQUEST_ZERO_FMA = 1


# TMA only moves these, so the unsigned type of their size will do.
_MOVED_AS = {"int16": "uint16", **dict.fromkeys(("int8", "bool", "float8_e4m3fn", "float8_e5m2"), "uint8")}


@dataclass
class TensorMapDescriptorOptions:
    """The axes are in the view's order, the fastest last."""

    box_dim: tuple[int, ...]  # the elements that one copy moves
    element_strides: tuple[int, ...] | None = None
    data_type: object = None  # a TensorMapDataType or a dtype, in place of the view's
    interleave: TensorMapInterleave = TensorMapInterleave.NONE
    swizzle: TensorMapSwizzle = TensorMapSwizzle.NONE
    l2_promotion: TensorMapL2Promotion = TensorMapL2Promotion.NONE
    oob_fill: TensorMapOOBFill = TensorMapOOBFill.NONE

    def __post_init__(self) -> None:
        self.box_dim = integers("box_dim", self.box_dim)
        if self.element_strides is not None:
            self.element_strides = integers("element_strides", self.element_strides)
        if self.data_type is not None and not isinstance(self.data_type, TensorMapDataType):
            try:
                self.data_type = np.dtype(self.data_type)  # type: ignore[call-overload]
            except TypeError:
                raise TypeError(f"data_type must be a TensorMapDataType or a dtype, got {self.data_type!r}") from None
        for name in ("interleave", "swizzle", "l2_promotion", "oob_fill"):
            given, cls = getattr(self, name), type(getattr(TensorMapDescriptorOptions, name))
            expect(given, cls, name)


def _data_type(view: StridedMemoryView, given: object) -> TensorMapDataType:
    if not isinstance(given, TensorMapDataType):
        name = view._type_name if given is None else str(given)
        if name is None:
            raise ValueError("the view has no dtype, so data_type must be given")
        if (member := _MOVED_AS.get(name, name).upper()) not in TensorMapDataType.__members__:
            raise ValueError(f"TMA has no type for {name}: give a data_type of the same size")
        given = TensorMapDataType[member]
    return given


def _layout_in(view: StridedMemoryView, data_type: TensorMapDataType) -> StridedLayout:
    """Over bytes, as in cuda.core, the shape and strides count the wider elements. The first axis is cut to fit."""
    size, layout = int("".join(filter(str.isdigit, data_type.name))) // 8, view._layout
    if size == view._itemsize:
        return layout
    if view._itemsize != 1:
        raise ValueError(f"data_type {data_type.name} has {size} bytes, but the view's elements have {view._itemsize}")
    wide, room = StridedLayout(layout.shape, layout.steps, size), view._bounds.stop - view.ptr
    if (excess := len(wide.span(0)) - room) <= 0:
        return wide
    length = layout.shape[0] + excess // -(size * layout.steps[0]) if layout.ndim and layout.steps[0] > 0 else 0
    if length < 1:
        raise ValueError(f"as {data_type.name}, the shape {layout.shape} has no row within the memory's {room} bytes")
    return wide[:length]


def _alignment(options: TensorMapDescriptorOptions) -> int:
    return 32 if options.interleave is TensorMapInterleave.INTERLEAVE_32B else 16


def _check_memory(view: StridedMemoryView, options: TensorMapDescriptorOptions) -> None:
    view._check_memory()
    if not view.is_device_accessible:
        raise ValueError("the tensor is in ordinary host memory: it must be device-accessible")
    if view.ptr % _alignment(options):
        raise ValueError(f"the tensor's address must be {_alignment(options)}-byte aligned, got {view.ptr:#x}")


def _checked_strides(layout: StridedLayout, options: TensorMapDescriptorOptions) -> list[int]:
    """In bytes, of all axes but the last."""
    least = 1 if options.interleave is TensorMapInterleave.NONE else 3
    if not least <= layout.ndim <= MAX_RANK:
        why = "" if least == 1 else " for an interleaved layout"
        raise ValueError(f"the tensor's rank must be from {least} to {MAX_RANK}{why}, got {layout.ndim}")
    if not all(1 <= length <= MAX_LENGTH for length in layout.shape):
        raise ValueError(f"each of the tensor's lengths must be from 1 to 2**32, got {layout.shape}")
    if layout.steps[-1] != 1 and layout.shape[-1] > 1:
        raise ValueError(f"the tensor's last axis must have stride 1, got {layout.steps[-1]}")
    strides, alignment = [], _alignment(options)
    for axis, (length, step) in enumerate(zip(layout.shape[:-1], layout.steps, strict=False)):
        stride = step * layout.itemsize
        is_valid = stride % alignment == 0 and 0 <= stride < STRIDE_LIMIT
        if length > 1 and not is_valid:
            raise ValueError(
                f"the stride of axis {axis} must be a multiple of {alignment} bytes within [0, 2**40), got {stride}"
            )
        strides.append(stride if is_valid else 0)
    return strides


def _check_box(layout: StridedLayout, options: TensorMapDescriptorOptions, steps: tuple[int, ...]) -> None:
    for name, given, most in (("box_dim", options.box_dim, MAX_BOX), ("element_strides", steps, MAX_ELEMENT_STRIDE)):
        if len(given) != layout.ndim:
            raise ValueError(f"{name} must have an entry for each of the tensor's {layout.ndim} axes, got {given}")
        if not all(1 <= number <= most for number in given):
            raise ValueError(f"each entry of {name} must be from 1 to {most}, got {given}")
    if options.interleave is TensorMapInterleave.NONE:
        row = options.box_dim[-1] * layout.itemsize
        if row % 16:
            raise ValueError(f"the box's last axis must be a multiple of 16 bytes, got {row}")
        if options.swizzle and row > (most := 16 << options.swizzle):
            raise ValueError(f"with {options.swizzle.name} the box's last axis is at most {most} bytes, got {row}")


class TensorMapDescriptor(Resource, NoConstructor):
    """A kernel takes it as `const __grid_constant__ CUtensorMap`. It keeps its tensor alive."""

    __slots__ = ("_data_type", "_device", "_layout", "_map", "_options", "_view")
    _c_type = "const __grid_constant__ CUtensorMap"
    _map: driver.CUtensorMap
    _view: StridedMemoryView | None
    _layout: StridedLayout
    _options: TensorMapDescriptorOptions
    _data_type: TensorMapDataType
    _device: int
    _made_by = "StridedMemoryView.as_tensor_map()"

    @classmethod
    def _create(
        cls, view: StridedMemoryView, given: TensorMapDescriptorOptions | Mapping[str, Any] | None
    ) -> TensorMapDescriptor:
        options = replace(as_options(TensorMapDescriptorOptions, given))
        _check_memory(view, options)
        layout = _layout_in(view, data_type := _data_type(view, options.data_type))
        steps = (1,) * layout.ndim if options.element_strides is None else options.element_strides
        strides = _checked_strides(layout, options)
        _check_box(layout, options, steps)
        if options.oob_fill and "FLOAT" not in data_type.name:
            raise ValueError(f"{options.oob_fill.name} needs a floating-point type, got {data_type.name}")

        device = device_object(view.device_id if view._place.kind == CUDA else device_number(None))
        size = math.prod(-(-length // step) for length, step in zip(options.box_dim, steps, strict=True))
        if (size := size * layout.itemsize) > (most := device.properties.max_shared_memory_per_multiprocessor):
            raise ValueError(f"the box must fit in shared memory, which has {most} bytes, got {size}")
        # A tensor of one axis has no strides, but the driver refuses a null pointer for them.
        axes = [list(numbers)[::-1] for numbers in (layout.shape, strides or [0], options.box_dim, steps)]
        modes = options.interleave, options.swizzle, options.l2_promotion, options.oob_fill
        try:
            with entered(context_for(device.device_id)):
                encoded = cu.cuTensorMapEncodeTiled(data_type, layout.ndim, view.ptr, *axes, *modes)  # type: ignore[call-arg, arg-type]
        except CUDAError as error:
            if device.compute_capability < (9, 0):
                found = "{}.{}".format(*device.compute_capability)
                error.args = (f"{error} A tensor map needs compute capability 9.0, and the device has {found}.",)
            raise
        self = cls.__new__(cls)
        self._map, self._view, self._layout, self._device = encoded, view, layout, device.device_id
        self._options, self._data_type = options, data_type
        return self

    def _free(self) -> None:
        self._view = None

    def _as_argument(self) -> Use:
        """A launch or a graph has a copy of the descriptor, which needs the tensor of that time."""
        with Hold(self):
            assert self._view is not None
            self._view._check_memory()
            return Use.of_value(self._view, bytes(self._map))

    @property
    def device(self) -> Device:
        return device_object(self._device)

    def replace_address(self, tensor: object) -> None:
        """Points the descriptor at another array or view, which it takes to have the same shape and strides."""
        with Hold(self):
            assert self._view is not None
            view: Any = tensor if isinstance(tensor, ViewMaking) else self._view.from_any_interface(tensor, UNORDERED)
        _check_memory(view, self._options)
        if view._place.kind == CUDA and view.device_id != self._device:
            raise ValueError(f"the tensor is on device {view.device_id}, and the descriptor on device {self._device}")
        needed, room = len(self._layout.span(0)), view._bounds.stop - view.ptr
        if room < needed:
            raise ValueError(f"the descriptor covers {needed} bytes, and the tensor has only {room}")
        with entered(context_for(self._device)):
            cu.cuTensorMapReplaceAddress(self._map, view.ptr)
        self._view = view

    def __repr__(self) -> str:
        rank, swizzle = self._layout.ndim, self._options.swizzle.name
        return f"TensorMapDescriptor(tiled, rank={rank}, dtype={self._data_type.name}, swizzle={swizzle})"
