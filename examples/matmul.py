"""Multiplies matrices of any size, a tile at a time through shared memory."""

import math

import numpy as np

import cuwire

TILE = 16
SOURCE = r"""
__global__ void matmul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < inner; start += TILE) {
        left[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        right[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();  // the tiles are complete
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();  // and nobody needs them any more
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}"""

if not cuwire.is_available():
    print("There is no GPU, so this runs on a simulated one.")
    cuwire.sim.enable()
print("Running on", cuwire.core.Device().name)

rows, inner, columns = 200, 300, 250
random = np.random.default_rng(0)
a, b = random.random((rows, inner), np.float32), random.random((inner, columns), np.float32)
c = cuwire.empty((rows, columns), np.float32)

module = cuwire.compile(SOURCE, define_macro={"TILE": TILE})
grid = math.ceil(columns / TILE), math.ceil(rows / TILE)
module.matmul[grid, (TILE, TILE)](cuwire.to_device(a), cuwire.to_device(b), c, rows, inner, columns)

np.testing.assert_allclose(c.to_numpy(), a @ b, rtol=1e-5)
print(f"The product of a {rows} x {inner} and a {inner} x {columns} matrix agrees with NumPy's.")
