"""Times cuwire beside its peers, and compares the ratios with the project's targets.

It needs a GPU, a C compiler, cuda-bindings, cuda-core, CuPy, PyTorch, Triton, numba-cuda and NumPy below 2.5.
"""

import argparse
import json
import multiprocessing
import platform
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import cuwire
from benchmarks.harness import Ratio, Table, run_part
from cuwire.bindings.checked import driver as cu

PARTS = ("bindings", "core", "launches", "startup", "editing", "transfers", "replays", "solver", "timing", "parsers")


def verdict(ratio: Ratio) -> str:
    if ratio.target is None:
        return ""
    return f"{ratio.target:.2f}" + " (missed)" * (ratio.value > ratio.target)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--effort", type=float, default=1, help="scales the number of rounds")
    parser.add_argument("--json", type=Path, help="where to write the ratios, for `python -m benchmarks.chart`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    if not cuwire.is_available():
        sys.exit("The benchmark needs a GPU.")
    machine = f"{cuwire.core.Device(0).name}, CUDA driver {cu.cuDriverGetVersion()}, Python {platform.python_version()}"
    print(machine, flush=True)

    ratios: list[Ratio] = []
    failed = []
    for name in options.parts or PARTS:  # each in a fresh process, so that none inherits another's pools and threads
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                report = pool.submit(run_part, name, options.effort).result()
            except Exception:  # one peer that is broken should not cost the other parts' figures
                traceback.print_exc()
                failed.append(name)
                continue
        for table in report.tables:
            print(f"\n{table}", flush=True)
        ratios += report.ratios
    rows = [[ratio.work, ratio.peer, f"{ratio.value:.2f}", verdict(ratio)] for ratio in ratios]
    print(f"\n{Table(['Work', 'Compared with', 'Ratio', 'Target'], rows)}")
    if options.json:
        options.json.write_text(json.dumps({"machine": machine, "ratios": [*map(asdict, ratios)]}, indent=1) + "\n")
    if failed:
        sys.exit(f"These parts failed, and their figures are missing: {', '.join(failed)}")


if __name__ == "__main__":
    main()
