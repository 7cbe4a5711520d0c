"""Loads and stores, with their checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuwire.sim._errors import KernelError, MisalignedError, OutOfBoundsError
from cuwire.sim._memory import WORD
from cuwire.sim._ptx.running import findings, unwritten
from cuwire.sim._ptx.running.cohort import CLEAN, Cohort
from cuwire.sim._ptx.running.regions import LOCAL, PARAMETERS, SHARED, WINDOW_SIZE, WINDOWS, Region
from cuwire.sim._ptx.values import RAW, Array, pick, spread

SPANS_KEPT = 8


class Access(NamedTuple):
    """What an instruction does at each lane's address: `length` elements of `size` bytes."""

    verb: str
    space: str | None
    size: int
    length: int = 1
    is_strong: bool = False  # atomic or volatile: two such accesses never race
    is_swap: bool = False  # a compare-and-swap, which doesn't race with the plain read that its loop starts with
    alignment: int = 0  # if it is more than the whole size

    @property
    def multiple(self) -> int:
        """What the address must be a multiple of."""
        return self.alignment or self.size * self.length


class Piece(NamedTuple):
    """The lanes whose addresses lie in one region. Their first elements are region.elements(size)[start + indexes]."""

    region: Region
    positions: Array | None  # in the cohort; None for all
    lanes: Array
    start: int
    indexes: Array


