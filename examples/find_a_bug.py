"""The simulator finds a missing __syncthreads(), which on a GPU gives a wrong answer only now and then."""

import sys

import numpy as np

import cuwire

SOURCE = r"""
__global__ void reverse(int* x) {
    __shared__ int copy[256];
    copy[threadIdx.x] = x[threadIdx.x];
    // __syncthreads();
    x[threadIdx.x] = copy[255 - threadIdx.x];
}"""


def reverse(source: str) -> None:
    numbers = np.arange(256, dtype=np.int32)
    x = cuwire.to_device(numbers)
    cuwire.compile(source, name="reverse.cu").reverse[1, 256](x)
    np.testing.assert_array_equal(x.to_numpy(), numbers[::-1])


cuwire.sim.enable()  # even where there is a GPU, since that would not complain
print("Running on", cuwire.core.Device().name)

try:
    reverse(SOURCE)
except cuwire.sim.KernelError as error:
    print(f"{type(error).__name__}: {error}")
else:
    sys.exit("The bug was not found.")

reverse(SOURCE.replace("// __syncthreads", "__syncthreads"))
print("With the barrier, the kernel is right and nothing is reported.")
