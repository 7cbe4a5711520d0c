"""How a graph keeps Python objects alive.

The driver's way is a user object, which a graph's clones, executables and launches share. It nearly doubles the
cost of a launch, so it serves only where other code has the graph's handle. Our own graphs have a Ledger.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from cuwire._ownership.ordering import LastUse, attach
from cuwire.bindings.checked import driver as cu

Roles = dict[str, list[object]]  # what one node holds, divided so that an update can replace a part


def all_in(holds: object) -> list[Any]:
    """Everything in nested lists and dicts, those included."""
    found: list[Any] = [holds]
    for each in found:  # which grows
        if type(each) is list:
            found += each
        elif type(each) is dict:
            found += each.values()
    return found


def uses_in(holds: object) -> set[LastUse]:
    """Those of the DeviceArrays, with whose other uses a launch must be ordered."""
    return {each for each in all_in(holds) if type(each) is LastUse}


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
            self._exported[graph] = attach(graph, self._in_user_objects)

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
