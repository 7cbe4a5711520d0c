"""Small launches that are recorded by cuwire.capture() and replayed, beside the same launches one by one."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

import cuwire
from benchmarks.harness import in_turns
from benchmarks.results import Ratio, Report, Table

LAUNCHES, REPLAYS = 50, 100


def run(effort: float) -> Report:
    kernel = cuwire.compile("__global__ void add(float* x, float value) { x[threadIdx.x] += value; }").add
    x = cuwire.empty(256, np.float32)

    def launches() -> None:
        for _ in range(LAUNCHES):
            kernel[1, 256](x, 1.0)

    def recorded() -> Callable[[], None]:
        with cuwire.capture() as step:
            launches()
        return step

    def sample(prepare: Callable[[], Callable[[], None]]) -> float:
        x.fill(0)
        x.device.sync()
        start, step = perf_counter(), prepare()
        for _ in range(REPLAYS):
            step()
        x.device.sync()
        end = perf_counter()
        assert (x.to_numpy() == LAUNCHES * REPLAYS).all()
        return 1000 * (end - start)

    contenders = {"One by one": partial(sample, lambda: launches), "Captured and replayed": partial(sample, recorded)}
    times = in_turns(contenders, max(round(50 * effort), 1), warm_up=2)
    header = [f"{LAUNCHES} small launches, {REPLAYS} times", "ms", "µs a launch"]
    rows = [[name, f"{time:.2f}", f"{1000 * time / LAUNCHES / REPLAYS:.2f}"] for name, time in times.items()]
    ratio = times["Captured and replayed"] / times["One by one"]
    ratios = [Ratio("replay", f"{LAUNCHES} launches, replayed", "one by one", ratio)]
    return Report([Table("replays", header, rows)], ratios)
