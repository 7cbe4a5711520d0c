"""Small kernels for testing the driver, and ways to see memory without waiting for more than one stream."""

import ctypes
from functools import cache

import numpy as np

import cuwire
from cuwire.bindings.checked import driver as cu

SOURCE = """
extern "C" __global__ void put(int* out, int value) { *out = value; }
extern "C" __global__ void add(int* out, int value) { *out += value; }
extern "C" __global__ void append(int* out, int digit) { *out = *out * 10 + digit; }
extern "C" __global__ void copy(int* out, const int* in) { *out = *in; }
extern "C" __global__ void spin(volatile int* flag) { flag[1] = 1; while (!flag[0]) {} }
"""


@cache
def kernels():
    return cuwire.compile(SOURCE)


def launch(name, stream, *args):
    """Takes addresses, so that nothing orders the launch but the driver."""
    getattr(kernels(), name)[1, 1, cuwire.core.Stream.from_handle(stream)](*map(int, args))


class Cells:
    """Zeroed ints in pinned memory, which the host reads without the driver."""

    def __init__(self, count=16):
        self.address = cu.cuMemHostAlloc(4 * count, cu.CU_MEMHOSTALLOC_PORTABLE)
        self.values = np.ctypeslib.as_array((ctypes.c_int * count).from_address(self.address))
        self.values[:] = 0

    def __getitem__(self, index):
        return int(self.values[index])

    def at(self, index):
        return self.address + 4 * index


def download(address, count=1, dtype=np.int32):
    host = np.empty(count, dtype)
    cu.cuMemcpyDtoH(host, address, host.nbytes)
    return host.tolist()
