"""How a graph keeps Python objects alive.

The driver's way is a user object, which a graph's clones, executables and launches share. It nearly doubles the
cost of a launch, so it serves only where other code has the graph's handle. Our own graphs have a Ledger.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakValueDictionary, ref

from cuwire._native import handover
from cuwire._native.resources import ArrayBase, BufferBase
from cuwire.bindings.checked import driver as cu
from cuwire.core._queues import is_graph_memory
from cuwire.core._resource import held

NO_DESTRUCTOR_SYNC = MOVE = 1

Result = TypeVar("Result")
Roles = dict[str, list[object]]  # what one node holds, divided so that an update can replace a part

ledgers: WeakValueDictionary[int, Ledger] = WeakValueDictionary()  # of the captures that builders run, by number


class _WeakBuffer(ref[BufferBase]):
    __slots__ = ()


def behind(thing: object) -> object:
    """What a StridedMemoryView is of; anything else itself."""
    views = sys.modules.get("cuwire._native.views")  # which most programs never load, and another thread may be loading
    while isinstance(thing, getattr(views, "ViewBase", ())):
        thing = thing.exporting_obj  # type: ignore[attr-defined]
    return thing


def holds_on(objects: Iterable[object]) -> list[object]:
    """A graph's own memory is not held: it lives from its allocation to its free, which a hold would put off."""
    holds: list[object] = []
    for each in objects:
        memory = behind(each)
        if isinstance(memory, ArrayBase) and is_graph_memory(memory._buffer):
            holds.append(_WeakBuffer(memory._buffer))
        elif each is not None and not is_graph_memory(memory):
            holds.append(held(each))
    return holds


def arrays_in(holds: object) -> Iterator[BufferBase | ref[BufferBase]]:
    """The buffers of the DeviceArrays, with whose other uses a launch must be ordered."""
    if isinstance(array := behind(holds), ArrayBase):
        yield array._buffer
    elif isinstance(holds, _WeakBuffer):
        yield holds
    elif type(holds) is dict or type(holds) is list:
        for each in holds.values() if isinstance(holds, dict) else holds:
            yield from arrays_in(each)


def lend(holds: object, call: Callable[[int], Result]) -> Result:
    """Makes a call that gives the driver a ticket for `holds`. Once that is given back, a sweep drops them."""
    ticket = handover.lend(holds)
    try:
        return call(ticket)
    except Exception:
        handover.cancel(ticket)
        raise


def _attach(graph: int, holds: object) -> int:
    """Gives the graph the only reference to a new user object, which is returned."""
    user_object = lend(holds, lambda ticket: cu.cuUserObjectCreate(ticket, handover.GIVE_BACK, 1, NO_DESTRUCTOR_SYNC))
    cu.cuGraphRetainUserObject(graph, user_object, 1, MOVE)
    return int(user_object)


def attach_to_foreign(graph: int, objects: Iterable[object]) -> None:
    """For a capture that other code runs. If that is PyTorch, its allocator manages its tensors' memory."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        objects = [each for each in objects if not isinstance(each, torch.Tensor)]
    if holds := holds_on(objects):
        _attach(graph, holds)


class Ledger:
    """What a graph and those inside it hold: by node, or by graph where the node isn't known."""

    def __init__(self) -> None:
        self.entries: dict[int, Roles] = {}
        self._exported: dict[int, int] = {}  # the user object of each graph whose handle has been given out
        self._in_user_objects: list[object] = []
        self._lock = threading.RLock()  # the driver lets one thread at a time read a graph, too

    def copy(self) -> dict[int, Roles]:
        return {key: dict(roles) for key, roles in self.entries.items()}

    def put(self, node: int, roles: Roles) -> None:
        if node in self.entries:
            with self.withdrawn():
                self.entries[node] |= roles
        elif roles:
            self.entries[node] = dict(roles)
            self._share(roles)

    def add(self, graph: int, holds: list[object]) -> None:
        self.entries.setdefault(graph, {}).setdefault("captured", []).extend(holds)
        self._share(holds)

    def _share(self, holds: object) -> None:
        if self._exported:
            self._in_user_objects.append(holds)

    def drop(self, keys: Iterable[int]) -> None:
        """For nodes and graphs that have been destroyed."""
        for key in keys:
            self.entries.pop(key, None)
            self._exported.pop(key, None)
        with self.withdrawn():
            pass

    def export(self, graph: int) -> None:
        """From now on, a clone or an executable that other code makes of the graph holds all this too."""
        if graph not in self._exported:
            if not self._exported:
                self._in_user_objects = [self.copy()]
            self._exported[graph] = _attach(graph, self._in_user_objects)

    @contextmanager
    def withdrawn(self) -> Iterator[None]:
        """A block without user objects. Those that come after it hold only what is needed by then."""
        with self._lock:
            exported, self._exported, self._in_user_objects = self._exported, {}, []
            for graph, user_object in exported.items():
                cu.cuGraphReleaseUserObject(graph, user_object, 1)
            try:
                yield
            finally:
                for graph in exported:
                    self.export(graph)
