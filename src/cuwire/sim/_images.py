"""The PTX inside cubins and fatbins."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

Read = Callable[[int, int], bytes]  # the bytes of an image, by offset and size: the driver is never told its length

ELF_MAGIC, FATBIN_MAGIC = b"\x7fELF", b"\x50\xed\x55\xba"
PTX_SECTION = b".cuwire.ptx"
DEBUG_SECTION = b".nv_debug_ptx_txt"  # -lineinfo and -G leave the PTX here, with NULs for newlines and without .loc
EM_CUDA, PROGBITS = 190, 1
FATBIN_PTX, FATBIN_CUBIN, FATBIN_COMPRESSED = 1, 2, 0xF000

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # of a fatbin: kind, header's size, payload's size, architecture and flags


class Header(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


class Code(NamedTuple):
    """One form of a module. `units` has the PTX of each source that went into it, or nothing if that can't be read."""

    is_cubin: bool
    arch: int
    units: list[bytes]


class Cubin:
    def __init__(self, read: Read) -> None:
        self.read, self.header = read, Header(*HEADER.unpack(read(0, HEADER.size)))
        header = self.header
        if (header.machine, header.section_size) != (EM_CUDA, SECTION.size):
            raise ValueError("the ELF file is not a cubin")
        table = read(header.sections_at, header.section_count * SECTION.size)
        self.sections = [Section(*fields) for fields in SECTION.iter_unpack(table)]
        self.names = self.contents(self.sections[header.names_index])

    def contents(self, section: Section) -> bytes:
        return self.read(section.offset, section.size)

    def named(self, name: bytes) -> bytes:
        return b"".join(self.contents(each) for each in self.sections if self.names.startswith(name + b"\0", each.name))

    def code(self) -> Code:
        abi, flags = self.header.identity[8], self.header.flags
        units = [unit for unit in self.named(PTX_SECTION).split(b"\0") if unit]
        if not units:
            text = self.named(DEBUG_SECTION).replace(b"\0", b"\n")
            units = [b".version" + unit for unit in (b"\n" + text).split(b"\n.version")[1:]]
        return Code(True, (flags >> 8 if abi >= 8 else flags) & 0xFF, units)


def reader(image: bytes) -> Read:
    def read(offset: int, size: int) -> bytes:
        if offset + size > len(image):
            raise ValueError("the image is cut short")
        return image[offset : offset + size]

    return read


def reader_at(address: int) -> Read:
    return lambda offset, size: ctypes.string_at(address + offset, size)


def with_ptx(image: bytes, ptx: bytes) -> bytes:
    """A cubin with one more section, which a GPU ignores. The two tables stay last, as they tell a loader the size."""
    cubin = Cubin(reader(image))
    header, sections = cubin.header, list(cubin.sections)
    segments = bytearray(cubin.read(header.segments_at, header.segment_size * header.segment_count))
    names = cubin.names + PTX_SECTION + b"\0"
    sections[header.names_index] = sections[header.names_index]._replace(offset=len(image) + len(ptx), size=len(names))
    sections.append(Section(len(cubin.names), PROGBITS, 0, 0, len(image), len(ptx)))
    body = image + ptx + names
    body += bytes(-len(body) % 8)
    segments_at = len(body) + len(sections) * SECTION.size if segments else 0
    for index in range(header.segment_count):  # some segments cover their own table
        field = index * header.segment_size + 8
        if struct.unpack_from("<Q", segments, field)[0] == header.segments_at:
            struct.pack_into("<Q", segments, field, segments_at)
    header = header._replace(sections_at=len(body), section_count=len(sections), segments_at=segments_at)
    return b"".join([HEADER.pack(*header), body[HEADER.size :], *(SECTION.pack(*each) for each in sections), segments])


def fatbin_codes(read: Read) -> Iterator[Code]:
    position, size = struct.unpack("<HQ", read(6, 10))
    end = position + size
    while position < end:
        kind, header_size, payload_size, arch, flags = ENTRY.unpack(read(position, ENTRY.size))
        if header_size < ENTRY.size or position + header_size + payload_size > end:
            raise ValueError("the fatbin is damaged")
        payload = read(position + header_size, payload_size)
        position += header_size + payload_size
        if kind in (FATBIN_PTX, FATBIN_CUBIN) and flags & FATBIN_COMPRESSED:
            yield Code(kind == FATBIN_CUBIN, arch, [])
        elif kind == FATBIN_PTX:
            yield Code(False, arch, [payload.partition(b"\0")[0]])
        elif kind == FATBIN_CUBIN:
            yield Cubin(reader(payload)).code()
