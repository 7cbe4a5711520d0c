"""Which CUDA the driver is for. CUWIRE_SIMULATE_DRIVER=12.4 makes it one that offers only what that version did."""

import os
import re

from cuwire.bindings._api.driver import CONSTANTS
from cuwire.bindings._errors import dotted

OLDEST, NEWEST = 12020, int(CONSTANTS["CUDA_VERSION"])


def _chosen() -> int:
    text = os.environ.get("CUWIRE_SIMULATE_DRIVER", "").strip() or dotted(NEWEST)
    found = re.fullmatch(r"(\d\d)\.(\d)", text)
    if not found or not OLDEST <= (version := 1000 * int(found[1]) + 10 * int(found[2])) <= NEWEST:
        raise ValueError(f"CUWIRE_SIMULATE_DRIVER is {text!r}; it must be from {dotted(OLDEST)} to {dotted(NEWEST)}")
    return version


VERSION = _chosen()
