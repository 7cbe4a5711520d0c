"""Formatting for the terminal."""

from collections.abc import Sequence


def amount(size: int) -> str:
    for power, unit in (30, "GiB"), (20, "MiB"), (10, "KiB"):
        if size >= 2**power:
            return f"{size / 2**power:.1f} {unit}"
    return f"{size} bytes"


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Indented lines, with the columns aligned."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
