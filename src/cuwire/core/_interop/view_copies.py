"""Copies between views: the checks, and the route by way of dense spare memory where no single step will do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuwire._ownership.contexts import context_for, entered, this_recording
from cuwire._ownership.deferred import sweep
from cuwire._ownership.ordering import last_use_of, ordered, recording_queue, refuse_if_captured
from cuwire._ownership.streams import (
    Queue,
    as_queue,
    bound,
    capture_of,
    capturing_library_queue,
    default_queue,
    mark,
    synchronize,
    wait,
)
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop import copy_routes
from cuwire.core._interop.elements import filled_ranges, has_gaps
from cuwire.core._interop.export import CPU, CUDA, CUDA_HOST
from cuwire.core._interop.foreign import HOST, UNORDERED, Place, hand_back
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._interop.view_making import ViewMaking, is_viewable
from cuwire.core._memory.buffer import Buffer, MemoryResource
from cuwire.core._memory.graph_memory import GraphMemoryResource
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core._stream import Stream, default_stream
from cuwire.core._upward import device_object
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuwire.core._interop.view import StridedMemoryView


class Side(NamedTuple):
    pointer: int
    layout: StridedLayout
    place: Place

    @property
    def is_pageable(self) -> bool:
        return self.place.kind == CPU

    @property
    def is_on_host(self) -> bool:
        return self.place.kind in (CPU, CUDA_HOST)

    @property
    def device(self) -> int | None:
        """None for memory that is no one device's."""
        return self.place.device if self.place.kind == CUDA else None


def _walk(target: Side, source: Side) -> copy_routes.Walk:
    return copy_routes.Walk(target.pointer, target.layout, source.pointer, source.layout)


def _check(target: StridedMemoryView, source: StridedMemoryView) -> None:
    target._check_memory()
    source._check_memory()
    if target.readonly:
        raise ValueError("the target of the copy is read-only")
    if target.shape != source.shape:
        raise ValueError(f"the source has shape {source.shape}, but the target has {target.shape}")
    names = [view._type_name for view in (source, target)]
    if target._itemsize != source._itemsize or (all(names) and names[0] != names[1]):
        first, second = (view._type_name or f"{view._itemsize}-byte elements" for view in (source, target))
        raise TypeError(f"the source has {first}, but the target has {second}")
    if any(view._known_dtype is not None and view._known_dtype.hasobject for view in (source, target)):
        raise TypeError("Python objects can't be copied as bytes")
    layout = target._layout
    low, high = layout.offset_bounds
    repeats = any(length > 1 and not stride for length, stride in zip(layout.shape, layout.steps, strict=True))
    if layout.volume and (repeats or layout.volume > high - low + 1):
        raise ValueError(f"the target's strides {layout.strides} put several elements at one address")


def _pieces(target: StridedMemoryView, sides: list[Side]) -> list[list[Side]]:
    """What to copy. That is whole elements, unless the gaps in a NumPy array's records may be another's columns."""
    dtype, array = target._known_dtype, target.exporting_obj
    if dtype is None or not isinstance(array, np.ndarray) or not has_gaps(dtype) or _owns_its_gaps(array):
        return [sides] if target.size else []

    def part(side: Side, filled: range) -> Side:
        steps = (step * dtype.itemsize for step in side.layout.steps)
        return Side(
            side.pointer + filled.start, StridedLayout((*target.shape, len(filled)), (*steps, 1), 1), side.place
        )

    return [[part(side, filled) for side in sides] for filled in filled_ranges(dtype) if target.size]


def _owns_its_gaps(array: np.ndarray[Any, Any]) -> bool:
    whole = array if array.base is None else array.base
    return isinstance(whole, np.ndarray) and whole.flags.owndata and whole.dtype == array.dtype


def _viewed(array: object, like: StridedMemoryView, stream: IsStreamType | None) -> StridedMemoryView:
    if isinstance(array, ViewMaking):
        return array  # type: ignore[return-value]
    if not is_viewable(array):
        raise TypeError(f"expected a StridedMemoryView or an array, got {type(array).__name__}")
    return like.from_any_interface(array, UNORDERED if last_use_of(array) else stream or default_stream())


def copy(
    to: Any, from_: Any, stream: IsStreamType | None, allocator: MemoryResource | None, blocking: bool | None
) -> None:
    """One side is a view, and the other a view or any array."""
    view: Any
    view, other = (to, from_) if isinstance(to, ViewMaking) else (from_, to)
    if recorded := recording_queue(None if stream is None else as_queue(stream)):
        stream = Stream._of(recorded)
        for each in to, from_:
            this_recording()._note_array(each)
    elif stream is None and view._place.kind == CUDA and (joined := capturing_library_queue(view.device_id)):
        stream = Stream._of(joined)
    target, source = _viewed(to, view, stream), _viewed(from_, view, stream)
    _check(target, source)
    if allocator is not None and not (isinstance(allocator, MemoryResource) and allocator.is_device_accessible):
        raise TypeError(f"allocator must be a MemoryResource whose memory a device can reach, got {allocator!r}")
    sides = [Side(view.ptr, view._layout, view._place) for view in (target, source)]
    if stream is None and all(side.is_pageable for side in sides):  # this needs no driver
        for piece in _pieces(target, sides):
            copy_routes.by_cpu(_walk(*piece))
        return

    home = next((side.device for side in sides if side.device is not None), None)
    queue = bound(default_queue() if stream is None else as_queue(stream), home)
    is_captured = bool(capture_of(queue))
    if is_captured and blocking:
        raise RuntimeError("a copy can't block while its stream is being captured")
    if is_captured and any(side.is_pageable or side.device not in (None, queue.device) for side in sides):
        raise RuntimeError("a captured copy can use only page-locked memory and that of the stream's device")
    if stream is None:
        refuse_if_captured([last_use_of(each) or each.ptr for each in (target, source)])
    journey = Journey(queue, allocator, is_captured)
    with ordered(queue, target, source, journey.host_spares):
        try:
            for piece in _pieces(target, sides):
                journey.run(*piece)
        except Exception:
            if not is_captured:  # the steps before the failure still use the memory
                synchronize(queue)
            raise
    if not is_captured and (blocking or (blocking is None and any(side.is_on_host for side in sides))):
        synchronize(queue)
        sweep()
    else:
        hand_back(other, queue)


