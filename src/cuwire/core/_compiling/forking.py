"""Makes a fork wait for the compiles in other threads. A child would find the compiler's locks taken, and hang."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Gate:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.compiling: list[int] = []  # a thread, for each time that it has entered
        self.forking: set[int] = set()

    def shut(self) -> None:
        with self.changed:
            self.forking.add(me := threading.get_ident())
            self.changed.wait_for(lambda: set(self.compiling) <= {me})

    def open(self) -> None:
        with self.changed:
            self.forking.discard(threading.get_ident())
            self.changed.notify_all()

    def renew(self) -> None:
        self.changed, self.forking = threading.Condition(), set()


_gate = _Gate()
os.register_at_fork(before=_gate.shut, after_in_parent=_gate.open, after_in_child=_gate.renew)


@contextmanager
def no_fork() -> Iterator[None]:
    me = threading.get_ident()
    with _gate.changed:
        _gate.changed.wait_for(lambda: not _gate.forking or me in _gate.compiling or me in _gate.forking)
        _gate.compiling.append(me)
    try:
        yield
    finally:
        with _gate.changed:
            _gate.compiling.remove(me)
            _gate.changed.notify_all()
