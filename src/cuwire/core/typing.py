"""Protocols and string enums of the core API. Wherever an enum is taken, its string value is too."""

from enum import StrEnum
from typing import Protocol, SupportsIndex, TypeAlias

__all__ = ["CompilerBackendType", "DevicePointerType", "IsStreamType", "ObjectCodeFormatType", "SourceCodeType"]

DevicePointerType: TypeAlias = SupportsIndex | None


class IsStreamType(Protocol):
    """Any library's stream."""

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol's version, 0, and the stream's handle."""


class CompilerBackendType(StrEnum):
    NVRTC = "NVRTC"
    NVVM = "NVVM"
    NVJITLINK = "nvJitLink"
    DRIVER = "driver"


class ObjectCodeFormatType(StrEnum):
    PTX = "ptx"
    CUBIN = "cubin"
    LTOIR = "ltoir"
    FATBIN = "fatbin"
    OBJECT = "object"
    LIBRARY = "library"


class SourceCodeType(StrEnum):
    CXX = "c++"
    PTX = "ptx"
    NVVM = "nvvm"
