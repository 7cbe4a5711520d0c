"""Streams and host callbacks."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from cuwire.sim._driver import hardware, queues, work
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.operations import HostFunction, StreamCallback
from cuwire.sim._driver.places import Context, GreenContext, current_handle
from cuwire.sim._driver.queues import NON_BLOCKING, Stream, stream_at
from cuwire.sim._driver.state import need
from cuwire.sim._driver.version import VERSION

_made_in: WeakKeyDictionary[Stream, int] = WeakKeyDictionary()  # a context's handle, which may be a green one's


@api
def cuStreamCreate(flags: int) -> int:
    return cuStreamCreateWithPriority(flags, 0)


@api
def cuStreamCreateWithPriority(flags: int, priority: int) -> int:
    return create_stream(current_handle(), flags, priority)


def create_stream(context_handle: int, flags: int, priority: int) -> int:
    context = Context.usable(context_handle)
    need(flags in (0, NON_BLOCKING))
    stream = Stream(context, flags, min(max(priority, hardware.GREATEST_PRIORITY), hardware.LEAST_PRIORITY))
    _made_in[stream] = context_handle
    return stream.handle


@api
def cuStreamDestroy(handle: int) -> None:
    """Its pending work still runs."""
    stream = Stream.find(handle)
    stream.context.check()
    if stream.capture is not None and stream.capture.origin is stream:
        stream.capture.end()
    if stream.last is None or stream.last.is_done:
        stream.context.blocking_streams.discard(stream)
    stream.forget()


def _uncaptured(handle: int) -> Stream:
    """Even some harmless questions spoil a capture on a GPU."""
    stream = stream_at(handle)
    stream.check_not_captured()
    return stream


@api
def cuStreamGetFlags(handle: int) -> int:
    return _uncaptured(handle).flags


@api
def cuStreamGetPriority(handle: int) -> int:
    return stream_at(handle).priority


@api
def cuStreamGetId(handle: int) -> int:
    return _uncaptured(handle).id


@api
def cuStreamGetDevice(handle: int) -> int:
    return _uncaptured(handle).context.device.ordinal


def context_of(handle: int) -> int:
    stream = stream_at(handle)
    stream.check_usable()
    return _made_in.get(stream) or current_handle()


@api
def cuStreamGetCtx(handle: int) -> int:
    context = context_of(handle)
    need(not (12050 <= VERSION < 13000 and GreenContext.at(context)), "NOT_SUPPORTED")
    return context


@api
def cuStreamGetCtx_v2(handle: int) -> tuple[int, int]:
    context = context_of(handle)
    green = GreenContext.at(context)
    return (green.primary.handle, context) if green else (context, 0)


def _waited_on(handle: int) -> Stream:
    stream = _uncaptured(handle)
    queues.check_safe()
    return stream


@api
def cuStreamSynchronize(handle: int) -> None:
    stream = _waited_on(handle)
    work.wait(stream.context, stream.outstanding())


@api
def cuStreamQuery(handle: int) -> None:
    stream = _waited_on(handle)
    need(work.poll(stream.context, stream.outstanding()), "NOT_READY")


@api
def cuLaunchHostFunc(handle: int, function: int, data: int) -> None:
    stream = stream_at(handle)
    need(function)
    stream.submit(HostFunction(function, data))


@api
def cuLaunchHostFunc_v2(handle: int, function: int, data: int, mode: int) -> None:
    need(mode in (0, 1))  # whether the driver's thread sleeps or spins
    cuLaunchHostFunc(handle, function, data)


@api
def cuStreamAddCallback(handle: int, function: int, data: int, flags: int) -> None:
    stream = stream_at(handle)
    need(function and flags == 0)
    stream.check_not_captured()
    stream.submit(StreamCallback(function, handle, data))
