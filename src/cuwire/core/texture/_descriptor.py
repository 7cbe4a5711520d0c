from __future__ import annotations

from typing import Any, NamedTuple, SupportsIndex

from cuwire._ownership.closing import NoConstructor
from cuwire.bindings import driver
from cuwire.core._memory.buffer import Buffer
from cuwire.core.texture._arrays import MipmappedArray, OpaqueArray
from cuwire.core.texture._formats import Element, positive
from cuwire.core.typing import ArrayFormatType

Source = OpaqueArray | MipmappedArray | Buffer


class _Extent(NamedTuple):
    """Of the part of a buffer that a texture reads."""

    size_bytes: int | None = None
    width: int | None = None
    height: int | None = None
    pitch_bytes: int | None = None


class ResourceDescriptor(NoConstructor):
    """The memory that a texture or a surface is to use."""

    __slots__ = ("_element", "_extent", "_kind", "_source")
    _kind: str
    _source: Source
    _element: Element | None
    _extent: _Extent
    _made_by = "from_opaque_array(), from_mipmapped_array(), from_linear() or from_pitch2d()"

    def __init__(self) -> None:
        super().__init__()

    @classmethod
    def _of(cls, kind: str, name: str, source: Any, expected: type[Source]) -> ResourceDescriptor:
        if not isinstance(source, expected):
            raise TypeError(f"{name} must be of type {expected.__name__}, got {type(source).__name__}")
        source._check_open()
        self = cls.__new__(cls)
        self._kind, self._source, self._element, self._extent = kind, source, None, _Extent()
        return self

    @classmethod
    def from_opaque_array(cls, array: OpaqueArray) -> ResourceDescriptor:
        """Describes the whole array."""
        return cls._of("array", "array", array, OpaqueArray)

    @classmethod
    def from_mipmapped_array(cls, mipmapped_array: MipmappedArray) -> ResourceDescriptor:
        """Describes all of the array's levels."""
        return cls._of("mipmapped_array", "mipmapped_array", mipmapped_array, MipmappedArray)

    @classmethod
    def from_linear(
        cls, buffer: Buffer, *, format: object, num_channels: int, size_bytes: SupportsIndex | None = None
    ) -> ResourceDescriptor:
        """The first `size_bytes` of a buffer, or all of it, for tex1Dfetch()."""
        self = cls._of("linear", "buffer", buffer, Buffer)
        element = Element.checked(format, num_channels)
        size = positive("size_bytes", buffer.size if size_bytes is None else size_bytes)
        if size > buffer.size:
            raise ValueError(f"size_bytes ({size}) exceeds the buffer's size ({buffer.size})")
        if size % element.size:
            raise ValueError(f"size_bytes ({size}) must be a multiple of an element's size ({element.size})")
        self._element, self._extent = element, _Extent(size_bytes=size)
        return self

    @classmethod
    def from_pitch2d(
        cls,
        buffer: Buffer,
        *,
        format: object,
        num_channels: int,
        width: SupportsIndex,
        height: SupportsIndex,
        pitch_bytes: SupportsIndex,
    ) -> ResourceDescriptor:
        """Rows of `width` elements in a buffer, `pitch_bytes` apart, for tex2D()."""
        self = cls._of("pitch2d", "buffer", buffer, Buffer)
        element = Element.checked(format, num_channels)
        columns, rows = positive("width", width), positive("height", height)
        pitch = positive("pitch_bytes", pitch_bytes)
        if pitch < columns * element.size:
            raise ValueError(f"pitch_bytes ({pitch}) is less than a row's size ({columns * element.size})")
        if pitch * rows > buffer.size:
            raise ValueError(f"pitch_bytes * height ({pitch * rows}) exceeds the buffer's size ({buffer.size})")
        self._element, self._extent = element, _Extent(None, columns, rows, pitch)
        return self

    @property
    def kind(self) -> str:
        """One of "array", "mipmapped_array", "linear" and "pitch2d"."""
        return self._kind

    @property
    def source(self) -> Source:
        return self._source

    @property
    def size_bytes(self) -> int | None:
        return self._extent.size_bytes

    @property
    def width(self) -> int | None:
        return self._extent.width

    @property
    def height(self) -> int | None:
        return self._extent.height

    @property
    def pitch_bytes(self) -> int | None:
        return self._extent.pitch_bytes

    # The rest are None where the kind has no use for them.

    @property
    def format(self) -> ArrayFormatType | None:
        return self._element.format if self._element else None

    @property
    def num_channels(self) -> int | None:
        return self._element.channels if self._element else None

    def _for_driver(self) -> driver.CUDA_RESOURCE_DESC:
        described = driver.CUDA_RESOURCE_DESC(resType=driver.CUresourcetype["CU_RESOURCE_TYPE_" + self._kind.upper()])
        handle = self._source.handle
        if self._kind == "array":
            described.res.array.hArray = handle
        elif self._element is None:
            described.res.mipmap.hMipmappedArray = handle
        else:
            part: Any = described.res.linear if self._kind == "linear" else described.res.pitch2D
            part.devPtr, part.format, part.numChannels = handle, self._element.driver_format, self._element.channels
            if self._kind == "linear":
                part.sizeInBytes = self.size_bytes
            else:
                part.width, part.height, part.pitchInBytes = self._extent[1:]
        return described

    def __repr__(self) -> str:
        fields = {"kind": repr(self._kind), "format": self.format and self.format.name}
        sizes = {"num_channels": self.num_channels, **self._extent._asdict()}
        return (
            f"ResourceDescriptor({', '.join(f'{name}={value}' for name, value in (fields | sizes).items() if value)})"
        )
