"""Arrays in ordinary host memory that one launch uses in place.

Each gets a device address of its own for that launch, so that overrunning one never lands in its neighbour.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cuwire.bindings._symbols import HostArray
from cuwire.sim._driver import blocks
from cuwire.sim._memory import Allocation, host_bytes

KEPT_ALIGNMENT = 4096


def _overlapping(arrays: Sequence[HostArray]) -> Iterator[list[HostArray]]:
    """Views of the same bytes must stay so, for the race check and for a kernel that compares its pointers."""
    group: list[HostArray] = []
    for array in sorted(arrays, key=lambda each: each.span.start):
        if group and array.span.start >= max(max(each.span.stop, each.pointer + 1) for each in group):
            yield group
            group = []
        group.append(array)
    yield group


@contextmanager
def mapped(arrays: Sequence[HostArray], arguments: ctypes.Array[ctypes.c_char], device: int) -> Iterator[None]:
    """Also puts the new addresses in the arguments."""
    allocations = []
    try:
        for group in _overlapping(arrays):
            start, stop = group[0].span.start, max(each.span.stop for each in group)
            base = blocks.space.reserve(stop - start + KEPT_ALIGNMENT) + start % KEPT_ALIGNMENT
            allocation = Allocation(base, stop - start, "host array", None, on_host=True)
            allocation.data = host_bytes(start, stop - start)
            allocation.read_only = (device,) if all(each.is_read_only for each in group) else ()
            allocations.append(blocks.space.add(allocation))
            for pointer in {each.pointer for each in group}:
                old, new = (address.to_bytes(8, "little") for address in (pointer, pointer - start + base))
                arguments.raw = arguments.raw.replace(old, new)
        yield
    finally:
        for allocation in allocations:
            blocks.space.free(allocation)
