"""The three ways to move strided elements: the driver's copies, a kernel, and the CPU."""

from __future__ import annotations

import math
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from cuwire._ownership.streams import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._interop.layout import StridedLayout
from cuwire.core._kernel import Kernel
from cuwire.core._launch.launch import launch
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._object_code import ObjectCode
from cuwire.core._stream import Stream

UNIFIED = 4
MAX_PITCH = (1 << 31) - 1
MIN_ROW = 64  # bytes: the driver is slow on shorter rows
LARGE = 8 << 20  # bytes: on a device, the kernel then beats the driver's pitched copy
THREADS, MAX_DEPTH, MAX_BLOCKS = 256, 64, 65535


class Axis(NamedTuple):
    """With the strides of both sides, in bytes."""

    length: int
    target: int
    source: int


class Walk:
    """A copy as rows of `width` bytes along as few axes as can be, the target's slowest first."""

    def __init__(self, target: int, to: StridedLayout, source: int, from_: StridedLayout) -> None:
        size, axes = to.itemsize, []
        for length, forth, back in zip(to.shape, to.steps, from_.steps, strict=True):
            if forth < 0:  # start from the other end
                target, source = target + (length - 1) * forth * size, source + (length - 1) * back * size
                forth, back = -forth, -back
            if length > 1:
                axes.append(Axis(length, forth * size, back * size))
        merged = [Axis(size, 1, 1)]
        for axis in sorted(axes, key=lambda axis: axis.target):
            inner = merged[-1]
            if (axis.target, axis.source) == (inner.length * inner.target, inner.length * inner.source):
                merged[-1] = inner._replace(length=inner.length * axis.length)
            else:
                merged.append(axis)
        self.target, self.source, self.width, self.axes = target, source, merged[0].length, merged[:0:-1]
        self.size = to.volume * size

    @property
    def suits_driver(self) -> bool:
        if not self.axes:
            return True
        *slices, rows = self.axes
        if len(slices) > 1 or self.width < MIN_ROW or not all(self.width <= pitch <= MAX_PITCH for pitch in rows[1:]):
            return False
        pitches = zip(slices[0][1:], rows[1:], strict=True) if slices else ()
        return all(outer % pitch == 0 and rows.length * pitch <= outer <= MAX_PITCH for outer, pitch in pitches)


def by_driver(walk: Walk, queue: Queue) -> None:
    if not walk.axes:
        cu.cuMemcpyAsync(walk.target, walk.source, walk.width, queue.handle)
        return
    *slices, rows = walk.axes
    depth = slices[0] if slices else Axis(1, rows.length * rows.target, rows.length * rows.source)
    params = driver.CUDA_MEMCPY3D(WidthInBytes=walk.width, Height=rows.length, Depth=depth.length)
    params.dstMemoryType = params.srcMemoryType = driver.CUmemorytype(UNIFIED)
    params.dstDevice, params.dstPitch, params.dstHeight = walk.target, rows.target, depth.target // rows.target
    params.srcDevice, params.srcPitch, params.srcHeight = walk.source, rows.source, depth.source // rows.source
    cu.cuMemcpy3DAsync(params, queue.handle)


def by_cpu(walk: Walk) -> None:
    word, axes = _in_words(walk, 8)
    shape, target_strides, source_strides = zip(*axes, strict=True)

    def array(pointer: int, strides: tuple[int, ...]) -> np.ndarray[Any, Any]:
        interface = {"version": 3, "typestr": f"u{word}", "data": (pointer, False), "shape": shape, "strides": strides}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    target, source = array(walk.target, target_strides), array(walk.source, source_strides)
    # NumPy's own care for overlaps fails in one dimension, where the strides differ.
    np.copyto(target, source.copy() if np.may_share_memory(target, source) else source)


