"""From an image to a parsed program."""

from __future__ import annotations

import ctypes
import os
import struct
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cuwire.sim import _images
from cuwire.sim._driver.hardware import ARCH
from cuwire.sim._driver.state import Failure, names_in, need, refuse, thread
from cuwire.sim._errors import InvalidPTX, NotSimulatedError
from cuwire.sim._images import Code, Read
from cuwire.sim._ptx import Program

NEWEST_PTX_MAJOR = 9  # every CUDA 13 writes 9.x
OPTIONS = names_in("CUjit_option", "CU_JIT_")
# The other options only tune the compiler.
REFUSED_OPTIONS = ("GLOBAL_SYMBOL_NAMES", "THREADS_PER_BLOCK", "MAX_THREADS_PER_BLOCK", "LTO")
REMEDY = (
    "Compile it while simulating, or load its PTX, or build it with -lineinfo, which leaves the PTX in a cubin. "
    "A fatbin must not be compressed (nvcc --no-compress)."
)


class JitOptions:
    def __init__(self, options: Sequence[int] = (), values: ctypes.Array[ctypes.c_uint64] | None = None) -> None:
        need(all(option in OPTIONS for option in options))
        self.positions = {OPTIONS[option]: index for index, option in enumerate(options)}
        self.values, self.start = values, time.perf_counter()
        for name in self.positions.keys() & REFUSED_OPTIONS:
            refuse(f"the option CU_JIT_{name}")

    def write_back(self, errors: str) -> None:
        if not self.values:
            return
        for log, text in (("INFO_LOG_BUFFER", ""), ("ERROR_LOG_BUFFER", errors)):
            buffer, size = self.positions.get(log), self.positions.get(log + "_SIZE_BYTES")
            if buffer is not None and size is not None and self.values[buffer] and self.values[size] & 0xFFFF_FFFF:
                data = text.encode()[: (self.values[size] & 0xFFFF_FFFF) - 1]
                ctypes.memmove(self.values[buffer], data + b"\0", len(data) + 1)
                self.values[size] = len(data)
        if "WALL_TIME" in self.positions:
            milliseconds = struct.pack("<f", 1000 * (time.perf_counter() - self.start))
            self.values[self.positions["WALL_TIME"]] = int.from_bytes(milliseconds, "little")


def load_image(address: int, options: JitOptions) -> Program:
    need(address)
    magic = ctypes.create_string_buffer(5)
    ctypes.pythonapi.strncpy(magic, ctypes.c_void_p(address), ctypes.c_size_t(4))  # text may be shorter than this
    if magic.value in (_images.ELF_MAGIC, _images.FATBIN_MAGIC):
        return _parse(_binary_ptx(_images.reader_at(address)), options)
    return _parse(ctypes.string_at(address), options)


def load_file(path: str, options: JitOptions) -> Program:
    try:
        image = Path(path).read_bytes()
    except OSError:
        raise Failure("FILE_NOT_FOUND") from None
    is_binary = image.startswith((_images.ELF_MAGIC, _images.FATBIN_MAGIC))
    return _parse(_binary_ptx(_images.reader(image)) if is_binary else image, options)


def _binary_ptx(read: Read) -> bytes:
    try:
        is_cubin = read(0, 4) == _images.ELF_MAGIC
        codes = [_images.Cubin(read).code()] if is_cubin else list(_images.fatbin_codes(read))
    except (ValueError, IndexError):
        raise Failure("INVALID_IMAGE") from None
    fitting = [code for code in codes if code.arch == ARCH or (code.arch < ARCH and not code.is_cubin)]
    need(fitting, "NO_BINARY_FOR_GPU")
    best: Code = max(fitting, key=lambda code: (bool(code.units), code.arch, not code.is_cubin))
    if not best.units:
        kind = "cubin" if is_cubin else "fatbin"
        raise NotSimulatedError(f"{thread.call}: the simulator runs PTX, and can read none in this {kind}. {REMEDY}")
    if len(best.units) > 1:
        refuse("code that was linked from several units")
    return best.units[0]


@lru_cache(maxsize=16)
def _program(text: bytes) -> Program:
    """Tests often load the same code again and again."""
    return Program(os.fsdecode(text))


def _parse(text: bytes, options: JitOptions) -> Program:
    need(b".version" in text, "INVALID_IMAGE")
    status, log = "INVALID_PTX", ""
    try:
        program = _program(text)
        if program.version[0] > NEWEST_PTX_MAJOR:
            status, log = "UNSUPPORTED_PTX_VERSION", "PTX version {}.{} is too new".format(*program.version)
        elif program.target > ARCH:
            log = f"the PTX is for sm_{program.target}, and the simulated device is sm_{ARCH}"
        elif "ERROR_LOG_BUFFER" in options.positions:
            _decode_all(program)
    except InvalidPTX as error:
        log = str(error)
    options.write_back(log)
    need(not log, status)
    return program


def _decode_all(program: Program) -> None:
    """Some errors show only when a kernel is decoded. That is normally put off, but then no log could hold them."""
    for name in program.kernels:
        try:
            program.load(name)
        except NotSimulatedError:  # raised again if that kernel is asked for
            continue
