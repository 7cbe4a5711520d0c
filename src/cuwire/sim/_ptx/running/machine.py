"""Schedules the lanes of one batch: those at the lowest place in the code run first, so that branches rejoin."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cuwire.sim._errors import KernelError
from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.barriers import Barriers
from cuwire.sim._ptx.running.code import Block, Routine, Step
from cuwire.sim._ptx.running.cohort import Cohort, Frame
from cuwire.sim._ptx.running.races import Clock
from cuwire.sim._ptx.running.regions import Region, Regions
from cuwire.sim._ptx.running.threads import Threads
from cuwire.sim._ptx.running.unwritten import Taints
from cuwire.sim._ptx.running.warps import Warps
from cuwire.sim._ptx.values import Array

if TYPE_CHECKING:
    from cuwire.sim._ptx.instance import Instance, Launch
    from cuwire.sim._ptx.program import KernelInfo

MAX_CALL_DEPTH = 1000
Key = tuple[int, ...]  # a frame's path, and a block's order


class Place(NamedTuple):
    frame: Frame
    block: Block
    lanes: list[Array]


class Machine:
    launch: Launch
    kernel: KernelInfo
    threads: Threads
    regions: Regions
    first_block: int
    workspace: int  # the address of grid.sync()'s state
    block: Block  # what is running now
    step: Step
    frame: Frame

    def __init__(self, instance: Instance, launch: Launch, threads: Threads, first_block: int, workspace: int) -> None:
        self.instance, self.launch, self.kernel = instance, launch, instance.program.kernels[launch.kernel]
        self.threads, self.first_block, self.workspace = threads, first_block, workspace
        self.alive, self.alive_count = np.ones(threads.count, np.bool_), threads.count
        self.regions, self.barriers, self.warps = Regions(self), Barriers(self), Warps(self)
        self.clock = Clock(threads) if "races" in launch.checks else None
        self.taints = Taints(self)
        self.is_tainted = False  # whether any lane has read unwritten memory
        self._running: tuple[Cohort, Block] | None = None
        self._ready: dict[Key, Place] = {}
        self._spinning: dict[Key, Place] = {}  # these run only when no others can
        self._laps: dict[Block, int] = {}  # how many lanes last took a polling loop's back edge
        self._frames: dict[Key, Frame] = {}

    def run(self, routine: Routine) -> None:
        frame = Frame(routine, None, None, ())
        frame.population = self.threads.count
        self.wake(frame, routine.blocks[0], self.threads.lanes)
        while running := self._running or self._next():
            self._running = None
            cohort, self.block = running
            self.frame, drop = cohort.frame, cohort.pop
            for step in self.block.steps:
                self.step = step
                if self.is_tainted:
                    self.taints.follow(cohort, step)
                step.run(cohort)
                for register in step.dead:  # so that its memory is reused while still in the cache
                    drop(register, None)

    def close(self) -> None:
        """Frees the batch's arrays now, without waiting for the collector of cycles."""
        self.regions.close()
        vars(self).clear()

    def _next(self) -> tuple[Cohort, Block] | None:
        if not self._ready:
            self._ready, self._spinning = self._spinning, {}
            self.warps.settle()
            self.barriers.settle()
        if not self._ready:
            self.warps.check_none_wait()
            self.barriers.check_none_wait()
            return None
        frame, block, parts = self._ready.pop(min(self._ready))
        if len(parts) == 1:
            lanes = parts[0]
        elif sum(map(len, parts)) == self.threads.count:
            lanes = self.threads.lanes
        else:
            lanes = np.sort(np.concatenate(parts), kind="stable")  # that kind merges sorted runs
        return Cohort(self, frame, lanes), block

    def wake(self, frame: Frame, block: Block, lanes: Array, is_spinning: bool = False) -> None:
        places = self._spinning if is_spinning else self._ready
        places.setdefault((*frame.path, block.order), Place(frame, block, [])).lanes.append(lanes)

    def _is_spinning(self, cohort: Cohort, target: Block) -> bool:
        """Whether a polling loop went round with no lane getting out, and another lane might change that."""
        if target not in self.block.spins:
            return False
        before, self._laps[self.block] = self._laps.get(self.block), cohort.count
        return before == cohort.count != self.alive_count

    def go(self, cohort: Cohort, target: Block) -> None:
        is_spinning = self._is_spinning(cohort, target)
        if is_spinning or (self._ready and min(self._ready) <= (*cohort.frame.path, target.order)):
            cohort.save(target.live)
            self.wake(cohort.frame, target, cohort.lanes, is_spinning)
        else:
            self._running = cohort, target

    def fork(self, cohort: Cohort, ways: list[tuple[Block, Array]]) -> None:
        """Sends the lanes at each array of positions to a block."""
        (first, positions), *others = sorted(ways, key=lambda way: way[0].order)
        if cohort.is_whole:  # saving costs nothing
            for target, _ in ways:
                cohort.save(target.live)
        for target, leaving in others:
            part = cohort.part(leaving, target.live, changed_only=True)
            part.save(target.live)
            self.wake(cohort.frame, target, part.lanes, self._is_spinning(part, target))
        self.go(cohort.part(positions, first.live, changed_only=False), first)

    def call(self, caller: Frame, lanes: Array, address: int, routine: Routine, given: dict[Variable, Region]) -> None:
        path = (*caller.path, self.block.order, address)
        if len(path) > 2 * MAX_CALL_DEPTH:
            raise findings.error(self, KernelError, lanes[0], f"calls are nested more than {MAX_CALL_DEPTH} deep")
        if path not in self._frames:
            self._frames[path] = Frame(routine, caller, self.block, path)
        frame = self._frames[path]
        frame.arguments = given
        frame.population += len(lanes)
        self.wake(frame, routine.blocks[0], lanes)

    def leave(self, cohort: Cohort) -> None:
        frame = cohort.frame
        if frame.caller is None or frame.call is None:
            self.finish(cohort)
            return
        frame.population -= cohort.count
        if not frame.population:
            self.regions.release(self._frames.pop(frame.path))
        self.wake(frame.caller, frame.call.successors[0], cohort.lanes)

    def finish(self, cohort: Cohort) -> None:
        self.barriers.check_exit(cohort)
        cohort.frame.population -= cohort.count
        self.alive_count -= cohort.count
        if self.alive_count:
            self.alive[cohort.lanes] = False
