"""Times importing a bindings module, and importing it and making one call, for NVIDIA's package and cuwire.

Each sample is a fresh process with its bytecode cached. It needs cuda-bindings. The calls only read, and one whose
library is missing is shown as unavailable.
"""

import argparse
import os
import platform
import random
import statistics
import subprocess
import sys
import tempfile
from importlib import metadata

PACKAGES = ("cuda", "cuwire")
FIRST_CALLS = {
    "driver": "cuDriverGetVersion",
    "runtime": "cudaGetDeviceCount",
    "nvml": "init_v2",
    "cufile": "get_version",
}
SAMPLE = """
from time import perf_counter
start = perf_counter()
import {package}.bindings.{module} as module
imported = perf_counter()
try:
    result = module.{call}()
    called = perf_counter()
    worked = not isinstance(result, tuple) or result[0] == 0
except Exception:
    worked = False
print(imported - start, *([called - start] if worked else []))
"""
Times = dict[tuple[str, str], list[float]]  # (module, package) -> ms for the import, and with the call if that works


def sample(module: str, package: str, folder: str) -> list[float]:
    """Bytecode goes to `folder`, since the packages' own may not be writable, and so does cuFile's log."""
    unset = ("PYTHONDONTWRITEBYTECODE", "CUWIRE_SIMULATE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    code = SAMPLE.format(package=package, module=module, call=FIRST_CALLS[module])
    command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", code]
    output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [1000 * float(seconds) for seconds in output.splitlines()[-1].split()]


def measure(rounds: int) -> Times:
    """Each round runs every contender once, in a new order, so that drift hits all alike. The first only warms up."""
    contenders, shuffle = (
        [(module, package) for module in FIRST_CALLS for package in PACKAGES],
        random.Random(0).shuffle,
    )
    samples: dict[tuple[str, str], list[list[float]]] = {contender: [] for contender in contenders}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds + 1):
            shuffle(contenders)
            for contender in contenders:
                samples[contender].append(sample(*contender, folder))
    # A call that failed even once has no column.
    return {key: [statistics.median(each) for each in zip(*found[1:], strict=False)] for key, found in samples.items()}


def report(times: Times) -> None:
    for column, title in enumerate(("Import", "Import and first call")):
        print(f"\n| {title}, in ms | cuda.bindings | cuwire.bindings | Ratio |\n|---|---:|---:|---:|")
        for module, call in FIRST_CALLS.items():
            both = [times[module, package][column : column + 1] for package in PACKAGES]
            cells = [f"{each[0]:.1f}" if each else "unavailable" for each in both]
            ratio = f"{both[1][0] / both[0][0]:.2f}" if all(both) else ""
            print(f"| `{module}{f'.{call}()' * column}` | " + " | ".join([*cells, ratio]) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21, help="processes for each module of each package")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        theirs = metadata.version("cuda-bindings")
    except metadata.PackageNotFoundError:
        sys.exit("The benchmark needs cuda-bindings.")
    print(f"Python {platform.python_version()}, cuda-bindings {theirs}; medians of {rounds} processes")
    report(measure(rounds))


if __name__ == "__main__":
    main()
