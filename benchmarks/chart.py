"""Draws ratios as bars. It needs the `benchmarks` dependency group."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results import Ratio

INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#e4e7eb", "#4c9be8", "#f0883e"
ROW, ABOVE, BELOW = 0.3, 0.65, 0.4  # in inches
WIDEST = 2  # a longer bar is cut short, so that the others stay readable
STYLE: Any = {
    "font.size": 10,
    "text.color": INK,
    "figure.facecolor": "white",  # opaque, so that it reads the same on a dark page
    "svg.hashsalt": "cuwire",  # the same figures give the same file
}


def draw_row(axes: Axes, row: int, ratio: Ratio) -> None:
    axes.barh(row, min(ratio.value, WIDEST), height=0.62, color=SLOWER if ratio.value > 1 else FASTER)

    def write(text: str, side: int, points: int, **style: Any) -> None:
        place = axes.get_yaxis_transform()
        axes.annotate(text, (side, row), (points, 0), xycoords=place, textcoords="offset points", va="center", **style)

    write(ratio.work.replace("`", ""), 0, -8, ha="right")
    write(f"{ratio.value:.2f}" if ratio.value >= 0.01 else f"{ratio.value:.3f}", 1, 34, ha="right", weight="bold")
    write("of " + ratio.peer.replace("`", ""), 1, 40, color=FAINT)


def draw(gpu: str, ratios: list[Ratio]) -> Figure:
    height = ROW * len(ratios) + ABOVE + BELOW
    figure = Figure(figsize=(4.6, height))
    axes = figure.subplots()
    figure.subplots_adjust(left=0, right=1, bottom=BELOW / height, top=1 - ABOVE / height)
    for row, ratio in enumerate(ratios):
        draw_row(axes, row, ratio)
    longest = max(1, *(ratio.value for ratio in ratios))
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    axes.set(xlim=(0, min(longest + 0.03, WIDEST)), ylim=(len(ratios) - 0.4, -0.6), yticks=[], axisbelow=True)
    axes.grid(axis="x", color=GRID)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=FAINT)
    axes.axvline(1, color=FAINT, linestyle="--", linewidth=1.2)
    figure.text(0.5, 1 - 0.15 / height, "cuwire's cost as a fraction of a peer's", ha="center", size=13, weight="bold")
    figure.text(0.5, 1 - 0.4 / height, f"On an {gpu}. Shorter is better.", ha="center", color=FAINT)
    return figure


def svg(gpu: str, ratios: list[Ratio]) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(STYLE):
        metadata = {"Date": None, "Creator": None}
        draw(gpu, ratios).savefig(text, format="svg", bbox_inches="tight", pad_inches=0.25, metadata=metadata)
    return text.getvalue()
