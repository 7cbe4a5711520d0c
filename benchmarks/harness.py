"""What the parts of the benchmark share: taking turns, and the form of their results."""

import ctypes
import importlib
import os
import random
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import cuwire

Name = TypeVar("Name", bound=Hashable)
Burst = Callable[[int], float]  # makes so many calls, and returns the nanoseconds that they took

BURST = 200
UNROLL = 10  # calls in each turn of the loop, so that the loop itself hardly counts


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] + ["---:"] * (len(self.header) - 1), *self.rows]
        return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


@dataclass
class Ratio:
    """cuwire's cost as a fraction of a peer's, so less is better. `target` is the most that it should be."""

    work: str
    peer: str
    value: float
    target: float | None = None


@dataclass
class Report:
    tables: list[Table] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)


def run_part(name: str, effort: float) -> Report:
    report: Report = importlib.import_module(f"benchmarks.{name}").run(effort)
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


def table_of_times(titles: Mapping[str, str], times: Mapping[str, Mapping[str, float]], names: list[str]) -> Table:
    def cells(row: str) -> list[str]:
        return [f"{times[row][name]:,.0f}" if name in times[row] else "" for name in names]

    return Table(["Call, in ns", *names], [[title, *cells(row)] for row, title in titles.items()])


def c_library(name: str) -> ctypes.CDLL:
    """Builds a C file of this folder."""
    include = cuwire.pathfinder.find_nvidia_header_directory("cudart")
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(__file__).with_name(name), f"{folder}/baseline.so"
        command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", f"-I{include}", "-o", output, str(source)]
        subprocess.run(command, check=True)
        return ctypes.CDLL(output)
