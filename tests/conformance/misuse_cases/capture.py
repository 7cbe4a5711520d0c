"""The rules of stream capture."""

from conformance.misuse_cases.world import FREE, GLOBAL, RELAXED, THREAD_LOCAL, Alone, location, on_thread, value
from cuwire.bindings import driver as cu


def begin(stream, mode=GLOBAL):
    return cu.cuStreamBeginCapture(stream, mode)


def end(stream):
    """The types of the graph's nodes and the count of its edges, or the status."""

    def shape(graph):
        nodes = cu.cuGraphGetNodes(graph, cu.cuGraphGetNodes(graph, 0)[2])[1]
        return [sorted(cu.cuGraphNodeGetType(node)[1] for node in nodes), cu.cuGraphGetEdges(graph, 0)[-1]]

    return value(cu.cuStreamEndCapture(stream), shape)


def status(stream):
    return value(cu.cuStreamIsCapturing(stream))


def captured(steps):
    """Records the steps, the capture's state after them, and its end."""

    def case(w):
        w.make("nothing", "memory", "pinned", "managed", "pooled", "event", "event2", "node", "executable")
        begin(w.stream)
        return [steps(w), status(w.stream), end(w.stream)]

    return case


def follow(w, source, target):
    cu.cuEventRecord(w.event, source)
    return cu.cuStreamWaitEvent(target, w.event, 0)


def fork(w):
    return [follow(w, w.stream, w.stream2), w.launch(stream=w.stream2), status(w.stream2)]


def recorded(w):
    cu.cuEventRecord(w.event, w.stream)
    return w.event


def invalidated(w):
    cu.cuStreamSynchronize(w.stream)
    return [
        w.launch(stream=w.stream),
        cu.cuEventRecord(w.event, w.stream),
        cu.cuStreamSynchronize(w.stream),
        value(cu.cuStreamGetCaptureInfo(w.stream), lambda state, *_: state),
        begin(w.stream),
    ]


def event_afterwards(w):
    steps = [begin(w.stream), cu.cuEventRecord(w.event, w.stream), end(w.stream)]
    steps += [cu.cuEventQuery(w.event), cu.cuEventSynchronize(w.event), cu.cuStreamWaitEvent(w.stream2, w.event, 0)]
    return [*steps, cu.cuEventRecord(w.event, w.stream), cu.cuEventSynchronize(w.event)]


def ended_elsewhere(mode):
    return Alone(lambda w: [begin(w.stream, mode), on_thread(lambda: end(w.stream)), status(w.stream), end(w.stream)])


def isolation(w, flags):
    cu.cuEventRecord(w.event, w.stream2)
    return cu.cuStreamWaitEvent(w.stream, w.event, flags)


def allocation(w):
    address = cu.cuMemAllocAsync(16, w.stream)[1]
    return [cu.cuMemsetD8Async(address, 0, 16, w.stream), cu.cuMemFreeAsync(address, w.stream)]


def frontier(w):
    return value(cu.cuStreamGetCaptureInfo(w.stream), lambda *outputs: [outputs[0], outputs[-1]])


