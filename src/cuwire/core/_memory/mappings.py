"""Which physical memory is mapped where. Buffers share mappings, and mappings share reservations and memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.virtual_options import Plan

lock = threading.RLock()  # to be held for all that follows
_mappings: dict[int, Mapping] = {}  # by address


class Counted:
    """Freed by its last release(). It starts with one user, whose release a `with` block makes."""

    def __init__(self, free: Callable[[], None]) -> None:
        self._free, self._users = free, 1

    def retain(self) -> Self:
        self._users += 1
        return self

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Physical(Counted):
    def __init__(self, handle: driver.CUmemGenericAllocationHandle, size: int, plan: Plan, is_imported: bool) -> None:
        super().__init__(partial(cu.cuMemRelease, handle))
        self.handle, self.size, self.access, self.is_imported = handle, size, plan.access, is_imported

    @classmethod
    def create(cls, size: int, plan: Plan) -> Physical:
        return cls(cu.cuMemCreate(size, plan.properties, 0), size, plan, is_imported=False)


class Reservation(Counted):
    def __init__(self, size: int, alignment: int, hint: int) -> None:
        self.address = int(cu.cuMemAddressReserve(size, alignment, hint, 0))
        super().__init__(partial(cu.cuMemAddressFree, self.address, size))


class Mapping(Counted):
    def __init__(self, address: int, reservation: Reservation, physical: Physical) -> None:
        self.physical = physical
        with ExitStack() as undo:
            undo.enter_context(reservation.retain())
            undo.enter_context(physical.retain())
            cu.cuMemMap(address, physical.size, 0, physical.handle, 0)
            undo.callback(cu.cuMemUnmap, address, physical.size)
            if physical.access:
                cu.cuMemSetAccess(address, physical.size, physical.access, len(physical.access))
            _mappings[address] = self
            undo.callback(_mappings.pop, address)
            super().__init__(undo.pop_all().close)


def covering(address: int, size: int) -> list[Mapping]:
    """The mappings that make up exactly this range; or none, if it is not such a range."""
    found, end = [], address + size
    while address < end and (mapping := _mappings.get(address)) is not None:
        found.append(mapping)
        address += mapping.physical.size
    return found if address == end else []


def _map_into(reservation: Reservation, parts: Sequence[Physical]) -> int:
    address = reservation.address
    with ExitStack() as undo:
        for physical in parts:
            undo.enter_context(Mapping(address, reservation, physical))
            address += physical.size
        undo.pop_all()
    return reservation.address


def map_anywhere(parts: Sequence[Physical], plan: Plan) -> int:
    """Maps the parts one after the other at new addresses, and returns the first."""
    with Reservation(sum(physical.size for physical in parts), plan.alignment, plan.hint) as reservation:
        return _map_into(reservation, parts)


def extend(address: int, size: int, extra: int, plan: Plan) -> int:
    """The address, the same if it can be, of a range with this one's memory and `extra` bytes more."""
    mappings = covering(address, size)
    if size and not mappings:
        raise ValueError("the buffer's memory has been deallocated")
    if extra:
        with Physical.create(extra, plan) as physical:
            if not (size and _map_exactly(address + size, physical, plan)):
                return map_anywhere([*(mapping.physical for mapping in mappings), physical], plan)
    for mapping in mappings:
        mapping.retain()
    return address


def _map_exactly(address: int, physical: Physical, plan: Plan) -> bool:
    with Reservation(physical.size, plan.granule, address) as reservation:
        return reservation.address == address and bool(_map_into(reservation, [physical]))


def release(address: int, size: int) -> None:
    mappings = covering(address, size)
    if not mappings:
        known = list(_mappings.items())
        if any(start < address + size and address < start + each.physical.size for start, each in known):
            raise ValueError(f"the {size} bytes at {address:#x} are only part of a virtual allocation")
        cu.cuMemUnmap(address, size)  # the caller's own mapping, handed over by Buffer.from_handle()
        cu.cuMemAddressFree(address, size)
    with ExitStack() as stack:  # which goes on after a failure
        for mapping in mappings:
            stack.push(mapping)
