"""The bindings' overhead: common calls from C, cuda.bindings and cuwire.bindings."""

import ctypes
import importlib
import re
import statistics
from typing import Any, NamedTuple

import numpy as np

import cuwire
from benchmarks.harness import UNROLL, Burst, bursts, c_library, overhead_ratio, time_calls
from benchmarks.results import Ratio, Report, Table
from cuwire.bindings.checked import driver as cu


class Row(NamedTuple):
    title: str
    statement: str
    check: str = "not result[0]"  # of the statement's `result`
    writes: float | None = None  # what the GPU then leaves in the target array


OURS, THEIRS = "cuwire.bindings", "cuda.bindings"
ROUNDS = 500
EVERYDAY = 8  # the first rows
N = 32
SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, const float* y, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}"""
ROWS = {
    "context": Row("Get the current context", "driver.cuCtxGetCurrent()", "int(result[1])"),
    "attribute": Row("Device attribute", "driver.cuDeviceGetAttribute(WARP_SIZE, device)", "result[1] == 32"),
    "query": Row("Query an event", "driver.cuEventQuery(done)"),
    "record": Row("Record an event", "driver.cuEventRecord(event, stream)"),
    "create": Row("Create and destroy an event", "driver.cuEventDestroy(driver.cuEventCreate(2)[1])"),
    "synchronize": Row("Synchronize an idle stream", "driver.cuStreamSynchronize(idle)"),
    "allocate": Row(
        "Allocate and free 4 KiB", "driver.cuMemFreeAsync(driver.cuMemAllocAsync(4096, stream)[1], stream)"
    ),
    "prepared": Row(
        "Launch, 5 prepared arguments",
        "driver.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, params, 0)",
        writes=3,
    ),
    "struct": Row("Launch with a struct argument", "driver.cuLaunchKernelEx(config, function, params, 0)", writes=3),
    "read": Row("Read a struct's field", "copy.WidthInBytes", "result == 4096"),
    "write": Row("Write a struct's field", "copy.Height = 768", "copy.Height == 768"),
    "pointer": Row("Pointer attribute", "driver.cuPointerGetAttribute(MEMORY_TYPE, source)", "result[1] == 2"),
    "tensor_map": Row(
        "Encode a tensor map",
        "driver.cuTensorMapEncodeTiled(FLOAT32, 2, source, shape, strides, box, steps, INTERLEAVE, SWIZZLE, L2, FILL)",
    ),
    "runtime_device": Row("Runtime: get the device", "runtime.cudaGetDevice()", "result == (0, 0)"),
    "runtime_copy": Row(
        "Runtime: copy 128 bytes", "runtime.cudaMemcpyAsync(target, source, 128, DEVICE_TO_DEVICE, stream)", writes=1
    ),
    "nvml_handle": Row("NVML: a device's handle", "nvml.device_get_handle_by_index_v2(0)", "result == gpu"),
    "nvml_name": Row("NVML: a device's name", "nvml.device_get_name(gpu)", "result.isprintable() and result"),
    "nvml_memory": Row("NVML: memory in use", "nvml.device_get_memory_info_v2(gpu)", "result.total > result.free"),
}


class Operands:
    """The streams, events, memory and kernel that all contenders share."""

    def __init__(self) -> None:
        self.device = cuwire.core.Device(0)
        self.device.set_current()
        self.streams = {name: self.device.create_stream() for name in ("stream", "idle")}
        self.events = {name: self.streams["stream"].record() for name in ("done", "event")}
        self.source, self.target = cuwire.to_device(np.ones(64 * 64, np.float32)), cuwire.zeros(N, np.float32)
        source, target = (array.__cuda_array_interface__["data"][0] for array in (self.source, self.target))
        self.values = [
            np.array([2], "f4"),
            *(np.array([at], "u8") for at in (source, source, target)),
            np.array([N], "i4"),
        ]
        self.pointers = np.array([value.ctypes.data for value in self.values], np.uint64)
        self.addresses = {"source": source, "target": target, "params": self.pointers.ctypes.data}

        module = cu.cuModuleLoadData(cuwire.object_code(cuwire.compile(SOURCE)).code)
        self.function = int(cu.cuModuleGetFunction(module, b"saxpy"))

    def check_work(self, row: Row, burst: Burst) -> None:
        """A launch that does nothing would be fast."""
        self.target.copy_from(np.zeros(N, np.float32))
        self.device.sync()
        burst(UNROLL)
        self.device.sync()
        if row.writes is not None and self.target.to_numpy().tolist() != [row.writes] * N:
            raise RuntimeError(f"{row.title} gave {self.target.to_numpy()}")


def namespace(package: str, operands: Operands) -> dict[str, Any]:
    """The statements' names. Each argument is ready, and of the package's own class."""
    driver, runtime, nvml = (importlib.import_module(f"{package}.{name}") for name in ("driver", "runtime", "nvml"))
    nvml.init_v2()
    names = {"driver": driver, "runtime": runtime, "nvml": nvml, "gpu": nvml.device_get_handle_by_index_v2(0)}
    names |= {name: driver.CUstream(int(stream.handle)) for name, stream in operands.streams.items()}
    names |= {name: driver.CUevent(int(event.handle)) for name, event in operands.events.items()}

    priority, config, copy = driver.CUlaunchAttribute(), driver.CUlaunchConfig(), driver.CUDA_MEMCPY2D()
    priority.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY
    config.gridDimX = config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    config.blockDimX, config.hStream, config.attrs, config.numAttrs = N, names["stream"], [priority], 1
    copy.WidthInBytes = 4096
    return (
        names
        | operands.addresses
        | {
            "device": driver.CUdevice(0),
            "function": driver.CUfunction(operands.function),
            "config": config,
            "copy": copy,
            "shape": [driver.cuuint64_t(64), driver.cuuint64_t(64)],
            "strides": [driver.cuuint64_t(256)],
            "box": [driver.cuuint32_t(16), driver.cuuint32_t(16)],
            "steps": [driver.cuuint32_t(1), driver.cuuint32_t(1)],
            "WARP_SIZE": driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE,
            "MEMORY_TYPE": driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            "FLOAT32": driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
            "INTERLEAVE": driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            "SWIZZLE": driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_NONE,
            "L2": driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE,
            "FILL": driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            "DEVICE_TO_DEVICE": runtime.cudaMemcpyKind.cudaMemcpyDeviceToDevice,
        }
    )


def from_python(names: dict[str, Any]) -> dict[str, Burst]:
    for row in ROWS.values():
        exec(f"result = {row.statement}", names)
        if not eval(row.check, names):
            raise RuntimeError(f"{row.title} gave {names['result']!r} in {names['driver'].__name__}")
    return bursts(names, **{key: row.statement for key, row in ROWS.items()})


def from_c(names: dict[str, Any]) -> dict[str, Burst]:
    """`names` is cuwire's namespace."""
    library = c_library("baseline.c")
    objects = "stream", "idle", "done", "event", "function", "source", "target", "params", "gpu"
    words = {name: int(names[name]) for name in objects}
    words |= {name: names[name].getPtr() for name in ("config", "copy")}
    for module, name in re.findall(r"(\w+)\.(\w+)\(", " ".join(row.statement for row in ROWS.values())):
        words[f"call_{name}"] = getattr(names[module], name).__self__.resolve()
    for name, word in words.items():
        ctypes.c_uint64.in_dll(library, name).value = word

    def burst(key: str) -> Burst:
        function = getattr(library, f"row_{key}")
        function.restype = ctypes.c_double

        def run(count: int) -> float:
            elapsed: float = function(count)
            if elapsed < 0:
                raise RuntimeError(f"{ROWS[key].title} failed in C")
            return elapsed

        return run

    return {key: burst(key) for key in ROWS}


