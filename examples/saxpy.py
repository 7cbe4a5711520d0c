"""Compiles a kernel, launches it with checked arguments and reads the result."""

import sys

import numpy as np

import cuwire

module = cuwire.compile(r"""
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}""")
print("Compiled", module)
if not cuwire.is_available():
    try:
        cuwire.core.Device()
    except Exception as error:
        sys.exit(f"There is no GPU to run it on. {error}")

n = 1 << 20
x = cuwire.to_device(np.arange(n, dtype=np.float32))
y = cuwire.zeros(n, np.float32)
module.saxpy[n // 256, 256](2.0, x, y, n)  # x and y could be PyTorch or CuPy arrays
print(f"On {y.device.name}, y =", y.to_numpy())

try:
    module.saxpy[n // 256, 256](2.0, x, cuwire.zeros(n, np.float64), n)
except TypeError as error:
    print("A wrong argument is caught:", error)
