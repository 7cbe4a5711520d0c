"""Damaged cubins, fatbins and archives. None goes to a real driver."""

import ctypes
import struct

import pytest

from benchmarks.parsers import compiled, read_image
from cuwire._images import elf, fatbin
from cuwire._images.contents import Contents
from cuwire._images.elf import declared_size, is_relocatable
from cuwire.core import CUDAError, ObjectCode
from cuwire.sim import NotSimulatedError, _images
from support.generated import damaged_bytes, outcomes, verdicts

pytestmark = pytest.mark.slow

SECTION_OFFSET = 24  # of that field


@pytest.fixture(scope="module")
def cubin():
    return compiled(1, "sm_80").code


def damaged(image):
    """In the header, the table of sections and the symbols."""
    file = elf.Elf(elf.reader(image))
    symbols = next(each for each in file.sections if each.kind == elf.SYMTAB)
    table = range(file.header.sections_at, file.header.sections_at + len(file.sections) * elf.SECTION.size)
    return damaged_bytes(image, [*range(64)] * 8 + [*table, *range(symbols.offset, sum(symbols[4:6]))])


def fatbin_of(cubin):
    payloads = (fatbin.PTX, b".version 8.0\0\0\0\0"), (fatbin.CUBIN, cubin)
    body = b"".join(fatbin.ENTRY.pack(kind, fatbin.ENTRY.size, len(data), 80, 0) + data for kind, data in payloads)
    return elf.FATBIN_MAGIC + struct.pack("<HHQ", 1, 16, len(body)) + body


def test_a_damaged_cubin(cubin):
    def read(image):
        assert declared_size(image) >= 0 and is_relocatable(image) in (False, True)
        return read_image(image), _images.host_fatbin(image)

    counts = verdicts(read, damaged(cubin), 1500, elf.Damaged)
    assert counts["read"] > 100 and counts["refused"] > 100


def test_a_damaged_fatbin(cubin):
    counts = verdicts(read_image, damaged_bytes(fatbin_of(cubin), range(200)), 800, elf.Damaged)
    assert counts["read"] > 100 and counts["refused"] > 100


def test_the_contents_of_a_damaged_image_never_raise(cubin):
    def places(image):
        contents = Contents(image)
        assert all(isinstance(name, str) for name in (*contents.kernels, *contents.variables))
        return contents.parameter_count("k0"), str(contents.places("k0"))

    counts = outcomes(places, damaged(cubin), 500) + outcomes(places, damaged_bytes(fatbin_of(cubin), range(200)), 300)
    assert counts[places(cubin)] > 100 and counts[None, "None"] > 100


def test_a_damaged_archive():
    archive = _images.ARCHIVE_MAGIC + (b"member/".ljust(48) + b"3".ljust(10) + b"`\nabc\n") * 2
    assert list(_images.archive_members(archive)) == [b"abc"] * 2
    counts = verdicts(lambda image: list(_images.archive_members(image)), damaged_bytes(archive), 1000, elf.Damaged)
    assert counts["read"] > 100 and counts["refused"] > 100


@pytest.mark.simulator("a real driver trusts what is in a cubin")
def test_a_damaged_cubin_is_never_read_past_its_end(cubin, device):
    def load(image):
        return ObjectCode.from_cubin(image).get_kernel("k0")

    counts = verdicts(load, damaged(cubin), 300, (CUDAError, NotSimulatedError))
    assert counts["read"] > 30 and counts["refused"] > 30


def test_a_section_beyond_the_end_is_found_before_the_driver_sees_it(cubin):
    header, image = elf.Elf(elf.reader(cubin)).header, bytearray(cubin)
    struct.pack_into("<Q", image, header.sections_at + header.names_index * 64 + SECTION_OFFSET, 1 << 40)
    with pytest.raises(CUDAError, match="the cubin is cut short"):
        ObjectCode.from_cubin(image)._image()
    memory = ctypes.create_string_buffer(bytes(image))
    with pytest.raises(elf.Damaged, match="cut short"):
        _images.Cubin(_images.reader_at(ctypes.addressof(memory)))


def test_the_limit_of_size(cubin, monkeypatch):
    memory = ctypes.create_string_buffer(cubin)
    monkeypatch.setattr(_images, "MAX_SIZE", len(cubin))
    assert _images.Cubin(_images.reader_at(ctypes.addressof(memory))).symbols() >= {"k0"}
    monkeypatch.setattr(_images, "MAX_SIZE", len(cubin) - 1)
    with pytest.raises(elf.Damaged):
        _images.Cubin(_images.reader_at(ctypes.addressof(memory)))


def test_the_limit_on_names_that_share_their_ends():
    table = b"x" * 999 + b"\0"
    assert len(list(elf.strings(table, range(elf.MAX_NAME_REUSE)))) == elf.MAX_NAME_REUSE
    with pytest.raises(elf.Damaged, match="don't fit"):
        list(elf.strings(table, range(elf.MAX_NAME_REUSE + 1)))
