"""How a graph keeps Python objects alive: in user objects, which its clones, executables and launches share."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterable
from weakref import WeakValueDictionary

from cuwire._native import handover
from cuwire._native.resources import BufferBase
from cuwire.bindings.checked import driver as cu
from cuwire.core._resource import held

NO_DESTRUCTOR_SYNC = MOVE = 1


def holds_on(objects: Iterable[object]) -> list[object]:
    """A graph's own memory is left out: it lives from its allocation to its free, which a hold would put off."""
    return [
        held(each)
        for each in objects
        if each is not None and not (isinstance(each, BufferBase) and getattr(each, "_capture", 0))
    ]


def lend(holds: object) -> int:
    """A ticket for handover.GIVE_BACK. After that, the next sweep or garbage collection drops `holds`."""
    if _collect_on_main_thread not in gc.callbacks:
        gc.callbacks.append(_collect_on_main_thread)
    return handover.lend(holds)


def _collect_on_main_thread(phase: str, info: object) -> None:
    """Another thread may be the driver's, inside a host callback, where nothing can be freed."""
    if phase == "start" and not sys.is_finalizing() and threading.get_ident() == threading.main_thread().ident:
        handover.collect()


def attach(graph: int, holds: object) -> int:
    """Gives the graph the only reference to a new user object, which is returned."""
    ticket = lend(holds)
    try:
        user_object = cu.cuUserObjectCreate(ticket, handover.GIVE_BACK, 1, NO_DESTRUCTOR_SYNC)
    except Exception:
        handover.cancel(ticket)
        raise
    try:
        cu.cuGraphRetainUserObject(graph, user_object, 1, MOVE)
    except Exception:
        cu.cuUserObjectRelease(user_object, 1)
        raise
    return int(user_object)


class Ledger:
    """What each node of one graph holds, by role, so that an update can let go of just what it replaces."""

    def __init__(self, graph: int) -> None:
        self.graph = graph
        self.entries: dict[int, dict[str, int]] = {}

    def put(self, node: int, **holds: list[object]) -> None:
        roles = self.entries.setdefault(node, {})
        for role, new in holds.items():
            old = roles.pop(role, 0)
            if new:
                roles[role] = attach(self.graph, new)
            if old:
                cu.cuGraphReleaseUserObject(self.graph, old, 1)

    def drop(self, node: int) -> None:
        for old in self.entries.pop(node, {}).values():
            cu.cuGraphReleaseUserObject(self.graph, old, 1)


ledgers: WeakValueDictionary[int, Ledger] = WeakValueDictionary()  # of the captures that builders run, by number


def without_pytorch_tensors(objects: Iterable[object]) -> list[object]:
    """For another library's capture. If it is PyTorch's, its allocator reuses the tensors' memory within the graph."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized() or not torch.cuda.is_current_stream_capturing():
        return list(objects)
    return [each for each in objects if not isinstance(each, torch.Tensor)]
