"""nvJitLink while simulating: the cubin that it links carries the PTX of its units.

The real linker does the work, and so decides what is an error. With line information it leaves the PTX of whatever it
compiles in the cubin, even from a compressed fatbin or an archive, but without the source's lines. So the PTX that can
be had whole is put in too.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cuwire._images import elf, fatbin
from cuwire.bindings._symbols import ExportedSymbols
from cuwire.bindings.checked import NVRTCError, nvrtc
from cuwire.pathfinder import DynamicLibNotFoundError
from cuwire.sim import _images
from cuwire.sim._compiler import fetch
from cuwire.sim._thunks import c_function

HAS_LINES = (b"-g", b"-lineinfo")
LTOIR_MAGIC, ANY_INPUT = b"\xed\x43\x4e\x7f", 10


@dataclass
class Link:
    flags: list[bytes]
    units: list[bytes] = field(default_factory=list)
    optimized: list[bytes] = field(default_factory=list)  # the inputs that go through link-time optimization
    cubin: bytes = b""

    @property
    def arch(self) -> int:
        return int(re.findall(rb"-arch=[a-z]+_(\d+)", b" ".join(self.flags))[-1])

    def note(self, image: bytes) -> None:
        """Called for an input that the linker has accepted."""
        read = elf.reader(image)
        try:
            if image.startswith(LTOIR_MAGIC) or (b"-lto" in self.flags and _is_fatbin_with_ltoir(image)):
                self.optimized.append(image)
            elif image.startswith((elf.ELF_MAGIC, elf.FATBIN_MAGIC)):
                best = _images.best_for(self.arch, _images.codes_in(read))
                self.units += best.units if best else []
            elif b".version" in (text := image.partition(b"\0")[0]):
                self.units.append(text)
        except elf.Damaged:  # a host's object file, for one
            pass


def _is_fatbin_with_ltoir(image: bytes) -> bool:
    entries = fatbin.entries(elf.reader(image)) if image.startswith(elf.FATBIN_MAGIC) else ()
    return any(kind == fatbin.LTOIR for kind, _, _ in entries)


class Linker:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.links: dict[int | None, Link] = {}

    def create(self, handle: ctypes._Pointer[c_void_p], count: int, options: ctypes._Pointer[c_char_p]) -> int:
        if not handle or not options or None in (flags := options[:count]):  # for nvJitLink to refuse
            return int(self.library.nvJitLinkCreate(handle, count, options))
        if not any(flag in HAS_LINES for flag in flags):
            flags.append(b"-lineinfo")
        status = self._create(handle, flags)
        if not status:
            self.links[handle[0]] = Link(flags)
        return status

    def destroy(self, handle: ctypes._Pointer[c_void_p]) -> int:
        if handle:
            self.links.pop(handle[0], None)
        return int(self.library.nvJitLinkDestroy(handle))

    def add_data(self, handle: int | None, kind: int, data: int | None, size: int, name: int | None) -> int:
        status = self.library.nvJitLinkAddData(c_void_p(handle), kind, c_void_p(data), c_size_t(size), c_void_p(name))
        if not status and data and handle in self.links:
            self.links[handle].note(ctypes.string_at(data, size))
        return int(status)

    def add_file(self, handle: int | None, kind: int, path: int | None) -> int:
        status = self.library.nvJitLinkAddFile(c_void_p(handle), kind, c_void_p(path))
        if not status and path and handle in self.links:
            self.links[handle].note(Path(os.fsdecode(ctypes.string_at(path))).read_bytes())
        return int(status)

    def cubin_size(self, handle: int | None, size: ctypes._Pointer[c_size_t]) -> int:
        status = self.library.nvJitLinkGetLinkedCubinSize(c_void_p(handle), size)
        if not status and (image := self._carrying(handle)):
            size[0] = len(image)
        return int(status)

    def cubin(self, handle: int | None, target: int | None) -> int:
        if not target or not (image := self._carrying(handle)):
            return int(self.library.nvJitLinkGetLinkedCubin(c_void_p(handle), c_void_p(target)))
        ctypes.memmove(target, image, len(image))
        return 0

    def _carrying(self, handle: int | None) -> bytes:
        link = self.links.get(handle)
        if link and not link.cubin and (image := fetch(self.library, "nvJitLinkGetLinkedCubin", handle)):
            cubin = _images.Cubin(elf.reader(image))
            units = link.units + [unit for unit in cubin.carried() if unit not in link.units]
            if link.optimized and b"-r" not in link.flags:
                units.append(self._optimized_ptx(link, cubin, _images.exports(units)))
            link.cubin = _images.with_ptx(image, b"".join(unit + b"\0" for unit in units))
        return link.cubin if link else b""

    def _optimized_ptx(self, link: Link, cubin: _images.Cubin, elsewhere: set[bytes]) -> bytes:
        """Links the LTO-IR again, alone and to PTX. Where that fails, the cubin's own text serves.

        Such a link drops the functions that only other units call, unless they are pinned. It also takes a weak
        variable for its own, which is wrong if another unit shares it, as one may after an incremental link.
        """
        own = b"".join(unit for unit in cubin.debug_units() if _images.exports([unit]) - elsewhere)
        if elsewhere.intersection(_images.EXPORTED_VARIABLE.findall(own)):
            return b""
        handle, offered = c_void_p(), sorted(set(_images.EXPORTED_FUNCTION.findall(own)) - elsewhere)
        inputs = [*link.optimized, *([_pinning(offered, link.arch)] if offered else [])]
        try:
            failed = (
                self._create(byref(handle), [*link.flags, b"-ptx"])
                or any(
                    self.library.nvJitLinkAddData(handle, ANY_INPUT, each, c_size_t(len(each)), b"") for each in inputs
                )
                or self.library.nvJitLinkComplete(handle)
            )
            ptx = b"" if failed else fetch(self.library, "nvJitLinkGetLinkedPtx", handle.value).rstrip(b"\0")
        finally:
            self.library.nvJitLinkDestroy(byref(handle))
        for name in offered:
            ptx = re.sub(rb"(?m)^(?=\.func\s*(?:\([^()]*\))?\s*" + re.escape(name) + rb"\s*[(;])", b".visible ", ptx)
        return ptx

    def _create(self, handle: object, flags: Sequence[bytes]) -> int:
        return int(self.library.nvJitLinkCreate(handle, len(flags), (c_char_p * len(flags))(*flags)))


def _pinning(functions: list[bytes], arch: int) -> bytes:
    """LTO-IR that takes the functions' addresses. It is empty, and so fails the link, if it can't be made."""
    names = [name.decode() for name in functions]
    source = "".join(f'extern "C" __device__ void {name}();' for name in names)
    source += f" __device__ void (*__cuwire_pinned[])() = {{{','.join(names)}}};"
    flags = [b"-arch=compute_%d" % arch, b"-rdc=true", b"-dlto"]
    with ExitStack() as stack, suppress(DynamicLibNotFoundError, NVRTCError):
        program = nvrtc.nvrtcCreateProgram(source, "pinned", 0, [], [])
        stack.callback(nvrtc.nvrtcDestroyProgram, program)
        nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        nvrtc.nvrtcGetLTOIR(program, ltoir := bytearray(nvrtc.nvrtcGetLTOIRSize(program)))
        return bytes(ltoir)
    return b""


@cache
def _linker(source: ExportedSymbols) -> Linker:
    return Linker(source.open())


@cache
def wrapped(source: ExportedSymbols, symbol: str) -> int | None:
    """The address of the wrapper, for the symbols that have one."""
    linker = _linker(source)
    match symbol:
        case "nvJitLinkCreate":
            return c_function(linker.create, [POINTER(c_void_p), c_uint32, POINTER(c_char_p)])
        case "nvJitLinkDestroy":
            return c_function(linker.destroy, [POINTER(c_void_p)])
        case "nvJitLinkAddData":
            return c_function(linker.add_data, [c_void_p, c_int, c_void_p, c_size_t, c_void_p])
        case "nvJitLinkAddFile":
            return c_function(linker.add_file, [c_void_p, c_int, c_void_p])
        case "nvJitLinkGetLinkedCubinSize":
            return c_function(linker.cubin_size, [c_void_p, POINTER(c_size_t)])
        case "nvJitLinkGetLinkedCubin":
            return c_function(linker.cubin, [c_void_p, c_void_p])
    return None
