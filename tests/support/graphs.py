"""What the tests of graphs share."""

import ctypes
import gc
import time
from functools import cache
from types import SimpleNamespace

import numpy as np

from support import api

SOURCE = r"""
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
extern "C" __global__ void nothing() {}
extern "C" __global__ void add(int* x, int value) { atomicAdd(x, value); }
extern "C" __global__ void append(int* x, int digit) { *x = *x * 10 + digit; }
extern "C" __global__ void copy(int* x, const int* y) { *x = *y; }
extern "C" __global__ void scale(int* x, float factor) { *x *= factor; }
extern "C" __global__ void choose(unsigned long long handle, const int* x) { cudaGraphSetConditional(handle, *x); }
extern "C" __global__ void count_down(unsigned long long handle, int* x) { cudaGraphSetConditional(handle, --*x > 0); }
extern "C" __global__ void through_shared(int* x, int last) {
    extern __shared__ int cells[];
    volatile int* cell = cells + last;
    *cell = last;
    *x = *cell;
}
"""
NAMES = ("nothing", "add", "append", "copy", "scale", "choose", "count_down", "through_shared")
HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def kernels():
    code = api.compile_code(SOURCE)
    return SimpleNamespace(**{name: code.get_kernel(name) for name in NAMES})


def one():
    """A single thread."""
    return api.core.LaunchConfig(grid=1, block=1)


def smallest_context(device):
    sm = device.resources.sm
    groups, _ = sm.split(api.core.SMResourceOptions(count=sm.min_partition_size))
    return device.create_context(api.core.ContextOptions(resources=groups))


def pinned(*values):
    buffer = api.core.LegacyPinnedMemoryResource().allocate(4 * len(values))
    ints(buffer)[:] = values
    return buffer


def ints(buffer):
    return np.ctypeslib.as_array((ctypes.c_int * (buffer.size // 4)).from_address(int(buffer.handle)))


def run(graph, stream):
    graph.launch(stream)
    stream.sync()


def comes_true(condition):
    """The driver says on a thread of its own that it has let go of something."""
    for _ in range(200):
        if condition():
            return True
        gc.collect(0)
        time.sleep(0.01)
    return False


class Callback:
    """Counts its calls in a list that outlives it."""

    def __init__(self, calls):
        self.calls = calls

    def __call__(self):
        self.calls.append("called")
