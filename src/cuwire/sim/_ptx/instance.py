"""A program's variables on one device, and running its kernels there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cuwire.sim._errors import Triple
from cuwire.sim._memory import AddressSpace, Allocation
from cuwire.sim._ptx.heap import heap_of
from cuwire.sim._ptx.program import Program
from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running.host import Host
from cuwire.sim._ptx.source import readable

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
    cluster: Triple | None = None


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
            Host(self, launch, 0).run()
            return
        workspace = self.memory.allocate(WORKSPACE_BYTES, "the workspace of grid.sync()", None)
        workspace.data[:], workspace.is_written = 0, True
        try:
            Host(self, launch, workspace.base).run()
        finally:
            self.memory.free(workspace)
