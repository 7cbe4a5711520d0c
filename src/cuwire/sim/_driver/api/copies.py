"""Copies and fills. A call returns early exactly where a GPU's may, so that a missing wait shows."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuwire.bindings import driver
from cuwire.sim._driver import work
from cuwire.sim._driver.arrays import Array
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import implement
from cuwire.sim._driver.operations import Copying, Filling
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.queues import Stream, legacy_stream, stream_at
from cuwire.sim._driver.state import need
from cuwire.sim._driver.transfers import MAX_PITCH, ArrayRegion, Copy, Region, make_fill
from cuwire.sim._errors import Triple

HOST, DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4
MAX_STAGED = 64 << 10  # a larger copy from pageable memory waits for the stream instead


def _region(kind: int, address: int, extent: Triple, pitch: int = 0, slice_pitch: int = 0) -> Region:
    region = Region(address, extent, pitch, slice_pitch)
    memory = region.memory
    is_from_host_pool = isinstance(memory, Block) and memory.use is Use.POOL and memory.on_host
    need(kind != DEVICE or not (region.is_pageable or is_from_host_pool))
    return region


def _side(params: Any, side: str, extent: Triple) -> Region:
    """The source or the target of a CUDA_MEMCPY2D or of either CUDA_MEMCPY3D."""

    def field(name: str) -> int:
        return int(getattr(params, side + name, 0))

    width, height, depth = extent
    kind, pitch, rows = field("MemoryType"), field("Pitch") or width, field("Height") or height
    if kind == ARRAY:
        need(field("Array") and not field("LOD"))
        return ArrayRegion(Array.find(field("Array")).texels, (field("XInBytes"), field("Y"), field("Z")), extent)
    need(kind in (HOST, DEVICE, UNIFIED) and pitch <= MAX_PITCH)
    need(field("XInBytes") + width <= pitch or (height == depth == 1 and not field("Pitch")))
    need(depth == 1 or field("Y") + height <= rows)
    offset = (field("Z") * rows + field("Y")) * pitch + field("XInBytes")
    return _region(kind, field("Host" if kind == HOST else "Device") + offset, extent, pitch, pitch * rows)


def duplicate(struct: Any) -> Any:
    """The caller's own may be gone once the call returns."""
    kept = type(struct)()
    memoryview(kept)[:] = bytes(struct)
    return kept


def described_copy(params: Any) -> Copy | None:
    """None for a copy of nothing."""
    extent = params.WidthInBytes, params.Height, getattr(params, "Depth", 1)
    return Copy(_side(params, "dst", extent), _side(params, "src", extent)) if all(extent) else None


def _check_reach(copy: Copy) -> None:
    """Only a peer copy can stage a pool's memory between two devices, if neither can reach the other's."""
    target, source = copy.target.memory, copy.source.memory
    if isinstance(target, Block) and isinstance(source, Block) and not (target.on_host or source.on_host):
        is_direct = target.device.ordinal in (source.reach or ()) or source.device.ordinal in (target.reach or ())
        need(is_direct or target.use is source.use is Use.DEVICE)


def _syncs(region: Region) -> bool:
    return isinstance(region.memory, Block) and region.memory.syncs_memops


def _submit(stream: Stream, copy: Copy, is_async: bool, params: Any = None) -> None:
    target, source = copy.target, copy.source
    if is_async:
        blocks = target.is_pageable or (source.is_pageable and (target.is_host or source.span > MAX_STAGED))
    else:
        blocks = any(side.memory.on_host or _syncs(side) for side in (target, source))
    if source.is_pageable and not blocks and stream.capture is None:
        copy.staged = source.view().copy()
    done = stream.submit(Copying(copy, params))
    if blocks and done is not None:
        try:
            work.wait(stream.context, [done])
        finally:  # after Ctrl-C the caller may free its memory
            done.action = None


def _stream(handle: int | None) -> Stream:
    """A call that takes no stream uses the default one, and can't be captured."""
    stream = stream_at(handle or 0)
    if handle is None:
        stream.check_not_captured()
    return stream


