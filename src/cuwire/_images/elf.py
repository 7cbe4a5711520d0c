"""ELF files, and the header of a fatbin."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

Read = Callable[[int, int], bytes]  # the bytes of an image, by offset and size

ELF_MAGIC, FATBIN_MAGIC = b"\x7fELF", b"\x50\xed\x55\xba"
RELOCATABLE, EXECUTABLE = 1, 2
PROGBITS, SYMTAB, STRTAB = IN_THE_FILE = 1, 2, 3  # some other kinds of section have a size but no bytes
FUNCTION, OF_A_SECTION = 2, 3  # types of symbol
GLOBAL, RESERVED_SECTIONS = 1, 0xFF00  # a binding; and where the numbers start that mean "common" and the like
MAX_NAME_REUSE = 16  # symbols may share the ends of their names, and so add up to this many times their table
SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, and section
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
FATBIN = struct.Struct("<6xHQ")  # the sizes of the header and of the entries


class Damaged(ValueError):
    """The bytes are not the image that they were taken for."""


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


def reader(image: bytes) -> Read:
    def read(offset: int, size: int) -> bytes:
        if offset + size > len(image):
            raise Damaged("the image is cut short")
        return image[offset : offset + size]

    return read


class Elf:
    def __init__(self, read: Read) -> None:
        self.read, self.header = read, Header(*HEADER.unpack(read(0, HEADER.size)))
        header = self.header
        if not header.identity.startswith(ELF_MAGIC) or header.section_size != SECTION.size:
            raise Damaged("it is not an ELF file of 64 bits")
        table = read(header.sections_at, header.section_count * SECTION.size)
        self.sections = [Section(*fields) for fields in SECTION.iter_unpack(table)]
        self.names = self.numbered(header.names_index)

    def contents(self, section: Section) -> bytes:
        return self.read(section.offset, section.size)

    def numbered(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise Damaged(f"there is no section {index}")
        return self.contents(self.sections[index])

    def named(self, start: bytes) -> bytes:
        """The contents of the sections whose names start so."""
        found = [each for each in self.sections if each.size and self.names.startswith(start, each.name)]
        spans = sorted((each.offset, each.offset + each.size) for each in found)
        if any(later < end for (_, end), (later, _) in pairwise(spans)):  # or a small file could fill the memory
            raise Damaged("its sections overlap")
        return b"".join(map(self.contents, found))

    def defined(self, only_strong: bool = False) -> dict[str, int] | None:
        """The name and the type of each symbol that it defines, but for sections'. None if it has no table of them."""
        table = next((each for each in self.sections if each.kind == SYMTAB), None)
        if table is None:
            return None
        if table.size % SYMBOL.size:
            raise Damaged("the table of symbols is cut short")
        entries = list(SYMBOL.iter_unpack(self.contents(table)))
        if only_strong:
            entries = [(name, kind, at) for name, kind, at in entries if kind >> 4 == GLOBAL and at < RESERVED_SECTIONS]
        kinds = {name: kind & 0xF for name, kind, section in entries if section and kind & 0xF != OF_A_SECTION}
        return dict(zip(strings(self.numbered(table.link), kinds), kinds.values(), strict=True))


def strings(table: bytes, starts: Iterable[int]) -> Iterator[str]:
    room = MAX_NAME_REUSE * len(table)
    for start in starts:
        end = table.find(b"\0", start)
        room -= end - start
        if end < 0 or room < 0:
            raise Damaged("the names of its symbols don't fit their table")
        yield os.fsdecode(table[start:end])


def _padded_header(image: bytes) -> Header:
    return Header(*HEADER.unpack(image[: HEADER.size].ljust(HEADER.size, b"\0")))


def is_relocatable(image: bytes) -> bool:
    return image.startswith(ELF_MAGIC) and _padded_header(image).kind == RELOCATABLE


def declared_size(image: bytes) -> int:
    """How long an ELF file or a fatbin says that it is, even if it is cut short."""
    if image.startswith(FATBIN_MAGIC):
        return max(FATBIN.size, sum(FATBIN.unpack(image[: FATBIN.size].ljust(FATBIN.size, b"\0"))))
    if not image.startswith(ELF_MAGIC):
        return 0
    header = _padded_header(image)
    table = image[header.sections_at : header.sections_at + SECTION.size * header.section_count]
    sections = map(Section._make, SECTION.iter_unpack(table[: len(table) - len(table) % SECTION.size]))
    return max(
        HEADER.size,
        header.segments_at + header.segment_size * header.segment_count,
        header.sections_at + header.section_size * header.section_count,
        *(each.offset + each.size for each in sections if each.kind in IN_THE_FILE),
    )
