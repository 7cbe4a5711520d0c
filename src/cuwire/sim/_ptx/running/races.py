"""Finds races in shared memory, which lanes in lockstep would otherwise hide.

For each cell it keeps a stamp of the last write and of two reads by different threads. A stamp packs a time, a site and
a lane. Time moves on at each synchronization, and an access races with a stamp that none has ordered before it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cuwire.sim._errors import RaceError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.threads import Threads
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.values import Array, spread

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.access import Access, Piece
    from cuwire.sim._ptx.running.machine import Machine
    from cuwire.sim._ptx.running.regions import Region

LANE_BITS, SITE_BITS = 17, 15
LANE, STRONG, SWAP = (1 << LANE_BITS) - 1, 1 << LANE_BITS + SITE_BITS, 2 << LANE_BITS + SITE_BITS
TIME = LANE_BITS + SITE_BITS + 2  # where it starts
LAST_TIME = (1 << 63 - TIME) - 1
READS_KEPT = 64


class Clock:
    """Each time here is when the last synchronization of its kind ended."""

    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.now = self.everyone = 1
        self._block = np.zeros(threads.blocks, np.int64)
        self._warp, self._released = np.zeros((2, threads.count), np.int64)  # by lane
        self._acquired = np.zeros(threads.warps, np.int64)
        self._last_warp_sync = 0

    def _tick(self) -> int:
        if self.now == LAST_TIME:  # stamps can hold no more, so nothing later is judged
            self.everyone = LAST_TIME + 1
        else:
            self.now += 1
        return self.now

    def sync_all(self) -> None:
        self.everyone = max(self._tick(), self.everyone)

    def sync_blocks(self, blocks: Array) -> None:
        self._block[blocks] = self._tick()

    def sync_warps(self, lanes: Array) -> None:
        self._warp[lanes] = self._last_warp_sync = self._tick()

    def release(self, lanes: Array) -> None:
        """A fence or a lock's atomic. It offers what these lanes did, and those that synchronized with them."""
        if self._last_warp_sync > self.everyone:
            latest = np.zeros(self.threads.warps, np.int64)
            np.maximum.at(latest, self.threads.warp_of[lanes], self._warp[lanes])
            np.maximum(self._released, np.minimum(latest[self.threads.warp_of], self._warp), out=self._released)
        self._released[lanes] = self._tick()

    def acquire(self, lanes: Array) -> None:
        """An atomic or a volatile read. Its warp takes all that is on offer: which flag it read isn't followed."""
        self._acquired[self.threads.warp_of[lanes]] = self.now

    def orders(self, stamps: Array, lanes: Array) -> Array:
        time, other, threads = stamps >> TIME, stamps & LANE, self.threads
        in_warp = (threads.warp_of[other] == threads.warp_of[lanes]) & (time < self._warp[other])
        return (
            (time < self._block[threads.block_of[lanes]])
            | ((time < self._released[other]) & (time < self._acquired[threads.warp_of[lanes]]))
            | (in_warp & (time < self._warp[lanes]))
        )


