"""The driver's log of its last errors."""

import itertools
import threading
import time
from collections import deque

from cuwire.sim._driver.state import Failure, names_in

NAMES = names_in("CUresult", "CUDA_ERROR_")

entries: deque[tuple[int, str]] = deque(maxlen=100)  # each with its position
_positions = itertools.count()


def record(call: str, failure: Failure) -> None:
    name = NAMES.get(failure.status)
    if name in (None, "NOT_READY"):  # the runtime has statuses of its own
        return
    now = time.time()
    start = f"[{time.strftime('%H:%M:%S', time.localtime(now))}.{int(now % 1 * 1000):03}][{threading.get_ident()}]"
    for text in filter(None, (failure.reason, f"Returning {failure.status} (CUDA_ERROR_{name}) from {call}")):
        entries.append((next(_positions), f"{start}[CUDA][E] {text}\n"))


def end() -> int:
    return entries[-1][0] + 1 if entries else 0
