"""What can be put on a stream, or be a node of a graph. Each turns into work every time that it is scheduled."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cuwire.bindings import driver
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.graph_memory import usage
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import STATUSES, Handled
from cuwire.sim._driver.transfers import Copy, Fill
from cuwire.sim._driver.work import Kind, Work

if TYPE_CHECKING:
    from cuwire.sim._driver.graph import Node
    from cuwire.sim._driver.queues import Capture

After = Sequence[Work | None]
HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_uint64)
STREAM_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)


class Operation:
    """By itself, it does nothing."""

    node_type: ClassVar[str] = "EMPTY"

    def schedule(self, context: Context, after: After) -> Work:
        return Work(context, after, Kind.MARKER)


@dataclass
class Copying(Operation):
    node_type = "MEMCPY"
    copy: Copy
    params: driver.CUDA_MEMCPY3D | None = None  # the struct that described it, if one did

    def schedule(self, context: Context, after: After) -> Work:
        return Work(context, after, Kind.MEMORY, self.copy.run)


@dataclass
class Filling(Operation):
    node_type = "MEMSET"
    fill: Fill

    def schedule(self, context: Context, after: After) -> Work:
        return Work(context, after, Kind.MEMORY, self.fill.run)


@dataclass
class HostFunction(Operation):
    node_type = "HOST"
    function: int
    data: int

    def schedule(self, context: Context, after: After) -> Work:
        def call() -> None:
            if not context.failure:
                HOST_FUNCTION(self.function)(self.data)

        return Work(context, after, Kind.CALLBACK, call)


@dataclass
class StreamCallback(Operation):
    """Unlike a host function, it is told of a failure."""

    function: int
    stream: int
    data: int

    def schedule(self, context: Context, after: After) -> Work:
        def call() -> None:
            STREAM_CALLBACK(self.function)(self.stream, STATUSES[context.failure or "CUDA_SUCCESS"], self.data)

        return Work(context, after, Kind.CALLBACK, call)


class Event(Handled):
    def __init__(self, context: Context, flags: int) -> None:
        super().__init__()
        self.context, self.flags = context, flags
        self.work: Work | None = None  # the last record
        self.captured: tuple[Capture, list[Node]] | None = None  # or, if that was in a capture, where


@dataclass
class Recording(Operation):
    node_type = "EVENT_RECORD"
    event: Event

    def schedule(self, context: Context, after: After) -> Work:
        self.event.work, self.event.captured = Work(context, after, Kind.MARKER), None
        return self.event.work


@dataclass
class Waiting(Operation):
    node_type = "WAIT_EVENT"
    event: Event

    def schedule(self, context: Context, after: After) -> Work:
        return Work(context, [*after, self.event.work], Kind.MARKER)


@dataclass
class Allocating(Operation):
    node_type = "MEM_ALLOC"
    block: Block
    allocation_type: int = 1  # these two are for a graph's node to show
    peers: Sequence[int] = ()

    def schedule(self, context: Context, after: After) -> Work:
        self.block.claim()
        if self.block.use is Use.GRAPH:
            usage[self.block.device].add(self.block)
        return Work(context, after, Kind.MARKER, self.block.map)


@dataclass
class Freeing(Operation):
    node_type = "MEM_FREE"
    block: Block

    def schedule(self, context: Context, after: After) -> Work:
        if self.block.is_claimed:
            self.block.release()
        return Work(context, after, Kind.MARKER, self.block.unmap)
