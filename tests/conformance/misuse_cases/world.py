"""What the cases work with: resources that are made on first use, and the form in which results are recorded."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from cuwire.bindings import driver as cu
from cuwire.bindings import runtime
from cuwire.bindings.checked import driver as checked
from cuwire.core import Program

SIZE = 4096
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
HOST, DEVICE, UNIFIED = 1, 2, 4
FREE = ctypes.cast(ctypes.CDLL(None).free, ctypes.c_void_p).value  # given null, a callback that does nothing
SOURCE = """
__device__ int table[4] = {1, 2, 3, 4};
__constant__ float scale = 2;
extern "C" {
__global__ void nothing() {}
__global__ void store(int* out, char small, int value) { *out = value + small + table[value & 3] * scale; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void tiled(int* out) {
    __shared__ int tile[256];
    tile[threadIdx.x] = 1;
    __syncthreads();
    *out = tile[blockIdx.x];
}
__global__ void fails() { assert(threadIdx.x == 99); }
__global__ void traps() { __trap(); }
}"""

RESOURCES = """
__device__ float* data;
__device__ void hold_many() {
    if (!data) return;
    float held[260];
    _Pragma("unroll") for (int i = 0; i < 260; i++) held[i] = data[i * 32 + threadIdx.x];
    _Pragma("unroll 1") while (held[0] < held[1])
        _Pragma("unroll") for (int i = 0; i < 260; i++) held[i] *= held[(i + 7) % 260];
    _Pragma("unroll") for (int i = 0; i < 260; i++) data[i * 32 + threadIdx.x] = held[i];
}
#define HUNGRY(cap) __global__ void __maxnreg__(cap) hungry##cap() { hold_many(); }
extern "C" {
HUNGRY(40) HUNGRY(65) HUNGRY(72) HUNGRY(129) HUNGRY(168) HUNGRY(255)
__global__ void indexed(int* x) { int own[50]; for (int i = 0; i < x[0]; i++) own[i] = x[i]; x[1] = own[x[2]]; }
__global__ void padded(int* x) {
    __shared__ int few[5];
    extern __shared__ __align__(1024) int rest[];
    few[x[0]] = rest[x[1]] = 1;
    x[2] = few[x[3]] + rest[x[4]];
}
__global__ void __cluster_dims__(2) paired() {}
__global__ void __cluster_dims__() clustered() {}
__global__ void __launch_bounds__(32, 1, 2) at_most_two() {}
}"""


def compile_images(arch):
    def build(source, kind, arch=arch):
        return Program(source, "c++", {"arch": f"sm_{arch}"}).compile(kind).code

    managed = '__managed__ int count = 7; extern "C" __global__ void bump() { count++; }'
    return {
        "cubin": build(SOURCE, "cubin"),
        "ptx": build(SOURCE, "ptx"),
        "managed": build(managed, "cubin"),
        "resources": build(RESOURCES, "cubin", 90),
        "resources ptx": build(RESOURCES, "ptx", 90),
        "older": build(SOURCE, "cubin", 75),
        "newer": build(SOURCE, "cubin", 120),
        "newer ptx": build(SOURCE, "ptx", 120),
    }


class Alone:
    """A case that needs a process of its own. Unless `started`, that has not even called cuInit."""

    def __init__(self, case, started=True):
        self.case, self.started = case, started

    def __call__(self, world):
        return self.case(world)


def plain(result):
    """A call's result is recorded as its status alone, unless it went through value()."""
    if isinstance(result, tuple) and isinstance(result[0], cu.CUresult):
        return result[0].name.removeprefix("CUDA_ERROR_").removeprefix("CUDA_")
    if isinstance(result, tuple) and isinstance(result[0], runtime.cudaError_t):
        return result[0].name.removeprefix("cuda").removeprefix("Error")
    if isinstance(result, list | tuple):
        return [plain(item) for item in result]
    if isinstance(result, dict):
        return {key: plain(item) for key, item in result.items()}
    if isinstance(result, bytes):
        return result.decode()
    return result if result is None or isinstance(result, str | bool | float) else int(result)


def value(result, convert=lambda *outputs: outputs[0] if len(outputs) == 1 else list(outputs)):
    return result if result[0] else convert(*result[1:])


def on_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def location(kind=1, number=0):
    return cu.CUmemLocation(type=kind, id=number)


def create_pool(kind=1, number=0, **properties):
    return cu.cuMemPoolCreate(cu.CUmemPoolProps(**{"allocType": 1, "location": location(kind, number), **properties}))


def made(create):
    return cached_property(lambda world: int(create(world)))


class World:
    def __init__(self, images):
        self.images, self.gate = images, threading.Event()

    def start(self):
        checked.cuInit(0)
        self.context = checked.cuDevicePrimaryCtxRetain(0)
        checked.cuCtxSetCurrent(self.context)

    memory = made(lambda w: checked.cuMemAlloc(SIZE))
    memory2 = made(lambda w: checked.cuMemAlloc(SIZE))
    pinned = made(lambda w: checked.cuMemHostAlloc(SIZE, 0))
    managed = made(lambda w: checked.cuMemAllocManaged(SIZE, 1))
    stream = made(lambda w: checked.cuStreamCreate(1))
    stream2 = made(lambda w: checked.cuStreamCreate(1))
    blocking = made(lambda w: checked.cuStreamCreate(0))
    event = made(lambda w: checked.cuEventCreate(0))
    event2 = made(lambda w: checked.cuEventCreate(0))
    untimed = made(lambda w: checked.cuEventCreate(2))
    module = made(lambda w: checked.cuModuleLoadData(w.images["cubin"]))
    library = made(lambda w: checked.cuLibraryLoadData(w.images["cubin"], None, None, 0, None, None, 0))
    kernel = made(lambda w: checked.cuLibraryGetKernel(w.library, "nothing"))
    nothing = made(lambda w: w.function("nothing"))
    pool = made(lambda w: create_pool()[1])
    default_pool = made(lambda w: checked.cuDeviceGetDefaultMemPool(0))
    graph = made(lambda w: checked.cuGraphCreate(0))
    graph2 = made(lambda w: checked.cuGraphCreate(0))
    node = made(lambda w: checked.cuGraphAddEmptyNode(w.graph, None, 0))
    node2 = made(lambda w: checked.cuGraphAddEmptyNode(w.graph, None, 0))
    executable = made(lambda w: checked.cuGraphInstantiate(w.graph, 0))

    @cached_property
    def pageable(self):
        self._pages = ctypes.create_string_buffer(5 * SIZE)
        return -(-ctypes.addressof(self._pages) // SIZE) * SIZE

    @cached_property
    def registered(self):
        checked.cuMemHostRegister(self.pageable + 2 * SIZE, SIZE, 0)
        return self.pageable + 2 * SIZE

    @cached_property
    def pooled(self):
        address = checked.cuMemAllocAsync(SIZE, self.stream2)
        checked.cuStreamSynchronize(self.stream2)
        return int(address)

    @cached_property
    def other(self):
        """A second context, which is not current."""
        checked.cuCtxCreate(None, 0, 0)
        return checked.cuCtxPopCurrent()

    def make(self, *names):
        for name in names:
            getattr(self, name)

    def inside(self, context, function):
        checked.cuCtxPushCurrent(context)
        try:
            return function()
        finally:
            cu.cuCtxPopCurrent()

    def function(self, name):
        return checked.cuModuleGetFunction(self.module, name)

    def launch(self, function=None, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=0, params=0, extra=0):
        function = self.nothing if function is None else function
        return cu.cuLaunchKernel(function, *grid, *block, shared, stream, params, extra)

    def busy(self):
        """The stream, held up until the case is over."""
        checked.cuLaunchHostFunc(self.stream, lambda _: self.gate.wait(), None)
        return self.stream

    def read(self, address):
        word = ctypes.c_int()
        return value(cu.cuMemcpyDtoH(ctypes.addressof(word), address, 4), lambda: word.value)

    def clean_up(self):
        """Says whether the process is fit for another case."""
        self.gate.set()
        have = vars(self)
        runtime.cudaGetLastError()
        cu.cuCtxSetCurrent(self.context)
        cu.cuThreadExchangeStreamCaptureMode(GLOBAL)
        streams = [have[name] for name in ("stream", "blocking", "stream2") if name in have]
        for stream in [*streams, cu.CU_STREAM_PER_THREAD]:
            if cu.cuStreamIsCapturing(stream)[1]:
                cu.cuStreamEndCapture(stream)
        if cu.cuCtxSynchronize()[0]:
            return False
        for stream in streams:
            cu.cuStreamDestroy(stream)
        if "registered" in have:
            cu.cuMemHostUnregister(self.registered)
        if "managed" in have:
            cu.cuMemFree(self.managed)
        failed, probe = cu.cuMemAlloc(1)  # fails if a capture is still open
        return not failed and not cu.cuMemFree(probe)[0]
