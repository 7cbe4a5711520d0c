"""The extents and strides that a cuda::std::span or mdspan has when it is over an array."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from cuwire.core._interop import foreign
from cuwire.core._interop.arrays import geometry_in
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._launch.c_types import CType
from cuwire.core._launch.scalars import integer_range, is_numpy
from cuwire.core._memory.buffer_base import ArrayBase, BufferBase


class Geometry(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements. None means C order
    itemsize: int
    element: int | None  # None for memory that has no type


def geometry_of(value: Any) -> Geometry | None:
    """None if it is not an array."""
    if isinstance(value, ArrayBase):
        array: Any = value
        return Geometry(array._shape, None, array._dtype.itemsize, array._element)
    if isinstance(value, BufferBase):
        return Geometry((value._size,), None, 1, None)
    if is_numpy(type(value), "generic") or not (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    ):
        return None
    from cuwire.core._interop.view_making import ViewMaking

    view = value if foreign.is_view(type(value)) else ViewMaking.from_any_interface(value, foreign.UNORDERED)
    return Geometry(view.shape, view.strides, view._itemsize, view._launch_element)


def bytes_of(array: Any, pointer: int) -> range:
    """The addresses from the lowest element's to the end of the highest. The array may be a DLPack capsule."""
    shape, strides, itemsize, *_ = geometry_of(array) or geometry_in(array)
    return StridedLayout(shape, strides, itemsize).span(pointer)


def numbers_of(span: CType, array: Geometry) -> tuple[int, ...]:
    """The fields that follow the pointer. The array's element type has been checked."""
    assert span.fields
    pointer = span.fields[0].type
    assert pointer.target
    size, rank, shape = pointer.target.size or array.itemsize, len(span.extents), array.shape
    layout = StridedLayout(shape, array.strides, 1)
    strides = layout.steps
    if not span.order or (array.element is None and rank == 1):  # it is over all the elements, whatever their shape
        if not layout.is_contiguous_c:
            raise ValueError("the array is not contiguous in C order; pass a contiguous copy")
        count, rest = divmod(math.prod(shape) * array.itemsize, size)
        if rest:
            raise ValueError(f"the array's {math.prod(shape) * array.itemsize} bytes are no multiple of {size}")
        shape, strides = (count,), (1,)
    elif size != array.itemsize or (len(shape) == rank + 1 and shape[-1] == 1 and pointer.target.fields):
        shape, strides = _of_structs(shape, strides, size // array.itemsize, pointer.target.name)
    if len(shape) != rank:
        raise ValueError(f"expected an array of {rank} dimensions, not of shape {shape}")
    if any(extent not in (None, length) for extent, length in zip(span.extents, shape, strict=True)):
        wanted = ", ".join("any" if extent is None else str(extent) for extent in span.extents)
        raise ValueError(f"expected the shape ({wanted}), not {shape}")
    numbers = tuple(length for extent, length in zip(span.extents, shape, strict=True) if extent is None)
    if span.order == "layout_stride":
        numbers += (strides := _forward(shape, strides, pointer.writes))
    elif not _is_contiguous(StridedLayout(shape, strides, 1), span.order):
        order = "Fortran" if span.order == "layout_left" else "C"
        raise ValueError(f"{span.order} needs an array that is contiguous in {order} order; layout_stride takes any")
    # The kernel would work out its offsets in the index type.
    reach = max(math.prod(shape), 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True)))
    if numbers and 0 not in shape and reach > integer_range(span.fields[1].type)[1]:
        raise OverflowError(f"the array reaches over {reach:,} elements, too many for {span.fields[1].type.name}")
    return numbers


def _is_contiguous(layout: StridedLayout, order: str) -> bool:
    return layout.is_contiguous_f if order == "layout_left" else layout.is_contiguous_c


def _of_structs(
    shape: tuple[int, ...], strides: tuple[int, ...], count: int, name: str
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """An array of numbers stands for one of structs if its last axis is one struct."""
    steps = [stride if length > 1 and 0 not in shape else 0 for length, stride in zip(shape, strides, strict=True)]
    if not shape or shape[-1] != count or steps[-1] not in (0, 1) or any(step % count for step in steps[:-1]):
        raise ValueError(f"expected a contiguous last axis of length {count}, which makes one {name}, not {shape}")
    if count > 1 and steps[-1] == 0 and 0 not in shape:
        raise ValueError(f"the last axis, which makes one {name}, has a stride of 0")
    return shape[:-1], tuple(step // count for step in steps[:-1])


def _forward(shape: tuple[int, ...], strides: tuple[int, ...], writes: bool) -> tuple[int, ...]:
    steps = tuple(stride if length > 1 and 0 not in shape else 1 for length, stride in zip(shape, strides, strict=True))
    if min(steps, default=1) < 0:
        raise ValueError(f"an mdspan can't have a negative stride, and the array's are {strides}")
    if writes and 0 in steps:
        raise ValueError("the array is broadcast, with a stride of 0, so the mdspan's elements must be const")
    return steps
