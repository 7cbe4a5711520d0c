"""Sums an array: each warp by shuffles, each block through shared memory, and the grid with an atomic."""

import numpy as np

import cuwire

SOURCE = r"""
__device__ long long warp_sum(long long value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
    return value;
}

__global__ void sum(const int* x, int n, unsigned long long* total) {
    __shared__ long long warps[32];
    long long value = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) value += x[i];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < 32) {
        value = warp_sum(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
        if (threadIdx.x == 0) atomicAdd(total, value);
    }
}"""

if not cuwire.is_available():
    print("There is no GPU, so this runs on a simulated one.")
    cuwire.sim.enable()
print("Running on", cuwire.core.Device().name)

numbers = np.random.default_rng(0).integers(0, 1_000_000, 3_000_001, np.int32)
total = cuwire.zeros(1, np.uint64)
cuwire.compile(SOURCE).sum[256, 256](cuwire.to_device(numbers), len(numbers), total)

result = total.to_numpy()[0]
np.testing.assert_equal(result, numbers.sum(dtype=np.uint64))
print(f"The sum of {len(numbers):,} numbers is {result:,}, as NumPy says.")
