"""numba-cuda-mlir launches through a libcuda.so.1 that it opens itself."""

import numpy as np
from numba_cuda_mlir import cuda

import cuwire


@cuda.jit(lineinfo=True)
def double(x):
    x[cuda.threadIdx.x] *= 2


x = cuda.to_device(np.arange(4.0))
double[1, 4](x)
print(x.copy_to_host().tolist())
double[1, 5](x)
try:
    cuda.synchronize()
except cuwire.sim.OutOfBoundsError as error:
    print(error.thread, error.line)
