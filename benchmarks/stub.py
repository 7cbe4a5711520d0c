"""The bindings' everyday calls under several Pythons, on a driver that does nothing. It needs no GPU.

Each Python must have cuwire and cuda-bindings. It runs this module, which prints its times as JSON.
"""

import ctypes
import importlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.bindings import EVERYDAY, OURS, ROUNDS, ROWS, THEIRS
from benchmarks.harness import Burst, build_library, bursts, time_calls
from benchmarks.results import Ratio, Report, Table

CALLS = dict(list(ROWS.items())[:EVERYDAY])
SONAME = "libcuda.so.1"
ADDRESS = 0x7F00_0000_1000  # as long as a real one, since an int's length counts


def from_python(package: str, calls: ctypes.c_long) -> dict[str, Burst]:
    driver = importlib.import_module(f"{package}.driver")
    names: dict[str, Any] = {
        "driver": driver,
        "device": driver.CUdevice(0),
        "function": driver.CUfunction(ADDRESS),
        "params": ADDRESS,
        "WARP_SIZE": driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE,
        **{name: driver.CUstream(ADDRESS) for name in ("stream", "idle")},
        **{name: driver.CUevent(ADDRESS) for name in ("done", "event")},
    }
    for row in CALLS.values():
        before = calls.value
        names["result"] = eval(row.statement, names)
        if calls.value - before != row.statement.count("driver.") or not eval(row.check, names):
            raise RuntimeError(f"{row.title} did not reach the stub, or gave {names['result']!r}, in {package}")
    return bursts(names, **{key: row.statement for key, row in CALLS.items()})


def measure(library: str, rounds: int) -> dict[str, dict[str, float]]:
    """Nanoseconds, by row and package. The stub is loaded first, so both packages get it when they ask by name."""
    calls = ctypes.c_long.in_dll(ctypes.CDLL(library), "calls")
    columns = {package: from_python(package, calls) for package in (OURS, THEIRS)}
    return {key: time_calls(columns, key, rounds, lambda: None) for key in CALLS}


def run(effort: float, pythons: list[str]) -> Report:
    table = Table("calls", ["cuwire / cuda.bindings, in ns"], [[row.title] for row in CALLS.values()])
    table.rows.append(["Geometric mean of the ratios"])
    report = Report([table])
    environment = {name: value for name, value in os.environ.items() if name != "CUWIRE_SIMULATE"}
    with tempfile.TemporaryDirectory() as folder:
        build_library("stub.c", library := f"{folder}/{SONAME}", f"-Wl,-soname,{SONAME}")
        for python in pythons:
            command = [python, "-m", "benchmarks.stub", library, str(max(round(4 * ROUNDS * effort), 5))]
            version, times = json.loads(
                subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
            )
            mean = statistics.geometric_mean(each[OURS] / each[THEIRS] for each in times.values())
            cells = [f"{each[OURS]:,.0f} / {each[THEIRS]:,.0f}" for each in times.values()]
            for row, cell in zip(
                [table.header, *table.rows], [f"Python {version}", *cells, f"{mean:.2f}"], strict=True
            ):
                row.append(cell)
            report.ratios.append(Ratio(f"stub.{version}", f"Everyday calls on Python {version}", THEIRS, mean))
    return report


if __name__ == "__main__":
    print(json.dumps([platform.python_version() + sys.abiflags, measure(sys.argv[1], int(sys.argv[2]))]))
