"""The library that a kernel calls to launch another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuwire.bindings.checked import CUDAError
from cuwire.core._patterns import pattern

if TYPE_CHECKING:
    from cuwire.core._object_code import ObjectCode

SIGN = b"__cudaCDP"  # how the names of its functions start

_EXTERNAL = pattern(rb"(?m)^\.extern \.(?:func|global|const)\b(?:\s*\([^()]*\))?[^;(\[]*?\b([\w$]++)\s*[(;\[]")
_OF_THE_DRIVER = b"cuda", b"__cuda", b"vprintf", b"malloc", b"free", b"__assertfail"


def is_all_that_is_missing(ptx: bytes) -> bool:
    """Code that lacks more is for the user to link."""
    missing = _EXTERNAL.findall(ptx) if SIGN in ptx else []
    return any(name.startswith(SIGN) for name in missing) and all(name.startswith(_OF_THE_DRIVER) for name in missing)


def library() -> ObjectCode:
    from cuwire.core._object_code import ObjectCode
    from cuwire.pathfinder import StaticLibNotFoundError, find_static_lib

    try:
        return ObjectCode.from_library(find_static_lib("cudadevrt"))
    except StaticLibNotFoundError as error:
        raise CUDAError(f"a kernel that launches kernels is linked with the device runtime, and {error}") from None