def run(effort: float) -> Report:
    operands = Operands()
    operands.device.sync()
    ours = namespace(OURS, operands)
    columns = {"C": from_c(ours), THEIRS: from_python(namespace(THEIRS, operands)), OURS: from_python(ours)}
    table, ratios = Table("bindings", ["Call, in ns", *columns, "Overhead"], []), []
    for key, row in ROWS.items():
        for column in columns.values():
            operands.check_work(row, column[key])
        times = time_calls(columns, key, max(round(ROUNDS * effort), 5), operands.device.sync)
        ratios.append(overhead_ratio(times, OURS, THEIRS))
        table.rows.append([row.title, *(f"{times[name]:,.0f}" for name in columns), f"{ratios[-1]:.2f}"])
    everyday = ratios[:EVERYDAY]
    mean = statistics.geometric_mean(everyday) if min(everyday) > 0 else float("nan")  # else one is lost in the noise
    # Both packages' overhead is mostly the GIL's release in NVML's rows, and making an int in the read of a field.
    worst = max(ratio for key, ratio in zip(ROWS, ratios, strict=True) if not key.startswith(("nvml", "read")))
    return Report(
        [table],
        [
            Ratio("bindings.mean", "Bindings' overhead, geometric mean of eight calls", THEIRS, mean),
            Ratio("bindings.worst", "Bindings' overhead, worst row outside NVML and a field's read", THEIRS, worst),
        ],
    )
