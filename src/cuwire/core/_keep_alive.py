"""What must wait before it can be let go of. sweep() looks at it all, and syncs and allocations call that."""

from collections import deque
from collections.abc import Callable

from cuwire._native import handover
from cuwire._native.resources import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import _graph_holds, _lookup, _queues
from cuwire.core._event import Event

_pending: deque[tuple[Event, object]] = deque()
_postponed: deque[tuple[Queue, Callable[[], None]]] = deque()


def after_capture(queue: Queue, action: Callable[[], None]) -> None:
    _postponed.append((queue, action))


def hold(objects: object, queue: Queue) -> None:
    """Holds arrays until the stream's work so far is done, as we can't tell their library's allocator to wait."""
    sweep()
    _pending.append((_queues.mark(queue), objects))


def for_capture(queue: Queue, *objects: object) -> None:
    """If the stream is being captured, the objects stay usable while the graph, or anything made from it, lives."""
    if _queues.capture_of(queue) > 0:
        with _lookup.entered(queue.context):
            _, capture, graph, *_ = cu.cuStreamGetCaptureInfo(queue.handle)
            is_ours = int(capture) in _graph_holds.ledgers
            if holds := _graph_holds.holds_on(objects if is_ours else _graph_holds.without_pytorch_tensors(objects)):
                _graph_holds.attach(int(graph), holds)


def for_captured_node(queue: Queue, **roles: list[object]) -> None:
    """Like for_capture(), right after the node was captured. Updating or destroying that node then lets go."""
    ledger = _graph_holds.ledgers.get(_queues.capture_of(queue))
    if ledger is None:
        for_capture(queue, *(each for objects in roles.values() for each in objects))
        return
    with _lookup.entered(queue.context):
        (node,) = cu.cuStreamGetCaptureInfo(queue.handle)[3]
        ledger.put(int(node), **{role: _graph_holds.holds_on(objects) for role, objects in roles.items()})


def sweep() -> None:
    handover.collect()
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
