"""Launches: core.launch beside cuda.core's, and kernel[grid, block] beside CuPy, Triton and numba-cuda."""

import ctypes
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import cuwire
from benchmarks.harness import UNROLL, Burst, bursts, c_library, overhead_ratio, table_of_times, time_calls
from benchmarks.results import Ratio, Report, Table
from cuwire.bindings.checked import driver as cu

N = 32
MORE = 59  # the parameters that make `wide` one of 64: pointers and floats in turn
SOURCE = f"""
extern "C" __global__ void saxpy(float a, const float* x, const float* y, float* out, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}}
extern "C" __global__ void wide(float a, const float* x, const float* y, float* out, int n,
                                {", ".join("float" if i % 2 else "const float*" for i in range(MORE))}) {{
    if (threadIdx.x < n) out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}}"""
RICHER = """#include <cuda/std/span>
template <class T> __global__ void generic(T a, const T* x, const T* y, T* out, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}
struct Operands { float a; const float* x; const float* y; float* out; int n; };
__global__ void fields(Operands s) {
    if (threadIdx.x < s.n) s.out[threadIdx.x] = s.a * s.x[threadIdx.x] + s.y[threadIdx.x];
}
using cuda::std::span;
__global__ void spans(float a, span<const float> x, span<const float> y, span<float> out) {
    if (threadIdx.x < out.size()) out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}"""
PREPARED = {  # the kernel, how its arguments are passed, whether memory is given by its address, and the ratio's name
    "`launch`, 5 prepared arguments": ("saxpy", "a, x, y, out, n", False, "prepared"),
    "`launch`, the same 5 with addresses as ints": ("saxpy", "a, x, y, out, n", True, "addresses"),
    "`launch`, the same 5 as `*args`": ("saxpy", "*args", False, "starred"),
    "`launch`, 64 prepared arguments as `*args`": ("wide", "*args", False, "wide"),
}
CAPTURED = "`launch` of those 5 into a capture"
PEER = "A CuPy `RawKernel`, on CuPy arrays"
OURS = {
    "cuwire": "`kernel[grid, block]` on DeviceArrays",
    "torch": "`kernel[grid, block]` on PyTorch tensors",
    "cupy": "`kernel[grid, block]` on CuPy arrays",
}
TORCH_OP = "`torch_op(kernel)[grid, block]` on PyTorch tensors"
DEDUCED = {"cuwire": "A deduced template, on DeviceArrays", "torch": "A deduced template, on PyTorch tensors"}


def operands(make: Callable[[Any], Any] = cuwire.to_device) -> list[Any]:
    return [make(np.full(N, value, np.float32)) for value in (1, 1, 0)]


def arguments(name: str, x: Any, y: Any, out: Any) -> tuple[Any, ...]:
    more = [np.float32(i) if i % 2 else x for i in range(MORE)] if name == "wide" else []
    return np.float32(2), x, y, out, np.int32(N), *more


def address(array: Any) -> int:
    return int(array.__cuda_array_interface__["data"][0])


def checked(burst: Burst, out: Any) -> Burst:
    """A launch that does nothing would be fast."""
    burst(UNROLL)
    cuwire.core.Device().sync()
    if isinstance(out, cuwire.DeviceArray):  # asking for its address would export it
        result = out.to_numpy()
    else:
        cu.cuMemcpyDtoH(result := np.empty(N, np.float32), address(out), 4 * N)
    if (result != 3).any():
        raise RuntimeError(f"the benchmark's kernel gave {result}")
    return burst


def from_c(name: str, stream: Any) -> Burst:
    """It calls the very entry point that the others call."""
    launches, arrays = c_library("launches.c").launches, operands()
    launches.restype, launches.argtypes = ctypes.c_double, [ctypes.c_void_p] * 4 + [ctypes.c_int]
    module = cu.cuModuleLoadData(cuwire.object_code(cuwire.compile(SOURCE)).code)
    values = [np.array(value) for value in arguments(name, *map(address, arrays))]
    pointers = np.array([value.ctypes.data for value in values], np.uint64)
    launch = cuwire.bindings.driver.cuLaunchKernel.__self__.resolve()  # type: ignore[attr-defined]
    fixed = launch, int(cu.cuModuleGetFunction(module, name.encode())), int(stream.handle), pointers.ctypes.data

    def burst(count: int, kept: object = (arrays, values, pointers, stream)) -> float:
        if (elapsed := float(launches(*fixed, count))) < 0:
            raise RuntimeError("a launch from C failed")
        return elapsed

    return checked(burst, arrays[2])


def prepare(package: str, name: str, by_address: bool) -> dict[str, Any]:
    api, arrays = importlib.import_module(f"{package}.core"), operands()
    device = api.Device(0)
    device.set_current()
    memory = [api.Buffer.from_handle(address(array), 4 * N, owner=array) for array in arrays]
    args = arguments(name, *(map(address, arrays) if by_address else memory))
    state = {"launch": api.launch, "stream": device.create_stream(), "config": api.LaunchConfig(grid=1, block=32)}
    state |= {"kernel": api.Program(SOURCE, "c++").compile("cubin").get_kernel(name), "args": args, "arrays": arrays}
    return state | dict(zip(("a", "x", "y", "out", "n"), args, strict=False))


def prepared(package: str, name: str, passing: str, by_address: bool) -> Burst:
    state = prepare(package, name, by_address)
    return checked(bursts(state, row=f"launch(stream, config, kernel, {passing})")["row"], state["arrays"][2])


