"""The tutorial's kernel, examples/linear.cu, with each choice of tiles that it tunes, beside PyTorch's product."""

from importlib import import_module
from pathlib import Path
from typing import Any

import cuwire
from benchmarks.results import Report, Table

M, N, K = 4096, 4096, 1024
DEVICE = "cuda"


def run(effort: float) -> Report:
    torch = import_module("torch")
    module = cuwire.compile(Path(__file__).parents[1] / "examples/linear.cu")
    x, w = (torch.randn(rows, K, dtype=torch.half, device=DEVICE) / K**0.25 for rows in (M, N))
    expected = x.float() @ w.float().T

    def linear(tile: int, depth: int) -> Any:
        y = x.new_empty(M, N)
        module["linear", tile, depth][(-(-N // tile), -(-M // tile)), 128](x, w, y, M, N, K)
        return y

    def check(y: Any) -> None:
        torch.testing.assert_close(y.float(), expected, rtol=2e-3, atol=2e-3)

    trials = cuwire.tune(linear, check=check, tile=[32, 64, 128], depth=[32, 128]).trials
    timings = {"`linear<{tile}, {depth}>`".format(**each.choice): each.timing for each in trials if each.timing}
    timings["PyTorch's `x @ w.T`"] = cuwire.benchmark(lambda: x @ w.T)
    rows = [
        [name, f"{1e6 * timing.median:.1f}", f"{2 * M * N * K / timing.median / 1e12:.0f}"]
        for name, timing in timings.items()
    ]
    return Report([Table("tutorial", [f"{M} x {N} x {K}, in `half`", "µs", "TFLOP/s"], rows)])
