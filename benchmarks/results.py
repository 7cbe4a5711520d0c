"""What a run of the benchmark finds, and the JSON file that holds it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

GPU_PARTS = (
    "bindings",
    "core",
    "launches",
    "startup",
    "editing",
    "transfers",
    "replays",
    "solver",
    "timing",
    "constants",
    "tutorial",
)
HOST_PARTS = ("stub", "simulator", "parsers")  # these need no GPU, and each may come from a run of its own


@dataclass
class Table:
    name: str  # of its marker in the docs
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] + ["---:"] * (len(self.header) - 1), *self.rows]
        return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


@dataclass
class Ratio:
    """cuwire's cost as a fraction of a peer's, so less is better."""

    name: str  # it stays the same when `work` is reworded, so that runs can be compared
    work: str
    peer: str
    value: float


@dataclass
class Report:
    """What one part finds."""

    tables: list[Table] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)


@dataclass
class Setup:
    processor: str
    cores: int
    versions: dict[str, str]  # of Python, NVRTC and the packages that are installed
    gpu: str = ""  # this and the next two are empty if no part needed a GPU
    driver: str = ""
    cuda: str = ""


@dataclass
class Run:
    setup: Setup
    effort: float
    reports: dict[str, Report] = field(default_factory=dict)  # of the parts that have finished

    @property
    def tables(self) -> dict[str, Table]:
        return {table.name: table for report in self.reports.values() for table in report.tables}

    @property
    def ratios(self) -> dict[str, Ratio]:
        return {ratio.name: ratio for report in self.reports.values() for ratio in report.ratios}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_text())
        reports = {
            part: Report([Table(**each) for each in report["tables"]], [Ratio(**each) for each in report["ratios"]])
            for part, report in stored["reports"].items()
        }
        return cls(Setup(**stored["setup"]), stored["effort"], reports)
