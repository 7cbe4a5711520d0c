"""Compiles a kernel, launches it with checked arguments and reads the result."""

import numpy as np

import cuwire

if not cuwire.is_available():
    print("There is no GPU, so this runs on a simulated one.")
    cuwire.sim.enable()
print("Running on", cuwire.core.Device().name)

module = cuwire.compile(r"""
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}""")
print("Compiled", module)

n = 1 << 20
x = cuwire.to_device(np.arange(n, dtype=np.float32))
y = cuwire.zeros(n, np.float32)
module.saxpy[n // 256, 256](2.0, x, y, n)  # x and y could be PyTorch or CuPy arrays
result = y.to_numpy()
np.testing.assert_array_equal(result, 2 * np.arange(n))
print("y =", result)

try:
    module.saxpy[n // 256, 256](2.0, x, cuwire.zeros(n, np.float64), n)
except TypeError as error:
    print("A wrong argument is caught:", error)
