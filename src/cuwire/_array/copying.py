"""Copies between a device and host arrays of any layout, over the native pipeline."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cuwire._array import cores, pipeline
from cuwire._array.host import plain_blocks
from cuwire._ownership.streams import Queue

if TYPE_CHECKING:
    from numpy.typing import NDArray

if (_quota := cores.quota()) is not None:
    pipeline.limit_cores(_quota)


def with_array(
    queue: Queue, pointer: int, array: NDArray[Any], upward: bool, report: Callable[[int], object] | None = None
) -> None:
    """Copies the array to the device's `pointer` if `upward`, or else from there. `report` is told the bytes so far."""
    done = 0
    for block in plain_blocks(array, upward):
        pipeline.copy_with_memory(queue, pointer + done, block, upward)
        done += block.nbytes
        if report is not None:
            report(done)
