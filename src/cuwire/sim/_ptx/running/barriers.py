"""The barriers of a block. Threads that have exited are not waited for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cuwire.sim._errors import BarrierError, KernelError
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.code import Block
from cuwire.sim._ptx.running.cohort import Cohort, Frame
from cuwire.sim._ptx.running.threads import WARP
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.values import Array

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine


class Barrier(NamedTuple):
    number: int
    threads: int  # how many it waits for; 0 for the whole block
    is_aligned: bool  # whether all must be at one instruction, as for __syncthreads()
    deliver: Callable[[Cohort, Array, Array], None] | None  # takes the counts of true votes and of voters


@dataclass(eq=False)
class _Waiters:
    barrier: Barrier
    frame: Frame
    block: Block  # which ends with the barrier
    lanes: Array

    @property
    def site(self) -> Site:
        return findings.site_of(self.frame, self.block.steps[-1])


class Barriers:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.threads = machine, machine.threads
        self._is_checked = "barriers" in machine.launch.checks
        self._waiting: list[_Waiters] = []
        self._arrived: dict[int, Array] = {}  # by barrier, whether each lane has arrived
        self._votes, self._has_waited = np.zeros((2, self.threads.count), np.bool_)
        # Lanes that do work which lies beyond a barrier while others wait at it. It is a bug if they then exit.
        self._ahead: dict[Site, Array] = {}

    def arrive(self, lanes: Array, number: int) -> None:
        self._arrived.setdefault(number, np.zeros(self.threads.count, np.bool_))[lanes] = True

    def passes_at_once(self, cohort: Cohort) -> bool:
        """For a plain __syncthreads(): whether every thread of the batch is here."""
        if cohort.count != self.machine.alive_count:
            return False
        self._ahead.clear()
        self._has_waited[:] = True
        if self.machine.clock is not None:
            self.machine.clock.sync_all()
        return True

    def wait(self, frame: Frame, lanes: Array, barrier: Barrier, votes: Array | None) -> None:
        self.arrive(lanes, barrier.number)
        self._waiting.append(_Waiters(barrier, frame, self.machine.block, lanes))
        self._has_waited[lanes] = True
        if votes is not None:
            self._votes[lanes] = votes
        for ahead in self._ahead.values():
            ahead[lanes] = False

    def settle(self) -> None:
        for number in {waiters.barrier.number for waiters in self._waiting}:
            self._settle(number, [waiters for waiters in self._waiting if waiters.barrier.number == number])
        self._waiting = [waiters for waiters in self._waiting if len(waiters.lanes)]

    def _settle(self, number: int, waiting: list[_Waiters]) -> None:
        machine, threads, arrived = self.machine, self.threads, self._arrived[number]
        is_late = np.bincount(threads.warp_of[machine.alive & ~arrived], minlength=threads.warps) > 0
        is_full = (np.bincount(threads.warp_of[arrived], minlength=threads.warps) > 0) & ~is_late
        needed = np.zeros(threads.blocks, np.int64)
        for waiters in waiting:
            needed[threads.block_of[waiters.lanes]] = waiters.barrier.threads
        present = WARP * is_full.reshape(threads.blocks, -1).sum(axis=1)  # a GPU counts whole warps
        opens = np.where(needed > 0, present >= needed, ~is_late.reshape(threads.blocks, -1).any(axis=1))
        passing = arrived & opens[threads.block_of] & is_full[threads.warp_of]
        if not passing.any():
            return
        if self._is_checked and len(waiting) > 1:
            self._check_one_site(waiting, opens)
        if machine.clock is not None and np.count_nonzero(passing) == machine.alive_count:
            machine.clock.sync_all()
        elif machine.clock is not None:
            machine.clock.sync_blocks(threads.block_of[passing])
        arrived &= ~passing
        for waiters in waiting:
            passes = passing[waiters.lanes]
            if passes.any():
                self._wake(waiters, waiters.lanes[passes], passing)
                waiters.lanes = waiters.lanes[~passes]

    def _wake(self, waiters: _Waiters, lanes: Array, passing: Array) -> None:
        target, threads = waiters.block.successors[0], self.threads
        if waiters.barrier.deliver is not None:
            cohort = Cohort(self.machine, waiters.frame, lanes)
            counts = [among.reshape(threads.blocks, -1).sum(axis=1) for among in (passing & self._votes, passing)]
            waiters.barrier.deliver(cohort, *(count[threads.block_of[lanes]] for count in counts))
            cohort.save(target.live)
        self.machine.wake(waiters.frame, target, lanes)

    def _check_one_site(self, waiting: list[_Waiters], opens: Array) -> None:
        blocks_at: dict[Site, Array] = {}  # a lane for each block, or -1
        for waiters in waiting:
            if not waiters.barrier.is_aligned or waiters.barrier.threads:
                continue
            site, blocks = waiters.site, self.threads.block_of[waiters.lanes]
            for other_site, others in blocks_at.items():
                clashes = np.flatnonzero(opens[blocks] & (others[blocks] >= 0))
                if other_site != site and len(clashes):
                    other = findings.thread_of(self.machine, others[blocks[clashes[0]]])
                    problem = f"thread {other} is at another barrier, at {other_site}"
                    raise self._error(waiters.lanes[clashes[0]], problem, site)
            blocks_at.setdefault(site, np.full(self.threads.blocks, -1))[blocks[::-1]] = waiters.lanes[::-1]

    def note_work(self, cohort: Cohort) -> None:
        """Called at a visible write, and at a branch. Lanes that return early do neither beyond a barrier."""
        if not (self._waiting and self._is_checked):
            return
        place = (*cohort.frame.path, self.machine.block.order)
        for waiters in self._waiting:
            if not waiters.barrier.threads and _lies_beyond(waiters, place):
                waits = np.zeros(self.threads.blocks, np.bool_)
                waits[self.threads.block_of[waiters.lanes]] = True
                lanes = cohort.lanes[waits[self.threads.block_of[cohort.lanes]]]
                if self.machine.step.may_be_merged:  # `{ out[i] = 0; return; }` often shares the kernel's last store
                    lanes = lanes[self._has_waited[lanes]]
                if len(lanes):
                    self._ahead.setdefault(waiters.site, np.zeros(self.threads.count, np.bool_))[lanes] = True

    def check_exit(self, cohort: Cohort) -> None:
        for site, ahead in self._ahead.items():
            lanes = cohort.lanes[ahead[cohort.lanes]]
            if len(lanes):
                raise self._error(lanes[0], "this thread went on past it while others waited there", site)

    def check_none_wait(self) -> None:
        """Called when no lane can run."""
        if not self._waiting:
            return
        waiters = self._waiting[0]
        lane, block_of = waiters.lanes[0], self.threads.block_of
        count = np.count_nonzero(self._arrived[waiters.barrier.number] & (block_of == block_of[lane]))
        needed = waiters.barrier.threads or np.count_nonzero(self.machine.alive & (block_of == block_of[lane]))
        raise self._error(lane, f"deadlock, with {count} of the {needed} threads that it waits for", waiters.site)

    def _error(self, lane: int, problem: str, site: Site) -> KernelError:
        return findings.error(self.machine, BarrierError, lane, f"not all threads reach this barrier: {problem}", site)


def _lies_beyond(waiters: _Waiters, place: tuple[int, ...]) -> bool:
    """Whether the waiters must come to this place too. It is judged in the innermost frame that the two share."""
    own, frames = (*waiters.frame.path, waiters.block.order), [waiters.frame]
    while frames[0].caller is not None:
        frames.insert(0, frames[0].caller)
    depth = 0
    while depth + 1 < len(frames) and own[2 * depth : 2 * depth + 2] == place[2 * depth : 2 * depth + 2]:
        depth += 1
    return frames[depth].routine.must_reach(own[2 * depth], place[2 * depth])
