"""Each contender's way of doing each row: a function that returns the nanoseconds for a burst of calls."""

import ctypes
import importlib
import os
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cuwire
from cuwire.bindings import driver

Burst = Callable[[int], float]

ROWS = {
    "context": "Get the current context",
    "attribute": "Device attribute",
    "query": "Query an event",
    "record": "Record an event",
    "create": "Create and destroy an event",
    "synchronize": "Synchronize an idle stream",
    "allocate": "Allocate and free 4 KiB",
    "prepared": "Launch, 5 prepared arguments",
    "expression": "Launch, 3 arrays and 2 numbers, in one expression",
}
N = 32
UNROLL = 10  # calls in each turn of the loop, so that the loop itself hardly counts
SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, const float* y, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}"""


def bursts(namespace: dict[str, Any], **statements: str) -> dict[str, Burst]:
    def burst(statement: str) -> Burst:
        timer = timeit.Timer("; ".join([statement] * UNROLL), globals=namespace)
        return lambda count: 1e9 * timer.timeit(count // UNROLL)

    return {row: burst(statement) for row, statement in statements.items()}


def check_launch(launch: Burst, read: Callable[[], Any]) -> None:
    """A launch that does nothing would be fast."""
    launch(UNROLL)
    cuwire.core.Device().sync()
    if read().tolist() != [3.0] * N:
        raise RuntimeError(f"the benchmark's kernel gave {read()}")


def operands() -> list[cuwire.DeviceArray]:
    return [cuwire.to_device(np.full(N, value, np.float32)) for value in (1, 1, 0)]


def bindings_state(package: str) -> dict[str, Any]:
    d = importlib.import_module(f"{package}.bindings.driver")

    def ok(result: tuple[Any, ...]) -> Any:
        if result[0]:
            raise RuntimeError(f"{package}: {result[0]!r}")
        return result[-1]

    arrays = operands()
    values = [np.array([2], np.float32)]
    values += [np.array([array.__cuda_array_interface__["data"][0]], np.uint64) for array in arrays]
    values += [np.array([N], np.int32)]
    pointers = np.array([value.ctypes.data for value in values], np.uint64)
    state = {"driver": d, "arrays": arrays, "values": values, "pointers": pointers, "params": pointers.ctypes.data}
    state |= {name: ok(d.cuStreamCreate(1)) for name in ("stream", "idle")}
    state |= {name: ok(d.cuEventCreate(2)) for name in ("done", "event")}
    ok(d.cuEventRecord(state["done"], state["stream"]))
    state["cubin"] = cuwire.object_code(cuwire.compile(SOURCE)).code
    state["function"] = ok(d.cuModuleGetFunction(ok(d.cuModuleLoadData(state["cubin"])), b"saxpy"))
    return state | {"device": ok(d.cuDeviceGet(0)), "WARP_SIZE": d.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE}


def bindings(package: str) -> dict[str, Burst]:
    state = bindings_state(package)
    rows = bursts(
        state,
        context="driver.cuCtxGetCurrent()",
        attribute="driver.cuDeviceGetAttribute(WARP_SIZE, device)",
        query="driver.cuEventQuery(done)",
        record="driver.cuEventRecord(event, stream)",
        create="driver.cuEventDestroy(driver.cuEventCreate(2)[1])",
        synchronize="driver.cuStreamSynchronize(idle)",
        allocate="driver.cuMemFreeAsync(driver.cuMemAllocAsync(4096, stream)[1], stream)",
        prepared="driver.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, params, 0)",
    )
    check_launch(rows["prepared"], state["arrays"][2].to_numpy)
    return rows


def c() -> dict[str, Burst]:
    """It calls the very entry points that both bindings call."""
    state = bindings_state("cuwire")
    with tempfile.TemporaryDirectory() as folder:
        include = cuwire.pathfinder.find_nvidia_header_directory("cudart")
        source, output = Path(__file__).with_name("baseline.c"), f"{folder}/baseline.so"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", f"-I{include}", "-o", output, source], check=True)
        library = ctypes.CDLL(output)
    calls = "CtxGetCurrent DeviceGetAttribute EventQuery EventRecord EventCreate EventDestroy StreamSynchronize"
    calls += " MemAllocAsync MemFreeAsync LaunchKernel"
    words = [int(state[name]) for name in ("stream", "idle", "done", "event", "function", "params")]
    words += [getattr(driver, "cu" + name).__self__.resolve() for name in calls.split()]
    state["struct"] = (ctypes.c_uint64 * len(words))(*words)

    def burst(row: str) -> Burst:
        function = getattr(library, row)
        function.restype = ctypes.c_double

        def run(count: int) -> float:
            elapsed: float = function(state["struct"], count)
            if elapsed < 0:
                raise RuntimeError(f"a call failed in the C row {row}")
            return elapsed

        return run

    rows = {row: burst(row) for row in ROWS}
    check_launch(rows["prepared"], state["arrays"][2].to_numpy)
    return rows


def core(package: str) -> dict[str, Burst]:
    api = importlib.import_module(f"{package}.core")
    device = api.Device(0)
    device.set_current()
    stream, arrays = device.create_stream(), operands()
    x, y, out = (api.Buffer.from_handle(array.__cuda_array_interface__["data"][0], 4 * N) for array in arrays)
    state = {"device": device, "stream": stream, "idle": device.create_stream(), "done": stream.record()}
    state |= {"event": device.create_event(), "launch": api.launch, "LaunchConfig": api.LaunchConfig, "np": np}
    state |= {"kernel": api.Program(SOURCE, "c++").compile("cubin").get_kernel("saxpy"), "arrays": arrays}
    state |= {"config": api.LaunchConfig(grid=1, block=32), "args": (np.float32(2), x, y, out, np.int32(N))}
    state |= {"default": device.default_stream, "x": x, "y": y, "out": out, "n": N}
    rows = bursts(
        state,
        query="done.is_done",
        record="stream.record(event)",
        create="device.create_event().close()",
        synchronize="idle.sync()",
        allocate="device.allocate(4096, stream=stream).close()",
        prepared="launch(stream, config, kernel, *args)",
        expression="launch(default, LaunchConfig(grid=1, block=32), kernel, np.float32(2), x, y, out, np.int32(n))",
    )
    check_launch(rows["prepared"], arrays[2].to_numpy)
    return rows


def cupy() -> dict[str, Burst]:
    cp = importlib.import_module("cupy")
    stream = cp.cuda.Stream(non_blocking=True)
    x, y, out = (cp.full(N, value, np.float32) for value in (1, 1, 0))
    state = {"cp": cp, "np": np, "x": x, "y": y, "out": out, "n": N, "kernel": cp.RawKernel(SOURCE, "saxpy")}
    state |= {"stream": stream, "idle": cp.cuda.Stream(non_blocking=True), "Event": cp.cuda.Event}
    state |= {name: stream.record(cp.cuda.Event(disable_timing=True)) for name in ("done", "event")}
    rows = bursts(
        state,
        query="done.done",
        record="event.record(stream)",
        create="Event(disable_timing=True)",
        synchronize="idle.synchronize()",
        allocate="cp.cuda.alloc(4096)",
        expression="kernel((1,), (32,), (np.float32(2), x, y, out, np.int32(n)))",
    )
    check_launch(rows["expression"], out.get)
    return rows


def brackets(library: str) -> dict[str, Burst]:
    """kernel[grid, block](...) on a library's arrays."""
    lib = importlib.import_module(library)
    make = lib.to_device if library == "cuwire" else lib.asarray
    if library == "torch":
        make = partial(make, device="cuda")
    x, y, out = (make(np.full(N, value, np.float32)) for value in (1, 1, 0))
    state = {"kernel": cuwire.compile(SOURCE).saxpy, "x": x, "y": y, "out": out, "n": N}
    rows = bursts(state, expression="kernel[1, 32](2.0, x, y, out, n)")
    check_launch(rows["expression"], getattr(out, "to_numpy", lambda: out))
    return rows
