"""Waits for the device without blocking asyncio's loop.

A thread sleeps in the driver on an event with blocking sync. A host callback would need no thread, but it holds up the
stream's later work until it gets the GIL, and it never runs once a kernel has failed.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Hashable
from contextlib import suppress

from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.deferred import sweep
from cuwire._ownership.streams import EventBase, StreamBase, as_queue, bound, capture_of, create_queue, mark, wait
from cuwire.bindings._symbols import PER_THREAD_STREAM

NON_BLOCKING = 1
SLEEPING = 3  # CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING

# A stream's events complete in order, so one thread serves all who wait for it.
_lines: dict[Hashable, deque[tuple[EventBase, asyncio.Future[None]]]] = {}
_lock = threading.Lock()


async def stream_done(stream: StreamBase) -> None:
    queue = bound(as_queue(stream))
    if capture_of(queue):
        raise RuntimeError("a stream can't be awaited while it is being captured into a graph")
    thread = threading.get_ident() if queue.handle == PER_THREAD_STREAM else None
    await _wait((queue.handle, queue.context, thread), mark(queue, SLEEPING))
    sweep()


async def event_done(event: EventBase) -> None:
    with relaxed_capture_mode():
        if event.is_done:
            return
    # The event may spin when waited for, or be recorded again or closed meanwhile, so ours takes its place.
    wait(helper := create_queue(event._context, NON_BLOCKING, 0), event)
    await _wait(object(), mark(helper, SLEEPING))


async def _wait(key: Hashable, event: EventBase) -> None:
    future = asyncio.get_running_loop().create_future()
    with _lock:
        if key not in _lines:
            # A daemon, as a cancelled wait for endless work must not keep the process from ending.
            threading.Thread(target=_serve, args=(key,), name="cuwire-await", daemon=True).start()
            _lines[key] = deque()
        _lines[key].append((event, future))
    del event  # or a failure's traceback would hold it
    await future


def _serve(key: Hashable) -> None:
    while True:
        with _lock:
            if not _lines[key]:
                del _lines[key]
                return
            waiter = _lines[key].popleft()
        _sleep(*waiter)
        del waiter  # outside the lock, as that destroys the event


def _sleep(event: EventBase, future: asyncio.Future[None]) -> None:
    failure = None
    try:
        with relaxed_capture_mode(event._context):  # another stream may be being captured
            event.sync()
    except Exception as error:
        failure = error.with_traceback(None)  # whose frames would hold the event in a cycle
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(_settle, future, failure)


def _settle(future: asyncio.Future[None], failure: Exception | None) -> None:
    if not future.done():
        future.set_exception(failure) if failure else future.set_result(None)
    elif failure:  # the simulator raises a finding only once, so it must not vanish with the task
        message = "the device's work failed after the wait for it was cancelled"
        future.get_loop().call_exception_handler({"message": message, "exception": failure})
