"""CuPy, unchanged: a matrix product, an FFT, a solve, random numbers and a raw kernel, each held to NumPy."""

import cupy as cp
import numpy as np

a = np.random.default_rng(1).random((64, 64))
on_device = cp.asarray(a)
np.testing.assert_allclose((on_device @ on_device).get(), a @ a)
np.testing.assert_allclose(cp.fft.fft2(on_device).get(), np.fft.fft2(a), atol=1e-9)
np.testing.assert_allclose(cp.linalg.solve(on_device, on_device[0]).get(), np.linalg.solve(a, a[0]), atol=1e-8)
assert 0.45 < float(cp.random.default_rng(1).random(100_000).mean()) < 0.55

source = """
#include <cuda_fp16.h>
extern "C" __global__ void halve(__half* x) { x[threadIdx.x] = x[threadIdx.x] * __float2half(0.5f); }
"""
x = cp.arange(32, dtype=cp.float16)
cp.RawKernel(source, "halve")((1,), (32,), (x,))
np.testing.assert_array_equal(x.get(), np.arange(32) / 2)
