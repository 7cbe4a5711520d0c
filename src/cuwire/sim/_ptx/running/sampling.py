"""The texture unit. Its arithmetic is fitted to an H200's: positions and weights have 8 bits after the point."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire.sim._errors import NotSimulatedError, OutOfBoundsError, UseAfterFreeError
from cuwire.sim._memory import Allocation
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.cohort import CLEAN
from cuwire.sim._ptx.running.regions import Region
from cuwire.sim._ptx.values import Array
from cuwire.sim._textures import BORDER, CLAMP, MIRROR, WRAP, Image, Sampling, Texels

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine

ONE = 256
NORMALIZED_ONE = 1 << 21  # a normalized coordinate is cut to this many steps
FAR = 1 << 30


class Unit:
    """Reads for some lanes, and notes which of them got unwritten memory."""

    def __init__(self, machine: Machine, lanes: Array) -> None:
        self.machine, self.lanes, self.taint = machine, lanes, CLEAN

    def memory_of(self, texels: Texels) -> tuple[Allocation, int]:
        """With the offset of the first texel."""
        if texels.memory is not None:
            if texels.memory.is_destroyed:
                raise findings.error(self.machine, UseAfterFreeError, self.lanes[0], "the array has been destroyed")
            return texels.memory, 0
        (width, height, _), region = texels.extent, self.machine.regions.find(texels.address)
        size = (height - 1) * texels.pitch + width * texels.size
        if region is None or texels.address + size > region.base + region.size:
            kind, why = self.machine.regions.explain(texels.address, size)
            problem = (
                f"a texture's {size} bytes are {why}"
                if region is None
                else f"a texture's {size} bytes overrun their memory"
            )
            raise findings.error(self.machine, kind if region is None else OutOfBoundsError, self.lanes[0], problem)
        return region.memory, texels.address - region.base

    def offsets(self, texels: Texels, x_bytes: Array, y: Array, z: Array, size: int) -> tuple[Allocation, Array]:
        """A row of byte offsets for each lane."""
        memory, start = self.memory_of(texels)
        return memory, (start + (z * texels.extent[1] + y) * texels.pitch + x_bytes)[:, None] + np.arange(size)

    def load(self, memory: Allocation, offsets: Array, counts: Array) -> Array:
        """`counts` is false for the lanes whose value goes unused."""
        if not memory.is_written and "uninitialized" in self.machine.launch.checks:
            is_unwritten = counts & ~memory.written[offsets].any(axis=1)
            if is_unwritten.any():
                self.taint = np.maximum(self.taint, self.machine.taints.start(Region(memory), is_unwritten))
        return memory.data[offsets]

    def texel(self, texels: Texels, how: Sampling, indexes: list[Array], counts: Array) -> Array:
        """The channels at each position, as the format has them, after the address modes."""
        inside, places = np.ones(len(self.lanes), np.bool_), []
        for index, length, mode in zip(indexes, texels.extent, how.address_modes, strict=True):
            if mode == WRAP and how.is_normalized:
                index = index % length
            elif mode == MIRROR and how.is_normalized:
                index = np.minimum(index % (2 * length), ~index % (2 * length))
            elif mode == BORDER:
                inside &= (index >= 0) & (index < length)
            places.append(np.clip(index, 0, length - 1))
        memory, offsets = self.offsets(texels, places[0] * texels.size, places[1], places[2], texels.size)
        values = self.load(memory, offsets, counts & inside).view(texels.dtype)
        return np.where(inside[:, None], values, _border(texels, how))

    def fetch(self, texels: Texels, how: Sampling, index: Array) -> Array:
        """From linear memory, beyond which are zeros."""
        inside = (index >= 0) & (index < texels.extent[0])
        values = np.zeros((len(index), texels.channels), texels.dtype)
        if inside.any():
            memory, offsets = self.offsets(texels, index * inside * texels.size, CLEAN, CLEAN, texels.size)
            values[inside] = self.load(memory, offsets, inside).view(texels.dtype)[inside]
        return _promoted(values, how)

    def gather(self, texels: Texels, how: Sampling, point: list[Array], channel: int) -> Array:
        """One channel of the four texels that a filter would use."""
        (x, y, z), every = (position // ONE for position in _corner(texels, how, point)), np.ones(1, np.bool_)
        corners = [self.texel(texels, how, [x + dx, y + dy, z], every) for dx, dy in ((0, 1), (1, 1), (1, 0), (0, 0))]
        return np.stack([_promoted(corner, how)[:, channel] for corner in corners], axis=1)

    def sample(self, image: Image, how: Sampling, point: list[Array], level: Array | None) -> Array:
        every = np.ones(1, np.bool_)
        if len(image.levels) == 1:
            return self._sample_level(image.levels[0], how, point, every)
        steps = np.zeros(len(self.lanes)) if level is None else _fixed(level, ONE) + int(how.level_bias * ONE)
        low, high = (limit * ONE for limit in how.level_range)
        steps = np.clip(np.maximum(np.minimum(steps, high), low), 0, (len(image.levels) - 1) * ONE).astype(np.int64)
        if not how.blends_levels:
            steps = (steps + ONE // 2) // ONE * ONE
        result = None
        for number, texels in enumerate(image.levels):
            weight = np.maximum(ONE - abs(steps - number * ONE), 0)[:, None]
            if weight.any():
                values = self._sample_level(texels, how, point, weight[:, 0] > 0)
                result = np.zeros_like(values) if result is None else result
                if (weight % ONE).any():
                    _check_blends(values.dtype.kind == "f")
                    values = (result + values * (weight / ONE)).astype(np.float32)
                result = np.where(weight > 0, values, result)
        assert result is not None
        return result

    def _sample_level(self, texels: Texels, how: Sampling, point: list[Array], counts: Array) -> Array:
        if not how.is_filtered:
            indexes = [position // NORMALIZED_ONE for position in _positions(texels, how, point)]
            return _promoted(self.texel(texels, how, indexes, counts), how)
        _check_blends(texels.dtype.kind == "f" or _is_scaled(texels.dtype, how))
        corner = _corner(texels, how, point)
        total = np.full((len(self.lanes), texels.channels), -0.0)
        for offsets, weight in _weights(*(position % ONE for position in corner)):
            if weight.any():
                indexes = [position // ONE + offset for position, offset in zip(corner, offsets, strict=True)]
                values = self.texel(texels, how, indexes, counts & (weight > 0))
                total += np.where(weight[:, None] > 0, _as_real(values, how) * (weight[:, None] / ONE), -0.0)
        if texels.dtype.kind == "f":
            return _padded(total.astype(texels.dtype).astype(np.float32))
        steps = 65535 if texels.dtype.kind == "u" else 32767
        return _padded((np.floor(total * steps + 0.5) / steps).astype(np.float32))


def _check_blends(is_float: bool) -> None:
    if not is_float:
        raise NotSimulatedError("the simulator lacks linear filtering of a texture that is read as integers")


def _fixed(values: Array, one: int) -> Array:
    return np.floor(np.clip(np.nan_to_num(values.astype(np.float64)), -FAR, FAR) * one).astype(np.int64)


def _positions(texels: Texels, how: Sampling, point: list[Array]) -> list[Array]:
    """In texels, times NORMALIZED_ONE."""
    positions = [_fixed(coordinate, NORMALIZED_ONE) for coordinate in point]
    if not how.is_normalized:
        return positions
    for axis, mode in enumerate(how.address_modes):  # nothing is lost by this, and the product can't overflow
        period, position = 2 * NORMALIZED_ONE, positions[axis]
        positions[axis] = np.clip(position, -period, period) if mode in (CLAMP, BORDER) else position % period
    return [position * length for position, length in zip(positions, texels.extent, strict=True)]


def _corner(texels: Texels, how: Sampling, point: list[Array]) -> list[Array]:
    """Where a filter starts, in texels times ONE. Only a 3D array is filtered in depth."""
    step = NORMALIZED_ONE // ONE
    x, y, z = ((position + step // 2) // step - ONE // 2 for position in _positions(texels, how, point))
    return [x, y, z if texels.is_3d else z * 0]


def _weights(x: Array, y: Array, z: Array) -> list[tuple[tuple[int, int, int], Array]]:
    """Each split is rounded so that the weights add up to ONE."""

    def share(weight: Array, fraction: Array) -> Array:
        return (weight * fraction + ONE // 2) // ONE

    found = []
    for dz, plane in enumerate((ONE - z, z)):
        right = share(plane, x)
        first, last = share(plane - right, ONE - y), share(right, y)
        weights = {(0, 0): first, (0, 1): plane - right - first, (1, 0): right - last, (1, 1): last}
        found += [((dx, dy, dz), weight) for (dx, dy), weight in weights.items()]
    return found


def _is_scaled(dtype: np.dtype[Any], how: Sampling) -> bool:
    return dtype.kind != "f" and dtype.itemsize < 4 and not how.reads_integers


def _as_real(values: Array, how: Sampling) -> Array:
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    if how.is_srgb:
        raise NotSimulatedError("the simulator lacks a texture's conversion from sRGB")
    return np.maximum(values / np.iinfo(values.dtype).max, -1)


def _promoted(values: Array, how: Sampling) -> Array:
    """Four channels of 32 bits."""
    if _is_scaled(values.dtype, how):
        values = _as_real(values, how)
    return _padded(values.astype(f"{values.dtype.kind}4"))


def _padded(values: Array) -> Array:
    return np.pad(values, ((0, 0), (0, 4 - values.shape[1])))


def _border(texels: Texels, how: Sampling) -> Array:
    """An integer format takes the color's bits, not its value."""
    color, dtype = np.array(how.border[: texels.channels], np.float32), texels.dtype
    if dtype.kind == "f":
        return np.where(np.isinf(color), color, np.clip(color, np.finfo(dtype).min, np.finfo(dtype).max)).astype(dtype)
    if _is_scaled(dtype, how):
        return np.round(np.clip(color, -(dtype.kind == "i"), 1) * np.iinfo(dtype).max).astype(dtype)
    return color.view(np.uint32).astype(dtype)
