"""Times the simulator on one core, and shows that its memory does not grow with the grid. It needs no GPU.

Each measurement runs in a fresh process. A time is of a launch and the wait for it, without compiling or copying.
"""

import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import cuwire
from benchmarks.harness import in_fresh_process
from benchmarks.results import Report, Table
from cuwire.core import LaunchConfig
from cuwire.core.graph import GraphDefinition

SOURCE = r"""
#include <cuda_bf16.h>
#include <cuda_fp16.h>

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

__device__ float fused(float a, float b, float c) { return fmaf(a, b, c); }
template <class T> __device__ T fused(T a, T b, T c) { return __hfma(a, b, c); }

template <class T> __global__ void matmul(const float* a, const float* b, int n, float* c) {
    __shared__ T left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    T sum = 0.0f;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum = fused(left[y][k], right[k][x], sum);
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// Four warps make 64 x 64 of c, each a quarter.
__global__ void matmul_by_mma(const half* a, const half* b, int n, float* c) {
    __shared__ alignas(16) half left[64][40], right[32][72];
    int t = threadIdx.x, lane = t % 32, top = t / 64 * 32, start = t / 32 % 2 * 32;
    float sums[2][4][4] = {};
    for (int inner = 0; inner < n; inner += 32) {
        for (int i = t; i < 256; i += 128) {
            (int4&)left[i / 4][i % 4 * 8] = (int4&)a[(blockIdx.y * 64 + i / 4) * n + inner + i % 4 * 8];
            (int4&)right[i / 8][i % 8 * 8] = (int4&)b[(inner + i / 8) * n + blockIdx.x * 64 + i % 8 * 8];
        }
        __syncthreads();
        for (int k = 0; k < 32; k += 16) {
            unsigned x[2][4], y[8];
            for (int i = 0; i < 2; i++) {
                unsigned row = __cvta_generic_to_shared(&left[top + 16 * i + lane % 16][k + lane / 16 * 8]);
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                    : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3]) : "r"(row));
                row = __cvta_generic_to_shared(&right[k + lane % 16][start + 16 * i + lane / 16 * 8]);
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                    : "=r"(y[4 * i]), "=r"(y[4 * i + 1]), "=r"(y[4 * i + 2]), "=r"(y[4 * i + 3]) : "r"(row));
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 4; j++)
                    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                        : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]), "r"(y[2 * j]), "r"(y[2 * j + 1]));
        }
        __syncthreads();
    }
    c += (blockIdx.y * 64 + top + lane / 4) * n + blockIdx.x * 64 + start + lane % 4 * 2;
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            (float2&)c[8 * i * n + 8 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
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

__global__ void rows(int laps, float* y) {
    __shared__ float cells[1024];
    for (int i = threadIdx.x; i < 1024; i += 32) cells[i] = i % 8;
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < laps; i++) sum += cells[(threadIdx.x * 33 + i) % 1024] * cells[i % 1024];
    y[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void nbody(const float4* bodies, int n, float* pulls) {
    float4 own = bodies[blockIdx.x * blockDim.x + threadIdx.x];
    float sum = 0;
    for (int i = 0; i < n; i++) {
        float4 other = bodies[i];
        float x = other.x - own.x, y = other.y - own.y, z = other.z - own.z, r = rsqrtf(x * x + y * y + z * z + 1);
        sum += other.w * r * r * r;
    }
    pulls[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// A thread for each query, of 32 features, with the softmax made on the way.
__global__ void attention(const float* q, const float* k, const float* v, int n, float* out) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float largest = -1e30f, total = 0, sums[32] = {};
    for (int key = 0; key < n; key++) {
        float score = 0;
        for (int i = 0; i < 32; i++) score += q[row * 32 + i] * k[key * 32 + i];
        float next = fmaxf(largest, score), kept = expf(largest - next), weight = expf(score - next);
        for (int i = 0; i < 32; i++) sums[i] = sums[i] * kept + weight * v[key * 32 + i];
        total = total * kept + weight, largest = next;
    }
    for (int i = 0; i < 32; i++) out[row * 32 + i] = sums[i] / total;
}

template <class T> __global__ void chain(const float* x, int laps, float* y) {
    T a = x[blockIdx.x * 32 + threadIdx.x], sum = a;
    #pragma unroll 50
    for (int i = 0; i < laps; i++) sum = fused(sum, a, a);
    y[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void count_threads(unsigned* counts) {
    __shared__ unsigned ones[256];
    ones[threadIdx.x] = 1;
    __syncthreads();
    atomicAdd(counts + threadIdx.x, ones[255 - threadIdx.x]);
}"""
CHECKS = {"Bounds checks": [], "All checks": ["barriers", "races", "uninitialized"]}


