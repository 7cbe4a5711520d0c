"""The functions that the driver gives to kernels: printf, assert, malloc, free, and setting a graph's condition."""

from __future__ import annotations

import os
import re
import struct
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TextIO

from cuwire.sim._errors import Aborted, KernelError, OutOfBoundsError, UseAfterFreeError
from cuwire.sim._ptx.reading.syntax import Function, Variable
from cuwire.sim._ptx.running.findings import UNWRITTEN

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.host import Host

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t)?([diuoxXcspfFeEgGaA%])")
_INTEGER_BITS = {b"hh": 8, b"h": 16, None: 32}
ASSERTS_SHOWN = 1024
STRING_PIECE = 256

conditions: dict[int, int] = {}  # the value of each graph's conditions, by handle


class Thread:
    """One thread's view of memory. These functions are rare enough to run a thread at a time."""

    def __init__(self, host: Host, lane: int) -> None:
        self.host, self.lane, self.place = host, lane, host.executor.place(lane)

    def error(self, kind: type[KernelError], problem: str) -> KernelError:
        return self.host.findings.error(kind, self.place, problem)

    def _peek(self, address: int, least: int, most: int) -> tuple[int, bytes, bytes | None]:
        """The address of the variable or allocation, and some of its bytes with their marks."""
        found = self.host.executor.peek(self.lane, address, most)
        if found is None and (memory := self.host.allocation_at(address)):
            part = slice(address - memory.base, address - memory.base + most)
            found = (
                memory.base,
                memory.data[part].tobytes(),
                None if memory.is_written else memory.written[part].tobytes(),
            )
        if found is None or len(found[1]) < least:
            raise self.host.findings.stray(self.place, "read of an argument", address, least)
        return found

    def read(self, address: int, size: int) -> bytes:
        base, data, marks = self._peek(address % (1 << 64), size, size)
        if marks is not None and 1 not in marks and "uninitialized" in self.host.launch.checks:
            # An even mark names the origin of the undefined value that was stored.
            origin = self.host.executor.origin(marks[0] // 2) if marks[0] else (self.place[2], UNWRITTEN, base)
            raise self.host.findings.undefined(self.place, origin, "is printed")
        return data

    def string(self, address: int) -> bytes:
        text, is_whole = b"", b""
        while not is_whole:
            piece, is_whole, _ = self._peek(address + len(text), 1, STRING_PIECE)[1].partition(b"\0")
            text += piece
        return text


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
    host = threads[0].host
    for thread, (condition, file, line, function, _) in zip(threads, zip(*columns, strict=True), strict=True):
        if host.asserts_shown < ASSERTS_SHOWN:
            block, index = host.findings.indexes(thread.place)
            who = os.fsencode("block: [{},{},{}], thread: [{},{},{}]".format(*block, *index))
            name = thread.string(function) if function else b""
            parts = thread.string(file), line, name, who, thread.string(condition)
            _emit(sys.stderr, b"%s:%d: %s: %s Assertion `%s` failed.\n" % parts)
            host.asserts_shown += 1
    raise Aborted("CUDA_ERROR_ASSERT")


def _malloc(threads: list[Thread], sizes: list[int]) -> list[int]:
    host = threads[0].host
    return [host.instance.heap.allocate(size, host.launch.heap_bytes) for size in sizes]


def _free(threads: list[Thread], addresses: list[int]) -> list[int]:
    host = threads[0].host
    for thread, address in zip(threads, addresses, strict=True):
        if host.instance.heap.free(address):
            host.executor.forget(address)
            host.allocations.pop(address, None)
        elif host.instance.memory.find_freed(address):
            raise thread.error(UseAfterFreeError, f"free() of {address:#x}, which has been freed")
        elif address:
            raise thread.error(OutOfBoundsError, f"free() of {address:#x}, which is not from malloc()")
    return []


def _set_conditional(threads: list[Thread], handles: list[int], values: list[int]) -> list[int]:
    for thread, handle, value in zip(threads, handles, values, strict=True):
        if handle not in conditions:
            raise thread.error(OutOfBoundsError, f"cudaGraphSetConditional() of {handle:#x}, no handle")
        conditions[handle] = value
    return []


class Builtin(NamedTuple):
    run: Callable[..., list[int]]  # from the threads and a list of values for each parameter, to each thread's result
    parameter_count: int


BUILTINS = {
    "vprintf": Builtin(_vprintf, 2),
    "__assertfail": Builtin(_assertfail, 5),
    "malloc": Builtin(_malloc, 1),
    "free": Builtin(_free, 1),
    "cudaGraphSetConditional": Builtin(_set_conditional, 2),
}


def is_builtin(function: Function) -> bool:
    """Whether it is declared as one of them is. The executor has room for no larger values."""
    return (
        function.name in BUILTINS
        and len(function.params) == BUILTINS[function.name].parameter_count
        and len(function.results) <= 1
        and all(isinstance(each, Variable) and each.size <= 8 for each in (*function.results, *function.params))
    )
