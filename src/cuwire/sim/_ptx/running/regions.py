"""What lies at each address, for one batch.

Shared and local variables are each alone in a slot of addresses, so that overrunning one never lands in the next.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cuwire.sim._errors import KernelError, OutOfBoundsError, UseAfterFreeError
from cuwire.sim._memory import WORD, Allocation
from cuwire.sim._ptx.reading.syntax import Variable
from cuwire.sim._ptx.running import findings
from cuwire.sim._ptx.running.cohort import Frame
from cuwire.sim._ptx.running.races import Races
from cuwire.sim._ptx.source import readable
from cuwire.sim._ptx.values import RAW, Array

if TYPE_CHECKING:
    from cuwire.sim._ptx.running.machine import Machine

# Where the other spaces lie among generic addresses. A process has nothing here.
SHARED, LOCAL, PARAMETERS, FUNCTIONS = (0xB0 + index << 40 for index in range(4))
WINDOWS = {"shared": SHARED, "local": LOCAL}
WINDOW_SIZE, SLOT = 1 << 32, 1 << 20
SLOTS = WINDOW_SIZE // SLOT // 2  # so that an address is positive as an int
RESERVED_SHARED = Variable("reserved", "shared", 1024, 16)
DYNAMIC_SHARED = Variable("dynamic", "shared", 0, 16)


class Region:
    """Addresses from `base`. With an `owner`, each block or thread has its own copy, `stride` bytes after the last."""

    def __init__(self, memory: Allocation, owner: str | None = None, size: int = 0, stride: int = 0) -> None:
        self.memory, self.owner, self.stride = memory, owner, stride
        self.base, self.size = memory.base, size if owner else memory.size
        self.races: Races | None = None
        self.has_new_marks = self.is_read_only = False
        self._elements: dict[int, Array] = {}

    def _as_elements(self, data: Array, size: int) -> Array:
        skip = -self.base % size  # registered host memory may start anywhere
        if size == WORD and (spare := (skip - len(data)) % WORD):  # the last word may be partly ours
            data = as_strided(data, (len(data) + spare,))
        return data[skip : skip + (len(data) - skip) // size * size].view(RAW[size])

    def elements(self, size: int) -> Array:
        if size not in self._elements:
            self._elements[size] = self._as_elements(self.memory.data, size)
        return self._elements[size]

    def marks(self, size: int) -> Array:
        """For each element, 0 if none of its bytes was written."""
        return self._as_elements(self.memory.written, size)

    def notice_if_written(self) -> None:
        self.has_new_marks, memory = False, self.memory
        if not memory.is_written and memory.written.view(np.bool_).reshape(-1, self.stride or 1)[:, : self.size].all():
            memory.mark_written(0, memory.size)


class Regions:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.memory = machine, machine.instance.memory
        self._global: dict[Allocation, Region] = {}
        self._shared: dict[Variable, Region] = {}
        self._slots: dict[int, Region] = {}  # by generic address // SLOT
        self._last_local = 0
        params = Allocation(PARAMETERS, len(machine.launch.params), "the kernel's parameters", None, on_host=False)
        params.data, params.is_written = np.frombuffer(machine.launch.params, np.uint8).copy(), True
        self._slots[PARAMETERS // SLOT] = Region(params)

    def close(self) -> None:
        """Frees the records of races and, after a grid's last batch, the marks of allocations that it completed."""
        machine = self.machine
        for region in self._shared.values():
            region.races = None
        if machine.first_block + machine.threads.blocks == machine.launch.blocks:
            for region in self._global.values():
                if region.has_new_marks:
                    region.notice_if_written()

    def _make(self, name: str, size: int, owner: str) -> Region:
        threads, stride = self.machine.threads, size + -size % 16 or 16
        memory = Allocation(0, stride * (threads.blocks if owner == "block" else threads.count), name, None, False)
        memory.is_written = "uninitialized" not in self.machine.launch.checks
        return Region(memory, owner, size, stride)

    def local(self, frame: Frame, variable: Variable) -> Region:
        region = frame.arguments.get(variable) or frame.regions.get(variable)
        if region is None:
            region = frame.regions[variable] = self._make(variable.name, variable.size, "thread")
        return region

    def release(self, frame: Frame) -> None:
        for region in frame.regions.values():
            self._slots.pop(region.base // SLOT, None)

    def _give_local_slot(self, region: Region) -> None:
        for _ in range(SLOTS):  # in turn, so that a pointer into a finished call stays invalid for long
            self._last_local = self._last_local % (SLOTS - 1) + 1
            region.base = LOCAL + self._last_local * SLOT
            if self._slots.setdefault(region.base // SLOT, region) is region:
                return
        raise findings.error(self.machine, KernelError, 0, f"more than {SLOTS} calls with local variables are open")

    def _shared_region(self, variable: Variable) -> Region:
        variable = DYNAMIC_SHARED if variable.is_extern else variable
        if variable not in self._shared:
            size = self.machine.launch.shared_bytes if variable is DYNAMIC_SHARED else variable.size
            region = self._shared[variable] = self._make(variable.name, size, "block")
            region.base = SHARED + len(self._shared) * SLOT
            self._slots[region.base // SLOT] = region
            if variable is RESERVED_SHARED:
                region.memory.data[:], region.memory.is_written = 0, True
            elif self.machine.clock is not None:
                region.races = Races(self.machine, region)
        return self._shared[variable]

    def reserved_shared(self) -> int:
        return self._shared_region(RESERVED_SHARED).base - SHARED

    def address_of(self, frame: Frame, variable: Variable) -> int:
        """In the variable's own space. A function's parameter counts as local."""
        if variable.space == "kernel":
            return PARAMETERS + variable.offset
        if variable.space == "shared":
            return self._shared_region(variable).base - SHARED
        if variable.space in ("global", "const"):
            return self.machine.instance.allocation(variable).base
        region = self.local(frame, variable)
        if not region.base:
            self._give_local_slot(region)
        return region.base - LOCAL

    def find(self, address: int) -> Region | None:
        """The region that has this generic address, or in whose slot it is."""
        if region := self._slots.get(address // SLOT):
            return region
        allocation = self.memory.find(address)
        if allocation is None or not allocation.is_reachable_from(self.machine.instance.device):
            return None
        if allocation not in self._global:
            self._global[allocation] = Region(allocation)
            self._global[allocation].is_read_only = self.machine.instance.device in allocation.read_only
        return self._global[allocation]

    def describe(self, region: Region) -> str:
        if region.owner == "block":
            name = region.memory.label
            return "dynamic shared memory" if name == DYNAMIC_SHARED.name else f"the shared variable {readable(name)}"
        return "the local variables" if region.owner else self._name(region.memory)

    def _name(self, allocation: Allocation) -> str:
        """With the first of the kernel's arguments that points into it."""
        given = self.machine.launch.params
        for position, (offset, size) in enumerate(self.machine.kernel.params, 1):
            if (
                size == 8
                and 0 <= int.from_bytes(given[offset : offset + 8], "little") - allocation.base < allocation.size
            ):
                return f"argument {position}'s {allocation.label}"
        return allocation.label

    def explain(self, address: int, size: int) -> tuple[type[KernelError], str]:
        """Why an access is not allowed, as the end of a sentence."""
        region = self._slots.get(address // SLOT) or self._slots.get(address // SLOT + 1)
        if region is not None:
            return OutOfBoundsError, _beyond(address - region.base, region.size, self.describe(region))
        if 0 <= address - SHARED < WINDOW_SIZE:
            return OutOfBoundsError, "in shared memory, far outside every variable"
        if 0 <= address - LOCAL < WINDOW_SIZE:
            return OutOfBoundsError, "in local memory, outside the variables of every call that is still open"
        live = self.memory.find(address)
        if live is not None and address + size <= live.base + live.size:
            return OutOfBoundsError, f"in {self._name(live)}, which device {self.machine.instance.device} can't reach"
        if live is None and (freed := self.memory.find_freed(address)):
            return UseAfterFreeError, f"at offset {address - freed.base} of {self._name(freed)}, which has been freed"
        if near := live or self.memory.nearest(address):
            return OutOfBoundsError, _beyond(address - near.base, near.size, self._name(near))
        if address < SLOT:
            return OutOfBoundsError, f"at {address:#x}, through a null pointer"
        if self.memory.was_given_out(address):
            causes = (
                "it is far out of bounds, was freed long ago, or is allocated on a stream that this one didn't wait for"
            )
            return OutOfBoundsError, f"at {address:#x}, where there is no allocation: {causes}"
        return OutOfBoundsError, f"at {address:#x}, which is neither device memory nor pinned or managed host memory"


def _beyond(offset: int, size: int, label: str) -> str:
    return f"out of bounds, at offset {offset} of {label}, whose size is {size} bytes"
