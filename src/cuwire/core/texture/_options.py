from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from cuwire._engine.values import truncated
from cuwire.bindings import driver
from cuwire.core.texture._formats import Element, choice, positive
from cuwire.core.typing import AddressModeType, FilterModeType, ReadModeType


def _check_array(options: OpaqueArrayOptions | MipmappedArrayOptions) -> None:
    if not isinstance(options.shape, Iterable):
        raise TypeError(f"shape must be a tuple of integers, got {type(options.shape).__name__}")
    options.shape = tuple(positive(f"shape[{axis}]", length) for axis, length in enumerate(options.shape))
    if not 1 <= len(options.shape) <= 3:
        raise ValueError(f"shape must be (width,), (width, height) or (width, height, depth), got {options.shape}")
    options.format, options.num_channels = Element.checked(options.format, options.num_channels)


@dataclass
class OpaqueArrayOptions:
    shape: tuple[int, ...]  # in elements, the width first
    format: object  # of one channel: an ArrayFormatType, its name or a NumPy dtype
    num_channels: int
    is_surface_load_store: bool = False  # whether a surface object may use it

    def __post_init__(self) -> None:
        _check_array(self)


@dataclass
class MipmappedArrayOptions:
    shape: tuple[int, ...]  # of level 0; each later level has half of each length
    format: object
    num_channels: int
    num_levels: int
    is_surface_load_store: bool = False

    def __post_init__(self) -> None:
        _check_array(self)
        self.num_levels = positive("num_levels", self.num_levels)


@dataclass
class TextureObjectOptions:
    # For all axes or for each; the last one given serves the rest. Wrapping and mirroring need normalized_coords.
    address_mode: AddressModeType | str | tuple[AddressModeType | str, ...] = AddressModeType.CLAMP
    filter_mode: FilterModeType | str = FilterModeType.POINT
    read_mode: ReadModeType | str = ReadModeType.ELEMENT_TYPE
    normalized_coords: bool = False
    srgb: bool = False
    disable_trilinear_optimization: bool = False
    seamless_cubemap: bool = False  # the driver refuses it for any but a cubemap
    max_anisotropy: int = 0
    mipmap_filter_mode: FilterModeType | str = FilterModeType.POINT
    mipmap_level_bias: float = 0.0
    min_mipmap_level_clamp: float = 0.0
    max_mipmap_level_clamp: float = 0.0  # so by default only level 0 is read
    border_color: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        self.filter_mode = choice(FilterModeType, "filter_mode", self.filter_mode)
        self.read_mode = choice(ReadModeType, "read_mode", self.read_mode)
        self.mipmap_filter_mode = choice(FilterModeType, "mipmap_filter_mode", self.mipmap_filter_mode)

    def _address_modes(self) -> list[driver.CUaddress_mode]:
        given = (self.address_mode,) if isinstance(self.address_mode, str) else self.address_mode
        if not isinstance(given, tuple | list):
            raise TypeError(f"address_mode must be an AddressModeType or a tuple of them, got {type(given).__name__}")
        if not 1 <= len(given) <= 3:
            raise ValueError(f"address_mode must have 1 to 3 entries, got {len(given)}")
        modes = [choice(AddressModeType, "address_mode", mode) for mode in (*given, given[-1], given[-1])[:3]]
        return [driver.CUaddress_mode["CU_TR_ADDRESS_MODE_" + mode.name] for mode in modes]

    def _for_driver(self) -> driver.CUDA_TEXTURE_DESC:
        self.__post_init__()  # the fields may have been set since
        if self.max_anisotropy < 0:
            raise ValueError(f"max_anisotropy can't be negative, got {self.max_anisotropy}")
        color = [0.0] * 4 if self.border_color is None else list(self.border_color)
        if len(color) != 4:
            raise ValueError(f"border_color must have 4 entries, got {len(color)}")
        flags = {
            driver.CU_TRSF_READ_AS_INTEGER: self.read_mode == ReadModeType.ELEMENT_TYPE,
            driver.CU_TRSF_NORMALIZED_COORDINATES: self.normalized_coords,
            driver.CU_TRSF_SRGB: self.srgb,
            driver.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION: self.disable_trilinear_optimization,
            driver.CU_TRSF_SEAMLESS_CUBEMAP: self.seamless_cubemap,
        }
        return driver.CUDA_TEXTURE_DESC(
            addressMode=self._address_modes(),
            filterMode=driver.CUfilter_mode["CU_TR_FILTER_MODE_" + self.filter_mode.upper()],
            flags=sum(flag for flag, is_set in flags.items() if is_set),
            maxAnisotropy=truncated("max_anisotropy", self.max_anisotropy),
            mipmapFilterMode=driver.CUfilter_mode["CU_TR_FILTER_MODE_" + self.mipmap_filter_mode.upper()],
            mipmapLevelBias=self.mipmap_level_bias,
            minMipmapLevelClamp=self.min_mipmap_level_clamp,
            maxMipmapLevelClamp=self.max_mipmap_level_clamp,
            borderColor=color,
        )
