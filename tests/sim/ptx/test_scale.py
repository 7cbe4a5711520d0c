"""Large grids."""

import tracemalloc

import numpy as np
import pytest

import cuwire

pytestmark = pytest.mark.usefixtures("device")
SOURCE = """__global__ void count(unsigned* counts) {
    __shared__ unsigned ones[200];
    unsigned mine[4] = {1, 1, 1, 1};
    mine[counts[200]] = 1;
    ones[threadIdx.x] = mine[threadIdx.x % 4];
    __syncthreads();
    atomicAdd(counts + threadIdx.x, ones[199 - threadIdx.x] + (blockIdx.x == gridDim.x - 1));
}"""


@pytest.mark.simulator("it measures the executor")
def test_memory_does_not_grow_with_the_grid():
    kernel, peaks = cuwire.compile(SOURCE).count, []
    for blocks in (1, 400, 6400):
        counts = cuwire.zeros(201, np.uint32)
        tracemalloc.start()
        try:
            kernel[blocks, 200](counts)
            assert counts.to_numpy()[:200].tolist() == [blocks + 1] * 200
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.simulator("it measures the executor")
def test_the_record_of_accesses_has_a_limit():
    """A byte of each page would take 32 KiB of stamps, and 512 MiB in all."""
    kernel = cuwire.compile("__global__ void k(char* p) { p[4096 * blockIdx.x] = 1; }").k
    pages = cuwire.zeros(64 << 20, np.int8)
    pages[:1].to_numpy()
    tracemalloc.start()
    try:
        kernel[16384, 1](pages)
        assert pages[-4096:].to_numpy().sum() == 1
        assert 200 << 20 < tracemalloc.get_traced_memory()[1] < 300 << 20
    finally:
        tracemalloc.stop()


def test_many_threads_at_one_address():
    module = cuwire.compile("""__global__ void wrap(unsigned* out) { atomicInc(out, 999); atomicDec(out + 1, 999); }
    __global__ void largest(int* out) {
        int mine = blockIdx.x * blockDim.x + threadIdx.x, seen = *out, expected;
        do seen = atomicCAS(out, expected = seen, max(seen, mine)); while (seen != expected);
    }""")
    module.wrap[500, 257](counts := cuwire.to_device(np.array([5000, 5000], np.uint32)))
    assert counts.to_numpy().tolist() == [(500 * 257 - 1) % 1000, -500 * 257 % 1000]
    module.largest[500, 257](top := cuwire.zeros(1, np.int32))
    assert top.to_numpy() == 500 * 257 - 1
