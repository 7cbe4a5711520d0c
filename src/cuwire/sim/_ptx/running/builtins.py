"""The functions that the driver gives to kernels: printf, assert, malloc, free, and setting a graph's condition."""

from __future__ import annotations

import os
import re
import struct
import sys
from collections.abc import Callable
from typing import TextIO

import numpy as np

from cuwire.sim._errors import Aborted, OutOfBoundsError, UseAfterFreeError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.cohort import CLEAN
from cuwire.sim._ptx.running.machine import Machine
from cuwire.sim._ptx.running.regions import Region

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t)?([diuoxXcspfFeEgGaA%])")
_INTEGER_BITS = {b"hh": 8, b"h": 16, None: 32}
ASSERTS_SHOWN = 1024

conditions: dict[int, int] = {}  # the value of each graph's conditions, by handle


class Thread:
    """One thread's view of memory. These functions are rare enough to run a thread at a time."""

    def __init__(self, machine: Machine, lane: int) -> None:
        self.machine, self.lane = machine, lane

    def _find(self, address: int, size: int) -> tuple[Region, int]:
        region = self.machine.regions.find(address)
        if region is None or not 0 <= address - region.base <= region.size - size:
            kind, why = self.machine.regions.explain(address, size)
            raise findings.error(self.machine, kind, self.lane, f"read of an argument {why}")
        owner = self.lane if region.owner == "thread" else self.lane // self.machine.threads.per_block
        return region, owner * region.stride + address - region.base

    def read(self, address: int, size: int) -> bytes:
        region, start = self._find(address, size)
        memory, machine = region.memory, self.machine
        if "uninitialized" in machine.launch.checks and not (
            memory.is_written or memory.written[start : start + size].any()
        ):
            taint = machine.taints.start(region, CLEAN == 0)
            machine.taints.require(taint, np.array([self.lane]), "is printed")
        return memory.data[start : start + size].tobytes()

    def string(self, address: int) -> bytes:
        region, start = self._find(address, 1)
        rest = region.memory.data[start : start + region.base + region.size - address]
        for length in (256, len(rest)):
            text, found, _ = rest[:length].tobytes().partition(b"\0")
            if found:
                return text
        return text + self.read(region.base + region.size, 1)  # which raises: the string has no end


class _Arguments:
    def __init__(self, thread: Thread, address: int) -> None:
        self.thread, self.address, self.count = thread, address, 0

    def take(self, size: int) -> bytes:
        start = self.address + -self.address % size
        self.address, self.count = start + size, self.count + 1
        return self.thread.read(start, size)

    def integer(self, bits: int, signed: bool) -> int:
        return int.from_bytes(self.take(max(4, bits // 8))[: bits // 8], "little", signed=signed)

    def convert(self, match: re.Match[bytes]) -> bytes:
        flags, width, precision, length, kind = match.groups()
        if kind == b"%":
            return kind
        if width == b"*":
            width = b"%d" % self.integer(32, True)
        if precision == b"*":
            precision = b"%d" % given if (given := self.integer(32, True)) >= 0 else None
        spec = b"%" + flags + width + (b"" if precision is None else b"." + precision)
        if kind == b"s":
            address = self.integer(64, False)
            return _c_format(spec + kind, "c_char_p", self.thread.string(address) if address else b"(null)")
        if kind == b"p":
            return _c_format(spec + kind, "c_void_p", self.integer(64, False))
        if kind == b"c":
            return _c_format(spec + kind, "c_int", self.integer(32, True))
        if kind in b"diuoxX":
            return _c_format(spec + b"ll" + kind, "c_int64", self.integer(_INTEGER_BITS.get(length, 64), kind in b"di"))
        (number,) = struct.unpack("<d", self.take(8))
        return _c_format(spec + kind, "c_double", number if number == number else float("nan"))


def _c_format(spec: bytes, type_: str, value: object) -> bytes:
    """The driver formats with the host's C library too, and Python's % differs from it in corners."""
    import ctypes

    snprintf, argument = ctypes.CDLL(None).snprintf, getattr(ctypes, type_)(value)
    buffer = ctypes.create_string_buffer(max(0, snprintf(None, ctypes.c_size_t(0), spec, argument)) + 1)
    snprintf(buffer, ctypes.c_size_t(len(buffer)), spec, argument)
    return buffer.raw[:-1]


def _emit(stream: TextIO | None, text: bytes) -> None:
    if stream is not None:
        stream.write(text.decode(errors="replace"))
        stream.flush()


def _vprintf(threads: list[Thread], templates: list[int], lists: list[int]) -> list[int]:
    counts, text = [], bytearray()
    try:
        for thread, template, address in zip(threads, templates, lists, strict=True):
            arguments = _Arguments(thread, address)
            text += _CONVERSION.sub(arguments.convert, thread.string(template)) if template else b""
            counts.append(arguments.count if template else -1)
    finally:
        _emit(sys.stdout, bytes(text))
    return counts


def _assertfail(threads: list[Thread], *columns: list[int]) -> list[int]:
    for thread, (condition, file, line, function, _) in zip(
        threads[:ASSERTS_SHOWN], zip(*columns, strict=True), strict=False
    ):
        place = (*findings.block_of(thread.machine, thread.lane), *findings.thread_of(thread.machine, thread.lane))
        who = os.fsencode("block: [{},{},{}], thread: [{},{},{}]".format(*place))
        parts = thread.string(file), line, thread.string(function) if function else b"", who, thread.string(condition)
        _emit(sys.stderr, b"%s:%d: %s: %s Assertion `%s` failed.\n" % parts)
    raise Aborted("CUDA_ERROR_ASSERT")


def _malloc(threads: list[Thread], sizes: list[int]) -> list[int]:
    machine = threads[0].machine
    return [machine.instance.heap.allocate(size, machine.launch.heap_bytes) for size in sizes]


def _free(threads: list[Thread], addresses: list[int]) -> list[int]:
    for thread, address in zip(threads, addresses, strict=True):
        machine = thread.machine
        if not address or machine.instance.heap.free(address):
            continue
        if machine.instance.memory.find_freed(address):
            raise findings.error(
                machine, UseAfterFreeError, thread.lane, f"free() of {address:#x}, which has been freed"
            )
        raise findings.error(
            machine, OutOfBoundsError, thread.lane, f"free() of {address:#x}, which is not from malloc()"
        )
    return []


def _set_conditional(threads: list[Thread], handles: list[int], values: list[int]) -> list[int]:
    for thread, handle, value in zip(threads, handles, values, strict=True):
        if handle not in conditions:
            raise findings.error(
                thread.machine, OutOfBoundsError, thread.lane, f"cudaGraphSetConditional() of {handle:#x}, no handle"
            )
        conditions[handle] = value
    return []


# Each takes the threads and a list of values for each parameter, and gives each thread's result.
BUILTINS: dict[str, Callable[..., list[int]]] = {
    "vprintf": _vprintf,
    "__assertfail": _assertfail,
    "malloc": _malloc,
    "free": _free,
    "cudaGraphSetConditional": _set_conditional,
}
