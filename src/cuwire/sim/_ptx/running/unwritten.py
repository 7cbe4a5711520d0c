"""Follows values that were read from unwritten memory, and reports one only when it matters.

Correct code often loads such a value and throws it away: CUB's partial tiles do, and so do hoisted loads.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from cuwire.sim._errors import UninitializedError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.code import Step
from cuwire.sim._ptx.running.cohort import CLEAN, Cohort
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.values import RAW, Array, spread

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.access import Access, Piece
    from cuwire.sim._ptx.running.machine import Machine
    from cuwire.sim._ptx.running.regions import Region

WRITTEN = {size: dtype.type(0x0101_0101_0101_0101 >> 64 - 8 * size) for size, dtype in RAW.items()}
STRUCT_WORDS = 8  # how far, in words of 8 bytes, a struct's unwritten part is taken to lie from a written one


def of_any(cohort: Cohort, registers: Iterable[int]) -> Array:
    taint = CLEAN
    for register in registers:
        if (other := cohort[~register]) is not CLEAN:
            taint = other if taint is CLEAN else np.maximum(taint, other)
    return taint


def simplified(taint: Array) -> Array:
    return taint if taint.any() else CLEAN


def _is_near_written(region: Region, offsets: Array) -> Array:
    """Whether these may be the padding, or the unused members, of a struct that something wrote."""
    words, own = region.marks(8), region.stride // 8 or region.size // 8
    found, first = np.zeros(len(offsets), np.bool_), offsets // region.stride * own if region.stride else 0
    for distance in range(-STRUCT_WORDS, STRUCT_WORDS + 1) if own else ():
        found |= words.take(np.clip(offsets // 8 + distance, first, first + own - 1)) != 0
    return found


class Taints:
    def __init__(self, machine: Machine) -> None:
        self.machine, self._is_checked = machine, "uninitialized" in machine.launch.checks
        self._loads: dict[tuple[Site, str], int] = {}  # each load that found unwritten memory, numbered from 1

    def of_load(self, access: Access, piece: Piece) -> list[Array]:
        """The taint of each element that the running step loads. One with any written byte is clean."""
        region, _, _, start, index = piece
        if region.has_new_marks and region.memory.size <= 16 * len(index):
            region.notice_if_written()
        if region.memory.is_written or not self._is_checked:
            return [CLEAN] * access.length
        taints, marks = [], region.marks(access.size)
        for element in range(access.length):
            is_unwritten = marks[start + element :].take(index) == 0
            if element in self.machine.step.copied and is_unwritten.any():
                positions = np.flatnonzero(is_unwritten)
                offsets = (index.take(positions) + start + element) * access.size
                is_unwritten[positions] = ~_is_near_written(region, offsets)
            taints.append(self.start(region, is_unwritten) if is_unwritten.any() else CLEAN)
        return taints

    def note_store(self, access: Access, piece: Piece, element: int, taint: Array) -> None:
        """Shared and local memory may hold a tainted value. It is as if nothing had been written there."""
        region, _, lanes, start, index = piece
        if region.owner is None:
            self.require(taint, lanes, "is stored in global memory")
        if taint is not CLEAN and taint.any():
            region.memory.keep_marks()
            marks = region.marks(access.size)[start + element :]
            marks[spread(index, len(lanes))] = (taint == 0) * WRITTEN[access.size]
        elif not self._is_checked:
            region.memory.mark_written(0, region.memory.size)  # a later launch may have the check
        elif not region.memory.is_written:
            region.marks(access.size)[start + element :][index] = WRITTEN[access.size]
            region.has_new_marks = True

    def start(self, region: Region, is_unwritten: Array) -> Array:
        """The taint of the load that is running."""
        site = findings.here(self.machine)
        if region.owner and any("/cub/" in file for file, _ in site.lines()):
            return CLEAN  # CUB passes the unused cells of its scratch space to an operator, which may branch on them
        self.machine.is_tainted = True
        number = self._loads.setdefault((site, self.machine.regions.describe(region)), len(self._loads) + 1)
        return is_unwritten * np.int32(number)

    def follow(self, cohort: Cohort, step: Step) -> None:
        """Runs before the step, which may then taint its results further."""
        for register, use in step.decides:
            self.require(cohort[~register], cohort.lanes, use)
        if step.writes:
            taint = of_any(cohort, step.reads)
            if taint is not CLEAN and step.taint is not None:
                taint = simplified(step.taint(cohort))
            for register in step.writes:
                cohort[~register] = taint

    def require(self, taint: Array, lanes: Array, use: str) -> None:
        if taint is CLEAN or not taint.any():
            return
        position = int(np.flatnonzero(taint)[0])
        site, label = list(self._loads)[taint[position] - 1]
        used_at = findings.here(self.machine)
        problem = f"read of uninitialized memory: nothing wrote that part of {label}. The value {use}, at {used_at}"
        raise findings.error(self.machine, UninitializedError, lanes[position], problem, site)
