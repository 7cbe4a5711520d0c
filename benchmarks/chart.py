"""Draws the ratios that `python -m benchmarks --json FILE` wrote. It needs the `benchmarks` dependency group."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.harness import Ratio

INK, FAINT, GRID, BAR, MISSED = "#1f2328", "#59636e", "#e4e7eb", "#4c9be8", "#f0883e"
ROW, ABOVE, BELOW = 0.3, 0.9, 0.55  # in inches
WIDEST = 1.5  # a longer bar is cut short, so that the others stay readable
STYLE: Any = {
    "font.size": 10,
    "text.color": INK,
    "figure.facecolor": "white",  # opaque, so that it reads the same on a dark page
    "svg.hashsalt": "cuwire",  # the same figures give the same file
}


def is_missed(ratio: Ratio) -> bool:
    return ratio.target is not None and ratio.value > ratio.target


def draw_row(axes: Axes, row: int, ratio: Ratio) -> None:
    length = min(ratio.value, WIDEST)
    axes.barh(row, length, height=0.62, color=MISSED if is_missed(ratio) else BAR)
    if ratio.target is not None:
        axes.vlines(ratio.target, row - 0.42, row + 0.42, color=INK, linewidth=2)

    def write(text: str, side: int, points: int, **style: Any) -> None:
        place = axes.get_yaxis_transform()
        axes.annotate(text, (side, row), (points, 0), xycoords=place, textcoords="offset points", va="center", **style)

    write(ratio.work.replace("`", ""), 0, -8, ha="right")
    write(f"{ratio.value:.2f}" if ratio.value >= 0.01 else f"{ratio.value:.3f}", 1, 34, ha="right", weight="bold")
    write("of " + ratio.peer.replace("`", ""), 1, 40, color=FAINT)


def draw(machine: str, ratios: list[Ratio]) -> Figure:
    height = ROW * len(ratios) + ABOVE + BELOW
    figure, axes = plt.subplots(figsize=(4.6, height))
    figure.subplots_adjust(left=0, right=1, bottom=BELOW / height, top=1 - ABOVE / height)
    for row, ratio in enumerate(ratios):
        draw_row(axes, row, ratio)
    longest = max(1, *(max(ratio.value, ratio.target or 0) for ratio in ratios))
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    axes.set(xlim=(0, min(longest + 0.03, WIDEST)), ylim=(len(ratios) - 0.4, -0.6), yticks=[], axisbelow=True)
    axes.grid(axis="x", color=GRID)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=FAINT)

    key: list[Artist] = [
        Patch(color=BAR, label="cuwire"),
        Line2D([], [], color=INK, marker="|", markersize=12, markeredgewidth=2, linestyle="", label="target"),
        axes.axvline(1, color=FAINT, linestyle="--", linewidth=1.2, label="the peer"),
    ]
    key += [Patch(color=MISSED, label="target missed")] * any(map(is_missed, ratios))
    axes.legend(handles=key, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(key), frameon=False)
    figure.text(0.5, 1 - 0.15 / height, "cuwire's cost as a fraction of a peer's", ha="center", size=13, weight="bold")
    figure.text(0.5, 1 - 0.4 / height, f"Shorter is better. {machine}", ha="center", color=FAINT)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    parser.add_argument("--output", type=Path, default=Path("docs/speed.svg"), help="an SVG or PNG file")
    options = parser.parse_args()
    try:
        results = json.loads(options.results.read_text())
        machine, ratios = results["machine"], [Ratio(**ratio) for ratio in results["ratios"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{options.results} can't be read as what `python -m benchmarks --json` writes: {error!r}")
    if not ratios:
        parser.error(f"{options.results} has no ratios")
    plt.rcParams.update(STYLE)
    draw(machine, ratios).savefig(options.output, bbox_inches="tight", pad_inches=0.25, metadata={"Date": None})


if __name__ == "__main__":
    main()
