"""Registers: a frame holds them for every lane, and a cohort holds a compact copy for the lanes that are running."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running.code import Block, Routine
from cuwire.sim._ptx.values import Array, pick

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine
    from cuwire.sim._ptx.running.regions import Region

# The taint of register r is kept as register ~r: 0, or the number of the load that read unwritten memory.
CLEAN = np.zeros(1, np.int32)


class Frame:
    """A routine as reached by one chain of calls. All lanes that took that chain share it."""

    def __init__(self, routine: Routine, caller: Frame | None, call: Block | None, path: tuple[int, ...]) -> None:
        self.routine, self.caller, self.call = routine, caller, call
        self.path = path  # for each call in the chain, its block's order and the callee's address
        self.population = 0
        self.registers: dict[int, Array] = {}
        self.private: set[int] = set()  # registers whose arrays nothing else refers to, and so may change in place
        self.regions: dict[Variable, Region] = {}  # local variables, and the arguments of its calls
        self.arguments: dict[Variable, Region] = {}  # its parameters and results, which lie in the caller's regions


class Cohort(dict[int, Array]):
    """Lanes that run together, and their registers by number. One that is missing is fetched from the frame."""

    __slots__ = ("count", "fetched", "frame", "is_whole", "lanes", "machine", "spans")

    def __init__(self, machine: Machine, frame: Frame, lanes: Array) -> None:
        self.machine, self.frame, self.lanes, self.count = machine, frame, lanes, len(lanes)
        self.is_whole = self.count == machine.threads.count
        self.fetched: dict[int, Array] = {}  # the values that the frame has too
        self.spans: dict[int, Any] = {}  # what has been worked out about arrays of addresses, by their id()

    def __missing__(self, key: int) -> Array:
        frame = self.frame
        value = frame.registers.get(key)
        if value is None:
            value = CLEAN if key < 0 else np.zeros(1, frame.routine.dtypes[key])
        elif self.is_whole:
            frame.private.discard(key)
        else:
            value = pick(value, self.lanes)
        if key < 0 and value is not CLEAN and not value.any():
            value = CLEAN
        self[key] = self.fetched[key] = value
        return value

    def own(self, values: Array) -> Array:
        """These lanes' share of values for the whole batch."""
        return values if self.is_whole else pick(values, self.lanes)

    def save(self, live: int) -> None:
        """Writes the live registers that have changed back to the frame."""
        frame, fetched = self.frame, self.fetched
        for key, value in self.items():
            if fetched.get(key) is value or not live >> (key if key >= 0 else ~key) & 1:
                continue
            fetched[key], old = value, frame.registers.get(key)
            if old is None and value is CLEAN:
                continue
            is_alone = self.count == frame.population or (old is None and key >= 0)
            if self.is_whole or (len(value) == 1 and is_alone):
                frame.registers[key] = value
                frame.private.discard(key)
                continue
            if key not in frame.private:
                new = np.empty(self.machine.threads.count, value.dtype if old is None else old.dtype)
                new[:] = 0 if old is None else old
                frame.registers[key] = new
                frame.private.add(key)
            frame.registers[key].view(value.dtype)[self.lanes] = value

    def part(self, positions: Array, live: int, changed_only: bool) -> Cohort:
        """Some of the lanes, with their share of the live registers."""
        part = Cohort(self.machine, self.frame, self.lanes.take(positions))
        for key, value in self.items():
            is_fetched = self.fetched.get(key) is value
            if live >> (key if key >= 0 else ~key) & 1 and not (is_fetched and (changed_only or self.is_whole)):
                part[key] = pick(value, positions)
                if is_fetched:
                    part.fetched[key] = part[key]
        return part
