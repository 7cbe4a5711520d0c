"""Ways to look at memory that work on our core and on NVIDIA's."""

import ctypes
import gc
import os
import threading
from contextlib import contextmanager
from functools import cache

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support import api

GRANULE = 2 << 20
SOURCE = """
extern "C" __global__ void add(unsigned char* x, unsigned long long step) { x[threadIdx.x * step] += 1; }
"""


@cache
def _add():
    return api.compile_code(SOURCE).get_kernel("add")


def add_one(stream, buffer, count, step=1):
    """To `count` bytes that lie `step` apart."""
    api.core.launch(stream, api.core.LaunchConfig(grid=1, block=count), _add(), buffer, ctypes.c_uint64(step))


def read(buffer, stream, start=0, size=None):
    stream.sync()
    host = ctypes.create_string_buffer(buffer.size - start if size is None else size)
    cu.cuMemcpy(ctypes.addressof(host), int(buffer.handle) + start, len(host))
    return host.raw


def holding(data, stream, resource=None):
    buffer = (resource or stream.device).allocate(len(data), stream=stream)
    source = ctypes.create_string_buffer(data)
    cu.cuMemcpyAsync(int(buffer.handle), ctypes.addressof(source), len(data), int(stream.handle))
    stream.sync()
    return buffer


@contextmanager
def held_up(stream, seconds=20):
    """The stream's later work waits for the end of the block, or for this long."""
    gate = threading.Event()
    cu.cuLaunchHostFunc(int(stream.handle), lambda _: gate.wait(seconds), None)
    try:
        yield
    finally:
        gate.set()
        stream.sync()


def is_mapped(address):
    return driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)[0] == 0


def open_files():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))
