"""The object API's everyday calls, beside cuda.core's and CuPy's."""

import ctypes
import importlib
import statistics
from typing import Any

import cuwire
from benchmarks.harness import Burst, bursts, table_of_times, time_calls
from benchmarks.results import Ratio, Report

ROWS = {
    "device": "`Device()`",
    "stream": "Create and destroy a stream",
    "event": "Create and destroy an event",
    "record": "Record an event",
    "wait": "Wait for an event",
    "query": "Query an event",
    "sync": "Synchronize an idle stream",
    "allocate": "Allocate and free 4 KiB",
    "upload": "Copy 1 KiB from pinned memory",
    "download": "Copy 1 KiB to pinned memory",
    "config": "`LaunchConfig`",
    "view": "View a PyTorch tensor",
    "graph": "Launch a graph of one node",
}
PATTERN = bytes(range(256)) * 4


def core(package: str, tensor: Any) -> dict[str, Burst]:
    api, utils = (importlib.import_module(f"{package}.{name}") for name in ("core", "core.utils"))
    device = api.Device(0)
    device.set_current()
    stream, pinned = device.create_stream(), api.LegacyPinnedMemoryResource()
    source, target = (pinned.allocate(len(PATTERN)) for _ in range(2))
    ctypes.memmove(int(source.handle), PATTERN, len(PATTERN))
    buffer = device.allocate(len(PATTERN), stream=stream)
    builder = device.create_graph_builder().begin_building()
    buffer.fill(7, stream=builder)
    state = {"Device": api.Device, "LaunchConfig": api.LaunchConfig, "View": utils.StridedMemoryView, "tensor": tensor}
    state |= {"device": device, "stream": stream, "idle": device.create_stream(), "event": device.create_event()}
    state |= {"source": source, "buffer": buffer, "target": target, "graph": builder.end_building().complete()}
    state |= {"done": device.create_stream().record()}
    rows = bursts(
        state,
        device="Device()",
        stream="device.create_stream().close()",
        event="device.create_event().close()",
        record="stream.record(event)",
        wait="stream.wait(done)",
        query="done.is_done",
        sync="idle.sync()",
        allocate="device.allocate(4096, stream=stream).close()",
        upload="buffer.copy_from(source, stream=stream)",
        download="buffer.copy_to(target, stream=stream)",
        config="LaunchConfig(grid=64, block=256)",
        view="View.from_dlpack(tensor, stream_ptr=1)",
        graph="graph.launch(stream)",
    )
    for writer, expected in (("upload", PATTERN), ("graph", b"\7" * len(PATTERN))):
        rows[writer](10), rows["download"](10), stream.sync()
        if ctypes.string_at(int(target.handle), len(PATTERN)) != expected:
            raise RuntimeError(f"{package}.core's {writer} gave a wrong result")
    return rows


def cupy(tensor: Any) -> dict[str, Burst]:
    cp = importlib.import_module("cupy")
    stream, idle = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
    host, buffer = cp.cuda.alloc_pinned_memory(len(PATTERN)), cp.cuda.alloc(len(PATTERN))
    stream.begin_capture()
    buffer.memset_async(7, len(PATTERN), stream)
    state = {"graph": stream.end_capture(), "stream": stream, "idle": idle, "tensor": tensor, "buffer": buffer}
    state |= {name: getattr(cp.cuda, name) for name in ("Device", "Stream", "Event", "alloc")}
    state |= {name: idle.record(cp.cuda.Event(disable_timing=True)) for name in ("done", "event")}
    state |= {"host": host, "address": host.ptr, "from_dlpack": cp.from_dlpack}
    return bursts(
        state,
        device="Device()",
        stream="Stream(non_blocking=True)",
        event="Event(disable_timing=True)",
        record="event.record(stream)",
        wait="stream.wait_event(done)",
        query="done.done",
        sync="idle.synchronize()",
        allocate="alloc(4096)",
        upload="buffer.copy_from_host_async(address, 1024, stream)",
        download="buffer.copy_to_host_async(address, 1024, stream)",
        view="from_dlpack(tensor)",
        graph="graph.launch(stream)",
    )


def run(effort: float) -> Report:
    tensor = importlib.import_module("torch").ones(8, 8, device="cuda")
    columns = {"cuda.core": core("cuda", tensor), "cuwire.core": core("cuwire", tensor), "CuPy": cupy(tensor)}
    times = {row: time_calls(columns, row, round(300 * effort), cuwire.core.Device(0).sync) for row in ROWS}
    ratios = [each["cuwire.core"] / each["cuda.core"] for each in times.values()]
    table = table_of_times("core", ROWS, times, list(columns))
    table.header.append("Against cuda.core")
    for cells, ratio in zip(table.rows, ratios, strict=True):
        cells.append(f"{ratio:.2f}")
    return Report(
        [table],
        [
            Ratio("core.mean", "`core`: time, geometric mean", "cuda.core", statistics.geometric_mean(ratios)),
            Ratio("core.worst", "`core`: time, worst row", "cuda.core", max(ratios)),
        ],
    )
