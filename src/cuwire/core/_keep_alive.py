"""What must wait before it can be let go of. sweep() looks at it all, and syncs and allocations call that."""

import gc
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from cuwire._native.driver import HOOKS
from cuwire._native.handover import sweep as sweep
from cuwire._native.resources import Queue
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import _graph_holds, _lookup, _queues
from cuwire.core._event import Event
from cuwire.core._memory.memory_resource import MemoryResource
from cuwire.core._pointers import pointer_facts

_pending: deque[tuple[Event, object]] = deque()
_postponed: deque[tuple[Queue, Callable[[], None]]] = deque()
os.register_at_fork(after_in_child=_postponed.clear)  # they free the parent's memory


def postpone(queue: Queue, action: Callable[[], None]) -> None:
    """Until a sweep finds that the stream is in no capture."""
    _postponed.append((queue, action))
    HOOKS.has_backlog = True


def hold(objects: object, queue: Queue) -> None:
    """Holds arrays until the stream's work so far is done, as we can't tell their library's allocator to wait."""
    sweep()
    _pending.append((_queues.mark(queue), objects))
    HOOKS.has_backlog = True


def hold_until(event: Event, objects: object) -> None:
    if not _is_done(event):
        _pending.append((event, objects))
        HOOKS.has_backlog = True


def for_capture(queue: Queue, *objects: object) -> None:
    """If the stream is being captured, the objects stay usable while the graph, or anything made from it, lives."""
    capture = _queues.capture_of(queue)
    if capture <= 0:
        return
    with _lookup.entered(queue.context):
        graph = int(cu.cuStreamGetCaptureInfo(queue.handle)[2])
        if (ledger := _graph_holds.ledgers.get(capture)) is not None:
            ledger.add(graph, _graph_holds.holds_on(objects))
        else:
            sweep_at_collections()
            _graph_holds.attach_to_foreign(graph, [*objects, _lookup.keeper_of(queue.context)])


def for_captured_node(queue: Queue, **roles: list[object]) -> None:
    """Like for_capture(), right after a node was captured. Updating or destroying that node then lets go."""
    _, capture, _, nodes, *_ = cu.cuStreamGetCaptureInfo(queue.handle)
    ledger = _graph_holds.ledgers.get(int(capture))
    if ledger is None or int(nodes[0]) in ledger.entries:  # the latter if another thread's node came in between
        for_capture(queue, *(each for objects in roles.values() for each in objects))
    else:
        ledger.put(int(nodes[0]), {role: _graph_holds.holds_on(objects) for role, objects in roles.items()})


def is_allocated_by_capture(pointer: int, resource: MemoryResource, queue: Queue) -> bool:
    """For memory that a user's resource has just allocated. A graph's is unknown to the driver until its launch."""
    if not (pointer and queue.context and (_graph_holds.ledgers or _queues.capture_of(queue))):
        return False
    with suppress(TypeError):  # the resource doesn't say
        if not resource.is_device_accessible:
            return False
    return not pointer_facts(pointer).is_known


def sweep_at_collections() -> None:
    """So that what a graph held goes even if the program makes no more calls of ours."""
    if _sweep_on_main_thread not in gc.callbacks:
        gc.callbacks.append(_sweep_on_main_thread)


def _sweep_on_main_thread(phase: str, info: object, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
    """Another thread may be the driver's, inside a host function, where nothing can be freed."""
    if phase == "start" and not is_finalizing() and threading.get_ident() == threading.main_thread().ident:
        sweep()


def _sweep_waiting() -> None:
    try:
        _run_postponed()
        _drop_finished()
    finally:
        HOOKS.has_backlog = False  # first, so that what another thread adds meanwhile is not missed
        if _postponed or _pending:
            HOOKS.has_backlog = True


def _run_postponed() -> None:
    for _ in range(len(_postponed)):
        try:
            queue, action = _postponed.popleft()
        except IndexError:  # another thread took it
            return
        if _queues.is_taken_by_capture(queue):
            _postponed.append((queue, action))
        else:
            action()


def _drop_finished() -> None:
    while _pending:
        try:
            entry = _pending.popleft()
        except IndexError:  # another thread took it
            return
        if not _is_done(entry[0]):
            _pending.appendleft(entry)
            return


def _is_done(event: Event) -> bool:
    """After a failure, no work is left to wait for."""
    if event._is_lost:
        return True
    with _lookup.undisturbed(0):
        return driver.cuEventQuery(event._handle)[0] != driver.CUresult.CUDA_ERROR_NOT_READY


HOOKS.sweep, HOOKS.keep_for_capture = _sweep_waiting, for_capture