class Journey:
    """The steps of one copy. Each runs on the device whose memory it uses, after the step before."""

    def __init__(self, queue: Queue, allocator: MemoryResource | None, is_captured: bool) -> None:
        self.given = self.queue = queue
        self.allocator, self.is_captured = allocator, is_captured
        self.spares: list[tuple[Buffer, int]] = []
        self.host_spares: list[object] = []

    def run(self, target: Side, source: Side) -> None:
        written, read = (side.layout.span(side.pointer) for side in (target, source))
        try:
            if target.is_pageable and source.is_pageable:
                self._by_cpu(target, source)
            elif max(written.start, read.start) < min(written.stop, read.stop):
                self._by_way_of(self._on_device(target, target.device), target, source)
            else:
                self._move(target, source)
        finally:
            for buffer, device in self.spares:
                self._go_to(device)
                buffer.close()
            self.spares.clear()
            self._go_to(self.given.device)

    def _go_to(self, device: int | None) -> None:
        if device not in (None, self.queue.device):
            queue = self.given if device == self.given.device else bound(default_queue(), device)
            wait(queue, mark(self.queue))
            self.queue = queue

    def _on_device(self, like: Side, device: int | None) -> Side:
        self._go_to(device)
        device, layout, allocator = self.queue.device, like.layout.to_dense(), self.allocator
        if allocator is None or allocator.device_id not in (-1, device):
            allocator = GraphMemoryResource(device) if self.is_captured else device_object(device).memory_resource
        with entered(self.queue.context):
            stream = Stream._of(self.queue)
            buffer = allocator.allocate(layout.required_size_in_bytes(), stream=stream)
            self.spares.append((buffer, device))
            buffer.set_deallocation_stream(stream)
        return Side(buffer.handle, layout, Place(CUDA, device))

    def _on_host(self, like: Side) -> Side:
        layout = like.layout.to_dense()
        memory = np.empty(layout.required_size_in_bytes(), np.uint8)
        self.host_spares.append(memory)
        return Side(memory.ctypes.data, layout, HOST)

    def _by_way_of(self, spare: Side, target: Side, source: Side) -> None:
        self._move(spare, source)
        self._move(target, spare)

    def _by_cpu(self, target: Side, source: Side) -> None:
        synchronize(self.queue)
        copy_routes.by_cpu(_walk(target, source))

    def _move(self, target: Side, source: Side) -> None:
        walk = _walk(target, source)
        if target.device is not None and source.device not in (None, target.device):
            self._between_devices(target, source, walk)
            return
        self._go_to(source.device if target.device is None else target.device)
        near, far = (source, target) if target.is_on_host else (target, source)
        if near.is_on_host and (near.is_pageable or far.is_pageable):
            self._by_cpu(target, source)
        elif walk.suits_driver and (far.is_on_host or not walk.axes or walk.size < copy_routes.LARGE):
            with entered(self.queue.context):
                copy_routes.by_driver(walk, self.queue)
        elif far.is_pageable and not far.layout.is_contiguous_any:
            self._by_way_of(self._on_host(near), target, source)
        elif far.is_on_host and far.layout.is_contiguous_any and not (near.is_on_host or self.is_captured):
            self._by_way_of(self._on_device(far, None), target, source)  # cross the bus in one piece
        elif all(map(self._reaches, (target, source))):
            with entered(self.queue.context):
                copy_routes.by_kernel(walk, self.queue)
        elif self.is_captured:
            raise RuntimeError(f"a captured copy needs page-locked memory that device {self.queue.device} can reach")
        else:
            self._move(*(side if self._reaches(side) else side._replace(place=HOST) for side in (target, source)))

    def _reaches(self, side: Side) -> bool:
        """A pool's page-locked memory is open only to the devices that have allocated from the pool."""
        with entered(self.queue.context):
            return side.place.kind != CUDA_HOST or pointer_facts(side.pointer).is_reachable

    def _between_devices(self, target: Side, source: Side, walk: copy_routes.Walk) -> None:
        """Only a peer copy, which is of one piece, can stage memory between devices without peer access."""
        if self.allocator is not None and self.allocator.device_id < 0:  # its memory is on neither
            self.allocator = None
        if not walk.axes:
            self._go_to(source.device)  # so as to come after the default streams of both
            self._go_to(target.device)
            to, from_ = (context_for(side.place.device).handle for side in (target, source))
            with entered(self.queue.context):
                cu.cuMemcpyPeerAsync(walk.target, to, walk.source, from_, walk.width, self.queue.handle)
        elif source.layout.is_contiguous_any:
            self._by_way_of(self._on_device(source, target.device), target, source)
        else:
            self._by_way_of(self._on_device(target, source.device), target, source)