CASES = {
    "begin on the legacy stream": lambda w: [begin(0), begin(1)],
    "begin on the per-thread stream": lambda w: [begin(2), status(2), status(1), end(2)],
    "begin with a bad mode": lambda w: [begin(w.stream, 9), cu.cuThreadExchangeStreamCaptureMode(9)],
    "begin twice": captured(lambda w: begin(w.stream)),
    "end without beginning": lambda w: [end(w.stream), end(0)],
    "default mode": lambda w: value(cu.cuThreadExchangeStreamCaptureMode(RELAXED)),
    "nothing": captured(lambda w: None),
    "a chain": captured(lambda w: [w.launch(stream=w.stream), cu.cuMemsetD8Async(w.memory, 0, 4, w.stream)]),
    "a bad launch": captured(lambda w: w.launch(block=(2000, 1, 1), stream=w.stream)),
    "a bad copy": captured(lambda w: cu.cuMemcpyAsync(w.memory, w.pinned, 1 << 20, w.stream)),
    "an empty copy": captured(lambda w: cu.cuMemcpyAsync(w.memory, w.pinned, 0, w.stream)),
    "a copy from pageable memory": captured(lambda w: cu.cuMemcpyHtoDAsync(w.memory, w.pageable, 4, w.stream)),
    "a copy to pageable memory": captured(lambda w: cu.cuMemcpyDtoHAsync(w.pageable, w.memory, 4, w.stream)),
    "a host function": captured(lambda w: cu.cuLaunchHostFunc(w.stream, FREE, None)),
    "a stream callback": captured(lambda w: cu.cuStreamAddCallback(w.stream, lambda *_: None, None, 0)),
    "a graph launch": captured(lambda w: cu.cuGraphLaunch(w.executable, w.stream)),
    "an allocation": captured(allocation),
    "a free of earlier memory": captured(lambda w: cu.cuMemFreeAsync(w.pooled, w.stream)),
    "synchronize": captured(lambda w: cu.cuStreamSynchronize(w.stream)),
    "query": captured(lambda w: cu.cuStreamQuery(w.stream)),
    **{
        name: captured(lambda w, name=name: getattr(cu, name)(w.stream))
        for name in ("cuStreamGetFlags", "cuStreamGetPriority", "cuStreamGetId", "cuStreamGetCtx", "cuStreamGetDevice")
    },
    "a prefetch": captured(lambda w: cu.cuMemPrefetchAsync(w.managed, 4, location(), 0, w.stream)),
    "the frontier": captured(lambda w: [frontier(w), w.launch(stream=w.stream), frontier(w)]),
    "the frontier outside a capture": lambda w: [
        value(cu.cuStreamGetCaptureInfo(w.stream), lambda state, *_: state),
        cu.cuStreamUpdateCaptureDependencies(w.stream, None, None, 0, 0),
    ],
    "a new frontier": captured(
        lambda w: [
            w.launch(stream=w.stream),
            cu.cuStreamUpdateCaptureDependencies(w.stream, None, None, 0, 1),
            w.launch(stream=w.stream),
        ]
    ),
    "a frontier in another graph": captured(
        lambda w: cu.cuStreamUpdateCaptureDependencies(w.stream, [w.node], None, 1, 0)
    ),
    "after it is invalidated": captured(invalidated),
    "fork and join": captured(lambda w: [fork(w), w.launch(stream=w.stream), follow(w, w.stream2, w.stream)]),
    "unjoined": captured(fork),
    "unjoined without work": captured(lambda w: follow(w, w.stream, w.stream2)),
    "a forked stream afterwards": lambda w: [captured(fork)(w), status(w.stream2), w.launch(stream=w.stream2)],
    "end on the forked stream": captured(lambda w: [fork(w), end(w.stream2)]),
    "merge two captures": captured(lambda w: [begin(w.stream2), follow(w, w.stream2, w.stream), end(w.stream2)]),
    "wait for work outside": captured(lambda w: isolation(w, 0)),
    "wait for an external event": captured(lambda w: isolation(w, 1)),
    "wait for an unrecorded event": captured(lambda w: cu.cuStreamWaitEvent(w.stream, w.event, 0)),
    "record an external event": captured(lambda w: cu.cuEventRecordWithFlags(w.event, w.stream, 1)),
    "the legacy stream waits": captured(lambda w: follow(w, w.stream, 1)),
    "query a captured event": captured(lambda w: cu.cuEventQuery(recorded(w))),
    "synchronize a captured event": captured(lambda w: cu.cuEventSynchronize(recorded(w))),
    "time a captured event": captured(lambda w: cu.cuEventElapsedTime(recorded(w), w.event)),
    "a captured event afterwards": event_afterwards,
    "end a global capture on another thread": ended_elsewhere(GLOBAL),
    "end a thread-local capture on another thread": ended_elsewhere(THREAD_LOCAL),
    "end a relaxed capture on another thread": ended_elsewhere(RELAXED),
    "destroy the stream": Alone(lambda w: [begin(w.stream), cu.cuStreamDestroy(w.stream), cu.cuMemAlloc(16)]),
    "into a graph": lambda w: [
        cu.cuStreamBeginCaptureToGraph(w.stream, w.graph, [w.node], None, 1, RELAXED),
        w.launch(stream=w.stream),
        end(w.stream),
    ],
}
