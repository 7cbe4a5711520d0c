"""Beginning, ending and inspecting a stream capture."""

from __future__ import annotations

import ctypes
import threading

from cuwire.bindings import driver
from cuwire.sim._driver.api.graphs import check_plain_edges
from cuwire.sim._driver.calls import api, older_form
from cuwire.sim._driver.graph import Graph, Node
from cuwire.sim._driver.queues import GLOBAL, RELAXED, Capture, Stream, stream_at
from cuwire.sim._driver.state import Failure, need, thread

NONE, ACTIVE, INVALIDATED = range(3)
REPLACE = 1


def _ready_to_begin(handle: int, mode: int) -> Stream:
    stream = stream_at(handle)
    need(GLOBAL <= mode <= RELAXED)
    need(not stream.is_legacy, "STREAM_CAPTURE_UNSUPPORTED")
    need(stream.capture is None, "ILLEGAL_STATE")
    return stream


def _capture_of(stream: Stream) -> Capture:
    if stream.capture is None:
        raise Failure("ILLEGAL_STATE")
    return stream.capture


@api
def cuStreamBeginCapture(handle: int, mode: int) -> None:
    stream = _ready_to_begin(handle, mode)
    Capture(stream, Graph(), mode).join(stream, [])


@api
def cuStreamBeginCaptureToGraph(
    handle: int, graph_handle: int, after: list[int], edges: list[driver.CUgraphEdgeData], count: int, mode: int
) -> None:
    stream, graph = _ready_to_begin(handle, mode), Graph.find(graph_handle)
    check_plain_edges(edges)
    nodes: list[Node] = graph.members(after)
    Capture(stream, graph, mode).join(stream, nodes)


@api
def cuStreamEndCapture(handle: int) -> int:
    stream = stream_at(handle)
    capture = _capture_of(stream)
    if stream is not capture.origin:
        capture.fail("STREAM_CAPTURE_UNMATCHED")
    is_joined = capture.is_joined()
    capture.end()
    try:
        need(capture.mode == RELAXED or capture.thread == threading.get_ident(), "STREAM_CAPTURE_WRONG_THREAD")
        capture.check()
        need(is_joined, "STREAM_CAPTURE_UNJOINED")
    except Failure:
        capture.graph.forget()  # even one that the program supplied
        raise
    return capture.graph.handle


@api
def cuStreamIsCapturing(handle: int) -> int:
    stream = stream_at(handle)
    need(not stream.captures_in_the_way(), "STREAM_CAPTURE_IMPLICIT")
    return NONE if stream.capture is None else ACTIVE if stream.capture.is_valid else INVALIDATED


@api
def cuStreamGetCaptureInfo(handle: int) -> tuple[int, int, int, int, int, int]:
    status, stream = cuStreamIsCapturing(handle), stream_at(handle)
    if stream.capture is None or status != ACTIVE:
        return status, 0, 0, 0, 0, 0
    count = len(stream.frontier)
    # The nodes, then as many edges' data, which are all zero.
    stream.lent = lent = (ctypes.c_uint64 * (2 * count))(*(node.handle for node in stream.frontier))
    nodes = ctypes.addressof(lent)
    return status, stream.capture.id, stream.capture.graph.handle, nodes, nodes + 8 * count, count


@older_form("cuStreamGetCaptureInfo")
def capture_info(handle: int) -> tuple[int, int, int, int, int]:
    status, number, graph, nodes, _, count = cuStreamGetCaptureInfo(handle)
    return status, number, graph, nodes, count


@api
def cuStreamUpdateCaptureDependencies(
    handle: int, after: list[int], edges: list[driver.CUgraphEdgeData], count: int, flags: int
) -> None:
    check_plain_edges(edges)
    update_frontier(handle, after, count, flags)


@older_form("cuStreamUpdateCaptureDependencies")
def update_frontier(handle: int, after: list[int], count: int, flags: int) -> None:
    stream = stream_at(handle)
    capture = _capture_of(stream)
    capture.check()
    need(flags in (0, REPLACE))
    nodes = capture.graph.members(after)
    if flags == REPLACE:
        stream.frontier = []
    capture.join(stream, nodes)


@api
def cuThreadExchangeStreamCaptureMode(mode: int) -> int:
    before, thread.capture_mode = thread.capture_mode, mode
    return before
