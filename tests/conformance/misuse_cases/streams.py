"""Streams, events and callbacks."""

import threading

from conformance.misuse_cases.world import FREE, Alone, value
from cuwire.bindings import driver as cu


def timed(w, start, end):
    cu.cuEventRecord(start, 0)
    cu.cuEventRecord(end, 0)
    cu.cuCtxSynchronize()
    return cu.cuEventElapsedTime(start, end)


def priority(asked):
    return value(cu.cuStreamGetPriority(cu.cuStreamCreateWithPriority(0, asked)[1]))


def behind(w, held, asked):
    """Whether a stream is ready while another is held up."""
    cu.cuLaunchHostFunc(held, lambda _: w.gate.wait(), None)
    return cu.cuStreamQuery(asked)


def waits(call, held="blocking"):
    """Whether a call waits for a stream that is held up. One that doesn't is given half a second to return."""

    def case(w):
        w.make("memory", "memory2", "pinned", "managed", "pooled", "stream", "blocking", "nothing")
        w.launch()
        cu.cuCtxSynchronize()
        cu.cuLaunchHostFunc(getattr(w, held, 1), lambda _: w.gate.wait(), None)
        timer = threading.Timer(0.5, w.gate.set)
        timer.start()
        result = [call(w), w.gate.is_set()]
        timer.cancel()
        return result

    return case


WAITING = {
    "synchronizing the legacy stream": waits(lambda w: cu.cuStreamSynchronize(1)),
    "synchronizing an idle blocking stream": waits(lambda w: cu.cuStreamSynchronize(w.blocking), "legacy"),
    "a free": waits(lambda w: cu.cuMemFree(w.memory), "stream"),
    "a free of pinned memory": waits(lambda w: cu.cuMemFreeHost(w.pinned), "stream"),
    "a fill": waits(lambda w: cu.cuMemsetD8(w.memory, 0, 4)),
    "a fill of pinned memory": waits(lambda w: cu.cuMemsetD8(w.pinned, 0, 4)),
    "a fill of managed memory": waits(lambda w: cu.cuMemsetD8(w.managed, 0, 4)),
    "a copy on the device": waits(lambda w: cu.cuMemcpyDtoD(w.memory, w.memory2, 4)),
    "a copy from pinned memory": waits(lambda w: cu.cuMemcpyHtoD(w.memory, w.pinned, 4)),
    "an asynchronous copy up": waits(lambda w: cu.cuMemcpyHtoDAsync(w.memory, w.pageable, 4, w.blocking)),
    "an asynchronous copy down": waits(lambda w: cu.cuMemcpyDtoHAsync(w.pageable, w.memory, 4, w.blocking)),
    "an asynchronous copy to pinned memory": waits(lambda w: cu.cuMemcpyDtoHAsync(w.pinned, w.memory, 4, w.blocking)),
}
CASES = {
    **{f"whether {name} waits": case for name, case in WAITING.items()},
    "bad flags": lambda w: [cu.cuStreamCreate(2), cu.cuStreamCreateWithPriority(64, 0)],
    "priorities are clamped": lambda w: [priority(asked) for asked in (-100, -1, 100)],
    "flags": lambda w: [value(cu.cuStreamGetFlags(stream)) for stream in (0, 1, 2, w.stream, w.blocking)],
    "priority of the default streams": lambda w: [value(cu.cuStreamGetPriority(stream)) for stream in (0, 1, 2)],
    "IDs differ": lambda w: len({cu.cuStreamGetId(stream)[1] for stream in (0, 1, 2, w.stream, w.stream2)}),
    "destroy the null stream": Alone(lambda w: cu.cuStreamDestroy(0)),
    "destroy the legacy stream": Alone(lambda w: cu.cuStreamDestroy(1)),
    "destroy a busy stream": lambda w: [cu.cuStreamDestroy(w.busy()), vars(w).pop("stream") != 0],
    "query an idle stream": lambda w: cu.cuStreamQuery(w.stream),
    "query a busy stream": lambda w: [cu.cuStreamQuery(w.busy()), cu.cuStreamQuery(w.stream)],
    "query the legacy stream behind a blocking one": lambda w: behind(w, w.blocking, 1),
    "query the legacy stream beside a non-blocking one": lambda w: behind(w, w.stream, 1),
    "query a blocking stream behind the legacy one": lambda w: behind(w, 1, w.blocking),
    "wait with bad flags": lambda w: [cu.cuStreamWaitEvent(w.stream, w.event, flags) for flags in (1, 64)],
    "wait for null": lambda w: cu.cuStreamWaitEvent(w.stream, 0, 0),
    "null callback": lambda w: [cu.cuLaunchHostFunc(w.stream, 0, None), cu.cuStreamAddCallback(w.stream, 0, None, 0)],
    "callback with flags": lambda w: cu.cuStreamAddCallback(w.stream, FREE, None, 1),
    "event with bad flags": lambda w: cu.cuEventCreate(64),
    "timed event for other processes": lambda w: cu.cuEventCreate(4),
    "null event": lambda w: [
        cu.cuEventRecord(0, 0),
        cu.cuEventQuery(0),
        cu.cuEventSynchronize(0),
        cu.cuEventDestroy(0),
    ],
    "unrecorded event": lambda w: [
        cu.cuEventQuery(w.event),
        cu.cuEventSynchronize(w.event),
        cu.cuStreamWaitEvent(w.stream, w.event, 0),
    ],
    "record with flags": lambda w: [cu.cuEventRecordWithFlags(w.event, w.stream, flags) for flags in (0, 1, 64)],
    "query a pending event": lambda w: [cu.cuEventRecord(w.event, w.busy()), cu.cuEventQuery(w.event)],
    "destroy a pending event": lambda w: [cu.cuEventRecord(w.event, w.busy()), cu.cuEventDestroy(w.event)],
    "time": lambda w: timed(w, w.event, w.event2),
    "time backwards": lambda w: [timed(w, w.event, w.event2), cu.cuEventElapsedTime(w.event2, w.event)[1] <= 0],
    "time of unrecorded events": lambda w: cu.cuEventElapsedTime(w.event, w.event2),
    "time of an untimed event": lambda w: [timed(w, w.event, w.untimed), timed(w, w.untimed, w.event)],
    "time of a pending event": lambda w: [
        timed(w, w.event, w.event2),
        cu.cuEventRecord(w.event2, w.busy()),
        cu.cuEventElapsedTime(w.event, w.event2),
    ],
}
