"""Gives registers their rows in a frame. Those that are never live together share one, which keeps it small."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cuwire.sim._ptx.code import WARP, Step
from cuwire.sim._ptx.reading import flow

ROW_UNIT = 64


def row_bytes(size: int) -> int:
    return max(size * WARP, ROW_UNIT)


def members(registers: int) -> Iterator[int]:
    """A set of registers is the bits of an int."""
    while registers:
        yield (number := registers.bit_length() - 1)
        registers ^= 1 << number


def _as_set(registers: Iterable[int]) -> int:
    return sum(1 << register for register in set(registers))


def live_on_entry(blocks: Sequence[Sequence[Step]], graph: flow.Graph) -> list[int]:
    used, defined = [], []
    for steps in blocks:
        needed: set[int] = set()
        given: set[int] = set()
        for step in steps:
            needed.update(register for register in step.reads if register not in given)
            given.update(step.writes)
        used.append(_as_set(needed))
        defined.append(_as_set(given))
    return flow.live_registers(graph, used, defined)


def _lifetimes(blocks: Sequence[Sequence[Step]], graph: flow.Graph, live: list[int]) -> dict[int, list[int]]:
    """The first and the last step at which each register may hold a value, in the order of the first."""
    spans: dict[int, list[int]] = {}
    ends, position, seen = [], 0, 0
    for steps, on_entry in zip(blocks, live, strict=True):
        for register in members(on_entry & ~seen):
            spans.setdefault(register, [position, position])
        seen |= on_entry
        for step in steps:
            for register in (*step.reads, *step.writes):
                spans.setdefault(register, [position, position])[1] = position
            position += 1
        ends.append(position)
    seen = 0
    for end, successors in zip(reversed(ends), reversed(graph), strict=True):
        for successor in successors:
            for register in members(live[successor] & ~seen):
                spans[register][1] = max(spans[register][1], end)
            seen |= live[successor]
    return spans


def allocate(
    blocks: Sequence[Sequence[Step]], graph: flow.Graph, live: list[int], sizes: dict[int, int], start: int
) -> tuple[dict[int, int], int]:
    """Each register's offset, from `start` on, and where the last row ends.

    Only registers of one size share a row: lanes that are elsewhere in the code keep their own parts of it.
    """
    rows: dict[int, int] = {}
    taken: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by size, a heap of last steps and rows
    for register, (first, last) in _lifetimes(blocks, graph, live).items():
        heap = taken[sizes[register]]
        if heap and heap[0][0] < first:
            rows[register] = heapq.heappop(heap)[1]
        else:
            rows[register], start = start, start + row_bytes(sizes[register])
        heapq.heappush(heap, (last, rows[register]))
    return rows, start
