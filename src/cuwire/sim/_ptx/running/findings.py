"""Puts a finding into words: the kernel, the thread, the source line and the memory."""

from __future__ import annotations

import linecache
import math
import sys
from typing import TYPE_CHECKING

from cuwire.sim import _errors
from cuwire.sim._errors import (
    Aborted,
    KernelError,
    NotSimulatedError,
    OutOfBoundsError,
    Triple,
    UninitializedError,
    UseAfterFreeError,
)
from cuwire.sim._memory import Allocation
from cuwire.sim._ptx.addresses import DYNAMIC_SHARED, LOCAL, PARAMETERS, SHARED, SLOT, WINDOW_SIZE
from cuwire.sim._ptx.source import Site, readable

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.host import Host

Place = tuple[int, int, int]  # the numbers of a block, a thread and a site
UNWRITTEN = 0  # the other causes of an undefined value follow, as in native/host.h
ABSENCES = {1: "has exited", 2: "doesn't exist, as its warp is not full", 3: "is not in the mask"}
NO_LINE = (
    "For the line of the source, compile it while simulating, or load PTX that was built with line information "
    "(nvcc -ptx -lineinfo; in Numba, lineinfo=True)."
)


def unravel(number: int, shape: Triple) -> Triple:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


class Findings:
    def __init__(self, host: Host) -> None:
        self._host, self._launch, self._memory = host, host.launch, host.instance.memory

    def site(self, number: int) -> Site:
        steps = self._host.executor.steps_at(number)
        return Site(self._host.program, tuple(routine.steps[index].instruction for routine, index in steps))

    def indexes(self, place: Place) -> tuple[Triple, Triple]:
        """The block's and the thread's."""
        shape = self._host.cluster
        cluster, rank = divmod(place[0], math.prod(shape))
        axes = zip(unravel(cluster, self._host.clusters), shape, unravel(rank, shape), strict=True)
        x, y, z = (index * length + within for index, length, within in axes)
        return (x, y, z), unravel(place[1], self._launch.block)

    def error(self, kind: type[KernelError], place: Place, problem: str) -> KernelError:
        site, kernel, (block, thread) = self.site(place[2]), readable(self._launch.kernel), self.indexes(place)
        file, line = next(iter(site.users_lines()), (None, None))
        message = f"{kernel}(), block {block}, thread {thread}, at {site}: {problem}."
        if not line:
            message += f" {NO_LINE}"
        if file and line:
            linecache.checkcache(file)
            if text := linecache.getline(file, line).strip():
                message += f"\n    {text}"
        return kind(message, kernel=kernel, block=block, thread=thread, file=file, line=line)

    def of_executor(
        self,
        kind: str | None,
        problem: str,
        place: Place,
        other: Place,
        address: int,
        size: int,
        origin: int,
        operand: int,
    ) -> Exception:
        """The arguments are the fields of native/host.h's Finding."""
        if kind is None:
            return self.stray(place, problem, address, size)
        if kind == "Aborted":
            return self._trap(place, problem)
        if kind == "NotSimulatedError":
            return NotSimulatedError(problem)
        if origin:
            routine, index = self._host.executor.steps_at(place[2])[0]
            step = routine.steps[index]
            use = problem or [*step.results, *step.sources][operand].decides
            return self.undefined(place, self._host.executor.origin(origin), str(use))
        block, thread = self.indexes(other)
        memory = self.describe(address) if "{memory}" in problem else ""
        problem = problem.format(memory=memory, block=block, thread=thread, site=self.site(other[2]))
        return self.error(getattr(_errors, kind), place, problem)

    def _trap(self, place: Place, problem: str) -> Aborted:
        """A GPU gives only the status, so the place goes to standard error, as an assertion's does."""
        if not self._launch.cooperative and any(
            "cooperative_groups" in file for file, _ in self.site(place[2]).lines()
        ):
            problem += ". If this is grid.sync(), launch it with LaunchConfig(is_cooperative=True)"
        if self._host.failure is None:
            print(f"cuwire: {self.error(KernelError, place, problem)}", file=sys.stderr)
        return Aborted("CUDA_ERROR_LAUNCH_FAILED")

    def undefined(self, place: Place, origin: tuple[int, int, int], use: str) -> KernelError:
        """It is reported where the value came from."""
        site, cause, base = origin
        if cause == UNWRITTEN:
            source = f"read of uninitialized memory: nothing wrote that part of {self.describe(base)}"
        else:
            source = f"shuffle from a lane that {ABSENCES[cause]}, which gives an undefined value"
        problem = f"{source}. The value {use}, at {self.site(place[2])}"
        return self.error(UninitializedError, (place[0], place[1], site), problem)

    def describe(self, base: int) -> str:
        if 0 <= base - SHARED < WINDOW_SIZE:
            variable = self._host.kernel.shared_layout.variable_at(base)
            is_dynamic = variable is DYNAMIC_SHARED
            return "dynamic shared memory" if is_dynamic else f"the shared variable {readable(variable.name)}"
        if 0 <= base - LOCAL < WINDOW_SIZE:
            return "the local variables"
        return "the kernel's parameters" if base == PARAMETERS else self._name(self._host.allocations[base])

    def _name(self, allocation: Allocation) -> str:
        """With the first of the kernel's arguments that points into it."""
        for position, (offset, size) in enumerate(self._host.kernel.params, 1):
            pointer = int.from_bytes(self._launch.params[offset : offset + 8], "little")
            if size == 8 and allocation.base and 0 <= pointer - allocation.base < allocation.size:
                return f"argument {position}'s {allocation.label}"
        return allocation.label

    def stray(self, place: Place, what: str, address: int, size: int) -> KernelError:
        kind, why = self._explain(address, size)
        return self.error(kind, place, f"{what} {why}")

    def _explain(self, address: int, size: int) -> tuple[type[KernelError], str]:
        """Why an access is not allowed, as the end of a sentence."""
        if 0 <= address - SHARED < WINDOW_SIZE:
            return OutOfBoundsError, "in shared memory, outside every variable"
        if 0 <= address - LOCAL < WINDOW_SIZE:
            return OutOfBoundsError, "in local memory, outside the variables of every call that is still open"
        live = self._memory.find(address)
        if live is not None and address + size <= live.base + live.size:
            return OutOfBoundsError, f"in {self._name(live)}, which device {self._host.instance.device} can't reach"
        if live is None and (freed := self._memory.find_freed(address)):
            return UseAfterFreeError, f"at offset {address - freed.base} of {self._name(freed)}, which has been freed"
        if near := live or self._memory.nearest(address):
            where = f"at offset {address - near.base} of {self._name(near)}"
            return OutOfBoundsError, f"out of bounds, {where}, whose size is {near.size} bytes"
        if address < SLOT:
            return OutOfBoundsError, f"at {address:#x}, through a null pointer"
        if self._memory.was_given_out(address):
            causes = (
                "it is far out of bounds, was freed long ago, or is allocated on a stream that this one didn't wait for"
            )
            return OutOfBoundsError, f"at {address:#x}, where there is no allocation: {causes}"
        return OutOfBoundsError, f"at {address:#x}, which is neither device memory nor pinned or managed host memory"
