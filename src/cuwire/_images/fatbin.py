"""The entries of a fatbin."""

import struct
from collections.abc import Iterator

from cuwire._images.elf import FATBIN, Damaged, Read

PTX, CUBIN, LTOIR = 1, 2, 8
COMPRESSED = 0xF000
ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header's size, payload's size, architecture and flags


def entries(read: Read) -> Iterator[tuple[int, int, bytes | None]]:
    """The kind, the architecture and the payload, unless that is compressed."""
    position, size = FATBIN.unpack(read(0, FATBIN.size))
    end = position + size
    while position < end:
        kind, header_size, payload_size, arch, flags = ENTRY.unpack(read(position, ENTRY.size))
        if header_size < ENTRY.size or position + header_size + payload_size > end:
            raise Damaged("the fatbin is damaged")
        payload = read(position + header_size, payload_size)
        position += header_size + payload_size
        yield kind, arch, None if flags & COMPRESSED else payload
