"""What it means for two results to agree."""

from typing import NamedTuple

import numpy as np


class Tolerance(NamedTuple):
    """A float may be off by `absolute + relative * abs(expected)`."""

    relative: float
    absolute: float = 0.0


def differing(expected, actual, tolerance=None):
    """A mask of the elements that disagree. Any NaN equals any NaN; with no tolerance, other bits must be equal."""
    raw = f"u{expected.itemsize}"
    agree = expected.view(raw) == actual.view(raw)
    if expected.dtype.kind == "f":
        with np.errstate(all="ignore"):
            agree |= np.isnan(expected) & np.isnan(actual)
            if tolerance:
                wanted, got = expected.astype(np.float64), actual.astype(np.float64)
                allowed = tolerance.absolute + tolerance.relative * np.abs(wanted)
                agree |= np.isfinite(wanted) & (np.abs(got - wanted) <= allowed)
    return ~agree
