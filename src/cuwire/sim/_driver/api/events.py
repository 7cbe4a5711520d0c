"""Events. Their times are those at which the simulator got to them."""

from __future__ import annotations

from cuwire.sim._driver import queues, work
from cuwire.sim._driver.calls import api, older_form
from cuwire.sim._driver.operations import Event, Recording, Waiting
from cuwire.sim._driver.places import current
from cuwire.sim._driver.queues import Stream, stream_at
from cuwire.sim._driver.shared_events import SharedEvent
from cuwire.sim._driver.state import Failure, need

DISABLE_TIMING, INTERPROCESS, KNOWN_FLAGS = 2, 4, 7
EXTERNAL = 1  # in a capture, the record or the wait becomes a node


def event_at(handle: int) -> Event:
    event = Event.find(handle)
    event.context.check()
    return event


@api
def cuEventCreate(flags: int) -> int:
    context = current()
    need(flags <= KNOWN_FLAGS and (flags & DISABLE_TIMING or not flags & INTERPROCESS))
    return (SharedEvent if flags & INTERPROCESS else Event)(context, flags).handle


@api
def cuEventDestroy(handle: int) -> None:
    event_at(handle).forget()


@api
def cuEventRecord(handle: int, stream: int) -> None:
    cuEventRecordWithFlags(handle, stream, 0)


def _check_external(stream: Stream, flags: int) -> None:
    need(flags in (0, EXTERNAL))
    need(not flags or stream.capture, "ILLEGAL_STATE")


@api
def cuEventRecordWithFlags(handle: int, stream_handle: int, flags: int) -> None:
    stream, event = stream_at(stream_handle), event_at(handle)
    _check_external(stream, flags)
    need(event.context is stream.context, "INVALID_HANDLE")
    if stream.capture is None or flags:
        stream.submit(Recording(event))
    else:
        stream.capture.check()
        need(not event.flags & INTERPROCESS, "STREAM_CAPTURE_UNSUPPORTED")
        event.work, event.captured = None, (stream.capture, stream.frontier)


@api
def cuStreamWaitEvent(stream_handle: int, handle: int, flags: int) -> None:
    stream, event = stream_at(stream_handle), event_at(handle)
    _check_external(stream, flags)
    if flags or (event.captured is None and stream.capture is None):
        stream.submit(Waiting(event))
    elif event.captured is not None:
        capture, nodes = event.captured
        need(capture in queues.captures)
        capture.check()
        if stream.is_legacy:
            capture.fail("STREAM_CAPTURE_IMPLICIT")
        if stream.capture is not None and stream.capture is not capture:
            capture.is_valid = False
            stream.capture.fail("STREAM_CAPTURE_MERGE")
        capture.join(stream, nodes)
    elif stream.capture is not None and event.work is not None:
        stream.capture.fail("STREAM_CAPTURE_ISOLATION")


def _waited_on(handle: int) -> Event:
    event = event_at(handle)
    if event.captured is not None:
        need(event.captured[0] in queues.captures)
        event.captured[0].fail("CAPTURED_EVENT")
    queues.check_safe()
    return event


@api
def cuEventSynchronize(handle: int) -> None:
    event = _waited_on(handle)
    work.wait(event.context, [event.work])


@api
def cuEventQuery(handle: int) -> None:
    event = _waited_on(handle)
    need(work.poll(event.context, [event.work]), "NOT_READY")


@api
@older_form("cuEventElapsedTime")
def cuEventElapsedTime(first: int, second: int) -> float:
    start, end = event_at(first), event_at(second)
    need(start.captured is None and end.captured is None, "CAPTURED_EVENT")
    records = start.work, end.work
    if records[0] is None or records[1] is None:
        raise Failure("INVALID_HANDLE")
    need(not (start.flags | end.flags) & DISABLE_TIMING and start.context is end.context, "INVALID_HANDLE")
    need(work.poll(end.context, records), "NOT_READY")
    return 1000 * (records[1].finished_at - records[0].finished_at)
