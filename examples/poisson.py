"""Solves Poisson's equation by conjugate gradients: five small kernels an iteration, with the scalars on the device.

Ten iterations are recorded once, and replayed until the residual is small.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import cuwire

SOURCE = r"""
extern "C" __global__ void laplacian(const double* p, double* q, int side) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / side, column = i % side;
    if (row >= side) return;
    q[i] = 4 * p[i] - (column > 0 ? p[i - 1] : 0) - (column < side - 1 ? p[i + 1] : 0)
                    - (row > 0 ? p[i - side] : 0) - (row < side - 1 ? p[i + side] : 0);
}

__device__ double warp_sum(double value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
    return value;
}

// For one block of 1024 threads, so the sum is the same each time.
extern "C" __global__ void dot(const double* a, const double* b, double* result, int n) {
    __shared__ double warps[32];
    double value = 0;
    for (int i = threadIdx.x; i < n; i += 1024) value += a[i] * b[i];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    value = warp_sum(warps[threadIdx.x]);
    if (threadIdx.x == 0) *result = value;
}

extern "C" __global__ void advance(
    double* x, double* r, const double* p, const double* q, const double* rr, const double* pq, int n
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double alpha = *rr / *pq;
    x[i] += alpha * p[i];
    r[i] -= alpha * q[i];
}

extern "C" __global__ void turn(double* p, const double* r, const double* rr, const double* rr_before, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) p[i] = r[i] + *rr / *rr_before * p[i];
}"""
BLOCK, DOT_BLOCK = 256, 1024
BETWEEN_CHECKS, MOST_ITERATIONS = 10, 1000
TOLERANCE = 1e-18  # for the square of the residual's length

Grid = NDArray[np.float64]


def solve(module: Any, b: Grid) -> tuple[Grid, int]:
    """The solution, and how many iterations it took."""
    side, n = len(b), b.size
    blocks = -(-n // BLOCK)
    laplacian, dot = module.laplacian[blocks, BLOCK], module.dot[1, DOT_BLOCK]
    advance, turn = module.advance[blocks, BLOCK], module.turn[blocks, BLOCK]
    x, q, r, p = cuwire.zeros(b.shape), cuwire.empty(b.shape), cuwire.to_device(b), cuwire.to_device(b)
    rr, rr_before, pq = cuwire.empty(1), cuwire.empty(1), cuwire.empty(1)

    dot(r, r, rr, n)
    with cuwire.capture() as iterate:
        for _ in range(BETWEEN_CHECKS):  # an even number, so that the two scalars end where they began
            laplacian(p, q, side)
            dot(p, q, pq, n)
            advance(x, r, p, q, rr, pq, n)
            rr, rr_before = rr_before, rr
            dot(r, r, rr, n)
            turn(p, r, rr, rr_before, n)

    for iteration in range(BETWEEN_CHECKS, MOST_ITERATIONS + 1, BETWEEN_CHECKS):  # noqa: B007
        iterate()
        if rr.to_numpy()[0] < TOLERANCE:
            break
    return x.to_numpy(), iteration


def check(x: Grid, b: Grid) -> None:
    """NumPy solves it directly, in the eigenvectors of the problem in one dimension."""
    values, vectors = np.linalg.eigh(2 * np.eye(len(b)) - np.eye(len(b), k=1) - np.eye(len(b), k=-1))
    expected = vectors @ (vectors.T @ b @ vectors / np.add.outer(values, values)) @ vectors.T
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-6)


if __name__ == "__main__":
    if not cuwire.is_available():
        print("There is no GPU, so this runs on a simulated one.")
        cuwire.sim.enable()
    print("Running on", cuwire.core.Device().name)

    charges = np.random.default_rng(0).standard_normal((12, 12))
    potential, iterations = solve(cuwire.compile(SOURCE), charges)
    check(potential, charges)
    print(f"After {iterations} iterations the solution agrees with NumPy's.")