class Races:
    def __init__(self, machine: Machine, region: Region) -> None:
        assert machine.clock is not None
        self.machine, self.clock, self.region = machine, machine.clock, region
        self._cell = 0  # in bytes: the narrowest access so far
        self._writer = self._reader = self._other_reader = np.zeros(0, np.int64)
        self._last_write = self._last_read = 0
        # Reads matter only if a write follows before the next barrier, so stamping them is put off.
        self._reads: list[tuple[Access, Piece, int]] = []
        self._sites: dict[Site, int] = {}

    def _stamp(self, access: Access) -> int:
        site = self._sites.setdefault(findings.here(self.machine), len(self._sites)) % (1 << SITE_BITS)
        return self.clock.now << TIME | STRONG * access.is_strong | SWAP * access.is_swap | site << LANE_BITS

    def _cells(self, access: Access, piece: Piece, elements: range) -> list[Array]:
        if not self._cell:
            self._cell = access.size
            self._writer, self._reader, self._other_reader = np.zeros((3, self.region.memory.size // self._cell), int)
        elif access.size < self._cell:
            parts, self._cell = self._cell // access.size, access.size
            self._writer, self._reader = self._writer.repeat(parts), self._reader.repeat(parts)
            self._other_reader = self._other_reader.repeat(parts)
        parts, index = access.size // self._cell, spread(piece.indexes, len(piece.lanes))
        first = index * parts if parts > 1 else index
        start = piece.start
        return [first + cell for cell in range((start + elements.start) * parts, (start + elements.stop) * parts)]

    def read(self, access: Access, piece: Piece) -> None:
        if self._last_write >= self.clock.everyone:
            for cells in self._cells(access, piece, range(access.length)):
                earlier = self._writer.take(cells)
                self._check(earlier * (earlier & SWAP == 0), access, piece, cells, "wrote")
        if len(self._reads) >= READS_KEPT or (self._reads and self._reads[0][2] >> TIME < self.clock.everyone):
            self._stamp_reads()
        self._reads.append((access, piece, self._stamp(access)))

    def _stamp_reads(self) -> None:
        for access, piece, stamp in self._reads:
            if stamp >> TIME < self.clock.everyone:
                continue
            self._last_read, stamps = stamp >> TIME, piece.lanes | stamp
            for cells in self._cells(access, piece, range(access.length)):
                before = self._reader.take(cells)
                self._reader[cells] = stamps
                after = self._reader.take(cells)
                displaced = np.flatnonzero((before >> TIME >= self.clock.everyone) & ((before ^ after) & LANE != 0))
                self._other_reader[cells.take(displaced)] = before.take(displaced)
                beaten = np.flatnonzero(after != stamps)[::-1]  # the first lane is the likeliest to be in another warp
                self._other_reader[cells.take(beaten)] = stamps.take(beaten)
        self._reads.clear()

    def write(self, access: Access, piece: Piece, element: int, values: Array | None) -> None:
        """Comes before the write itself. `values` is None for an atomic."""
        self._stamp_reads()
        stamps, everyone = piece.lanes | self._stamp(access), self.clock.everyone
        index = spread(piece.indexes, len(piece.lanes))
        for cells in self._cells(access, piece, range(element, element + 1)):
            if self._last_read >= everyone and not access.is_swap:
                self._check(self._reader.take(cells), access, piece, cells, "read")
                self._check(self._other_reader.take(cells), access, piece, cells, "read")
            if self._last_write >= everyone:
                earlier = self._writer.take(cells)
                if values is not None:  # threads may well write the same value: to raise a flag, say
                    earlier *= self.region.elements(access.size)[piece.start + element :].take(index) != values
                self._check(earlier, access, piece, cells, "wrote")
            self._writer[cells] = stamps
            if values is not None and len(values) > 1 and not access.is_strong:
                winners = self._writer.take(cells)
                if (winners != stamps).any():
                    differs = values != values.take(np.searchsorted(piece.lanes, winners & LANE))
                    self._check(winners * differs, access, piece, cells, "wrote")
        self._last_write = self.clock.now

    def _check(self, stamps: Array, access: Access, piece: Piece, cells: Array, did: str) -> None:
        suspects = np.flatnonzero((stamps >> TIME >= self.clock.everyone) & (stamps & LANE != piece.lanes))
        if not len(suspects):
            return
        stamps, lanes = stamps.take(suspects), piece.lanes.take(suspects)
        is_safe = self.clock.orders(stamps, lanes) | (stamps & STRONG * access.is_strong != 0)
        if is_safe.all():
            return
        first, machine = int(is_safe.argmin()), self.machine
        lane, other = lanes[first], stamps[first] & LANE
        site = list(self._sites)[stamps[first] >> LANE_BITS & (1 << SITE_BITS) - 1]
        offset = cells[suspects[first]] * self._cell % self.region.stride
        same_warp = machine.threads.warp_of[lane] == machine.threads.warp_of[other]
        problem = (
            f"race on shared memory: {access.verb} at offset {offset} of {machine.regions.describe(self.region)}, "
            f"which thread {findings.thread_of(machine, other)} {did} at {site} with no __syncthreads()"
            f"{' or __syncwarp()' * bool(same_warp)} in between"
        )
        raise findings.error(machine, RaceError, lane, problem)
