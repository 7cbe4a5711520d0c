"""NVRTC and nvFatbin while simulating: code gets line information, for findings, and its PTX stays readable."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, partial

from cuwire.bindings._symbols import ExportedSymbols
from cuwire.sim import _images
from cuwire.sim._thunks import c_function

HAS_LINES = (b"-G", b"--device-debug", b"-lineinfo", b"--generate-line-info")


class Compiler:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library

    def compile(self, program: int | None, count: int, options: ctypes._Pointer[c_char_p]) -> int:
        if count < 0 or (count and not options):  # for NVRTC to refuse
            return int(self.library.nvrtcCompileProgram(c_void_p(program), count, options))
        flags = options[:count]
        if not any(flag and flag.strip() in HAS_LINES for flag in flags):
            flags.append(b"-lineinfo")
        return int(self.library.nvrtcCompileProgram(c_void_p(program), len(flags), (c_char_p * len(flags))(*flags)))

    def cubin_size(self, program: int | None, size: ctypes._Pointer[c_size_t]) -> int:
        if status := self.library.nvrtcGetCUBINSize(c_void_p(program), size):
            return int(status)
        size[0] = len(self._carrying(program))
        return 0

    def cubin(self, program: int | None, target: int | None) -> int:
        if not target or not (image := self._carrying(program)):
            return int(self.library.nvrtcGetCUBIN(c_void_p(program), c_void_p(target)))
        ctypes.memmove(target, image, len(image))
        return 0

    def _carrying(self, program: int | None) -> bytes:
        cubin, ptx = fetch(self.library, "nvrtcGetCUBIN", program), fetch(self.library, "nvrtcGetPTX", program)
        return _images.with_ptx(cubin, ptx) if cubin and ptx.rstrip(b"\0") else cubin


def fetch(library: ctypes.CDLL, getter: str, handle: int | None) -> bytes:
    """What a compiler has made, or nothing."""
    size = c_size_t()
    if library[f"{getter}Size"](c_void_p(handle), ctypes.byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value)
    return b"" if library[getter](c_void_p(handle), buffer) else buffer.raw


def _create_fatbin(library: ctypes.CDLL, handle: int | None, options: ctypes._Pointer[c_char_p], count: int) -> int:
    if count and not options:  # for nvFatbin to refuse
        return int(library.nvFatbinCreate(c_void_p(handle), options, c_size_t(count)))
    flags = options[:count]
    if not any(flag and flag.startswith(b"-compress") for flag in flags):
        flags.append(b"-compress=false")
    return int(library.nvFatbinCreate(c_void_p(handle), (c_char_p * len(flags))(*flags), c_size_t(len(flags))))


@cache
def wrapped(source: ExportedSymbols, symbol: str) -> int | None:
    """The address of the wrapper, for the symbols that have one."""
    compiler = Compiler(source.open())
    match symbol:
        case "nvrtcCompileProgram":
            return c_function(compiler.compile, [c_void_p, c_int, POINTER(c_char_p)])
        case "nvrtcGetCUBINSize":
            return c_function(compiler.cubin_size, [c_void_p, POINTER(c_size_t)])
        case "nvrtcGetCUBIN":
            return c_function(compiler.cubin, [c_void_p, c_void_p])
        case "nvFatbinCreate":
            return c_function(partial(_create_fatbin, source.open()), [c_void_p, POINTER(c_char_p), c_size_t])
    return None
