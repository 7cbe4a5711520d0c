"""Times common calls from C, NVIDIA's packages, CuPy and cuwire, interleaved in one run.

It needs a GPU, a C compiler, cuda-bindings, cuda-core, CuPy and PyTorch.
"""

import argparse
import importlib
import platform
import random
import statistics
import sys

import contenders
from contenders import ROWS, Burst

import cuwire
from cuwire.bindings.checked import driver as cu

BURST = 200
BRACKETS = {"cuwire": "DeviceArrays", "torch": "PyTorch tensors", "cupy": "CuPy arrays"}
Times = dict[tuple[str, str], float]  # (row, contender) -> nanoseconds a call


def measure(columns: dict[str, dict[str, Burst]], rounds: int) -> Times:
    """Row by row, each round runs one burst of every contender in a new order, so that drift hits all alike."""
    device, shuffle = cuwire.core.Device(0), random.Random(0).shuffle
    times: Times = {}
    for row in ROWS:
        names = [name for name, column in columns.items() if row in column]
        samples: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(rounds + 10):
            shuffle(names)
            for name in names:
                device.sync()
                samples[name].append(columns[name][row](BURST) / BURST)
        times |= {(row, name): statistics.median(values[10:]) for name, values in samples.items()}
    return times


def ratio(times: Times, row: str, ours: str, theirs: str) -> float:
    return (times[row, ours] - times[row, "C"]) / (times[row, theirs] - times[row, "C"])


def report(times: Times, names: list[str]) -> None:
    print("\n| Call, in ns | " + " | ".join(names) + " |\n|---|" + "---:|" * len(names))
    for row, title in ROWS.items():
        cells = (f"{times[row, name]:,.0f}" if (row, name) in times else "" for name in names)
        print(f"| {title} | " + " | ".join(cells) + " |")

    print(
        "\n| `kernel[grid, block](2.0, x, y, out, n)` on | ns | Overhead against a CuPy `RawKernel` |\n|---|---:|---:|"
    )
    for title in BRACKETS.values():
        print(f"| {title} | {times['expression', title]:,.0f} | {ratio(times, 'expression', title, 'CuPy'):.2f} |")

    rows = [row for row in ROWS if (row, "cuda.bindings") in times]
    ratios = [ratio(times, row, "cuwire.bindings", "cuda.bindings") for row in rows]
    mean = f"{statistics.geometric_mean(ratios):.2f}" if min(ratios) > 0 else "lost in the noise"
    print(f"\nOverhead against cuda.bindings, by row: {', '.join(f'{each:.2f}' for each in ratios)}")
    print(f"Overhead against cuda.bindings, geometric mean: {mean}")
    print(f"Overhead against cuda.core, prepared launch: {ratio(times, 'prepared', 'cuwire.core', 'cuda.core'):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500, help="bursts of each contender in each row")
    rounds = parser.parse_args().rounds
    if not cuwire.is_available():
        sys.exit("The benchmark needs a GPU.")
    cuwire.core.Device(0).set_current()
    columns = {
        "C": contenders.c(),
        "cuda.bindings": contenders.bindings("cuda"),
        "cuwire.bindings": contenders.bindings("cuwire"),
        "cuda.core": contenders.core("cuda"),
        "cuwire.core": contenders.core("cuwire"),
        "CuPy": contenders.cupy(),
    }
    names = list(columns)
    columns |= {title: contenders.brackets(library) for library, title in BRACKETS.items()}

    peers = (
        f"{name} {importlib.import_module(name).__version__}"
        for name in ("cuda.bindings", "cuda.core", "cupy", "torch")
    )
    print(
        f"{cuwire.core.Device(0).name}, driver for CUDA {cu.cuDriverGetVersion()}, Python {platform.python_version()}"
    )
    print(", ".join(peers) + f"; medians of {rounds} bursts of {BURST} calls")
    report(measure(columns, rounds), names)


if __name__ == "__main__":
    main()
