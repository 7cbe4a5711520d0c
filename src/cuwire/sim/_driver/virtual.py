"""Reserved addresses, physical memory, and mappings of the one to the other.

Reservations are real addresses of this process, since the host may be given access to them. The simulator reaches the
same bytes through a second range at a fixed distance, in which neighbouring mappings are neighbours too.
"""

from __future__ import annotations

from functools import cache

from cuwire.sim._driver import blocks, pages
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.pages import NO_ACCESS, PAGE, READ_ONLY, SharedFile
from cuwire.sim._driver.places import MEMORY_BYTES, Device, devices
from cuwire.sim._driver.state import Failure, Handled, need
from cuwire.sim._memory import AddressSpace, Allocation, host_bytes

GRANULE = 2 << 20
HOST = -1  # among the devices that have access


class Arena:
    def __init__(self, size: int) -> None:
        start = pages.blank(0, 2 * size + GRANULE)
        self.start = self._next = start + -start % GRANULE
        self.size, self.reservations = size, AddressSpace()
        blocks.space.reserved = range(self.start, self.start + size)

    def _is_free(self, address: int, size: int) -> bool:
        return 0 <= address - self.start <= self.size - size and not self.reservations.overlapping(address, size)

    def is_reserved(self, address: int, size: int) -> bool:
        """By one reservation, or by neighbours."""
        end = address + size
        while address < end and (found := self.reservations.find(address)):
            address = found.base + found.size
        return address >= end

    def reserve(self, size: int, alignment: int, hint: int) -> int:
        """Addresses are reused only if asked for, or once all have been used, so that a stale one is noticed."""
        if hint % alignment or not self._is_free(hint, size):
            hint = self._first_fit(self._next, size, alignment) or self._first_fit(self.start, size, alignment)
            need(hint, "OUT_OF_MEMORY")
            self._next = hint + 2 * size + GRANULE  # which leaves it room to grow
        return self.reservations.add(Allocation(hint, size, "reserved addresses", (), on_host=False)).base

    def _first_fit(self, address: int, size: int, alignment: int) -> int:
        while taken := self.reservations.overlapping(address := address + -address % alignment, size):
            address = taken.base + taken.size
        return address if self._is_free(address, size) else 0


@cache
def arena() -> Arena:
    try:
        return Arena(1 << 42)
    except Failure:  # some AArch64 systems have only 512 GiB of addresses
        return Arena(1 << 36)


class Physical(Handled):
    """It lasts until its handle has been released and it is mapped nowhere."""

    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, file: SharedFile, device: Device | None, is_imported: bool) -> None:
        self.file, self.device, self.is_imported = file, device, is_imported  # host memory has no device
        self.size, handle_types, self.location_type, _ = file.facts
        self.handle_types = 0 if is_imported else handle_types
        self.retains, self.mappings = 1, 0
        self._charge(self.size)
        super().__init__()

    def _charge(self, size: int) -> None:
        if self.device and not self.is_imported:
            need(self.device.used_bytes + size <= MEMORY_BYTES, "OUT_OF_MEMORY")
            self.device.used_bytes += size

    def free_if_unused(self) -> None:
        if not self.retains and not self.mappings:
            self._charge(-self.size)
            self.forget()


class Mapped(Block):
    """A range of the arena. Writes through another address or by another process can't be seen, so all is written."""

    def __init__(self, address: int, size: int, device: Device, reach: set[int], on_host: bool) -> None:
        super().__init__(Use.VIRTUAL, size, device, reach, address=address)
        self.on_host, self.is_written = on_host, True
        self.data = host_bytes(address + arena().size, size)

    @property
    def is_writable(self) -> bool:
        return any(self.is_reachable_from(each.ordinal) and each.ordinal not in self.read_only for each in devices)

    def keep_marks(self) -> None:
        pass


class Mapping(Mapped):
    def __init__(self, address: int, physical: Physical, device: Device) -> None:
        self.access: dict[int, int] = {}
        self._readers: set[int] = set()
        super().__init__(address, physical.size, device, self._readers, physical.device is None)
        physical.file.map_at(address + arena().size, self.size, PAGE)
        self.physical = physical
        physical.mappings += 1

    @property
    def is_charged(self) -> bool:
        return False

    def set_access(self, user: int, access: int) -> None:
        self.access[user] = access
        self.read_only = {each for each, allowed in self.access.items() if allowed == READ_ONLY}
        if user == HOST:
            self.physical.file.map_at(self.base, self.size, PAGE, access)
        else:
            (self._readers.discard if access == NO_ACCESS else self._readers.add)(user)

    def free(self) -> None:
        super().free()
        pages.blank(self.base, self.size)
        pages.blank(self.base + arena().size, self.size, pages.READ_WRITE)  # another thread's kernel may be using it
        self.physical.mappings -= 1
        self.physical.free_if_unused()
        del self.physical

    def through(self, end: int) -> Block:
        parts = mappings_in(self.base, end)
        need(all(part.reach for part in parts))
        return self if len(parts) == 1 else Run(parts)


class Run(Mapped):
    """Neighbouring mappings, for a copy or a fill that spans them."""

    def __init__(self, parts: list[Mapping]) -> None:
        first, self.parts = parts[0], parts
        reach = set.intersection(*(part._readers for part in parts))
        super().__init__(first.base, sum(part.size for part in parts), first.device, reach, first.on_host)
        self.read_only = {user for part in parts for user in part.read_only}

    @property
    def is_mapped(self) -> bool:  # type: ignore[override]
        return all(part.is_mapped for part in self.parts)


def mapping_at(address: int) -> Mapping:
    found = blocks.locate(address)
    if not isinstance(found, Mapping):
        raise Failure("INVALID_VALUE")
    return found


def mappings_in(start: int, end: int) -> list[Mapping]:
    """Those that cover the range, which must have no holes."""
    parts = [mapping_at(start)]
    while (following := parts[-1].base + parts[-1].size) < end:
        parts.append(mapping_at(following))
    return parts
