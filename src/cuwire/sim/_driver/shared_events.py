"""Events that several processes record and wait for.

A process runs its work only when it waits for it, and can't see that another process does. So the record of a shared
event runs by itself after a short delay, as a host callback does, and then says so in the event's file.
"""

from __future__ import annotations

import atexit
import fcntl
import itertools
import os
import struct
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from cuwire.sim._driver import state
from cuwire.sim._driver.operations import Event
from cuwire.sim._driver.pages import PAGE, SharedFile
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.work import Kind, Work, _pending

PROGRESS = struct.Struct("3q")  # the number of the last record, the process that made it, and the last one reached
POLL_DELAY, EXIT_DELAY = 0.005, 5  # seconds

_offsets = itertools.count(PAGE, PROGRESS.size)
_unpublished: weakref.WeakSet[Work] = weakref.WeakSet()


class Slot(NamedTuple):
    """Where an event's progress is written."""

    file: SharedFile
    offset: int

    def read(self) -> tuple[int, ...]:
        return self.file.read(PROGRESS, self.offset)

    @contextmanager
    def changing(self) -> Iterator[list[int]]:
        fcntl.flock(self.file.descriptor, fcntl.LOCK_EX)
        try:
            yield (progress := list(self.read()))
            self.file.write(PROGRESS, self.offset, *progress)
        finally:
            fcntl.flock(self.file.descriptor, fcntl.LOCK_UN)

    def publish(self, number: int) -> None:
        with self.changing() as progress:
            progress[2] = max(progress[2], number)


@cache
def _own_file() -> SharedFile:
    """As on a GPU, a handle can be opened even after its event was destroyed."""
    return SharedFile.create("event")


class SharedEvent(Event):
    def __init__(self, context: Context, flags: int, slot: Slot | None = None) -> None:
        self.is_imported, self.slot = slot is not None, slot or Slot(_own_file(), next(_offsets))
        self._last: tuple[int, Work | None] = 0, None
        super().__init__(context, flags)

    @property
    def work(self) -> Work | None:
        number, process, reached = self.slot.read()
        if number != self._last[0]:
            self._last = number, Remote(self.context, self.slot, number, process) if reached < number else None
        return self._last[1]

    @work.setter
    def work(self, record: Work | None) -> None:
        if record is None:
            return
        with self.slot.changing() as progress:
            progress[:2] = progress[0] + 1, os.getpid()
        published = Work(record.context, [record], Kind.MARKER, partial(self.slot.publish, progress[0]))
        self._last = progress[0], published
        if not published.is_done:
            _unpublished.add(Work(record.context, [published], Kind.CALLBACK))


class Remote(Work):
    """Another process's record. It is over once that process has reached it, or has ended."""

    def __init__(self, context: Context, slot: Slot, number: int, process: int) -> None:
        self._is_reached = False
        super().__init__(context, [], Kind.MEMORY)
        self.was_polled = True
        del _pending[self]  # it holds up only what waits for it, and not the whole context
        threading.Thread(target=self._watch, args=(slot, number, process), daemon=True).start()

    @property
    def can_start(self) -> bool:
        return self._is_reached and super().can_start

    def _watch(self, slot: Slot, number: int, process: int) -> None:
        while slot.read()[2] < number and _is_running(process):
            time.sleep(POLL_DELAY)
        with state.lock:
            self._is_reached = True
            state.changed.notify_all()


def _is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@atexit.register
def _let_records_run() -> None:
    """A GPU would have started on them, and another process may be counting on the work before them."""
    deadline = time.monotonic() + EXIT_DELAY
    while not state.Process.is_forked and time.monotonic() < deadline and not all(w.is_done for w in _unpublished):
        time.sleep(POLL_DELAY)
