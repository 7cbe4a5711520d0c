"""Virtual memory. Unmapping waits for nothing, so work that was left running finds its memory gone."""

from __future__ import annotations

import os

from cuwire.bindings import driver
from cuwire.sim._driver import blocks
from cuwire.sim._driver.api.pools import (
    FABRIC,
    FILE_DESCRIPTOR,
    ON_DEVICE,
    PINNED,
    check_handle_types,
    device_in,
    place_of,
)
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.pages import NO_ACCESS, READ_ONLY, READ_WRITE, SharedFile
from cuwire.sim._driver.places import MEMORY_BYTES, device_at, devices
from cuwire.sim._driver.state import Failure, need
from cuwire.sim._driver.virtual import GRANULE, HOST, Mapping, Physical, arena, mapping_at, mappings_in


@api
def cuMemGetAllocationGranularity(properties: driver.CUmemAllocationProp, option: int) -> int:
    need(option in (0, 1))
    return GRANULE


@api
def cuMemAddressReserve(size: int, alignment: int, hint: int, flags: int) -> int:
    need(size and size % GRANULE == hint % GRANULE == flags == 0 and alignment.bit_count() <= 1)
    return arena().reserve(size, max(alignment, GRANULE), hint)


@api
def cuMemAddressFree(address: int, size: int) -> None:
    found = arena().reservations.find(address)
    if found is None or (found.base, found.size) != (address, size) or blocks.overlapping(address, size):
        raise Failure("INVALID_VALUE")
    arena().reservations.free(found)


@api
def cuMemCreate(size: int, properties: driver.CUmemAllocationProp, flags: int) -> int:
    need(size and size % GRANULE == flags == 0 and properties.type == PINNED)
    if properties.location.type == ON_DEVICE:
        device_at(properties.location.id)
    kind, number = place_of(properties.location)
    need(properties.requestedHandleTypes != FABRIC, "NOT_PERMITTED")
    check_handle_types(kind, properties.requestedHandleTypes)
    need(size <= MEMORY_BYTES, "OUT_OF_MEMORY")
    device = devices[number] if kind == ON_DEVICE else None
    file = SharedFile.create("allocation", (size, properties.requestedHandleTypes, kind, device.slot if device else 0))
    file.grow(size)
    return Physical(file, device, is_imported=False).handle


def _retained(handle: int) -> Physical:
    physical = Physical.find(handle)
    need(physical.retains)
    return physical


@api
def cuMemRelease(handle: int) -> None:
    physical = _retained(handle)
    physical.retains -= 1
    physical.free_if_unused()


@api
def cuMemRetainAllocationHandle(address: int) -> int:
    physical = mapping_at(address).physical
    physical.retains += 1
    return physical.handle


@api
def cuMemGetAllocationPropertiesFromHandle(handle: int) -> driver.CUmemAllocationProp:
    physical = Physical.find(handle)
    location = driver.CUmemLocation(type=physical.location_type, id=physical.device.ordinal if physical.device else 0)
    return driver.CUmemAllocationProp(type=PINNED, requestedHandleTypes=physical.handle_types, location=location)


@api
def cuMemMap(address: int, size: int, offset: int, handle: int, flags: int) -> None:
    physical = _retained(handle)
    need(size and size % GRANULE == address % GRANULE == flags == 0)
    need(offset == 0 and size == physical.size, "NOT_SUPPORTED")
    need(arena().is_reserved(address, size) and not blocks.overlapping(address, size))
    Mapping(address, physical, physical.device or devices[0]).allocate()


@api
def cuMemUnmap(address: int, size: int) -> None:
    """The range may have holes, but no part of a mapping."""
    need(size and arena().is_reserved(address, size))
    parts, end = [], address + size
    while end > address and (mapping := blocks.overlapping(address, end - address)):
        need(address <= mapping.base and mapping.base + mapping.size <= end)
        parts.append(mapping_at(end := mapping.base))
    for part in parts:
        part.free()


def _user(location: driver.CUmemLocation) -> int:
    kind, number = place_of(location)
    return number if kind == ON_DEVICE else HOST


@api
def cuMemSetAccess(address: int, size: int, changes: list[driver.CUmemAccessDesc], count: int) -> None:
    parts, users = mappings_in(address, address + size), [_user(change.location) for change in changes]
    need(parts[0].base == address and sum(part.size for part in parts) == size)
    need(changes and all(change.flags in (NO_ACCESS, READ_ONLY, READ_WRITE) for change in changes))
    need(HOST not in users or all(part.on_host for part in parts), "NOT_SUPPORTED")
    for part in parts:
        for user, change in zip(users, changes, strict=True):
            part.set_access(user, int(change.flags))


@api
def cuMemGetAccess(location: driver.CUmemLocation, address: int) -> int:
    return mapping_at(address).access.get(_user(location), NO_ACCESS)


@api
def cuMemExportToShareableHandle(handle: int, handle_type: int, flags: int) -> int:
    physical = _retained(handle)
    need(handle_type == physical.handle_types == FILE_DESCRIPTOR and flags == 0)
    return os.dup(physical.file.descriptor)


@api
def cuMemImportFromShareableHandle(descriptor: int, handle_type: int) -> int:
    need(handle_type == FILE_DESCRIPTOR)
    file = SharedFile.from_descriptor(descriptor, "allocation")
    _, _, kind, slot = file.facts
    return Physical(file, device_in(slot) if kind == ON_DEVICE else None, is_imported=True).handle