def captured(package: str) -> Burst:
    """Each burst goes into a new graph. Beginning and ending that are not timed."""
    state = prepare(package, "saxpy", False)
    launches = bursts(state, row="launch(builder, config, kernel, a, x, y, out, n)")["row"]

    def burst(count: int) -> float:
        state["builder"] = state["stream"].create_graph_builder().begin_building()
        elapsed = launches(count)
        state["builder"].end_building()
        return elapsed

    def run_once(count: int) -> float:
        burst(count)
        state["builder"].complete().launch(state["stream"])
        return 0

    checked(run_once, state["arrays"][2])
    return burst


def expression(statement: str, kernel: Any, make: Callable[[Any], Any], **more: Any) -> Burst:
    x, y, out = operands(make)
    state = {"kernel": kernel, "x": x, "y": y, "out": out, "n": N, "np": np, **more}
    return checked(bursts(state, row=statement)["row"], out)


def expressions() -> dict[str, Burst]:
    """Three arrays and two numbers on the default stream, as each library's users write it."""
    from benchmarks import other_kernels as others

    cp, torch, core = map(importlib.import_module, ("cupy", "torch", "cuda.core"))
    makers: dict[str, Callable[[Any], Any]] = {"cuwire": cuwire.to_device, "cupy": cp.asarray}
    makers["torch"] = lambda array: torch.asarray(array, device="cuda")
    brackets = "kernel[1, 32](2.0, x, y, out, n)"
    richer = cuwire.compile(RICHER)
    warnings.filterwarnings("ignore", ".*Grid size")  # numba-cuda's, about so small a launch
    return {
        "C": from_c("saxpy", cuwire.core.LEGACY_DEFAULT_STREAM),
        **{OURS[name]: expression(brackets, cuwire.compile(SOURCE).saxpy, makers[name]) for name in OURS},
        **{title: expression(brackets, richer.generic, makers[name]) for name, title in DEDUCED.items()},
        TORCH_OP: expression(brackets, cuwire.torch_op(cuwire.compile(SOURCE).saxpy), makers["torch"]),
        "The five in a dict for a struct, on DeviceArrays": expression(
            "kernel[1, 32]({'a': 2.0, 'x': x, 'y': y, 'out': out, 'n': n})", richer.fields, cuwire.to_device
        ),
        "Three spans, on DeviceArrays": expression("kernel[1, 32](2.0, x, y, out)", richer.spans, cuwire.to_device),
        "Three spans, on PyTorch tensors": expression("kernel[1, 32](2.0, x, y, out)", richer.spans, makers["torch"]),
        PEER: expression(
            "kernel((1,), (32,), (np.float32(2), x, y, out, np.int32(n)))", cp.RawKernel(SOURCE, "saxpy"), cp.asarray
        ),
        "`cuda.core.launch`, on CuPy arrays' addresses": expression(
            "launch(stream, Config(grid=1, block=32), kernel, np.float32(2), x.data.ptr, y.data.ptr, out.data.ptr, "
            "np.int32(n))",
            core.Program(SOURCE, "c++").compile("cubin").get_kernel("saxpy"),
            cp.asarray,
            launch=core.launch,
            Config=core.LaunchConfig,
            stream=core.Device().default_stream,
        ),
        "Triton, on PyTorch tensors": expression(
            "kernel[(1,)](2.0, x, y, out, n)", others.triton_saxpy, makers["torch"]
        ),
        "numba-cuda, on its own arrays": expression(brackets, others.numba_saxpy, others.cuda.to_device),
    }


def run(effort: float) -> Report:
    device, rounds = cuwire.core.Device(0), round(400 * effort)
    device.set_current()
    columns = {"C": {title: from_c(row[0], device.create_stream()) for title, row in PREPARED.items()}}
    for package in ("cuda", "cuwire"):
        columns[f"{package}.core"] = {title: prepared(package, *row[:3]) for title, row in PREPARED.items()}
        columns[f"{package}.core"][CAPTURED] = captured(package)
    times = {title: time_calls(columns, title, rounds, device.sync) for title in (*PREPARED, CAPTURED)}
    report = Report([table_of_times("launch", {title: title for title in times}, times, list(columns))])
    for title, (*_, name) in PREPARED.items():
        ratio = overhead_ratio(times[title], "cuwire.core", "cuda.core")
        report.ratios.append(Ratio(f"launch.{name}", f"{title}: overhead", "cuda.core", ratio))
    ratio = times[CAPTURED]["cuwire.core"] / times[CAPTURED]["cuda.core"]
    report.ratios.append(Ratio("launch.captured", f"{CAPTURED}: time", "cuda.core", ratio))

    each = time_calls({name: {"": burst} for name, burst in expressions().items()}, "", rounds, device.sync)
    rows = [[name, f"{time:,.0f}", f"{overhead_ratio(each, name, PEER):.2f}"] for name, time in each.items()]
    report.tables.append(Table("expressions", ["Launch in one expression", "ns", "Overhead against CuPy"], rows))
    for name, title in OURS.items():
        ratio = overhead_ratio(each, title, PEER)
        report.ratios.append(Ratio(f"brackets.{name}", f"{title}: overhead", "CuPy RawKernel", ratio))
    plain = "a plain kernel"
    for name, title in DEDUCED.items():
        report.ratios.append(Ratio(f"deduced.{name}", f"{title}: time", plain, each[title] / each[OURS[name]]))
    report.ratios.append(Ratio("torch_op", f"{TORCH_OP}: time", plain, each[TORCH_OP] / each[OURS["torch"]]))
    return report
