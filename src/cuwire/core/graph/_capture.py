"""A stream capture from its beginning to its end, however that comes.

When a capture fails to end, the driver destroys its graph with all inside it, even if that is the body of another's
conditional node. Destroying a graph a second time, either way round, crashes the driver.
"""

from __future__ import annotations

import warnings
from weakref import WeakSet

from cuwire._ownership.closing import Anchor, CUDAWarning, Resource
from cuwire._ownership.contexts import entered
from cuwire._ownership.deferred import sweep
from cuwire._ownership.driver import error_for
from cuwire._ownership.ordering import Capture
from cuwire._ownership.streams import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core.graph._definition import GraphDefinition
from cuwire.core.graph._tree import Tree, listed

MODES = ("global", "thread_local", "relaxed")  # in the order of CUstreamCaptureMode
ADD, REPLACE = 0, 1  # CUstreamUpdateCaptureDependencies_flags
ACTIVE = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE

_stranded: list[object] = []  # streams whose capture can't be ended, and which so can't be destroyed


class GraphCapture(Resource):
    """Makes a new graph, or fills the body of a conditional node in the graph of `parent`. Closing it gives it up."""

    __slots__ = ("ancestors", "capture", "definition", "family", "mode", "needs", "queue")
    _free_is_repeatable = True

    def __init__(self, queue: Queue, parent: GraphCapture | None = None, body: GraphDefinition | None = None) -> None:
        self.queue, self.definition, self.mode, self.capture = queue, body, "", Capture(queue)
        self.ancestors: tuple[GraphCapture, ...] = () if parent is None else (*parent.ancestors, parent)
        self.family: WeakSet[GraphCapture] = WeakSet() if parent is None else parent.family
        self.family.add(self)
        self.needs = Anchor([queue])  # and later the forks' streams: all must outlast the capture

    @property
    def has_begun(self) -> bool:
        return self.capture.number != 0

    @property
    def is_open(self) -> bool:
        return self.capture.is_open

    @property
    def is_broken(self) -> bool:
        with entered(self.queue.context):
            return self.is_open and cu.cuStreamIsCapturing(self.queue.handle) != ACTIVE

    def begin(self, mode: str) -> None:
        # One strict capture catches the same calls as two, and they then break only one.
        self.mode = "relaxed" if any(each.is_open and each.mode != "relaxed" for each in self.ancestors) else mode
        sweep()
        self.capture.begin(MODES.index(self.mode), 0 if self.definition is None else self.definition._open_handle())
        definition = self._defined()
        definition._scope.is_being_captured = True
        definition._tree.use(self.queue.context)
        definition._tree.ledger.add(self.capture.graph, [self.capture.held])  # until _settle() sorts that by node

    def _defined(self) -> GraphDefinition:
        """Once the capture has begun."""
        if self.definition is None:
            with entered(self.queue.context):
                tree = Tree(self.capture.graph, is_owner=False)
            self.definition = GraphDefinition._wrap(tree, tree.top)
        return self.definition

    def _open_family(self) -> list[GraphCapture]:
        """Outermost first."""
        return sorted((each for each in {self, *self.family} if each.is_open), key=lambda each: len(each.ancestors))

    def _end(self) -> None:
        try:
            self.capture.end()
        finally:
            self._settle()

    def _settle(self) -> None:
        """After the end. If Ctrl-C stops this, _free() calls it again."""
        if self.is_open:
            return
        definition, held = self._defined(), self.capture.held
        tree, definition._scope.is_being_captured = definition._tree, False
        if self.capture.has_failed:
            tree.abandon()
            for each in self._open_family():
                if self in each.ancestors:
                    each._strand()
        elif tree.top.handle:
            tree.is_owner = tree.is_owner or not self.ancestors
            for node, roles in held.items():
                if node and node not in tree.ledger.entries:
                    tree.ledger.put(node, roles)
                else:  # another thread's node came in between, or no node was asked for
                    tree.ledger.add(self.capture.graph, [each for role in roles.values() for each in role])
        held.clear()
        if tree.is_closed:  # the collector finalized it first, in a dead cycle
            tree._free()
        self.needs = Anchor([])

    def _strand(self) -> None:
        self.capture.forget()
        self.capture.held.clear()
        _stranded.append((self.needs, self.ancestors, self.definition))
        warnings.warn(
            "a capture failed together with that of a conditional node's body inside it, and the driver can't end "
            "both. Streams still work, but synchronizing the whole device will fail until the process ends",
            CUDAWarning,
            stacklevel=1,
        )

    def _join_and_end(self, only: driver.CUgraphNodeType | None = None) -> None:
        """An end fails if a fork has work that has not been joined, so this joins all nodes, or those of a type."""
        with entered(self.queue.context):
            nodes = listed(cu.cuGraphGetNodes, int(cu.cuStreamGetCaptureInfo(self.queue.handle)[2]))
            if nodes := [node for node in nodes if only is None or cu.cuGraphNodeGetType(node) == only]:
                cu.cuStreamUpdateCaptureDependencies(self.queue.handle, nodes, None, len(nodes), ADD)
        self._end()

    def _give_up(self, captures: list[GraphCapture]) -> None:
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
                raise error_for("cuStreamEndCapture", driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
            # What is dropped after a join is freed on the fork that had it last.
            self._join_and_end(driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEM_FREE)
        except CUDAError:
            self._give_up(self._open_family())
            raise

    def _free(self) -> None:
        if not hasattr(self, "needs"):  # Ctrl-C stopped __init__()
            return
        if self.is_open and not self.queue.is_lost:
            family = self._open_family()
            is_lost = any(each.is_broken for each in family)
            self._give_up([each for each in family if is_lost or self in (each, *each.ancestors)])
        elif self.has_begun and not self.queue.is_lost:
            self._settle()
