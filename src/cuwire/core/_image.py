"""What the headers of compiled code say about it."""

import struct

ELF, FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"
SECTION = struct.Struct("<4xI16xQQ24x")  # its kind, offset and size
IN_THE_FILE = (1, 2, 3)  # code or data, symbols and names. Some other kinds have a size but no bytes


def is_relocatable(image: bytes) -> bool:
    return image.startswith(ELF) and image[16:17] == b"\1"


def declared_size(image: bytes) -> int:
    """How long an ELF file or a fatbin says that it is."""
    header = image[:64].ljust(64, b"\0")
    if image.startswith(ELF):
        programs, sections, program_size, program_count, section_size, section_count = struct.unpack_from(
            "<QQ6xHHHH", header, 32
        )
        table = image[sections : sections + SECTION.size * section_count]
        listed = SECTION.iter_unpack(table[: len(table) - len(table) % SECTION.size])
        ends = (offset + size for kind, offset, size in listed if kind in IN_THE_FILE)
        return int(max(64, programs + program_size * program_count, sections + section_size * section_count, *ends))
    if image.startswith(FATBIN):
        return max(16, sum(struct.unpack_from("<HQ", header, 6)))
    return 0
