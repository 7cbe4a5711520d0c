"""Writes a run that `python -m benchmarks --json FILE` stored into the docs: its tables, its set-up and its chart.

Each goes between `<!-- benchmark GROUP.NAME -->` and `<!-- end -->`. All the GPU parts are the one group `gpu`, and
each other part is a group of its own. A group is written whole or not at all, so its figures are never of two runs.
"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import summary
from benchmarks.results import GPU_PARTS, Run

PAGE, README, CHART = "docs/performance.md", "README.md", "docs/speed.svg"
OPENING = re.compile(r"<!-- benchmark (\S+) -->")
BLOCK = re.compile(rf"{OPENING.pattern}(?:(?!<!-- benchmark ).)*?<!-- end -->", re.DOTALL)


class Mismatch(Exception):
    """The run and the docs don't fit together."""


def blocks_of(run: Run) -> dict[str, str]:
    """The run's tables and set-up as Markdown, by their markers."""
    blocks = {}
    for part, report in run.reports.items():
        group = "gpu" if part in GPU_PARTS else part
        blocks[f"{group}.setup"] = (
            summary.gpu_setup(run.setup) if group == "gpu" else summary.host_setup(run.setup, part)
        )
        blocks |= {f"{group}.{table.name}": str(table) for table in report.tables}
    return blocks


def filled(path: Path, blocks: dict[str, str]) -> str:
    """The file's text with these blocks in it. Those of other groups stay as they are."""
    text, groups = path.read_text(encoding="utf-8"), {name.partition(".")[0] for name in blocks}
    if unclosed := OPENING.findall(BLOCK.sub("", text)):
        raise Mismatch(f"{path.name} has no <!-- end --> for {', '.join(unclosed)}")
    markers = {name for name in OPENING.findall(text) if name.partition(".")[0] in groups}
    if unfilled := markers - blocks.keys():
        raise Mismatch(f"{path.name} has markers that the run has no table for: {', '.join(sorted(unfilled))}")
    if unplaced := blocks.keys() - markers:
        raise Mismatch(f"{path.name} has no marker for these tables of the run: {', '.join(sorted(unplaced))}")

    def replace(old: re.Match[str]) -> str:
        name = old[1]
        return f"<!-- benchmark {name} -->\n\n{blocks[name]}\n\n<!-- end -->" if name in blocks else old[0]

    return BLOCK.sub(replace, text)


def new_files(run: Run, root: Path) -> dict[str, str]:
    blocks = blocks_of(run)
    if "gpu.setup" not in blocks:
        return {PAGE: filled(root / PAGE, blocks)}
    try:
        headlines = {"gpu.headlines": summary.headlines(run)}
        charted = [run.ratios[name] for name in summary.CHARTED]
    except KeyError as error:
        lacking = ", ".join(part for part in GPU_PARTS if part not in run.reports) or "none"
        raise Mismatch(f"the summary needs {error}, which is not in the run. GPU parts missing: {lacking}") from None
    pages = {PAGE: filled(root / PAGE, blocks | headlines), README: filled(root / README, headlines)}
    from benchmarks import chart  # only a GPU's run needs matplotlib

    return pages | {CHART: chart.svg(run.setup.gpu, charted)}


def publish(run: Run, root: Path) -> list[str]:
    """Returns the files that it wrote. All are made before the first is written, so a mismatch changes none."""
    files = new_files(run, root)
    for name, text in files.items():
        (root / name).write_text(text, encoding="utf-8")
    return list(files)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON file")
    path = parser.parse_args().run
    try:
        run = Run.load(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{path} can't be read as what `python -m benchmarks --json` writes: {error!r}")
    try:
        files = publish(run, Path(__file__).parents[1])
    except Mismatch as error:
        sys.exit(f"Nothing was written: {error}")
    print(f"Wrote {', '.join(run.reports)} to {', '.join(files)}")


if __name__ == "__main__":
    main()
