"""The PTX inside cubins and fatbins."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from cuwire._images import elf, fatbin
from cuwire._images.elf import Damaged, Elf, Header, Read, Section, reader
from cuwire._images.resources import Resources, architecture_of, resources_in

MAX_SIZE = 1 << 30  # of an image that is given by its address

ARCHIVE_MAGIC = b"!<arch>\n"
PTX_SECTION = b".cuwire.ptx"
DEBUG_SECTION = b".nv_debug_ptx_txt"  # -lineinfo and -G leave the PTX here, with NULs for newlines and without .loc
EM_CUDA = 190

EXPORTED_FUNCTION = re.compile(rb"\.(?:visible|weak)\s+\.func\s*+(?:\([^()]*\)\s*)?([\w$%]+)")
_KERNEL = re.compile(rb"\.entry\s+([\w$%]+)")
EXPORTED_VARIABLE = re.compile(
    rb"\.(?:visible|weak|common)\s+\.(?:global|const|shared)\s++[^;=\[]{0,128}?(?<![\w$%])([\w$%]++)\s*+[;=\[]"
)


class Code(NamedTuple):
    """One form of a module. `units` has the PTX of each source that went into it, or nothing if that can't be read."""

    is_cubin: bool
    arch: int
    units: list[bytes]
    symbols: frozenset[str] | None = None  # what a cubin defines
    resources: Mapping[str, Resources] = MappingProxyType({})  # of a cubin's kernels


class Cubin(Elf):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        if self.header.machine != EM_CUDA:
            raise Damaged("the ELF file is not a cubin")

    def carried(self) -> list[bytes]:
        """A linker joins its inputs' sections, so there may be several units."""
        return [unit for unit in self.named(PTX_SECTION).split(b"\0") if unit]

    def debug_units(self) -> list[bytes]:
        text = self.named(DEBUG_SECTION).replace(b"\0", b"\n")
        return [b".version" + unit for unit in (b"\n" + text).split(b"\n.version")[1:]]

    def symbols(self) -> frozenset[str] | None:
        """Those that the driver would find. Until it is linked, a relocatable cubin shows no variables."""
        symbols = self.defined()
        if symbols is None:
            return None
        is_relocatable = self.header.kind == elf.RELOCATABLE
        return frozenset(name for name, kind in symbols.items() if kind == elf.FUNCTION or not is_relocatable)

    def code(self) -> Code:
        units = self.carried()
        known = exports(units)
        units += [unit for unit in self.debug_units() if not units or exports([unit]) - known]
        arch = architecture_of(self)
        return Code(True, arch, units, self.symbols(), resources_in(self, arch))


def exports(units: Iterable[bytes]) -> set[bytes]:
    """The kernels that PTX defines, and what it offers to other units."""
    patterns = EXPORTED_FUNCTION, _KERNEL, EXPORTED_VARIABLE
    return {name for unit in units for pattern in patterns for name in pattern.findall(unit)}


def best_for(arch: int, codes: Iterable[Code]) -> Code | None:
    """A cubin runs on later devices of its major version, and PTX on any later one."""
    fitting = [code for code in codes if code.arch <= arch and (code.arch // 10 == arch // 10 or not code.is_cubin)]
    return max(fitting, key=lambda code: (bool(code.units), code.arch, not code.is_cubin), default=None)


def reader_at(address: int) -> Read:
    """The driver is never told an image's length, so its header alone bounds what is read."""
    is_elf = ctypes.string_at(address, len(elf.ELF_MAGIC)) == elf.ELF_MAGIC
    size = elf.declared_size(ctypes.string_at(address, elf.HEADER.size if is_elf else elf.FATBIN.size))
    return reader(ctypes.string_at(address, size) if size <= MAX_SIZE else b"")


def with_ptx(image: bytes, ptx: bytes) -> bytes:
    """The cubin with this PTX and no other, which a GPU ignores. The two tables stay last: they give its size."""
    cubin = Cubin(reader(image))
    header = cubin.header
    sections = [
        each._replace(size=0) if cubin.names.startswith(PTX_SECTION, each.name) else each for each in cubin.sections
    ]
    segments = bytearray(cubin.read(header.segments_at, header.segment_size * header.segment_count))
    names = cubin.names + PTX_SECTION + b"\0"
    sections[header.names_index] = sections[header.names_index]._replace(offset=len(image) + len(ptx), size=len(names))
    sections.append(Section(len(cubin.names), elf.PROGBITS, 0, 0, len(image), len(ptx)))
    body = image + ptx + names
    body += bytes(-len(body) % 8)
    segments_at = len(body) + len(sections) * elf.SECTION.size if segments else 0
    for index in range(header.segment_count):  # some segments cover their own table
        field = index * header.segment_size + 8
        if struct.unpack_from("<Q", segments, field)[0] == header.segments_at:
            struct.pack_into("<Q", segments, field, segments_at)
    header = header._replace(sections_at=len(body), section_count=len(sections), segments_at=segments_at)
    return b"".join(
        [elf.HEADER.pack(*header), body[elf.HEADER.size :], *(elf.SECTION.pack(*each) for each in sections), segments]
    )


def only_ptx(arch: int, ptx: bytes) -> bytes:
    """A cubin with no machine code."""
    names = b"\0.shstrtab\0\0\0\0\0\0"
    sections = Section(0, 0, 0, 0, 0, 0), Section(1, elf.STRTAB, 0, 0, elf.HEADER.size, len(names))
    identity, sections_at = elf.ELF_MAGIC + b"\2\1\1\x41\x08", elf.HEADER.size + len(names)
    header = Header(
        identity,
        elf.EXECUTABLE,
        EM_CUDA,
        1,
        0,
        0,
        sections_at,
        arch << 8,
        elf.HEADER.size,
        0,
        0,
        elf.SECTION.size,
        2,
        1,
    )
    return with_ptx(b"".join([elf.HEADER.pack(*header), names, *(elf.SECTION.pack(*each) for each in sections)]), ptx)


def host_fatbin(image: bytes) -> bytes:
    """The relocatable device code in a host's object file. It is empty if there is none."""
    return Elf(reader(image)).named(b"__nv_relfatbin\0")


def archive_members(image: bytes) -> Iterator[bytes]:
    if not image.startswith(ARCHIVE_MAGIC):
        raise Damaged("it is not an archive")
    read, position = reader(image), len(ARCHIVE_MAGIC)
    while position < len(image):
        if not (digits := read(position + 48, 10).strip()).isdigit():
            raise Damaged("the archive is damaged")
        size = int(digits)
        yield read(position + 60, size)
        position += 60 + size + size % 2


def codes_in(read: Read) -> Iterator[Code]:
    """Of a cubin or a fatbin."""
    if read(0, 4) != elf.FATBIN_MAGIC:
        yield Cubin(read).code()
        return
    for kind, arch, payload in fatbin.entries(read):
        if kind not in (fatbin.PTX, fatbin.CUBIN):
            continue
        if payload is None:
            yield Code(kind == fatbin.CUBIN, arch, [])
        elif kind == fatbin.PTX:
            yield Code(False, arch, [payload.partition(b"\0")[0]])
        else:
            yield Cubin(reader(payload)).code()
