"""The registers and the memory that ptxas gave each kernel of a cubin."""

import struct
from typing import NamedTuple

from cuwire._images import elf
from cuwire._images.contents import attributes
from cuwire._images.elf import Elf

FRAME_SIZE, STACK_SIZE, REGISTERS = 0x11, 0x12, 0x2F
OF_A_FUNCTION = struct.Struct("<II")  # its symbol's index, and the value
UNBOUNDED = 0xFFFF_FFFF  # the stack of a kernel that recurses
RESERVED_SHARED = 1024  # the driver's own, which a kernel's section includes from sm_90 on


class Resources(NamedTuple):
    registers: int
    local_bytes: int
    shared_bytes: int


def architecture_of(cubin: Elf) -> int:
    abi, flags = cubin.header.identity[8], cubin.header.flags
    return (flags >> 8 if abi >= 8 else flags) & 0xFF


def resources_in(cubin: Elf, arch: int) -> dict[str, Resources]:
    sections = dict(zip(elf.strings(cubin.names, (each.name for each in cubin.sections)), cubin.sections, strict=True))
    if ".nv.info" not in sections or ".symtab" not in sections:
        return {}
    values: dict[int, dict[int, int]] = {}
    for attribute, _, data in attributes(cubin.contents(sections[".nv.info"])):
        if attribute in (FRAME_SIZE, STACK_SIZE, REGISTERS) and len(data) == OF_A_FUNCTION.size:
            symbol, value = OF_A_FUNCTION.unpack(data)
            values.setdefault(symbol, {})[attribute] = value
    table, found = sections[".symtab"], {}
    starts = [elf.SYMBOL.unpack(cubin.read(table.offset + at * elf.SYMBOL.size, elf.SYMBOL.size))[0] for at in values]
    for name, own in zip(elf.strings(cubin.numbered(table.link), starts), values.values(), strict=True):
        stack, shared = own.get(STACK_SIZE, UNBOUNDED), sections.get(f".nv.shared.{name}")
        shared_bytes = max(shared.size - RESERVED_SHARED * (arch >= 90), 0) if shared else 0
        found[name] = Resources(
            own.get(REGISTERS, 0), own.get(FRAME_SIZE, 0) if stack == UNBOUNDED else stack, shared_bytes
        )
    return found
