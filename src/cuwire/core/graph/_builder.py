from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

from cuwire._ownership.closing import ClosedAfterBlock, Hold
from cuwire._ownership.contexts import entered, lost_error
from cuwire._ownership.streams import StreamBase, as_queue, mark, wait
from cuwire.bindings.checked import driver as cu
from cuwire.core._launch.host_functions import host_launch
from cuwire.core._stream import Stream
from cuwire.core.graph._capture import MODES, REPLACE, GraphCapture
from cuwire.core.graph._condition import GraphCondition
from cuwire.core.graph._definition import GraphDefinition
from cuwire.core.graph._executable import Graph
from cuwire.core.graph._options import GraphCompleteOptions, GraphDebugPrintOptions
from cuwire.core.typing import GraphConditionalType

BROKEN = (
    "the capture was invalidated by a call that a graph can't repeat, such as a synchronization, or by a launch that "
    "failed. Start again with a new GraphBuilder"
)


class GraphBuilder(ClosedAfterBlock, StreamBase):
    """Captures into a graph the work that it is given in place of a stream."""

    __slots__ = ("_capture", "_is_fork", "_stream")
    _capture: GraphCapture | None  # None once closed
    _stream: Stream | None
    _is_fork: bool
    _free_is_repeatable = True

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(
            "GraphBuilder objects cannot be instantiated directly: use create_graph_builder() of a Device or a Stream"
        )

    @classmethod
    def _wrap(cls, stream: Stream) -> GraphBuilder:
        return cls._make(stream, GraphCapture(stream._bound_queue()), is_fork=False)

    @classmethod
    def _make(cls, stream: Stream, capture: GraphCapture, is_fork: bool) -> GraphBuilder:
        self = cls.__new__(cls)
        self._queue, self._handle = stream._bound_queue(), stream._handle
        self._stream, self._capture, self._is_fork = stream, capture, is_fork
        return self

    def _open_capture(self) -> GraphCapture:
        with Hold(self):
            assert self._capture is not None
            if self._capture.queue.is_lost:
                raise lost_error("the GraphBuilder")
            return self._capture

    def _new_stream(self) -> Stream:
        return Stream._create(as_queue(self).context, None)

    def _building(self) -> GraphDefinition:
        definition = self._open_capture().definition
        if not self.is_building or definition is None:
            raise RuntimeError(
                "the GraphBuilder is not building: this goes between begin_building() and end_building()"
            )
        return definition

    def _finished_definition(self, name: str = "") -> GraphDefinition:
        """Raises ValueError if the builder is the argument `name`."""
        capture = self._open_capture()
        if capture.definition is not None and not capture.definition.is_valid:
            raise RuntimeError(BROKEN)
        if self._is_fork or capture.is_open or not capture.has_begun or capture.definition is None:
            problem = "has not finished building: call end_building() first"
            raise ValueError(f"{name} {problem}") if name else RuntimeError(f"the graph {problem}")
        return capture.definition

    def close(self) -> None:
        """Gives up a capture that is unfinished, which leaves its stream usable. Graphs made from it stay valid."""
        super().close()

    def _free(self) -> None:
        if self._capture is not None and not self._is_fork:
            self._capture.close()
        self._capture = self._stream = self._queue = None

    @property
    def stream(self) -> Stream:
        """The stream that is captured."""
        with Hold(self):
            assert self._stream is not None
            return self._stream

    def __cuda_stream__(self) -> tuple[int, int]:
        as_queue(self)
        return 0, self._give_out()

    @property
    def is_join_required(self) -> bool:
        """Whether split() made it."""
        return self._is_fork

    @property
    def is_building(self) -> bool:
        """Whether it is between begin_building() and end_building(). Raises if the capture has failed."""
        capture = self._open_capture()
        if capture.is_broken:
            raise RuntimeError(BROKEN)
        return capture.is_open

    @property
    def graph_definition(self) -> GraphDefinition:
        """The captured graph, to inspect or change node by node. A conditional node's body has one from the start."""
        capture = self._open_capture()
        if self._is_fork:
            raise RuntimeError("a fork has no graph_definition: ask the builder that was split")
        if capture.definition is not None and not capture.has_begun:
            return capture.definition
        return self._finished_definition()

    def begin_building(self, mode: str | None = "relaxed") -> GraphBuilder:
        """Begins the capture. In the modes "global" and "thread_local", calls that a graph can't repeat are errors."""
        capture = self._open_capture()
        if capture.has_begun:
            raise RuntimeError(
                "the GraphBuilder " + ("is already building" if capture.is_open else "can't build twice")
            )
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, got {mode!r}")
        capture.begin(mode)
        return self

    def end_building(self) -> GraphBuilder:
        """Ends the capture. Every fork must have been joined."""
        capture = self._open_capture()
        if self._is_fork:
            raise RuntimeError("a fork is ended by GraphBuilder.join(), not by end_building()")
        if not capture.is_open:
            self._finished_definition()  # which says so if a failed body has ended it
            raise RuntimeError("the GraphBuilder is not building")
        capture.end()
        return self

    def complete(self, options: GraphCompleteOptions | Mapping[str, Any] | None = None) -> Graph:
        """An executable of the finished graph."""
        return self._finished_definition().instantiate(options)

    def debug_dot_print(
        self, path: str | os.PathLike[str], options: GraphDebugPrintOptions | Mapping[str, Any] | None = None
    ) -> None:
        """Writes the finished graph to a file in Graphviz's DOT language."""
        self._finished_definition().debug_dot_print(path, options)

    def split(self, count: SupportsIndex) -> tuple[GraphBuilder, ...]:
        """This builder and `count` - 1 forks, whose work may run side by side until they are joined."""
        if operator.index(count) < 2:
            raise ValueError(f"a split is into at least 2 builders, got {count}")
        self._building()
        capture, point = self._open_capture(), mark(as_queue(self))
        forks = [self._make(self._new_stream(), capture, is_fork=True) for _ in range(operator.index(count) - 1)]
        for fork in forks:
            capture.needs.held.append(fork._queue)
            wait(as_queue(fork), point)
        return self, *forks

    @staticmethod
    def join(*graph_builders: GraphBuilder) -> GraphBuilder:
        """Returns one of the builders, whose later work comes after that of all, and closes the others.

        That is the one which is not a fork, or else the first.
        """
        if not all(isinstance(builder, GraphBuilder) for builder in graph_builders):
            raise TypeError("join() takes only GraphBuilders")
        builders = list(dict.fromkeys(graph_builders))
        if len(builders) < 2:
            raise ValueError("join() needs at least two different builders")
        if len({builder._open_capture() for builder in builders}) > 1:
            raise ValueError("only builders that were split from one can be joined")
        root = min(builders, key=lambda builder: builder._is_fork)
        root._building()
        for builder in builders:
            if builder is not root:
                wait(as_queue(root), mark(as_queue(builder)))
                builder.close()
        return root

    def _append(self, insert: Callable[[GraphDefinition, list[int]], int]) -> int:
        """Adds a node that no stream call stands for, after the work so far and before the rest."""
        definition, queue = self._building(), as_queue(self)
        with entered(queue.context):
            node = insert(definition, [int(each) for each in cu.cuStreamGetCaptureInfo(queue.handle)[3]])
            cu.cuStreamUpdateCaptureDependencies(queue.handle, [node], None, 1, REPLACE)
        return node

    def embed(self, child: GraphBuilder | GraphDefinition) -> None:
        """Adds a copy of a finished graph."""
        if not isinstance(child, GraphBuilder | GraphDefinition):
            raise TypeError(f"child must be a GraphBuilder or a GraphDefinition, got {type(child).__name__}")
        finished = child._finished_definition("child")
        if not self.is_building:
            raise ValueError("the GraphBuilder to embed in is not building")
        self._append(lambda definition, after: definition._insert_child(finished, after))

    def callback(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Adds a host function: see core.host_launch."""
        self._building()
        host_launch(self, fn, user_data=user_data)

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """A condition for one node of this graph. If there is a default, each launch starts with that."""
        with entered(as_queue(self).context):
            return self._building().create_condition(default_value)

    def _branch(
        self, condition: GraphCondition, kind: GraphConditionalType, count: SupportsIndex
    ) -> tuple[GraphBuilder, ...]:
        node = self._append(lambda definition, after: definition._insert_conditional(condition, kind, count, after))
        definition, builders = self._building(), []
        for scope in definition._scope.inside(node):
            stream = self._new_stream()
            capture = GraphCapture(as_queue(stream), self._capture, definition._for_scope(scope))
            builders.append(self._make(stream, capture, is_fork=False))
        return tuple(builders)

    def if_then(self, condition: GraphCondition) -> GraphBuilder:
        """A builder, not yet begun, of work that runs if the condition is not 0."""
        return self._branch(condition, GraphConditionalType.IF, 1)[0]

    def if_else(self, condition: GraphCondition) -> tuple[GraphBuilder, GraphBuilder]:
        """Like if_then(), with a second builder for when it is 0."""
        then, otherwise = self._branch(condition, GraphConditionalType.IF, 2)
        return then, otherwise

    def switch(self, condition: GraphCondition, count: SupportsIndex) -> tuple[GraphBuilder, ...]:
        """`count` builders. The work of the one with the condition's number runs, if there is one."""
        return self._branch(condition, GraphConditionalType.SWITCH, count)

    def while_loop(self, condition: GraphCondition) -> GraphBuilder:
        """A builder of work that repeats for as long as the condition is not 0."""
        return self._branch(condition, GraphConditionalType.WHILE, 1)[0]
