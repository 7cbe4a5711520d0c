"""What the first bytes of compiled code say about it."""

import struct

ELF, FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"


def is_relocatable(image: bytes) -> bool:
    return image.startswith(ELF) and image[16] == 1


def declared_size(image: bytes) -> int:
    """How long an ELF file or a fatbin says that it is."""
    header = image[:64].ljust(64, b"\0")
    if image.startswith(ELF):
        programs, sections, program_size, program_count, section_size, section_count = struct.unpack_from(
            "<QQ6xHHHH", header, 32
        )
        return int(max(64, programs + program_size * program_count, sections + section_size * section_count))
    if image.startswith(FATBIN):
        return max(16, sum(struct.unpack_from("<HQ", header, 6)))
    return 0
