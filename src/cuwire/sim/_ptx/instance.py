"""A program's variables on one device, and running its kernels there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from cuwire.sim._errors import NotSimulatedError, Triple
from cuwire.sim._memory import AddressSpace, Allocation
from cuwire.sim._ptx.heap import heap_of
from cuwire.sim._ptx.program import Program
from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running.machine import Machine
from cuwire.sim._ptx.running.races import LANE
from cuwire.sim._ptx.running.threads import Threads
from cuwire.sim._ptx.source import readable

# Enough lanes to hide the interpreter's own cost, and few enough that the live registers stay in the cache.
BATCH_LANES, BATCH_BYTES = 1 << 15, 1 << 23
WORKSPACE_BYTES = 64


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: Triple
    block: Triple
    shared_bytes: int
    params: bytes
    cooperative: bool
    checks: frozenset[str]
    multiprocessors: int = 8
    heap_bytes: int = 8 << 20

    @property
    def blocks(self) -> int:
        return prod(self.grid)


class Instance:
    """Variables get their memory at first use: a header of CUB brings hundreds that nothing reads."""

    def __init__(
        self, program: Program, memory: AddressSpace, device: int, managed: Callable[[str, int], Allocation]
    ) -> None:
        self.program, self.memory, self.device, self.heap = program, memory, device, heap_of(memory, device)
        self._managed = managed
        self._allocations: dict[Variable, Allocation] = {}

    def variable(self, name: str) -> Allocation | None:
        found = self.program.variable_called(name)
        return self.allocation(found) if found and found.space in ("global", "const") and not found.is_extern else None

    def is_managed(self, name: str) -> bool:
        return name in self.program.variables and self.program.variables[name].is_managed

    def allocation(self, variable: Variable) -> Allocation:
        if variable not in self._allocations:
            self._allocate(variable)
            fresh = [variable]
            for each in fresh:  # it grows, as a chain of pointers may be too long for recursion
                for position, size, first, symbol, offset in each.references:
                    target = self.program.variables.get(symbol)
                    if target and target not in self._allocations:
                        self._allocate(target)
                        fresh.append(target)
                    address = (self._allocations[target].base if target else self.program.address_of(symbol)) + offset
                    part = (address % 2**64).to_bytes(8, "little")[first : first + size]
                    self._allocations[each].data[position : position + size] = list(part)
        return self._allocations[variable]

    def _allocate(self, variable: Variable) -> None:
        if variable.is_managed:
            allocation = self._managed(variable.name, variable.size)
        else:
            label = f"the variable {readable(variable.name)}"
            allocation = self.memory.allocate(variable.size, label, (self.device,))
            allocation.data[:], allocation.is_written = 0, True
        self._allocations[variable] = allocation
        allocation.data[: len(variable.initial)] = np.frombuffer(variable.initial, np.uint8)

    def close(self) -> None:
        while self._allocations:
            variable, allocation = self._allocations.popitem()
            if not variable.is_managed:
                self.memory.free(allocation)

    def run(self, launch: Launch) -> None:
        self.program.load(launch.kernel)
        if not launch.cooperative:
            self._run(launch, self._blocks_in_a_batch(launch), 0)
            return
        if launch.blocks * prod(launch.block) > LANE:
            raise NotSimulatedError(f"a simulated cooperative launch can have at most {LANE} threads")
        workspace = self.memory.allocate(WORKSPACE_BYTES, "the workspace of grid.sync()", None)
        workspace.data[:], workspace.is_written = 0, True
        try:
            self._run(launch, launch.blocks, workspace.base)  # every block must be resident
        finally:
            self.memory.free(workspace)

    def _blocks_in_a_batch(self, launch: Launch) -> int:
        kernel, threads = self.program.kernels[launch.kernel], prod(launch.block)
        size = kernel.shared_bytes + launch.shared_bytes + threads * kernel.local_bytes
        return max(1, min(BATCH_LANES // threads, BATCH_BYTES // max(size, 1)))

    def _run(self, launch: Launch, blocks: int, workspace: int) -> None:
        routine, threads = self.program.routine(launch.kernel), None
        with np.errstate(all="ignore"):
            for first in range(0, launch.blocks, blocks):
                count = min(blocks, launch.blocks - first)
                threads = threads if threads and threads.blocks == count else Threads(launch.block, count)
                machine = Machine(self, launch, threads, first, workspace)
                try:
                    machine.run(routine)
                finally:
                    machine.close()
