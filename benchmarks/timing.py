"""How well cuwire.benchmark() agrees with CUPTI, as torch.profiler shows it."""

import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import cuwire
from benchmarks.results import Ratio, Report, Table

SOURCE = """__global__ void timed(float* x, int n) {
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) x[i] += 1;
}"""
MOST_BLOCKS = 1024  # CUPTI slows each block a little, which the last row shows
MICROSECONDS, SHARE = 1.5, 0.05  # a difference from CUPTI is measured in units of the greater


def profiler() -> Any:
    torch = import_module("torch")
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True)


def median_in(profile: Any) -> float:
    return float(statistics.median(event.device_time for event in profile.events() if "timed" in event.name))


def profiled(call: Callable[[], None], before: Callable[[], object]) -> float:
    with profiler() as profile:
        for step in [before, call] * 50:
            step()
            cuwire.core.Device().sync()
    return median_in(profile)


def run(effort: float) -> Report:
    kernel, device = cuwire.compile(SOURCE).timed, cuwire.core.Device()
    filler = cuwire.empty(2 * device.properties.l2_cache_size, "u1")
    calls = {}
    for power in 8, 20, 22, 24, 28:
        x = cuwire.zeros(2**power, "f4")
        for place, stream in ("", None), (", on another stream", device.create_stream()):
            calls[f"2^{power} floats{place}"] = partial(kernel[min(x.size // 256, MOST_BLOCKS), 256, stream], x, x.size)
    many_blocks = partial(kernel[x.size // 256, 256], x, x.size)
    # All of ours come first, as CUPTI may slow launches once it has started.
    cases = [(name, flush) for name in calls for flush in (False, True)]
    ours = {(name, flush): 1e6 * cuwire.benchmark(calls[name], flush_l2=flush).median for name, flush in cases}
    alone = 1e6 * cuwire.benchmark(many_blocks).median
    theirs = {(name, flush): profiled(calls[name], partial(filler.fill, 0) if flush else int) for name, flush in cases}
    header = ["A kernel's time, in µs", "`benchmark`", "CUPTI", "With `flush_l2`", "CUPTI"]
    rows = [[name, *(f"{of[name, flush]:.1f}" for flush in (False, True) for of in (ours, theirs))] for name in calls]
    with profiler() as profile:
        watched = 1e6 * cuwire.benchmark(many_blocks).median
    rows.append(
        [
            "2^28 floats in 2^20 blocks",
            f"{alone:.1f}, and {watched:.1f} under CUPTI",
            f"{median_in(profile):.1f}",
            "",
            "",
        ]
    )
    worst = max(abs(ours[case] - theirs[case]) / max(MICROSECONDS, SHARE * theirs[case]) for case in cases)
    ratio = Ratio("timing.worst", "`benchmark`'s worst difference from CUPTI", "1.5 µs or 5%", worst)
    return Report([Table("timing", header, rows)], [ratio])