class Job(NamedTuple):
    """A launch whose last argument, left out here, is an array that starts as zeros and should end as `expected`."""

    kernel: str
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    arguments: list[Any]
    expected: NDArray[Any]
    may_differ: float = 0  # the share of the elements
    tolerance: float = 0


def small_whole_numbers(*shape: int) -> NDArray[np.float32]:
    """Their sums and products are exact in any order."""
    return np.random.default_rng(0).integers(-8, 9, shape).astype(np.float32)


def saxpy() -> Job:
    x = small_whole_numbers(1 << 20)
    return Job("saxpy", len(x) // 256, 256, [2.0, cuwire.to_device(x), len(x)], 2 * x)


def reduction() -> Job:
    x = small_whole_numbers(4096, 256)
    return Job("reduce", 4096, 256, [cuwire.to_device(x)], x.sum(axis=1))


def matmul(type_: str = "float", n: int = 256) -> Job:
    a, b = np.sign(small_whole_numbers(2, n, n))
    return Job(f"matmul<{type_}>", (n // 16, n // 16), (16, 16), [cuwire.to_device(a), cuwire.to_device(b), n], a @ b)


def matmul_by_mma(n: int) -> Job:
    a, b = np.sign(small_whole_numbers(2, n, n))
    halves = [cuwire.to_device(x.astype(np.float16)) for x in (a, b)]
    return Job("matmul_by_mma", (n // 64, n // 64), 128, [*halves, n], a @ b)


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


def rows() -> Job:
    laps = np.arange(10_000)
    sums = ((np.arange(32)[:, None] * 33 + laps) % 8 * (laps % 8)).sum(axis=1)
    return Job("rows", 12, 32, [len(laps)], np.tile(sums, 12).astype(np.float32))


def nbody() -> Job:
    bodies = np.random.default_rng(0).random((8192, 4), np.float32)
    distances = ((bodies[:384, None, :3] - bodies[:, :3]) ** 2).sum(axis=2)
    pulls = (bodies[:, 3] * (distances + 1) ** -1.5).sum(axis=1)
    return Job("nbody", 3, 128, [cuwire.to_device(bodies), len(bodies)], pulls, tolerance=0.1)


def attention() -> Job:
    q, k, v = np.random.default_rng(0).uniform(-1, 1, (3, 384, 32)).astype(np.float32)
    weights = np.exp(q @ k.T)
    expected = weights / weights.sum(axis=1, keepdims=True) @ v
    return Job("attention", 12, 32, [*map(cuwire.to_device, (q, k, v)), 384], expected, tolerance=1e-4)


def chain(type_: str) -> Job:
    x = np.random.default_rng(0).uniform(-0.75, 0.75, 4096).astype(np.float32)
    return Job(f"chain<{type_}>", 128, 32, [cuwire.to_device(x), 5000], x / (1 - x), tolerance=0.1)


JOBS: dict[str, Callable[[], Job]] = {
    "saxpy, 2^20 threads": saxpy,
    "Shared-memory reduction, 2^20": reduction,
    "Tiled matrix product, 256 x 256": matmul,
    "Mandelbrot, 512 x 512, 256 iterations": mandelbrot,
    "384 threads, 10,000 laps over shared memory": rows,
    "384 threads, the pull of 8,192 bodies": nbody,
    "384 threads, attention to 384 keys": attention,
    "One thread, 100,000 iterations": serial,
}
OF_ANY_TYPE = {"Tiled matrix product, 256 x 256": matmul, "Nothing but 5,000 fused steps, 4,096 threads": chain}
TYPES = ("float", "__half", "__nv_bfloat16")


def median_times(cases: list[tuple[Callable[[], Job], list[str]]], runs: int) -> list[float]:
    """In seconds, for each job with its checks. They take turns, since a shared core's speed drifts."""
    cuwire.sim.enable()
    module, device = cuwire.compile(SOURCE), cuwire.core.Device()
    jobs = [make_job() for make_job, _ in cases]
    seconds: list[list[float]] = [[] for _ in cases]
    for _ in range(runs + 1):
        for job, (_, checks), times in zip(jobs, cases, seconds, strict=True):
            cuwire.sim.enable(checks=checks)
            launch, result = (
                module[job.kernel][job.grid, job.block],
                cuwire.zeros(job.expected.shape, job.expected.dtype),
            )
            device.sync()
            start = time.perf_counter()
            launch(*job.arguments, result)
            device.sync()
            times.append(time.perf_counter() - start)
            if np.mean(~np.isclose(result.to_numpy(), job.expected, 0, job.tolerance)) > job.may_differ:
                raise RuntimeError(f"{job.kernel} gave a wrong result")
    return [statistics.median(times[1:]) for times in seconds]  # the first launch also decodes the kernel


def graph_times(count: int) -> list[float]:
    """Of building a chain of kernel nodes, and of destroying them one by one."""
    cuwire.sim.enable()
    cuwire.core.Device().set_current()
    kernel, config = cuwire.compile("__global__ void k() {}").k, LaunchConfig(grid=1, block=1)
    GraphDefinition().launch(config, kernel).destroy()  # loads the kernel
    graph, start = GraphDefinition(), time.perf_counter()
    nodes = [graph.launch(config, kernel)]
    while len(nodes) < count:
        nodes.append(nodes[-1].launch(config, kernel))
    built = time.perf_counter()
    for node in nodes:
        node.destroy()
    return [built - start, time.perf_counter() - built]


def peak_memory(threads: int, checks: list[str]) -> float:
    """The most that a launch has allocated at once, in MiB. The compiler's peak would hide it in the process's size."""
    cuwire.sim.enable(checks=checks)
    kernel, counts = cuwire.compile(SOURCE).count_threads, cuwire.zeros(256, np.uint32)
    kernel[1, 256](cuwire.zeros(256, np.uint32))  # which decodes it
    cuwire.core.Device().sync()
    tracemalloc.start()
    kernel[threads // 256, 256](counts)
    if (counts.to_numpy() != threads // 256).any():
        raise RuntimeError("count_threads gave a wrong result")
    return tracemalloc.get_traced_memory()[1] / 2**20


def in_ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f} ms"


def kernels_table(runs: int) -> Table:
    table = Table("kernels", [f"Median of {runs} launches", *CHECKS], [])
    for title, make_job in JOBS.items():
        times = in_fresh_process(median_times, [(make_job, checks) for checks in CHECKS.values()], runs)
        table.rows.append([title, *map(in_ms, times)])
    return table


def types_table(runs: int) -> Table:
    table = Table("types", ["All checks", *(f"`{type_}`" for type_ in TYPES)], [])
    for title, of_type in OF_ANY_TYPE.items():
        cases = [(partial(of_type, type_), CHECKS["All checks"]) for type_ in TYPES]
        first, *rest = in_fresh_process(median_times, cases, runs)
        table.rows.append([title, in_ms(first), *(f"{in_ms(each)} ({each / first:.2f}x)" for each in rest)])
    return table


def mma_table(runs: int) -> Table:
    table = Table("mma", ["512 x 512 x 512", "Tiled, `float`", "`mma.sync`, `__half`"], [])
    for title, checks in CHECKS.items():
        cases = [(partial(matmul, n=512), checks), (partial(matmul_by_mma, 512), checks)]
        plain, by_mma = in_fresh_process(median_times, cases, runs)
        table.rows.append([title, in_ms(plain), f"{in_ms(by_mma)} ({by_mma / plain:.2f}x)"])
    return table


def graphs_table() -> Table:
    table = Table("graphs", ["A chain of graph nodes", "500", "5,000", "Ratio"], [])
    few, many = (in_fresh_process(graph_times, count) for count in (500, 5000))
    for title, small, large in zip(("Building", "Destroying"), few, many, strict=True):
        table.rows.append([title, in_ms(small), in_ms(large), f"{large / small:.1f}"])
    return table


def memory_table() -> Table:
    table = Table("memory", ["Peak memory of a launch", *CHECKS], [])
    for power in 16, 20, 24:
        peaks = [in_fresh_process(peak_memory, 1 << power, checks) for checks in CHECKS.values()]
        table.rows.append([f"2^{power} threads", *(f"{peak:.2f} MiB" for peak in peaks)])
    return table


def run(effort: float) -> Report:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the processes that this one starts inherit it
    runs = max(round(15 * effort), 1)
    return Report([kernels_table(runs), types_table(runs), mma_table(runs), graphs_table(), memory_table()])
