"""Operations that the threads of a warp do together. Each waits for the threads in its mask, wherever they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cuwire.sim._errors import BarrierError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.code import Block, Writer
from cuwire.sim._ptx.running.cohort import Cohort, Frame
from cuwire.sim._ptx.running.threads import WARP, Threads
from cuwire.sim._ptx.values import Array, pick, spread

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine


def as_bits(matrix: Array) -> Array:
    """Rows of 32 truth values, as words."""
    return np.packbits(matrix, axis=1, bitorder="little").view(np.uint32).reshape(-1)


class Party:
    """The lanes that take part, in order, each with its mask."""

    def __init__(self, threads: Threads, lanes: Array, masks: Array) -> None:
        self.threads, self.lanes, self.masks = threads, lanes, masks
        self.warp, self.place = threads.warp_of.take(lanes), threads.place_of.take(lanes)

    @cached_property
    def present(self) -> Array:
        return self.threads.masks(self.lanes).take(self.warp)

    @property
    def members(self) -> Array:
        return self.masks & self.present

    def table(self, values: Array) -> Array:
        """A row for each warp of the batch. Absent lanes give 0."""
        table = np.zeros(self.threads.warps * WARP, values.dtype)
        table[self.warp * WARP + self.place] = values
        return table.reshape(-1, WARP)

    def same(self, values: Array) -> Array:
        """For each lane, the present lanes of its warp that have its value."""
        return as_bits(self.table(values).take(self.warp, axis=0) == values[:, None]) & self.present


class Collective(NamedTuple):
    name: str  # lanes at different instructions of one name can meet
    compute: Callable[..., Sequence[Array]]  # from a Party and the operands to the results
    writers: Sequence[Writer]


@dataclass(eq=False)
class _Waiters:
    collective: Collective
    frame: Frame
    block: Block  # which ends with the operation
    lanes: Array
    operands: list[Array]  # the masks first


class Warps:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.threads = machine, machine.threads
        self._waiting: list[_Waiters] = []

    def _alive(self, party: Party) -> Array:
        return self.threads.masks(np.flatnonzero(self.machine.alive)).take(party.warp)

    def meet(self, cohort: Cohort, collective: Collective, masks: Array, operands: list[Array]) -> None:
        machine, target = self.machine, self.machine.block.successors[0]
        party = Party(self.threads, cohort.lanes, masks)
        is_outside = masks >> party.place & 1 == 0
        if "barriers" in machine.launch.checks and is_outside.any():
            position = int(is_outside.argmax())
            problem = f"the mask {spread(masks, cohort.count)[position]:#010x} leaves out the thread that uses it"
            raise findings.error(machine, BarrierError, cohort.lanes[position], problem)
        if cohort.count != machine.alive_count and (masks & self._alive(party) & ~party.present).any():
            cohort.save(target.live)
            values = [spread(operand, cohort.count) for operand in (masks, *operands)]
            self._waiting.append(_Waiters(collective, cohort.frame, machine.block, cohort.lanes, values))
            return
        for write, result in zip(collective.writers, self._compute(collective, party, operands), strict=True):
            write(cohort, result)
        machine.go(cohort, target)

    def _compute(self, collective: Collective, party: Party, operands: Sequence[Array]) -> Sequence[Array]:
        if self.machine.clock is not None:
            self.machine.clock.sync_warps(party.lanes)
        return collective.compute(party, *operands)

    def settle(self) -> None:
        for name in {waiters.collective.name for waiters in self._waiting}:
            self._settle([waiters for waiters in self._waiting if waiters.collective.name == name])
        self._waiting = [waiters for waiters in self._waiting if len(waiters.lanes)]

    def _settle(self, waiting: list[_Waiters]) -> None:
        lanes = np.concatenate([waiters.lanes for waiters in waiting])
        order = np.argsort(lanes)
        columns = zip(*(waiters.operands for waiters in waiting), strict=True)
        masks, *operands = (np.concatenate(column).take(order) for column in columns)
        everyone = Party(self.threads, lanes.take(order), masks)
        ready = np.flatnonzero(masks & self._alive(everyone) & ~everyone.same(masks) == 0)
        if not len(ready):
            return
        party = Party(self.threads, everyone.lanes.take(ready), masks.take(ready))
        results = self._compute(waiting[0].collective, party, [operand.take(ready) for operand in operands])
        for waiters in waiting:
            passes, target = np.isin(waiters.lanes, party.lanes), waiters.block.successors[0]
            if passes.any():
                cohort = Cohort(self.machine, waiters.frame, waiters.lanes[passes])
                for write, result in zip(waiters.collective.writers, results, strict=True):
                    write(cohort, pick(result, np.searchsorted(party.lanes, cohort.lanes)))
                cohort.save(target.live)
                self.machine.wake(waiters.frame, target, cohort.lanes)
                waiters.lanes, waiters.operands = waiters.lanes[~passes], [rest[~passes] for rest in waiters.operands]

    def check_none_wait(self) -> None:
        """Called when no lane can run."""
        for waiters in self._waiting:
            problem = (
                f"not all threads in the mask {waiters.operands[0][0]:#010x} reach this {waiters.collective.name} "
                "with that mask: deadlock"
            )
            site = findings.site_of(waiters.frame, waiters.block.steps[-1])
            raise findings.error(self.machine, BarrierError, waiters.lanes[0], problem, site)