def _in_words(walk: Walk, most: int) -> tuple[int, list[Axis]]:
    """The widest word that everything is aligned to, and the axes with a row as the last."""
    word = math.gcd(most, walk.width, walk.target, walk.source, *(step for axis in walk.axes for step in axis[1:]))
    row = [Axis(walk.width // word, word, word)] if walk.width > word or not walk.axes else []
    return word, walk.axes + row


def by_kernel(walk: Walk, queue: Queue) -> None:
    """Blocks are tiles over the fastest axis of each side, so that a transposition uses all of what it fetches."""
    word, axes = _in_words(walk, 16)
    axes = [Axis(1, 0, 0)] * (3 - len(axes)) + axes
    x = axes.pop()
    y = min(axes, key=lambda axis: (axis.length == 1, abs(axis.source)))
    axes.remove(y)
    planes = math.prod(axis.length for axis in axes)
    is_transposed = y.length > 1 and 0 < abs(y.source) < abs(x.source)
    width = min(_power_of_two(x.length), (32 if word == 1 else 16) if is_transposed else THREADS)
    height = min(_power_of_two(y.length), THREADS // width)
    block = width, height, min(_power_of_two(planes), THREADS // width // height, MAX_DEPTH)
    # Each thread takes a few words along x.
    counts = -(-x.length // 4), y.length, planes
    grid = tuple(min(-(-count // threads), MAX_BLOCKS) for count, threads in zip(counts, block, strict=True))
    numbers = [number for axis in (x, y, *axes) for number in axis]
    stream, config = Stream._of(queue), LaunchConfig(grid=grid, block=block)
    launch(stream, config, _kernel(word, len(axes)), walk.target, walk.source, planes, *numbers)


def _power_of_two(length: int) -> int:
    return 1 << (length - 1).bit_length()


@cache
def _kernel(word: int, outer_axes: int) -> Kernel:
    """PTX needs no compiler but the driver's. Three loops stride over the grid; z counts through the outer axes."""
    outer = [f"z{axis}" for axis in range(outer_axes)]
    names = ["target", "source", "length_z"]
    names += [f"{field}_{axis}" for axis in ("x", "y", *outer) for field in Axis._fields]
    type_, value = {1: ("u8", "%h"), 2: ("u16", "%h"), 4: ("u32", "%r"), 8: ("u64", "%a"), 16: ("v2.u64", "{%a, %b}")}[
        word
    ]

    def move(index: str, axis: str, to: str, from_: str) -> list[str]:
        return [f"mad.lo.s64 %{side}{to}, {index}, %{side}_{axis}, %{side}{from_};" for side in ("target", "source")]

    def loop(axis: str, *body: str) -> list[str]:
        return [
            f"mov.u32 %r, %ctaid.{axis}; mov.u32 %s, %ntid.{axis}; mul.wide.u32 %{axis}, %r, %s;",
            f"mov.u32 %r, %tid.{axis}; cvt.u64.u32 %a, %r; add.s64 %{axis}, %{axis}, %a;",
            f"mov.u32 %r, %nctaid.{axis}; mul.wide.u32 %step_{axis}, %r, %s;",
            f"next_{axis}: setp.ge.u64 %p, %{axis}, %length_{axis}; @%p bra done_{axis};",
            *body,
            f"add.s64 %{axis}, %{axis}, %step_{axis}; bra next_{axis}; done_{axis}:",
        ]

    plane = ["mov.u64 %a, %z; mov.u64 %target1, %target; mov.u64 %source1, %source;"]
    for axis in outer[:0:-1]:
        plane += [f"rem.u64 %b, %a, %length_{axis}; div.u64 %a, %a, %length_{axis};", *move("%b", axis, "1", "1")]
    plane += move("%a", outer[0], "1", "1")
    words = loop("x", *move("%x", "x", "3", "2"), f"ld.{type_} {value}, [%source3]; st.{type_} [%target3], {value};")
    lines = [
        ".version 6.0\n.target sm_50\n.address_size 64",
        f".visible .entry strided_copy({', '.join(f'.param .u64 given_{name}' for name in names)}) {{",
        ".reg .pred %p; .reg .b16 %h; .reg .b32 %r, %s; .reg .b64 %a, %b, %x, %y, %z, %step_x, %step_y, %step_z;",
        ".reg .b64 %target1, %target2, %target3, %source1, %source2, %source3;",
        *(f".reg .b64 %{name}; ld.param.u64 %{name}, [given_{name}];" for name in names),
        *loop("z", *plane, *loop("y", *move("%y", "y", "2", "1"), *words)),
        "ret; }",
    ]
    return ObjectCode.from_ptx("\n".join(lines).encode()).get_kernel("strided_copy")
