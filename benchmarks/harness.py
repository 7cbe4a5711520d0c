"""What the parts of the benchmark share: fresh processes, taking turns, and timing calls."""

import ctypes
import importlib
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import cuwire
from benchmarks.results import Report, Table

Name = TypeVar("Name", bound=Hashable)
Result = TypeVar("Result")
Burst = Callable[[int], float]  # makes so many calls, and returns the nanoseconds that they took

BURST = 200
UNROLL = 10  # calls in each turn of the loop, so that the loop itself hardly counts


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """So that no measurement inherits another's pools and threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_part(name: str, *arguments: Any) -> Report:
    report: Report = importlib.import_module(f"benchmarks.{name}").run(*arguments)
    return report


def in_turns(contenders: Mapping[Name, Callable[[], float]], rounds: int, warm_up: int = 1) -> dict[Name, float]:
    """The median of each contender's samples. Each round runs them all in a new order, so drift hits all alike."""
    names, shuffle = list(contenders), random.Random(0).shuffle
    samples: dict[Name, list[float]] = {name: [] for name in names}
    for _ in range(warm_up + rounds):
        shuffle(names)
        for name in names:
            samples[name].append(contenders[name]())
    return {name: statistics.median(values[warm_up:]) for name, values in samples.items()}


def bursts(namespace: dict[str, Any], **statements: str) -> dict[str, Burst]:
    def burst(statement: str) -> Burst:
        timer = timeit.Timer("; ".join([statement] * UNROLL), globals=namespace)
        return lambda count: 1e9 * timer.timeit(count // UNROLL)

    return {row: burst(statement) for row, statement in statements.items()}


def time_calls(
    columns: Mapping[str, Mapping[str, Burst]], row: str, rounds: int, settle: Callable[[], object]
) -> dict[str, float]:
    """Nanoseconds a call, for each column that has the row. `settle` runs before each burst, and is not timed."""

    def sample(burst: Burst) -> Callable[[], float]:
        return lambda: (settle(), burst(BURST) / BURST)[1]

    return in_turns({name: sample(column[row]) for name, column in columns.items() if row in column}, rounds, 10)


def overhead_ratio(times: Mapping[str, float], ours: str, theirs: str) -> float:
    """Overhead is the time above the same calls made from C."""
    return (times[ours] - times["C"]) / (times[theirs] - times["C"])


def table_of_times(
    name: str, titles: Mapping[str, str], times: Mapping[str, Mapping[str, float]], columns: list[str]
) -> Table:
    def cells(row: str) -> list[str]:
        return [f"{times[row][column]:,.0f}" if column in times[row] else "" for column in columns]

    return Table(name, ["Call, in ns", *columns], [[title, *cells(row)] for row, title in titles.items()])


def build_library(name: str, output: str, *flags: str) -> None:
    """Builds a C file of this folder."""
    source = Path(__file__).with_name(name)
    subprocess.run([os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", *flags, "-o", output, source], check=True)


def c_library(name: str) -> ctypes.CDLL:
    """Builds and loads a C file of this folder that includes CUDA's headers."""
    include = cuwire.pathfinder.find_nvidia_header_directory("cudart")
    with tempfile.TemporaryDirectory() as folder:
        build_library(name, output := f"{folder}/baseline.so", f"-I{include}")
        return ctypes.CDLL(output)
