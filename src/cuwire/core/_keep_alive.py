"""Holds arrays until a kernel is done with them, where we can't tell their library's allocator to wait."""

from collections import deque

from cuwire._native.resources import Queue
from cuwire.bindings import driver
from cuwire.core import _lookup, _queues
from cuwire.core._event import Event

_pending: deque[tuple[Event, object]] = deque()


def hold(objects: object, queue: Queue) -> None:
    sweep()
    _pending.append((_queues.mark(queue), objects))


def sweep() -> None:
    """Drops what is no longer in use, oldest first."""
    while _pending:
        try:
            entry = _pending.popleft()
        except IndexError:  # another thread took it
            return
        with _lookup.undisturbed(0):
            (status,) = driver.cuEventQuery(entry[0]._handle)
        if status == driver.CUresult.CUDA_ERROR_NOT_READY:
            _pending.appendleft(entry)
            return
