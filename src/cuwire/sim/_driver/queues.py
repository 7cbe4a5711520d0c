"""Streams: the order of their work, the legacy stream's rules, and capture."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import NoReturn, SupportsInt

from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.sim._driver import work
from cuwire.sim._driver.graph import Graph, Node
from cuwire.sim._driver.operations import Event, Operation, Recording, Waiting
from cuwire.sim._driver.places import Context, current
from cuwire.sim._driver.state import Failure, Handled, need, thread
from cuwire.sim._driver.work import Work

GLOBAL, THREAD_LOCAL, RELAXED = range(3)
NON_BLOCKING = 1

captures: list[Capture] = []  # those in progress


class Capture:
    _ids = itertools.count(1)

    def __init__(self, origin: Stream, graph: Graph, mode: int) -> None:
        self.origin, self.graph, self.mode, self.id = origin, graph, mode, next(self._ids)
        self.thread, self.is_valid = threading.get_ident(), True
        self.streams: list[Stream] = []
        graph.is_being_captured = True
        captures.append(self)

    def join(self, stream: Stream, nodes: Sequence[Node]) -> None:
        """Puts the stream's next node after these too."""
        if stream.capture is None:
            stream.capture, stream.frontier = self, []
            self.streams.append(stream)
        stream.frontier = list(dict.fromkeys([*stream.frontier, *nodes]))

    def check(self) -> None:
        need(self.is_valid, "STREAM_CAPTURE_INVALIDATED")

    def fail(self, status: str) -> NoReturn:
        self.is_valid = False
        raise Failure(status)

    def is_joined(self) -> bool:
        """Whether the origin comes after the work of every other stream."""
        reached, stack = set(), list(self.origin.frontier)
        while stack:
            if (node := stack.pop()) not in reached:
                reached.add(node)
                stack += node.after
        return all(reached.issuperset(stream.frontier) for stream in self.streams)

    def end(self) -> None:
        captures.remove(self)
        self.graph.is_being_captured = False
        for stream in self.streams:
            stream.capture, stream.frontier = None, []


def _fail_all(spoiled: list[Capture], status: str) -> None:
    for capture in spoiled:
        capture.is_valid = False
    need(not spoiled, status)


def check_safe() -> None:
    """For a call that a graph could not repeat. The modes of the thread and of the captures say if it is allowed."""
    if captures and thread.capture_mode != RELAXED:
        own = [each for each in captures if each.thread == threading.get_ident() and each.mode != RELAXED]
        others = [each for each in captures if each.mode == thread.capture_mode == GLOBAL]
        _fail_all(own + others, "STREAM_CAPTURE_UNSUPPORTED")


def check_not_capturing(context: Context) -> None:
    """For a call that involves all of a context's streams."""
    spoiled = [each for each in captures if any(stream.context is context for stream in each.streams)]
    _fail_all(spoiled, "STREAM_CAPTURE_UNSUPPORTED")


class Stream(Handled):
    _ids = itertools.count(1)

    def __init__(self, context: Context, flags: int = 0, priority: int = 0) -> None:
        super().__init__()
        self.context, self.flags, self.priority, self.id = context, flags, priority, next(self._ids)
        self.last: Work | None = None
        self.capture: Capture | None = None
        self.frontier: list[Node] = []  # what its next captured node will come after
        self.lent: object = None  # what cuStreamGetCaptureInfo last pointed to

    @property
    def is_legacy(self) -> bool:
        return self is self.context.legacy_stream

    @property
    def is_blocking(self) -> bool:
        return not self.flags & NON_BLOCKING

    def captures_in_the_way(self) -> list[Capture]:
        """The legacy stream would have to wait for a blocking stream, and can't while that is being captured."""
        return [
            capture
            for capture in captures
            if self.is_legacy and any(each.is_blocking and each.context is self.context for each in capture.streams)
        ]

    def check_usable(self) -> None:
        _fail_all(self.captures_in_the_way(), "STREAM_CAPTURE_IMPLICIT")
        if self.capture is not None:
            self.capture.check()

    def outstanding(self) -> list[Work | None]:
        """What a wait for the stream waits for."""
        return self.predecessors() if self.is_legacy else [self.last]

    def predecessors(self) -> list[Work | None]:
        """What the stream's next work comes after."""
        context = self.context
        if self.is_legacy:
            return [self.last, *(stream.last for stream in context.blocking_streams)]
        return [self.last, context.legacy_stream.last if self.is_blocking and context.legacy_stream else None]

    def submit(self, operation: Operation) -> Work | None:
        """Queues the operation or, during a capture, adds it to the graph."""
        self.check_usable()
        if self.capture is not None:
            self.frontier = [self.capture.graph.add(operation, self.frontier)]
            return None
        work.make_room()
        self.last = operation.schedule(self.context, self.predecessors())
        if self.is_legacy:
            self.context.blocking_streams.clear()
        elif self.is_blocking:
            self.context.blocking_streams.add(self)
        return self.last

    def follow(self, others: list[Stream]) -> None:
        """Puts the stream's next work after that of other streams, none of which is being captured."""
        for other in others:
            point = Event(other.context, 0)
            point.forget()
            other.submit(Recording(point))
            self.submit(Waiting(point))

    def check_not_captured(self) -> None:
        if self.capture is not None:
            self.capture.fail("STREAM_CAPTURE_UNSUPPORTED")
        self.check_usable()


def stream_at(handle: SupportsInt) -> Stream:
    """The default streams are those of the current context."""
    number = int(handle) or thread.null_stream
    if number == LEGACY_STREAM:
        return legacy_stream(current())
    if number == PER_THREAD_STREAM:
        context = current()
        return thread.streams.get(context) or thread.streams.setdefault(context, _default_stream(context))
    stream = Stream.find(number)
    stream.context.check()
    return stream


def legacy_stream(context: Context) -> Stream:
    context.legacy_stream = context.legacy_stream or _default_stream(context)
    return context.legacy_stream


def _default_stream(context: Context) -> Stream:
    stream = Stream(context)
    stream.forget()  # it has no handle of its own
    return stream
