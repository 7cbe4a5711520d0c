"""Texture and surface objects, as the driver makes them and kernels find them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuwire.sim._errors import Triple
from cuwire.sim._memory import Allocation

WRAP, CLAMP, MIRROR, BORDER = range(4)


class ArrayMemory(Allocation):
    """It has no address: only copies and the texture unit reach it."""

    is_destroyed = False

    def __init__(self, size: int) -> None:
        super().__init__(0, size, "a CUDA array", None, on_host=False)

    def destroy(self) -> None:
        self.is_destroyed = True
        vars(self).pop("data", None)
        vars(self).pop("written", None)


@dataclass(frozen=True)
class Texels:
    """A grid in an array's own memory, or else in whatever is at `address` when a kernel looks."""

    dtype: np.dtype[Any]
    channels: int
    extent: Triple
    pitch: int
    memory: ArrayMemory | None = None
    address: int = 0
    is_3d: bool = False

    @property
    def size(self) -> int:
        """Of one texel."""
        return self.dtype.itemsize * self.channels


@dataclass(frozen=True)
class Sampling:
    address_modes: tuple[int, ...]
    is_filtered: bool
    is_normalized: bool  # the coordinates
    reads_integers: bool
    is_srgb: bool
    border: tuple[float, ...]
    blends_levels: bool
    level_bias: float
    level_range: tuple[float, float]


@dataclass(eq=False)
class Image:
    """A texture object, or with no `sampling` a surface object."""

    device: int
    levels: list[Texels]
    sampling: Sampling | None = None
    is_linear: bool = False  # read by index alone


images: dict[int, Image] = {}  # by handle
