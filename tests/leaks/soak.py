"""Makes and drops a resource many times on a GPU, and measures this process's memory alone: the card may be shared."""

import ctypes
import os
from collections import Counter
from functools import cache
from multiprocessing.util import Finalize

from cuwire import core
from cuwire.bindings.checked import driver as cu
from cuwire.core._partitions import describe
from leaks.bench import Bench
from leaks.checker import no_collector

BATCH = 100  # cycles between two waits for the device
_libc = ctypes.CDLL(None)


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [(name, ctypes.c_size_t) for name in ("_", "_", "_", "_", "mapped", "_", "_", "in_use", "_", "_")]


@cache
def the_bench():
    """One for each worker."""
    bench = Bench()
    Finalize(None, bench.close, exitpriority=20)
    return bench


def memory(bench):
    """In bytes. NVML counts the device's in steps of 2 MiB, and a pool its own exactly."""
    _libc.malloc_trim(0)  # or pages that an earlier job freed would take up a leak
    mallinfo = _libc.mallinfo2
    mallinfo.restype = Heap
    heap = mallinfo()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    processes = bench.device.to_system_device().compute_running_processes
    return Counter(
        resident=resident,
        heap=heap.in_use + heap.mapped,
        device=sum(each.used_gpu_memory for each in processes if each.pid == os.getpid()),
        pool=core.DeviceMemoryResource(0).attributes.used_mem_current,
    )


def run(bench, make, cycles):
    for start in range(0, cycles, BATCH):
        for _ in range(min(BATCH, cycles - start)):
            make(bench)
        bench.settle()


def growth(make, cycles):
    """By how much each kind of memory grew over these cycles, after a tenth as many to fill the caches."""
    bench = the_bench()
    with no_collector():
        run(bench, make, max(cycles // 10, min(cycles, BATCH)))
        memory(bench)
        before = memory(bench)
        assert before["device"], "NVML doesn't list this process"
        run(bench, make, cycles)
        after = memory(bench)
    return {kind: after[kind] - before[kind] for kind in before}


def bare_green_context(bench):
    sm = bench.device.resources.sm
    groups, _ = sm.split(core.SMResourceOptions(count=sm.min_partition_size))
    cu.cuGreenCtxDestroy(cu.cuGreenCtxCreate(describe(groups, 0), 0, 1))


# Small leaks, one in each kind of memory.

_kept = []


def leak_resident(bench):
    _kept.append(bytes(32))  # in Python's own arenas, which are not on the heap


def leak_heap(bench):
    _libc.malloc(1)


def leak_device(bench):
    cu.cuMemAlloc(1)


def leak_pool(bench):
    cu.cuMemAllocAsync(1, bench.stream.handle)
