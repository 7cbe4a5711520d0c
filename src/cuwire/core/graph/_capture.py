"""A stream capture from its beginning to its end, however that comes.

When a capture fails to end, the driver destroys its graph with all inside it, even if that is the body of another's
conditional node. Destroying a graph a second time, either way round, crashes the driver.
"""

from __future__ import annotations

import warnings
from weakref import WeakSet

from cuwire._native.resources import Anchor, Queue
from cuwire.bindings import driver
from cuwire.bindings._errors import driver_error
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _graph_holds, _keep_alive, _lookup, _queues
from cuwire.core._resource import CUDAWarning, Resource
from cuwire.core.graph._definition import GraphDefinition
from cuwire.core.graph._tree import Tree, listed

MODES = ("global", "thread_local", "relaxed")  # in the order of CUstreamCaptureMode
ADD, REPLACE = 0, 1  # CUstreamUpdateCaptureDependencies_flags
ACTIVE = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE

_stranded: list[object] = []  # streams whose capture can't be ended, and which so can't be destroyed


class Capture(Resource):
    """Makes a new graph, or fills the body of a conditional node in the graph of `parent`. Closing it gives it up."""

    __slots__ = ("ancestors", "definition", "family", "is_open", "mode", "needs", "number", "queue")

    def __init__(self, queue: Queue, parent: Capture | None = None, body: GraphDefinition | None = None) -> None:
        self.queue, self.definition, self.is_open, self.mode, self.number = queue, body, False, "", 0
        self.ancestors: tuple[Capture, ...] = () if parent is None else (*parent.ancestors, parent)
        self.family: WeakSet[Capture] = WeakSet() if parent is None else parent.family
        self.family.add(self)
        self.needs = Anchor([queue, parent, body])  # and later the forks' streams: all must outlast the capture

    @property
    def has_begun(self) -> bool:
        return self.number != 0

    @property
    def is_broken(self) -> bool:
        with _lookup.entered(self.queue.context):
            return self.is_open and cu.cuStreamIsCapturing(self.queue.handle) != ACTIVE

    def begin(self, mode: str) -> None:
        stream, context = self.queue.handle, self.queue.context
        # One strict capture catches the same calls as two, and they then break only one.
        self.mode = "relaxed" if any(each.is_open and each.mode != "relaxed" for each in self.ancestors) else mode
        _keep_alive.sweep()
        before = None if _queues.is_taken_by_capture(self.queue) else _queues.mark(self.queue)
        with _lookup.entered(context):
            if self.definition is None:
                cu.cuStreamBeginCapture(stream, MODES.index(self.mode))
            else:
                body = self.definition._open_handle()
                cu.cuStreamBeginCaptureToGraph(stream, body, None, None, 0, MODES.index(self.mode))
            _, number, graph, *_ = cu.cuStreamGetCaptureInfo(stream)
            if self.definition is None:
                tree = Tree(int(graph), is_owner=False)
                self.definition = GraphDefinition._wrap(tree, tree.top)
                self.needs.held.append(tree)
        self.is_open, self.number = True, int(number)
        self.definition._scope.is_being_captured = True
        _graph_holds.ledgers[self.number] = self._tree.ledger
        if before is not None:
            _queues.before_capture[stream] = before
        self._tree.use(context)

    @property
    def _tree(self) -> Tree:
        assert self.definition is not None
        return self.definition._tree

    def _open_family(self) -> list[Capture]:
        """Outermost first."""
        return sorted((each for each in {self, *self.family} if each.is_open), key=lambda each: len(each.ancestors))

    def _finish(self) -> None:
        assert self.definition is not None
        self.is_open = self.definition._scope.is_being_captured = False
        _graph_holds.ledgers.pop(self.number, None)
        _queues.before_capture.pop(self.queue.handle, None)

    def _end(self) -> None:
        self._finish()
        try:
            with _lookup.entered(self.queue.context):
                cu.cuStreamEndCapture(self.queue.handle)
        except CUDAError:
            self._tree.abandon()
            for each in self._open_family():
                if self in each.ancestors:
                    each._strand()
            raise
        finally:
            self.needs = Anchor([self.ancestors])
        if not self.ancestors and self._tree.top.handle:
            self._tree.is_owner = True

    def _strand(self) -> None:
        self._finish()
        _stranded.append(self.needs)
        warnings.warn(
            "a capture failed together with that of a conditional node's body inside it, and the driver can't end "
            "both. Streams still work, but synchronizing the whole device will fail until the process ends",
            CUDAWarning,
            stacklevel=1,
        )

    def _join_and_end(self, only: driver.CUgraphNodeType | None = None) -> None:
        """An end fails if a fork has work that has not been joined, so this joins all nodes, or those of a type."""
        with _lookup.entered(self.queue.context):
            nodes = listed(cu.cuGraphGetNodes, int(cu.cuStreamGetCaptureInfo(self.queue.handle)[2]))
            if nodes := [node for node in nodes if only is None or cu.cuGraphNodeGetType(node) == only]:
                cu.cuStreamUpdateCaptureDependencies(self.queue.handle, nodes, None, len(nodes), ADD)
        self._end()

    def _give_up(self, captures: list[Capture]) -> None:
        """The sound ones go first, as ending them destroys nothing."""
        for each in sorted(captures, key=lambda each: each.is_broken):
            try:
                if each.is_broken:
                    each._end()
                elif each.is_open:
                    each._join_and_end()
            except CUDAError as error:
                if error.status is None or "STREAM_CAPTURE" not in error.status.name:
                    raise

    def end(self) -> None:
        """A failure anywhere in the graph ends all its captures."""
        try:
            if any(each.is_broken for each in self._open_family()):
                raise driver_error("cuStreamEndCapture", driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, ())
            # What is dropped after a join is freed on the fork that had it last.
            self._join_and_end(driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEM_FREE)
        except CUDAError:
            self._give_up(self._open_family())
            raise

    def _free(self) -> None:
        if self.is_open and not self.queue.is_lost:
            family = self._open_family()
            is_lost = any(each.is_broken for each in family)
            self._give_up([each for each in family if is_lost or self in (each, *each.ancestors)])
