"""Where the elements of an array lie, apart from any memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from cuwire.core._interop.layout_base import LayoutBase, integers

Integers = tuple[int, ...]
Key = SupportsIndex | slice


def _dense_strides(shape: Integers, order: Sequence[int]) -> Integers:
    """`order` lists the axes from the slowest to the fastest."""
    strides, step = [0] * len(shape), int(all(shape))
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _axes(given: Iterable[SupportsIndex], count: int) -> list[int]:
    axes = integers("the axes", given)
    if not all(-count <= axis < count for axis in axes) or len({axis % count for axis in axes}) != len(axes):
        raise ValueError(f"the axes must be distinct and within [{-count}, {count}), got {axes}")
    return [axis % count for axis in axes]


class StridedLayout(LayoutBase):
    """A shape, and strides in elements; None means C order. Slicing moves the first element by `slice_offset`."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    @classmethod
    def dense(cls, shape: Integers, itemsize: int, stride_order: str | Integers = "C") -> StridedLayout:
        """`stride_order` is "C", "F", or the axes from the slowest to the fastest."""
        count = len(shape)
        if isinstance(stride_order, str):
            if stride_order not in ("C", "F"):
                raise ValueError(f'stride_order must be "C", "F" or a tuple of axes, got {stride_order!r}')
            stride_order = tuple(range(count))[:: 1 if stride_order == "C" else -1]
        if len(stride_order) != count:
            raise ValueError(f"stride_order must list all {count} axes, got {stride_order}")
        return cls(shape, _dense_strides(shape, _axes(stride_order, count)), itemsize)

    @classmethod
    def dense_like(cls, other: StridedLayout, stride_order: str | Integers = "K") -> StridedLayout:
        """The same shape with no gaps. "K" keeps the order of the strides."""
        if stride_order != "K":
            return cls.dense(other.shape, other.itemsize, stride_order)
        return other if other.is_dense else cls.dense(other.shape, other.itemsize, other.stride_order)

    def to_dense(self, stride_order: str | Integers = "K") -> StridedLayout:
        return self.dense_like(self, stride_order)

    @property
    def slice_offset_in_bytes(self) -> int:
        return self.slice_offset * self.itemsize

    @property
    def stride_order(self) -> Integers:
        """The axes from the slowest to the fastest."""
        return tuple(sorted(range(self.ndim), key=lambda axis: (-abs(self.steps[axis]), -self.shape[axis])))

    @property
    def is_dense(self) -> bool:
        return self.slice_offset == 0 and self.is_contiguous_any

    @property
    def is_unique(self) -> bool:
        """Whether each axis steps over all the faster ones, so that no two elements can share an address."""
        reach = 0
        for stride, length in sorted((abs(stride), length) for length, stride in self._pairs() if length > 1):
            if stride <= reach:
                return not self.volume
            reach += (length - 1) * stride
        return True

    @property
    def offset_bounds(self) -> tuple[int, int]:
        """The offsets of the lowest and the highest element."""
        if not self.volume:
            return 0, -1
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.steps, strict=True)]
        below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.slice_offset + below, self.slice_offset + above

    @property
    def min_offset(self) -> int:
        return self.offset_bounds[0]

    @property
    def max_offset(self) -> int:
        return self.offset_bounds[1]

    def span(self, pointer: int) -> range:
        """The addresses from the lowest byte to the highest, if the first element is at `pointer`."""
        low, high = self.offset_bounds
        start = pointer - self.slice_offset_in_bytes
        return range(start + low * self.itemsize, start + (high + 1) * self.itemsize)

    def required_size_in_bytes(self) -> int:
        low, high = self.offset_bounds
        if low < 0:
            raise ValueError(f"the strides {self.strides} put elements before the start of the memory")
        return (high + 1) * self.itemsize

    def _with(self, axes: Sequence[tuple[int, int]], moved: int = 0) -> StridedLayout:
        """From a length and a stride for each axis. With no elements, the strides are 0."""
        shape = [length for length, _ in axes]
        layout = StridedLayout(shape, [stride * all(shape) for _, stride in axes], self.itemsize)
        layout.slice_offset = self.slice_offset + moved
        return layout

    def _pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.steps, strict=True))

    def sliced(self, slices: Key | tuple[Key, ...]) -> StridedLayout:
        keys = slices if isinstance(slices, tuple) else (slices,)
        if len(keys) > self.ndim:
            raise ValueError(f"there are {len(keys)} indices for {self.ndim} axes")
        axes, moved = [], 0
        for key, (length, stride) in zip(keys, self._pairs(), strict=False):
            if isinstance(key, slice):
                kept = range(length)[key]
                axes.append((len(kept), stride * kept.step))
                moved += kept.start * stride if kept else 0
            elif -length <= operator.index(key) < length:
                moved += operator.index(key) % length * stride
            else:
                raise ValueError(f"index {key} is out of range for an axis of length {length}")
        return self._with(axes + self._pairs()[len(keys) :], moved)

    __getitem__ = sliced

    def permuted(self, axis_order: Integers) -> StridedLayout:
        if len(axis_order) != self.ndim:
            raise ValueError(f"axis_order must list all {self.ndim} axes, got {axis_order}")
        return self._with([self._pairs()[axis] for axis in _axes(axis_order, self.ndim)])

    def squeezed(self) -> StridedLayout:
        """Without the axes of length 1. With no elements, one axis is left."""
        return self._with([pair for pair in self._pairs() if pair[0] != 1] if self.volume else [(0, 0)])

    def unsqueezed(self, axis: int | Integers) -> StridedLayout:
        """With axes of length 1 at these places of the result."""
        given = axis if isinstance(axis, Sequence) else (axis,)
        count, own = self.ndim + len(given), self._pairs()
        new, axes = _axes(given, count), []
        step = own[-1][1] if own else 1
        for place in reversed(range(count)):
            axes.append((1, step) if place in new else own.pop())
            step = math.prod(axes[-1])
        return self._with(axes[::-1]) if new else self

    def flattened_axis_mask(self) -> int:
        """Bit n is set if axis n can be merged into the one before it."""
        pairs = self._pairs()
        return sum(1 << axis for axis in range(1, self.ndim) if pairs[axis - 1][1] == math.prod(pairs[axis]))

    def flattened(self, start_axis: int = 0, end_axis: int = -1, mask: int | None = None) -> StridedLayout:
        """Merges what can be merged: of the axes from start to end inclusive, or else of those in `mask`."""
        if not self.ndim:
            return self._with([(1, 1)])
        if mask is None:
            (first,), (last,) = _axes([start_axis], self.ndim), _axes([end_axis], self.ndim)
            mask = sum(1 << axis for axis in range(first + 1, last + 1))
        mask &= self.flattened_axis_mask()
        axes: list[tuple[int, int]] = []
        for axis, (length, stride) in enumerate(self._pairs()):
            axes.append((axes.pop()[0] * length if mask >> axis & 1 else length, stride))
        return self._with(axes)

    def broadcast_to(self, shape: Integers) -> StridedLayout:
        own = [(1, 0)] * (len(shape) - self.ndim) + self._pairs()
        if len(own) != len(shape) or any(length not in (1, new) for (length, _), new in zip(own, shape, strict=True)):
            raise ValueError(f"the shape {self.shape} can't be broadcast to {shape}")
        return self._with([(new, stride * (length == new)) for (length, stride), new in zip(own, shape, strict=True)])

    def reshaped(self, shape: Integers) -> StridedLayout:
        """The same elements in C order. One length may be -1."""
        known = -math.prod(shape)
        lengths = [self.volume // known if length == -1 and known > 0 else length for length in shape]
        if min(lengths, default=0) < 0 or math.prod(lengths) != self.volume:
            raise ValueError(f"the shape {self.shape} can't become {shape}")
        old, left, step, axes = self.squeezed()._pairs(), 1, (self.steps or (1,))[-1], []
        for length in reversed(lengths):
            while self.volume and left % length:  # take in the next axis, which must carry on from what is left
                more, stride = old.pop()
                if left > 1 and stride != step * left:
                    raise ValueError(f"the strides {self.strides} don't allow the shape {shape} without a copy")
                left, step = left * more, step if left > 1 else stride
            axes.append((length, step))
            left, step = left // max(length, 1), step * length
        return self._with(axes[::-1])

    def repacked(self, itemsize: int, data_ptr: int = 0, axis: int = -1, keep_dim: bool = True) -> StridedLayout:
        """The same bytes as elements of another size, by changing the length of an axis whose stride is 1.

        Larger elements need `data_ptr` to be aligned; unless `keep_dim`, the axis goes if one of them is all of it.
        """
        if itemsize == self.itemsize:
            return self
        (axis,) = _axes([axis], self.ndim)
        if itemsize <= 0 or self.steps[axis] != 1 or self._packable_bytes(axis) % itemsize:
            raise ValueError(f"{self} can't be cut into elements of {itemsize} bytes along axis {axis}")
        if itemsize > self.itemsize and data_ptr % itemsize:
            raise ValueError(f"data_ptr ({data_ptr:#x}) must be a multiple of the itemsize ({itemsize})")
        shape, steps = list(self.shape), [step * self.itemsize // itemsize for step in self.steps]
        shape[axis], steps[axis] = shape[axis] * self.itemsize // itemsize, 1
        if shape[axis] == 1 and not keep_dim:
            del shape[axis], steps[axis]
        layout = StridedLayout(shape, steps, itemsize)
        layout.slice_offset = self.slice_offset_in_bytes // itemsize
        return layout

    def max_compatible_itemsize(self, max_itemsize: int = 16, data_ptr: int = 0, axis: int = -1) -> int:
        """The largest divisor of `max_itemsize` that repacked() would take; the itemsize if the axis has gaps."""
        (axis,) = _axes([axis], self.ndim)
        if max_itemsize < self.itemsize:
            raise ValueError(f"max_itemsize ({max_itemsize}) is less than the itemsize ({self.itemsize})")
        if self.steps[axis] != 1 or not self.shape[axis]:
            return self.itemsize
        return math.gcd(max_itemsize, data_ptr, self._packable_bytes(axis))

    def _packable_bytes(self, axis: int) -> int:
        others = self.steps[:axis] + self.steps[axis + 1 :]
        return math.gcd(self.shape[axis], self.slice_offset, *others) * self.itemsize

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StridedLayout):
            return NotImplemented
        return all(
            getattr(self, name) == getattr(other, name) for name in ("shape", "strides", "itemsize", "slice_offset")
        )

    def __repr__(self) -> str:
        offset = f", slice_offset={self.slice_offset}" if self.slice_offset else ""
        return f"StridedLayout(shape={self.shape}, strides={self.strides}, itemsize={self.itemsize}{offset})"
