"""From an image to a parsed program."""

from __future__ import annotations

import ctypes
import os
import struct
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cuwire._images import elf, ptx
from cuwire._images.elf import Read
from cuwire._images.resources import Resources
from cuwire.bindings.utils import get_minimal_required_cuda_ver_from_ptx_ver
from cuwire.sim import _images
from cuwire.sim._driver.assembling import resources_of
from cuwire.sim._driver.hardware import ARCH, needs_arch
from cuwire.sim._driver.state import Failure, names_in, need, refuse, thread
from cuwire.sim._driver.version import VERSION
from cuwire.sim._errors import InvalidPTX, NotSimulatedError
from cuwire.sim._images import Code
from cuwire.sim._ptx import Program

NEWEST_PTX_MAJOR = 9  # every CUDA 13 writes 9.x
OPTIONS = names_in("CUjit_option", "CU_JIT_")
# The other options only tune the compiler.
REFUSED_OPTIONS = ("GLOBAL_SYMBOL_NAMES", "THREADS_PER_BLOCK", "MAX_THREADS_PER_BLOCK", "LTO")
REMEDY = (
    "Compile it while simulating, or load its PTX, or build it with -lineinfo, which leaves the PTX in a cubin. "
    "A fatbin must not be compressed (nvcc --no-compress)."
)


class Loaded(NamedTuple):
    program: Program
    code: Code
    max_registers: int  # for compiling PTX, or 0

    def resources(self, kernel: str) -> Resources:
        """Where ptxas can't say, there are no registers, and the memory is what the PTX declares."""
        known, info = (
            self.code.resources or resources_of(tuple(self.code.units), self.max_registers),
            self.program.kernels[kernel],
        )
        return known.get(kernel) or Resources(0, info.local_bytes, info.shared_bytes)


class JitOptions:
    def __init__(self, options: Sequence[int] = (), values: ctypes.Array[ctypes.c_uint64] | None = None) -> None:
        need(all(option in OPTIONS for option in options))
        self.positions = {OPTIONS[option]: index for index, option in enumerate(options)}
        self.values, self.start, self.errors = values, time.perf_counter(), ""
        self.given = {name: values[index] for name, index in self.positions.items()} if values else {}
        for name in self.positions.keys() & REFUSED_OPTIONS:
            refuse(f"the option CU_JIT_{name}")

    def write_back(self, errors: str, info: str = "") -> None:
        """A link has several steps, whose errors add up."""
        if not self.values:
            return
        self.errors = f"{self.errors}\n{errors}".strip()
        for log, text in (("INFO_LOG_BUFFER", info), ("ERROR_LOG_BUFFER", self.errors)):
            buffer, room = self.given.get(log), self.given.get(log + "_SIZE_BYTES", 0) & 0xFFFF_FFFF
            if buffer and room:
                data = os.fsencode(text)[: room - 1]
                ctypes.memmove(buffer, data + b"\0", len(data) + 1)
                self.values[self.positions[log + "_SIZE_BYTES"]] = len(data)
        if "WALL_TIME" in self.positions:
            milliseconds = struct.pack("<f", 1000 * (time.perf_counter() - self.start))
            self.values[self.positions["WALL_TIME"]] = int.from_bytes(milliseconds, "little")


def load_image(address: int, options: JitOptions) -> Loaded:
    need(address)
    magic = ctypes.create_string_buffer(5)
    ctypes.pythonapi.strncpy(magic, ctypes.c_void_p(address), ctypes.c_size_t(4))  # text may be shorter than this
    if magic.value in (elf.ELF_MAGIC, elf.FATBIN_MAGIC):
        return parse(binary_code(_images.reader_at(address)), options)
    text = ctypes.string_at(address)
    if VERSION < 13000 and (version := ptx.version(text)):
        need(get_minimal_required_cuda_ver_from_ptx_ver(version) <= VERSION, "UNSUPPORTED_PTX_VERSION")
    return parse(Code(False, ARCH, [text]), options)


def read_file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        raise Failure("FILE_NOT_FOUND") from None


def load_file(path: str, options: JitOptions) -> Loaded:
    image = read_file(path)
    is_binary = image.startswith((elf.ELF_MAGIC, elf.FATBIN_MAGIC))
    return parse(binary_code(elf.reader(image)) if is_binary else Code(False, ARCH, [image]), options)


def binary_code(read: Read, arch: int = ARCH) -> Code:
    try:
        codes = list(_images.codes_in(read))
    except elf.Damaged:
        raise Failure("INVALID_IMAGE") from None
    if (best := _images.best_for(arch, codes)) is None:
        nearest = min((code.arch for code in codes), key=lambda other: abs(other - arch), default=0)
        raise Failure("NO_BINARY_FOR_GPU", reason=needs_arch("the code is for", nearest) if codes else "")
    # A fatbin may have the PTX that is run, and beside it the cubin that a GPU would run.
    if cubin := _images.best_for(arch, (code for code in codes if code.resources)):
        best = best._replace(resources=cubin.resources)
    if not best.units:
        kind = "cubin" if read(0, 4) == elf.ELF_MAGIC else "fatbin"
        raise NotSimulatedError(f"{thread.call}: the simulator runs PTX, and can read none in this {kind}. {REMEDY}")
    return best


@lru_cache(maxsize=16)
def _program(units: tuple[bytes, ...], symbols: frozenset[str] | None) -> Program:
    """Tests often load the same code again and again."""
    return Program(*map(os.fsdecode, units), compiled=symbols, arch=ARCH)


def parse(code: Code, options: JitOptions) -> Loaded:
    program = parse_for(ARCH, code, options)
    if "ERROR_LOG_BUFFER" in options.positions:
        try:
            _decode_all(program)
        except InvalidPTX as error:
            options.write_back(str(error))
            raise Failure("INVALID_PTX") from None
    return Loaded(program, code, options.given.get("MAX_REGISTERS", 0) & 0xFFFF_FFFF)


def parse_for(arch: int, code: Code, options: JitOptions) -> Program:
    need(all(b".version" in unit for unit in code.units), "INVALID_IMAGE")
    status, log, reason = "INVALID_PTX", "", ""
    try:
        program = _program(tuple(code.units), code.symbols)
        if program.version[0] > NEWEST_PTX_MAJOR:
            status = "UNSUPPORTED_PTX_VERSION"
            log = "PTX version {}.{} is too new: the newest is {}.x".format(*program.version, NEWEST_PTX_MAJOR)
        elif program.target > arch:
            log = reason = needs_arch("the PTX is for", program.target)
    except InvalidPTX as error:
        log = str(error)
    options.write_back(log)
    need(not log, status, reason)
    return program


def _decode_all(program: Program) -> None:
    """Some errors show only when a kernel is decoded. That is normally put off, but then no log could hold them."""
    for name in program.kernels:
        try:
            program.load(name)
        except NotSimulatedError:  # raised again if that kernel is asked for
            continue
