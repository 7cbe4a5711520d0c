"""What it costs a template's instance to read its module's `__constant__` data as global memory."""

import numpy as np

import cuwire
from benchmarks.results import Report, Table
from cuwire._module import Module

POWER = 24
TAPS = (3, 17, 65)
SOURCE = f"""
__constant__ float weights[{max(TAPS)}];
template <int TAPS> __global__ void convolve(const float* x, float* y) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += weights[tap] * x[i + tap];
    y[i] = sum;
}}
"""
INSTANCES = "".join(f"template __global__ void convolve<{taps}>(const float*, float*);\n" for taps in TAPS)


def microseconds(module: Module, taps: int) -> float:
    weights = np.arange(max(TAPS), dtype=np.float32)
    cuwire.variable(module, "weights").copy_from(weights)
    x, y = cuwire.to_device(np.ones(2**POWER + taps, np.float32)), cuwire.zeros(2**POWER, np.float32)
    launch = module["convolve", taps][y.size // 256, 256]
    timing = cuwire.benchmark(lambda: launch(x, y))
    if (y.to_numpy() != weights[:taps].sum()).any():
        raise RuntimeError(f"the convolution with {taps} weights gave a wrong result")
    return 1e6 * timing.median


def run(effort: float) -> Report:
    modules = cuwire.compile(SOURCE + INSTANCES), cuwire.compile(SOURCE)
    header = [f"A convolution of 2^{POWER} floats, in µs", "Instantiated in the source", "On demand", "Ratio"]
    rows = []
    for taps in TAPS:
        in_source, on_demand = (microseconds(module, taps) for module in modules)
        rows.append([f"{taps} weights", f"{in_source:.1f}", f"{on_demand:.1f}", f"{on_demand / in_source:.2f}"])
    return Report([Table("constants", header, rows)])
