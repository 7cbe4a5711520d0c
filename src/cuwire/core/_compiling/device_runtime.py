"""The library that a kernel calls to launch another."""

from __future__ import annotations

from cuwire._patterns import pattern
from cuwire.bindings.checked import CUDAError

SIGN = b"__cudaCDP"  # how the names of its functions start

_EXTERNAL = pattern(rb"(?m)^\.extern \.(?:func|global|const)\b(?:\s*\([^()]*\))?[^;(\[]*?\b([\w$]++)\s*[(;\[]")
_OF_THE_DRIVER = b"cuda", b"__cuda", b"vprintf", b"malloc", b"free", b"__assertfail"


def is_all_that_is_missing(ptx: bytes) -> bool:
    """Code that lacks more is for the user to link."""
    missing = _EXTERNAL.findall(ptx) if SIGN in ptx else []
    return any(name.startswith(SIGN) for name in missing) and all(name.startswith(_OF_THE_DRIVER) for name in missing)


def library_path() -> str:
    from cuwire.pathfinder import StaticLibNotFoundError, find_static_lib

    try:
        return find_static_lib("cudadevrt")
    except StaticLibNotFoundError as error:
        raise CUDAError(f"a kernel that launches kernels is linked with the device runtime, and {error}") from None


def linked(ptx: bytes, name: str) -> bytes:
    """The cubin of PTX and the library, for the current device."""
    from cuwire.core._compiling.forking import no_fork
    from cuwire.core._compiling.linkers import DriverLink, JitLink, has_nvjitlink
    from cuwire.core._linker_options import LinkerOptions

    link = (JitLink if has_nvjitlink() else DriverLink)(LinkerOptions())
    try:
        with open(library_path(), "rb") as library, no_fork():
            link.add("ptx", ptx + b"\0", name)
            link.add("library", library.read(), library.name)
            link.complete()
            return link.output("cubin")
    finally:
        link.destroy()
