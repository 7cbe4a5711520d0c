"""Copies and fills of up to three dimensions, checked when they are asked for and done later."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cuwire.bindings import driver
from cuwire.bindings._errors import CUDAError
from cuwire.sim._driver import blocks
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.state import need
from cuwire.sim._errors import Triple
from cuwire.sim._memory import Allocation, Bytes
from cuwire.sim._textures import Texels

MAX_PITCH = (1 << 31) - 1


class Region:
    """`extent` is the width in bytes, the height and the depth. None of them is 0."""

    def __init__(self, address: int, extent: Triple, pitch: int = 0, slice_pitch: int = 0) -> None:
        width, height, depth = self.extent = extent
        self.address, self.pitch, self.slice_pitch = address, pitch, slice_pitch
        self.span = self._distance(width, height - 1, depth - 1)
        found = blocks.locate(address, self.span) or blocks.graph_blocks.find(address)
        self.is_pageable = found is None
        if found is None:
            need(address and not blocks.space.was_given_out(address))
            found = Allocation(address, self.span, "host memory", None, on_host=True)
        self.memory, self.offset = found, address - found.base
        need(self.offset + self.span <= found.size)

    def _distance(self, x: int, y: int, z: int) -> int:
        return z * self.slice_pitch + y * self.pitch + x

    @property
    def is_host(self) -> bool:
        """Pageable or pinned, but not managed."""
        return self.memory.on_host and not (isinstance(self.memory, Block) and self.memory.use is Use.MANAGED)

    def view(self) -> Bytes:
        if isinstance(self.memory, Block) and not self.memory.is_mapped:
            raise CUDAError(
                f"a copy or a fill uses {self.memory.label} at {self.address:#x} out of stream order: "
                "before its allocation, or after its free. Make one stream wait for the other.",
                driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS,
            )
        width, height, depth = self.extent
        data = self.memory.data[self.offset : self.offset + self.span]
        if height == depth == 1:
            return data.reshape(1, 1, width)
        return as_strided(data, (depth, height, width), (self.slice_pitch, self.pitch, 1))

    def row_offsets(self) -> Iterator[int]:
        _, height, depth = self.extent
        return (self.offset + self._distance(0, y, z) for z in range(depth) for y in range(height))

    def mark_written(self) -> None:
        width, height, depth = self.extent
        if self.span == width * height * depth:
            self.memory.mark_written(self.offset, self.span)
        elif not self.memory.is_written:
            for offset in self.row_offsets():
                self.memory.mark_written(offset, width)


class ArrayRegion(Region):
    """A box in a CUDA array. The first coordinate of `start` is in bytes."""

    is_pageable = False

    def __init__(self, texels: Texels, start: Triple, extent: Triple) -> None:
        assert texels.memory is not None
        limits = texels.pitch, *texels.extent[1:]
        need(all(first + length <= limit for first, length, limit in zip(start, extent, limits, strict=True)))
        self.memory, self.address, self.extent = texels.memory, 0, extent
        self.pitch, self.slice_pitch = texels.pitch, texels.pitch * texels.extent[1]
        self.offset, self.span = self._distance(*start), self._distance(extent[0], extent[1] - 1, extent[2] - 1)


@dataclass
class Copy:
    target: Region
    source: Region
    staged: Bytes | None = None  # what pageable memory held at the time of the call

    def __post_init__(self) -> None:
        need(self.target.memory.is_writable)

    def run(self) -> None:
        target, source = self.target, self.source
        target.view()[...] = source.view() if self.staged is None else self.staged
        if source.memory.is_written:
            target.mark_written()
            return
        for offset, source_offset in zip(target.row_offsets(), source.row_offsets(), strict=True):
            target.memory.copy_marks(offset, source.memory, source_offset, target.extent[0])


@dataclass
class Fill:
    target: Region
    pattern: bytes

    def run(self) -> None:
        element = np.dtype(f"u{len(self.pattern)}")
        self.target.view().view(element)[...] = np.frombuffer(self.pattern, element)[0]
        self.target.mark_written()


def make_fill(address: int, pitch: int, value: int, element_size: int, count: int, height: int) -> Fill:
    need(address % element_size == 0)
    need(height == 1 or (count * element_size <= pitch and pitch % element_size == 0))
    target = Region(address, (count * element_size, height, 1), pitch)
    need(not target.is_pageable and target.memory.is_writable)
    return Fill(target, value.to_bytes(4, "little")[:element_size])
