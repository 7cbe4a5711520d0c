"""What an array's elements are made of."""

from enum import StrEnum
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from cuwire._engine.values import truncated
from cuwire.bindings import driver
from cuwire.core.typing import ArrayFormatType

Choice = TypeVar("Choice", bound=StrEnum)
_DRIVER_NAMES = {
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    "float16": "HALF",
    "float32": "FLOAT",
}


def choice(cls: type[Choice], name: str, given: Any) -> Choice:
    try:
        return cls(given)
    except ValueError:
        raise ValueError(f"{name} must be one of {', '.join(repr(str(each)) for each in cls)}, got {given!r}") from None


def positive(name: str, given: SupportsIndex) -> int:
    if (number := truncated(name, given)) < 1:
        raise ValueError(f"{name} must be at least 1, got {given}")
    return number


class Element(NamedTuple):
    format: ArrayFormatType
    channels: int

    @property
    def size(self) -> int:
        return np.dtype(self.format.value).itemsize * self.channels

    @property
    def driver_format(self) -> driver.CUarray_format:
        return driver.CUarray_format["CU_AD_FORMAT_" + _DRIVER_NAMES[self.format]]

    @classmethod
    def checked(cls, format_: Any, channels: Any) -> "Element":
        """The format is a member, its name or a NumPy dtype."""
        if isinstance(format_, np.dtype) or (isinstance(format_, type) and issubclass(format_, np.generic)):
            format_ = str(np.dtype(format_))
        format_ = choice(ArrayFormatType, "format", format_)
        if isinstance(channels, bool) or channels not in (1, 2, 4):
            raise ValueError(f"num_channels must be 1, 2 or 4, got {channels!r}")
        return cls(format_, int(channels))

    @classmethod
    def described(cls, described: driver.CUDA_ARRAY3D_DESCRIPTOR) -> "Element":
        name = described.Format.name.removeprefix("CU_AD_FORMAT_")
        ours = next((ours for ours, theirs in _DRIVER_NAMES.items() if theirs == name), name)
        return cls.checked(ours, described.NumChannels)
