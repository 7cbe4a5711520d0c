"""CUDA arrays, and their levels of detail."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cuwire.sim._driver.places import MEMORY_BYTES, Context
from cuwire.sim._driver.state import Handled, names_in, need, refuse
from cuwire.sim._errors import Triple
from cuwire.sim._textures import ArrayMemory, Texels

FORMATS = names_in("CUarray_format", "CU_AD_FORMAT_")
DTYPES = {
    **{f"UNSIGNED_INT{8 * size}": f"u{size}" for size in (1, 2, 4)},
    **{f"SIGNED_INT{8 * size}": f"i{size}" for size in (1, 2, 4)},
    "HALF": "f2",
    "FLOAT": "f4",
}


def dtype_of(format_: int, channels: int) -> np.dtype[Any]:
    need(format_ in FORMATS)
    if FORMATS[format_] not in DTYPES:
        refuse(f"the format {FORMATS[format_]}")
    need(channels in (1, 2, 4))
    return np.dtype(DTYPES[FORMATS[format_]])


class Array(Handled):
    """`shape` has 0 for an axis that it lacks."""

    def __init__(self, context: Context, shape: Triple, format_: int, channels: int, flags: int) -> None:
        width, height, depth = (max(length, 1) for length in shape)
        dtype = dtype_of(format_, channels)
        self.memory = ArrayMemory(math.prod((width, height, depth, channels, dtype.itemsize)))
        need(context.device.used_bytes + self.memory.size <= MEMORY_BYTES, "OUT_OF_MEMORY")
        super().__init__()
        self.context, self.shape, self.format, self.flags = context, shape, format_, flags
        pitch = width * channels * dtype.itemsize
        self.texels = Texels(dtype, channels, (width, height, depth), pitch, self.memory, is_3d=shape[2] > 0)
        self.is_level = False
        context.device.used_bytes += self.memory.size
        context.cleanups[self] = self.destroy

    def destroy(self) -> None:
        self.context.cleanups.pop(self, None)
        self.context.device.used_bytes -= self.memory.size
        self.memory.destroy()
        self.forget()


class MipmappedArray(Handled):
    def __init__(self, levels: list[Array]) -> None:
        super().__init__()
        self.levels, self.context = levels, levels[0].context
        self.context.cleanups[self] = self.forget
        for level in levels:
            level.is_level = True

    def destroy(self) -> None:
        self.context.cleanups.pop(self)()
        for level in self.levels:
            level.destroy()
