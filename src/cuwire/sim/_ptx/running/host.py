"""Runs one launch on the executor, and answers its questions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from cuwire.sim._errors import (
    Aborted,
    KernelError,
    NotSimulatedError,
    OutOfBoundsError,
    RaceError,
    UninitializedError,
    UseAfterFreeError,
)
from cuwire.sim._memory import Allocation, Bytes
from cuwire.sim._ptx.addresses import DYNAMIC_SHARED, MAX_VARIABLES_IN_CLUSTER, RESERVED_SHARED
from cuwire.sim._ptx.code import Routine
from cuwire.sim._ptx.instructions.control import undefined
from cuwire.sim._ptx.native.executor import Executor
from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running.builtins import BUILTINS, Thread, is_builtin
from cuwire.sim._ptx.running.findings import Findings, Place
from cuwire.sim._textures import Image, Texels, images

if TYPE_CHECKING:
    from cuwire.sim._ptx.instance import Instance, Launch

STOP, WIND_DOWN, WIND_DOWN_GRID = -1, 1, 2  # as in native/host.h


class Memory(NamedTuple):
    base: int
    size: int
    data: Bytes
    marks: Bytes | None
    is_read_only: bool


class Host:
    def __init__(self, instance: Instance, launch: Launch, workspace: int) -> None:
        self.instance, self.launch, self.program = instance, launch, instance.program
        self.kernel, self.workspace = self.program.kernels[launch.kernel], workspace
        self.cluster = x, y, z = launch.cluster or (1, 1, 1)
        self.clusters = launch.grid[0] // x, launch.grid[1] // y, launch.grid[2] // z
        if launch.cluster and len(self.kernel.shared_layout.addresses) > MAX_VARIABLES_IN_CLUSTER:
            raise NotSimulatedError(
                f"a kernel with clusters can have {MAX_VARIABLES_IN_CLUSTER} shared variables at most"
            )
        self.shared_bytes = self.kernel.shared_layout.static_bytes + launch.shared_bytes
        self.allocations: dict[int, Allocation] = {}  # those that the kernel has used, by address
        self.failure: BaseException | None = None
        self.asserts_shown = 0
        self.findings, self.executor = Findings(self), Executor(self)

    def run(self) -> None:
        try:
            self.executor.run(self.program.routine(self.launch.kernel).code)
            for allocation in self.allocations.values():
                allocation.notice_if_written()
            if self.failure is not None:
                raise self.failure
        finally:
            vars(self).clear()  # which frees the allocations now, without waiting for the collector of cycles

    def stop(self, error: BaseException) -> int:
        """Says how the kernel is to end.

        Every thread that fails an assert says so, as on a GPU. And a warp may have read unwritten memory only because
        it ran before the one that writes it, so the rest of its block gets the chance to show that race.
        """
        is_cause = isinstance(self.failure, UninitializedError) and isinstance(error, RaceError)
        if self.failure is None or is_cause or not isinstance(error, Exception):
            self.failure = error
        if isinstance(self.failure, UninitializedError) and "races" in self.launch.checks:
            return WIND_DOWN
        return WIND_DOWN_GRID if isinstance(self.failure, Aborted) and self.asserts_shown else STOP

    def poll(self) -> None:
        """Python code must run for an exception that another thread has set for this one to be raised."""

    def shared_variables(self) -> list[tuple[int, int, bool]]:
        return [
            (
                address,
                self.launch.shared_bytes if variable is DYNAMIC_SHARED else variable.size,
                variable is RESERVED_SHARED,
            )
            for variable, address in self.kernel.shared_layout.addresses.items()
        ]

    def allocation_at(self, address: int) -> Allocation | None:
        allocation = self.instance.memory.find(address)
        if allocation is None or not allocation.is_reachable_from(self.instance.device):
            return None
        self.allocations[allocation.base] = allocation
        return allocation

    def _memory(self, allocation: Allocation) -> Memory:
        marks = None if allocation.is_written else allocation.written
        is_read_only = self.instance.device in allocation.read_only
        return Memory(allocation.base, allocation.size, allocation.data, marks, is_read_only)

    def memory_at(self, address: int) -> Memory | None:
        allocation = self.allocation_at(address)
        return None if allocation is None else self._memory(allocation)

    def symbol(self, number: int) -> int:
        symbol, launch, shared = self.program.symbols[number], self.launch, self.kernel.shared_layout
        if isinstance(symbol, Variable):
            return shared.address_of(symbol) if symbol.space == "shared" else self.instance.allocation(symbol).base
        name, _, axis = symbol.partition(".")
        if axis:
            shapes = {"%ntid": launch.block, "%nclusterid": self.clusters, "%cluster_nctaid": self.cluster}
            return shapes.get(name, launch.grid)["xyz".index(axis)]
        # Cooperative groups keep the state of grid.sync() at an address, and that of tiles of several warps at another.
        return {
            "%envreg1": self.workspace >> 32,
            "%envreg2": self.workspace % (1 << 32),
            "%reserved_smem_offset_1": shared.addresses.get(RESERVED_SHARED, 0),
            "%cluster_nctarank": math.prod(self.cluster),
            "%is_explicit_cluster": launch.cluster is not None,
            "%nwarpid": 64,
            "%nsmid": launch.multiprocessors,
            "%dynamic_smem_size": launch.shared_bytes,
            "%total_smem_size": launch.shared_bytes + self.kernel.shared_bytes,
        }[name]

    def routine_at(self, address: int) -> Routine | None:
        function = self.program.function_at(address)
        if function is None or function.is_kernel:
            return None
        if not all(isinstance(each, Variable) for each in (*function.results, *function.params)):
            return None
        if function.body is None and not is_builtin(function):
            raise self.findings.error(KernelError, self.executor.place(-1), str(undefined(function)))
        return self.program.routine(function.name)

    def call(self, routine: Routine, lanes: list[int], columns: list[list[int]]) -> list[int]:
        return BUILTINS[routine.function.name].run([Thread(self, lane) for lane in lanes], *columns)

    def is_cubs(self, site: int) -> bool:
        return any("/cub/" in file for file, _ in self.findings.site(site).lines())

    def lies_beyond(self, previous: int, barrier: int, work: int) -> bool:
        """Whether threads that did the work since the previous barrier must have skipped this one.

        It is judged in the innermost call that the barrier and the work are both in.
        """
        before, waiting, working = (self.executor.steps_at(site)[::-1] for site in (previous, barrier, work))
        for depth, ((routine, start), (other, end)) in enumerate(zip(waiting, working, strict=False)):
            if routine is not other:
                return False
            if start != end:
                # In a loop with barriers, the work may be the rest of the lap before.
                is_in_call = before[:depth] == waiting[:depth] and len(before) > depth and before[depth][0] is routine
                is_last_lap = (
                    is_in_call and routine.can_reach(start, before[depth][1]) and routine.can_reach(end, start)
                )
                return not is_last_lap and routine.must_reach(start, end)
        return False

    def image(self, handle: int, is_surface: bool, place: Place) -> tuple[Image, list[tuple[Memory, int]]]:
        """With each level's memory, and the offset of its first texel."""
        image, kind = images.get(handle), "surface" if is_surface else "texture"
        if image is None:
            problem = f"{handle} is no {kind} object, or one that has been destroyed"
            raise self.findings.error(UseAfterFreeError, place, problem)
        if (image.sampling is None) != is_surface or image.device != self.instance.device:
            problem = f"{handle} is not a {kind} object of device {self.instance.device}"
            raise self.findings.error(KernelError, place, problem)
        return image, [self._level(texels, place) for texels in image.levels]

    def _level(self, texels: Texels, place: Place) -> tuple[Memory, int]:
        if texels.memory is not None:
            if texels.memory.is_destroyed:
                raise self.findings.error(UseAfterFreeError, place, "the array has been destroyed")
            self.allocations[texels.memory.base] = texels.memory
            return self._memory(texels.memory), 0
        (width, height, _), allocation = texels.extent, self.allocation_at(texels.address)
        size = (height - 1) * texels.pitch + width * texels.size
        if allocation is None:
            raise self.findings.stray(place, f"a texture's {size} bytes are", texels.address, size)
        if texels.address + size > allocation.base + allocation.size:
            raise self.findings.error(OutOfBoundsError, place, f"a texture's {size} bytes overrun their memory")
        return self._memory(allocation), texels.address - allocation.base