class Span:
    """Addresses, as distances from the lowest. Unrolled loops use the same ones with many offsets."""

    __slots__ = ("addresses", "distances", "extent", "indexes", "low", "varying_bits")

    def __init__(self, addresses: Array) -> None:
        self.addresses = addresses  # kept alive, since a cohort finds us by its id()
        self.indexes: dict[tuple[int, str | None, int], Array] = {}
        unsigned = addresses.view(RAW[addresses.itemsize])
        if len(unsigned) == 1:
            self.low, self.extent, self.varying_bits, self.distances = int(unsigned[0]), 0, 0, CLEAN
            return
        low = unsigned.min()
        self.distances = unsigned - low
        self.low, self.extent = int(low), int(self.distances.max())
        self.varying_bits = int(np.bitwise_or.reduce(self.distances))

    def index(self, cohort: Cohort, lanes: Array, region: Region, size: int) -> Array:
        key = size, region.owner, region.stride
        if key not in self.indexes:
            index = self.distances >> size.bit_length() - 1
            index = index.view(np.int64) if index.itemsize == 8 else index.astype(np.int64)
            if region.owner == "thread":
                index = index + lanes * (region.stride // size)
            elif region.owner == "block" and cohort.machine.threads.blocks > 1:
                blocks = cohort.machine.threads.block_of
                index = index + (blocks if len(lanes) == len(blocks) else blocks.take(lanes)) * (region.stride // size)
            self.indexes[key] = index
        return self.indexes[key]


def generic(address: int, space: str | None) -> int:
    if space == "param":
        space = "local" if address < PARAMETERS else None
    return WINDOWS[space] + address % WINDOW_SIZE if space in WINDOWS else address % (1 << 64)


def _allows(region: Region | None, access: Access, address: int, extent: int = 0) -> bool:
    if region is None or (access.space in ("global", "const") and region.owner):
        return False
    if region.is_read_only and access.verb != "read":
        return False
    room = region.size - extent - access.size * access.length
    if access.is_strong and access.size == WORD:  # libraries make an atomic on a byte out of one on its word
        room += -(region.base + region.size) % WORD
    return address % access.multiple == 0 and 0 <= address - region.base <= room


def locate(cohort: Cohort, access: Access, addresses: Array, offset: int) -> list[Piece]:
    span = cohort.spans.get(id(addresses))
    if span is None:
        if len(cohort.spans) >= SPANS_KEPT:
            del cohort.spans[next(iter(cohort.spans))]
        span = cohort.spans[id(addresses)] = Span(addresses)
    if piece := _piece(cohort, access, span, offset, None):
        return [piece]

    # The lanes use several regions, or one of them is wrong.
    unsigned = spread(addresses.view(RAW[addresses.itemsize]), cohort.count).astype(np.uint64)
    order = np.argsort(unsigned, kind="stable")
    ascending, pieces, begin = unsigned.take(order), [], 0
    while begin < len(order):
        address = generic(int(ascending[begin]) + offset, access.space)
        region = cohort.machine.regions.find(address)
        room = max(1, region.base + region.size - address) if region else 1
        end = int(np.searchsorted(ascending, np.uint64(min(int(ascending[begin]) + room, 1 << 64) - 1), "right"))
        positions = np.sort(order[begin:end])
        piece = _piece(cohort, access, Span(unsigned.take(positions)), offset, positions)
        if piece is None:
            raise _first_fault(cohort, access, unsigned, offset)
        pieces.append(piece)
        begin = end
    return pieces


def _piece(cohort: Cohort, access: Access, span: Span, offset: int, positions: Array | None) -> Piece | None:
    address = generic(span.low + offset, access.space)
    region = cohort.machine.regions.find(address)
    if not region or span.varying_bits % access.multiple or not _allows(region, access, address, span.extent):
        return None
    lanes = cohort.lanes if positions is None else cohort.lanes.take(positions)
    index = span.index(cohort, lanes, region, access.size)
    return Piece(region, positions, lanes, (address - region.base) // access.size, index)


def _first_fault(cohort: Cohort, access: Access, addresses: Array, offset: int) -> KernelError:
    machine, total = cohort.machine, access.size * access.length
    what = f"{access.verb} of {total} byte{'s' * (total > 1)}"
    for lane, given in zip(cohort.lanes.tolist(), addresses.tolist(), strict=True):
        address = generic(given + offset, access.space)
        region = machine.regions.find(address)
        if _allows(region, access, address):
            continue
        if region is None or not 0 <= address - region.base <= region.size - total:
            kind, why = machine.regions.explain(address, total)
            return findings.error(machine, kind, lane, f"{what} {why}")
        if region.is_read_only and access.verb != "read":
            where = f"at offset {address - region.base} of {machine.regions.describe(region)}"
            return findings.error(machine, OutOfBoundsError, lane, f"{what} {where}, which this device may only read")
        if address % access.multiple:
            where = f"at offset {address - region.base} of {machine.regions.describe(region)}"
            problem = f"{what} {where} is misaligned: its address must be a multiple of {access.multiple}"
            return findings.error(machine, MisalignedError, lane, problem)
        window = "shared" if SHARED <= address < LOCAL else "local"
        return findings.error(machine, OutOfBoundsError, lane, f"{what} takes a {window} address for a global one")
    raise AssertionError("no lane is at fault")


def in_variable(cohort: Cohort, access: Access, region: Region, offset: int) -> list[Piece]:
    """An access by name to an argument of a call, whose bounds were checked when it was decoded."""
    return [Piece(region, None, cohort.lanes, offset // access.size, cohort.lanes * (region.stride // access.size))]


def merge(cohort: Cohort, pieces: Sequence[Piece], values: Sequence[Array]) -> Array:
    if len(pieces) == 1:
        return values[0]
    merged = np.empty(cohort.count, values[0].dtype)
    for piece, value in zip(pieces, values, strict=True):
        merged[piece.positions] = value
    return merged


def load(cohort: Cohort, access: Access, pieces: Sequence[Piece]) -> tuple[list[Array], list[Array]]:
    """Each element's raw bits, and its taint."""
    rows, taints = [], []
    for piece in pieces:
        region, _, _, start, index = piece
        elements = region.elements(access.size)
        rows.append([elements[start + element :].take(index) for element in range(access.length)])
        taints.append(cohort.machine.taints.of_load(access, piece))
        if region.races is not None:
            region.races.read(access, piece)
    if access.is_strong and cohort.machine.clock is not None:
        cohort.machine.clock.acquire(cohort.lanes)
    if len(pieces) == 1:
        return rows[0], taints[0]
    return (
        [merge(cohort, pieces, column) for column in zip(*rows, strict=True)],
        [unwritten.simplified(merge(cohort, pieces, column)) for column in zip(*taints, strict=True)],
    )


def store(
    cohort: Cohort, access: Access, pieces: Sequence[Piece], values: Sequence[Array], taints: list[Array]
) -> None:
    machine = cohort.machine
    for piece in pieces:
        region, positions, lanes, start, index = piece
        elements = region.elements(access.size)
        if region.owner != "thread":
            machine.barriers.note_work(cohort)
        for element, whole in enumerate(values):
            value = pick(whole, positions).view(elements.dtype)
            where = spread(index, len(lanes)) if len(value) > 1 else index
            if region.races is not None:
                region.races.write(access, piece, element, value)
            elements[start + element :][where] = value
            machine.taints.note_store(access, piece, element, pick(taints[element], positions) if taints else CLEAN)
