"""Hints about managed memory. It lives on the host, so they are checked and remembered, and move nothing."""

from __future__ import annotations

import mmap

from cuwire.bindings import driver
from cuwire.sim._driver import blocks
from cuwire.sim._driver.api.pools import ON_DEVICE, ON_HOST, ON_NEAREST_NODE, ON_NODE
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import api, older_form
from cuwire.sim._driver.places import current, device_at, devices
from cuwire.sim._driver.queues import stream_at
from cuwire.sim._driver.state import Failure, names_in, need

CPU, NOWHERE = driver.CU_DEVICE_CPU, driver.CU_DEVICE_INVALID
NODE = -3  # the host's only one
ADVICE = names_in("CUmem_advise", "CU_MEM_ADVISE_")
RANGE_ATTRIBUTES = names_in("CUmem_range_attribute", "CU_MEM_RANGE_ATTRIBUTE_")
ATTACHMENTS = names_in("CUmemAttach_flags", "")


class Pages:
    """Part of a block of managed memory. A hint that was never given, or was taken back, is NOWHERE."""

    def __init__(self, address: int, size: int) -> None:
        found = blocks.locate(address)
        if not isinstance(found, Block) or found.use is not Use.MANAGED:
            raise Failure("INVALID_VALUE")
        need(size and address + size <= found.base + found.size)
        self.block, offset = found, address - found.base
        self.first, self.end = offset // mmap.PAGESIZE, -(-(offset + size) // mmap.PAGESIZE)

    def _values(self, hint: str) -> list[int]:
        return self.block.hints.setdefault(hint, [self._first(hint)] * -(-self.block.size // mmap.PAGESIZE))

    def _first(self, hint: str) -> int:
        """A pool's place is the preferred location of all its memory."""
        kind, number = self.block.pool.place if self.block.pool and hint == "PREFERRED_LOCATION" else (0, 0)
        return hinted(driver.CUmemLocation(type=kind, id=number)) if kind else NOWHERE

    def set(self, hint: str, value: int) -> None:
        self._values(hint)[self.first : self.end] = [value] * (self.end - self.first)

    def get(self, hint: str) -> int:
        """The value that all the pages share."""
        values = set(self._values(hint)[self.first : self.end])
        return values.pop() if len(values) == 1 else NOWHERE


def hinted(place: driver.CUmemLocation) -> int:
    """A device's number, CPU or NODE."""
    need(ON_DEVICE <= place.type <= ON_NEAREST_NODE and (place.type != ON_NODE or place.id == 0))
    return device_at(place.id).ordinal if place.type == ON_DEVICE else CPU if place.type == ON_HOST else NODE


@api
def cuMemPrefetchAsync(address: int, size: int, place: driver.CUmemLocation, flags: int, stream: int) -> None:
    stream_at(stream).check_not_captured()
    need(flags == 0)
    processor = hinted(place)
    Pages(address, size).set("LAST_PREFETCH_LOCATION", processor)


@older_form("cuMemPrefetchAsync")
def prefetch_to_device(address: int, size: int, ordinal: int, stream: int) -> None:
    place = driver.CUmemLocation(type=ON_HOST if ordinal == CPU else ON_DEVICE, id=ordinal)
    cuMemPrefetchAsync(address, size, place, 0, stream)


@api
def cuMemAdvise(address: int, size: int, advice: int, place: driver.CUmemLocation) -> None:
    current()
    need(advice in ADVICE)
    pages, (action, _, hint) = Pages(address, size), ADVICE[advice].partition("_")
    need(pages.block.pool is None, "NOT_SUPPORTED")
    if hint == "ACCESSED_BY":
        need(hinted(place) != NODE)
        hint += str(hinted(place))
    pages.set(hint, NOWHERE if action == "UNSET" else hinted(place) if hint == "PREFERRED_LOCATION" else 1)


@api
def cuMemRangeGetAttribute(room: int, attribute: int, address: int, size: int) -> int | list[int]:
    current()
    need(attribute in RANGE_ATTRIBUTES)
    pages, name = Pages(address, size), RANGE_ATTRIBUTES[attribute]
    if name == "ACCESSED_BY":
        need(room and room % 4 == 0)
        users = [each for each in (*range(len(devices)), CPU) if pages.get(f"{name}{each}") == 1]
        return (users + [NOWHERE] * (room // 4))[: room // 4]
    need(room == 4)
    value = pages.get(name.removesuffix("_TYPE").removesuffix("_ID"))
    if name.endswith("_TYPE"):
        return {NOWHERE: 0, CPU: ON_HOST, NODE: ON_NODE}.get(value, ON_DEVICE)
    if value == NODE:
        return 0 if name.endswith("_ID") else CPU
    return int(value == 1) if name == "READ_MOSTLY" else value


@api
def cuMemRangeGetAttributes(
    rooms: list[int], attributes: list[int], count: int, address: int, size: int
) -> list[int | list[int]]:
    return [cuMemRangeGetAttribute(*pair, address, size) for pair in zip(rooms, attributes, strict=True)]


@api
def cuStreamAttachMemAsync(stream: int, address: int, size: int, flags: int) -> None:
    stream_at(stream).check_not_captured()
    block = Pages(address, 1).block
    need(flags in ATTACHMENTS and address == block.base and size in (0, block.size))
