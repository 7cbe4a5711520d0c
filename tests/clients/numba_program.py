"""numba-cuda, unchanged: a block-wise sum through shared memory, with an atomic."""

import numpy as np
from numba import cuda

BLOCK = 64


@cuda.jit
def total(x, out):
    part = cuda.shared.array(BLOCK, np.int64)
    thread, i = cuda.threadIdx.x, cuda.grid(1)
    part[thread] = x[i] if i < x.size else 0
    step = BLOCK // 2
    while step:
        cuda.syncthreads()
        if thread < step:
            part[thread] += part[thread + step]
        step //= 2
    if thread == 0:
        cuda.atomic.add(out, 0, part[0])


x, out = np.arange(1000), cuda.to_device(np.zeros(1, np.int64))
total[16, BLOCK](cuda.to_device(x), out)
assert out.copy_to_host()[0] == x.sum()
print(cuda.get_current_device().name)
