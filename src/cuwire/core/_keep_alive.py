"""What must wait before it can be let go of. sweep() looks at it all, and syncs and allocations call that."""

from collections import deque
from collections.abc import Callable

from cuwire._native.resources import Queue
from cuwire.bindings import driver
from cuwire.core import _lookup, _queues
from cuwire.core._event import Event

_pending: deque[tuple[Event, object]] = deque()
_postponed: deque[tuple[Queue, Callable[[], None]]] = deque()


def after_capture(queue: Queue, action: Callable[[], None]) -> None:
    _postponed.append((queue, action))


def hold(objects: object, queue: Queue) -> None:
    """Holds arrays until the stream's work so far is done, as we can't tell their library's allocator to wait."""
    sweep()
    _pending.append((_queues.mark(queue), objects))


def sweep() -> None:
    if _postponed:
        _run_postponed()
    if _pending:
        _drop_finished()


def _run_postponed() -> None:
    for _ in range(len(_postponed)):
        try:
            queue, action = _postponed.popleft()
        except IndexError:  # another thread took it
            return
        if _queues.capture_of(queue):
            _postponed.append((queue, action))
        else:
            action()


def _drop_finished() -> None:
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
