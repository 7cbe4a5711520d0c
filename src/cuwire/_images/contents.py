"""The kernels and variables in a cubin, a fatbin or PTX.

The driver has no call that says whether a name or a parameter exists but one that fails if it doesn't, and
compute-sanitizer reports every call that fails. Before CUDA 12.4 it can't be asked about parameters at all.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from cuwire._images import elf, fatbin, ptx
from cuwire._images.elf import Damaged, Elf, reader

Places = list[tuple[int, int]]  # each parameter's offset and size

INFO_PREFIX = ".nv.info."
ATTRIBUTE = struct.Struct("<BBH")  # its format, which it is, and its value or the size of that
PARAMETER = struct.Struct("<4xHHI")  # its position, its offset, and a word with its size
HAS_SIZE = 4
SMALL_PARAMETER, TOTAL_SIZE, LARGE_PARAMETER = 0x17, 0x19, 0x45
BASE_ALIGNMENT = 16  # of the parameters' place in constant memory, on every architecture


class _Cubin:
    def __init__(self, image: bytes) -> None:
        self.elf = Elf(reader(image))
        names = elf.strings(self.elf.names, (section.name for section in self.elf.sections))
        self.info = dict(zip(names, self.elf.sections, strict=True))

    def kernels(self) -> list[str]:
        """Only a kernel has a bank of constants for its parameters."""
        return [name.removeprefix(".nv.constant0.") for name in self.info if name.startswith(".nv.constant0.")]

    def variables(self) -> set[str]:
        return {name for name, kind in (self.elf.defined() or {}).items() if kind != elf.FUNCTION}

    def count(self, kernel: str) -> int | None:
        return None if (places := self.places(kernel)) is None else len(places)

    def places(self, kernel: str) -> Places | None:
        """None unless the records add up, as those of a format that we don't know would not."""
        if INFO_PREFIX + kernel not in self.info:
            return None
        found, total = {}, 0
        for attribute, value, data in attributes(self.elf.contents(self.info[INFO_PREFIX + kernel])):
            if attribute in (SMALL_PARAMETER, LARGE_PARAMETER) and len(data) == PARAMETER.size:
                position, offset, word = PARAMETER.unpack(data)
                found[position] = offset, word >> 18 if attribute == SMALL_PARAMETER else word & 0xFFFF
            elif attribute == TOTAL_SIZE:
                total = value
        places = [found[position] for position in range(len(found)) if position in found]
        return places if len(places) == len(found) and max(map(sum, places), default=0) == total else None


def attributes(section: bytes) -> Iterator[tuple[int, int, bytes]]:
    end = 0
    while end + ATTRIBUTE.size <= len(section):
        form, attribute, value = ATTRIBUTE.unpack_from(section, end)
        start = end + ATTRIBUTE.size
        end = start + (value if form == HAS_SIZE else 0)
        yield attribute, value, section[start:end]


class _Ptx:
    def __init__(self, text: bytes) -> None:
        self.text, self.parameters = text, ptx.declared_parameters(text)

    def kernels(self) -> list[str]:
        return list(self.parameters)

    def variables(self) -> set[str]:
        return ptx.variables(self.text)

    def count(self, kernel: str) -> int | None:
        return len(self.parameters[kernel]) if kernel in self.parameters else None

    def places(self, kernel: str) -> Places | None:
        places, end = [], 0
        for size, alignment in map(ptx.size_and_alignment, self.parameters.get(kernel, ())):
            if not 0 < alignment <= BASE_ALIGNMENT:  # its offset then depends on the architecture
                return None
            places.append((offset := -(-end // alignment) * alignment, size))
            end = offset + size
        return places if kernel in self.parameters else None


class Contents:
    """What is compressed or damaged shows nothing. The driver must then be asked."""

    def __init__(self, image: bytes) -> None:
        self._forms: list[_Cubin | _Ptx] = []
        with suppress(Damaged):
            self._forms = list(_forms_in(image))

    @cached_property
    def kernels(self) -> dict[str, None]:
        return {name: None for form in self._forms for name in form.kernels()}

    @cached_property
    def variables(self) -> set[str]:
        with suppress(Damaged):
            return {name for form in self._forms for name in form.variables()}
        return set()

    def parameter_count(self, kernel: str) -> int | None:
        with suppress(Damaged):
            counts = {form.count(kernel) for form in self._forms} - {None}
            return counts.pop() if len(counts) == 1 else None
        return None

    def places(self, kernel: str) -> Places | None:
        """If they are the same in each form, since which of those runs is the driver's choice."""
        with suppress(Damaged):
            first, *others = [form.places(kernel) for form in self._forms] or [None]
            return first if all(other == first for other in others) else None
        return None


def _forms_in(image: bytes) -> Iterator[_Cubin | _Ptx]:
    if image.startswith(elf.FATBIN_MAGIC):
        for kind, _, payload in fatbin.entries(reader(image)):
            if payload is not None and kind in (fatbin.CUBIN, fatbin.PTX):
                yield _Cubin(payload) if kind == fatbin.CUBIN else _Ptx(payload)
    else:
        yield _Cubin(image) if image.startswith(elf.ELF_MAGIC) else _Ptx(image)
