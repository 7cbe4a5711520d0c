"""Times cuwire beside its peers.

By default it runs the parts that need a GPU. They also need a C compiler, cuda-bindings, cuda-core, CuPy, PyTorch,
Triton, numba-cuda and NumPy below 2.5.
"""

import argparse
import sys
import traceback
from pathlib import Path
from time import perf_counter

import cuwire
from benchmarks.harness import in_fresh_process, run_part
from benchmarks.machine import find_setup
from benchmarks.results import GPU_PARTS, HOST_PARTS, Run, Table


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    choices = f"{', '.join(GPU_PARTS)} or, with no GPU, {', '.join(HOST_PARTS)}"
    parser.add_argument("parts", nargs="*", metavar="part", default=GPU_PARTS, help=f"any of {choices}")
    parser.add_argument("--effort", type=float, default=1, help="scales the number of rounds")
    parser.add_argument("--json", type=Path, help="where to store the run, for `python -m benchmarks.publish`")
    parser.add_argument("--python", action="append", help="an interpreter for the part `stub`; give it once for each")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*GPU_PARTS, *HOST_PARTS}:
        parser.error(f"there is no part {min(unknown)!r}: choose from {choices}")
    if options.python and "stub" not in options.parts:
        parser.error("--python is only for the part `stub`")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def main() -> None:
    options = parse_options()
    needs_gpu = any(part in GPU_PARTS for part in options.parts)
    if needs_gpu and not cuwire.is_available():
        sys.exit(f"There is no GPU. The parts that need none are {', '.join(HOST_PARTS)}.")
    run = Run(find_setup(needs_gpu), options.effort)
    print(run.setup, flush=True)

    for part in options.parts:
        start, more = perf_counter(), [options.python or [sys.executable]] if part == "stub" else []
        try:
            run.reports[part] = in_fresh_process(run_part, part, options.effort, *more)
        except Exception:  # one peer that is broken should not cost the other parts' figures
            traceback.print_exc()
            continue
        if options.json:
            run.save(options.json)
        print(f"\n{part}, in {perf_counter() - start:.0f} s", *run.reports[part].tables, sep="\n\n", flush=True)

    if rows := [[name, ratio.work, ratio.peer, f"{ratio.value:.3f}"] for name, ratio in run.ratios.items()]:
        print(f"\n{Table('ratios', ['Name', 'Work', 'Compared with', 'Ratio'], rows)}")
    if failed := [part for part in options.parts if part not in run.reports]:
        sys.exit(f"These parts failed, and their figures are missing: {', '.join(failed)}")


if __name__ == "__main__":
    main()
