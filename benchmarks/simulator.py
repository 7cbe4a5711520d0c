"""Times the simulator on one core, and shows that its memory does not grow with the grid. It needs no GPU.

Each measurement runs in a fresh process. A time is of a launch and the wait for it, without compiling or copying.
"""

import argparse
import multiprocessing
import os
import platform
import statistics
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import cuwire

SOURCE = r"""
__global__ void saxpy(float a, const float* x, int n, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void reduce(const float* x, float* sums) {
    __shared__ float cells[256];
    int t = threadIdx.x;
    cells[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) cells[t] += cells[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = cells[0];
}

__global__ void matmul(const float* a, const float* b, int n, float* c) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

__global__ void mandelbrot(int n, int limit, int* steps) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y, step = 0;
    float cx = 3.0f * column / n - 2, cy = 3.0f * row / n - 1.5f, x = 0, y = 0;
    for (; step < limit && x * x + y * y <= 4; step++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    steps[row * n + column] = step;
}

__global__ void serial(int n, unsigned* out) {
    unsigned x = 1;
    for (int i = 0; i < n; i++) x = (x ^ x >> 7) * 1664525 + i;
    *out = x;
}

__global__ void count_threads(unsigned* counts) {
    __shared__ unsigned ones[256];
    ones[threadIdx.x] = 1;
    __syncthreads();
    atomicAdd(counts + threadIdx.x, ones[255 - threadIdx.x]);
}"""
CHECKS = {"Bounds checks": [], "All checks": ["barriers", "races", "uninitialized"]}
Result = TypeVar("Result")


class Job(NamedTuple):
    """A launch whose last argument, left out here, is an array that starts as zeros and should end as `expected`."""

    kernel: str
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    arguments: list[Any]
    expected: NDArray[Any]
    may_differ: float = 0  # the share of the elements


def small_whole_numbers(*shape: int) -> NDArray[np.float32]:
    """Their sums and products are exact in any order."""
    return np.random.default_rng(0).integers(-8, 9, shape).astype(np.float32)


def saxpy() -> Job:
    x = small_whole_numbers(1 << 20)
    return Job("saxpy", len(x) // 256, 256, [2.0, cuwire.to_device(x), len(x)], 2 * x)


def reduction() -> Job:
    x = small_whole_numbers(4096, 256)
    return Job("reduce", 4096, 256, [cuwire.to_device(x)], x.sum(axis=1))


def matmul() -> Job:
    a, b = small_whole_numbers(2, 256, 256)
    return Job("matmul", (16, 16), (16, 16), [cuwire.to_device(a), cuwire.to_device(b), 256], a @ b)


def mandelbrot() -> Job:
    axis = 3 * np.arange(512) / 512
    c = (axis - 2) + 1j * (axis[:, None] - 1.5)
    z, steps = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(256):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        steps += inside
    return Job("mandelbrot", (32, 32), (16, 16), [512, 256], steps, may_differ=0.01)  # rounding decides on the edge


def serial() -> Job:
    x = 1
    for i in range(100_000):
        x = ((x ^ x >> 7) * 1664525 + i) % 2**32
    return Job("serial", 1, 1, [100_000], np.array([x], np.uint32))


JOBS = {
    "saxpy, 2^20 threads": saxpy,
    "Shared-memory reduction, 2^20": reduction,
    "Tiled matrix product, 256 x 256": matmul,
    "Mandelbrot, 512 x 512, 256 iterations": mandelbrot,
    "One thread, 100,000 iterations": serial,
}


def median_times(make_job: Callable[[], Job], runs: int) -> list[float]:
    """In seconds, for each set of checks. They take turns, since a shared core's speed drifts."""
    cuwire.sim.enable()
    job, device = make_job(), cuwire.core.Device()
    launch = cuwire.compile(SOURCE)[job.kernel][job.grid, job.block]
    seconds: dict[str, list[float]] = {name: [] for name in CHECKS}
    for name in [*CHECKS] * (runs + 1):
        cuwire.sim.enable(checks=CHECKS[name])
        result = cuwire.zeros(job.expected.shape, job.expected.dtype)
        device.sync()
        start = time.perf_counter()
        launch(*job.arguments, result)
        device.sync()
        seconds[name].append(time.perf_counter() - start)
        if np.mean(result.to_numpy() != job.expected) > job.may_differ:
            raise RuntimeError(f"{job.kernel} gave a wrong result")
    return [statistics.median(each[1:]) for each in seconds.values()]  # the first launch also decodes the kernel


def peak_memory(threads: int, checks: list[str]) -> float:
    """The most that a launch has allocated at once, in MiB. The compiler's peak would hide it in the process's size."""
    cuwire.sim.enable(checks=checks)
    kernel, counts = cuwire.compile(SOURCE).count_threads, cuwire.zeros(256, np.uint32)
    tracemalloc.start()
    kernel[threads // 256, 256](counts)
    if (counts.to_numpy() != threads // 256).any():
        raise RuntimeError("count_threads gave a wrong result")
    return tracemalloc.get_traced_memory()[1] / 2**20


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15, help="how many launches each median is of")
    runs = parser.parse_args().runs
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the processes that this one starts inherit it
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    print(f"One core of {processor or platform.machine()}; Python {platform.python_version()}, NumPy {np.__version__}")

    print()
    print_row(f"Median of {runs} launches", *CHECKS)
    print_row("---", "---:", "---:")
    for title, make_job in JOBS.items():
        times = in_fresh_process(median_times, make_job, runs)
        print_row(title, *(f"{1000 * seconds:,.0f} ms" for seconds in times))

    print()
    print_row("Peak memory of a launch", *CHECKS)
    print_row("---", "---:", "---:")
    for power in range(16, 25, 2):
        peaks = [in_fresh_process(peak_memory, 1 << power, checks) for checks in CHECKS.values()]
        print_row(f"2^{power} threads", *(f"{peak:.1f} MiB" for peak in peaks))


if __name__ == "__main__":
    main()