def _copy(kinds: tuple[int, int], target: int, source: int, size: int, handle: int | None = None) -> None:
    stream = _stream(handle)
    if size:
        copy = Copy(_region(kinds[0], target, (size, 1, 1)), _region(kinds[1], source, (size, 1, 1)))
        _check_reach(copy)
        _submit(stream, copy, handle is not None)


def _copy_row(kinds: tuple[int, int], *arguments: int) -> None:
    """An array is given as its handle and an offset in its first row, and other memory as an address."""
    given, regions = iter(arguments), []
    places = [(kind, next(given), next(given) if kind == ARRAY else 0) for kind in kinds]
    extent, handle = (next(given), 1, 1), next(given, None)
    stream = _stream(handle)
    if extent[0]:
        for kind, where, offset in places:
            is_array = kind == ARRAY
            regions.append(
                ArrayRegion(Array.find(where).texels, (offset, 0, 0), extent)
                if is_array
                else _region(kind, where, extent)
            )
        _submit(stream, Copy(regions[0], regions[1]), handle is not None)


def _copy_peer(target: int, to: int, source: int, from_: int, size: int, handle: int | None = None) -> None:
    stream, contexts = _stream(handle), [Context.usable(each) for each in (to, from_)]
    if not size:
        return
    copy = Copy(_region(DEVICE, target, (size, 1, 1)), _region(DEVICE, source, (size, 1, 1)))
    if handle is not None:
        _submit(stream, copy, True)
        return
    # It comes after the work of all three contexts' default streams, and before their later work.
    others = [legacy_stream(each) for each in contexts if each is not stream.context]
    stream.follow(others)
    _submit(stream, copy, False)
    for other in others:
        other.follow([stream])


def _copy_described(is_peer: bool, params: Any, handle: int | None = None) -> None:
    stream = _stream(handle)
    if copy := described_copy(params):
        if not is_peer:
            _check_reach(copy)
        is_shown = stream.capture is not None and isinstance(params, driver.CUDA_MEMCPY3D)  # by the graph's node
        _submit(stream, copy, handle is not None, duplicate(params) if is_shown else None)


def _fill_2d(size: int, address: int, pitch: int, value: int, width: int, rows: int, handle: int | None = None) -> None:
    stream = _stream(handle)
    if width and rows:
        fill = make_fill(address, pitch, value, size, width, rows)
        done = stream.submit(Filling(fill))
        if handle is None and (fill.target.memory.on_host or _syncs(fill.target)):
            work.wait(stream.context, [done])


def _fill(size: int, address: int, value: int, count: int, handle: int | None = None) -> None:
    _fill_2d(size, address, 0, value, count, 1, handle)


# The asynchronous form of each has the stream as one more argument.
for suffix in ("", "Async"):
    implement(f"cuMemcpy{suffix}", partial(_copy, (UNIFIED, UNIFIED)))
    implement(f"cuMemcpyHtoD{suffix}", partial(_copy, (DEVICE, HOST)))
    implement(f"cuMemcpyDtoH{suffix}", partial(_copy, (HOST, DEVICE)))
    implement(f"cuMemcpyDtoD{suffix}", partial(_copy, (DEVICE, DEVICE)))
    implement(f"cuMemcpyHtoA{suffix}", partial(_copy_row, (ARRAY, HOST)))
    implement(f"cuMemcpyAtoH{suffix}", partial(_copy_row, (HOST, ARRAY)))
    implement(f"cuMemcpyPeer{suffix}", _copy_peer)
    implement(f"cuMemcpy2D{suffix}", partial(_copy_described, False))
    implement(f"cuMemcpy3D{suffix}", partial(_copy_described, False))
    implement(f"cuMemcpy3DPeer{suffix}", partial(_copy_described, True))
    for element_size in (1, 2, 4):
        implement(f"cuMemsetD{8 * element_size}{suffix}", partial(_fill, element_size))
        implement(f"cuMemsetD2D{8 * element_size}{suffix}", partial(_fill_2d, element_size))
implement("cuMemcpy2DUnaligned", partial(_copy_described, False))
implement("cuMemcpyDtoA", partial(_copy_row, (ARRAY, DEVICE)))
implement("cuMemcpyAtoD", partial(_copy_row, (DEVICE, ARRAY)))
implement("cuMemcpyAtoA", partial(_copy_row, (ARRAY, ARRAY)))
