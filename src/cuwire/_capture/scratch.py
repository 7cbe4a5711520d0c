"""The arrays that are made in a block of cuwire.capture().

They get ordinary memory, which the graph keeps. As a block's work runs in order, an array may have the memory of one
that has been dropped.
"""

from __future__ import annotations

import math
from typing import Any
from weakref import ref

import numpy as np

from cuwire._array import DeviceArray
from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.streams import Queue
from cuwire.core import Buffer


class Scratch:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.users: dict[DeviceArray, ref[Buffer]] = {}  # each piece of memory, and the last to be given it

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        size = math.prod(shape) * dtype.itemsize
        unused = (memory for memory, user in self.users.items() if memory._shape[0] == size and user() is None)
        with relaxed_capture_mode():
            if (memory := next(unused, None)) is None:
                memory = DeviceArray._allocate((size,), np.dtype(np.uint8), self.queue)
            buffer = memory._buffer._slice(Buffer, 0, size)
            array = DeviceArray._over(buffer, shape, dtype, self.queue)
        buffer._last_use.is_graph_memory = True  # or the graph would hold it, and it could never be dropped
        self.users[memory] = ref(buffer)
        return array

    def finish(self) -> list[object]:
        """Makes ordinary arrays of those that outlive the block. Returns what the graph must keep."""
        alive = [buffer for user in self.users.values() if (buffer := user()) is not None]
        for buffer in alive:
            buffer._last_use.is_graph_memory = False
        users, self.users = self.users, {}
        return [*users, *alive]
