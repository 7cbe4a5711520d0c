"""cuwire.benchmark() and what it returns."""

from __future__ import annotations

import math
import operator
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from cuwire._ownership.contexts import ensure_context, entered, greens_in, wait_for_context
from cuwire._ownership.devices import has_driver
from cuwire._ownership.streams import as_queue, bound, capture_of
from cuwire.bindings.checked import driver as cu
from cuwire.core import Event, EventOptions, Stream
from cuwire.core._protocols import IsStreamType
from cuwire.core._stream import default_stream

BUDGET = 0.25  # seconds of samples, where the caller gives no number
FEWEST, MOST = 5, 200


@dataclass(frozen=True, repr=False)
class Timing:
    """The device's time for each call, in seconds."""

    times: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def spread(self) -> float:
        """The interquartile range."""
        if len(self.times) < 2:
            return 0.0
        low, _, high = statistics.quantiles(self.times, n=4, method="inclusive")
        return high - low

    def __repr__(self) -> str:
        scale, unit = (1, "s") if self.median >= 1 else (1e3, "ms") if self.median >= 1e-3 else (1e6, "us")
        median, spread = self.median * scale, self.spread * scale
        return f"<Timing median={median:.4g} {unit} spread={spread:.2g} {unit} samples={len(self.times)}>"


def benchmark(
    callable: Callable[[], object], *, stream: IsStreamType | None = None, warmup: int = 3, repeat: int | None = None
) -> Timing:
    """Times the device's work for `callable()` with events, after `warmup` calls that don't count.

    With a `stream`, only the work on it is timed. Without, a sample lasts until the current context has finished all
    that the call began, on any stream. Without `repeat`, samples are taken for about a quarter of a second.
    """
    if not hasattr(callable, "__call__"):  # noqa: B004 (the builtin's name is taken)
        raise TypeError(f"benchmark() takes a function to call, such as a lambda, got {type(callable).__name__}")
    if operator.index(warmup) < 0 or (repeat is not None and operator.index(repeat) < 1):
        raise ValueError(f"warmup must be at least 0 and repeat at least 1, got {warmup} and {repeat}")
    ensure_context()
    queue = bound(as_queue(default_stream() if stream is None else stream))
    if capture_of(queue):
        raise RuntimeError("a stream can't be timed while it is being captured into a graph")
    timed = Stream._of(queue)
    start, end = (timed.record(options=EventOptions(timing_enabled=True)) for _ in range(2))
    contexts = [queue.context, *greens_in(queue.context)] if stream is None else []
    everything = [Event._create(context) for context in contexts]

    def sample() -> float:
        timed.record(start)
        callable()
        for event in everything:
            if has_driver(12050):
                cu.cuCtxRecordEvent(event._context.handle, event.handle)
                timed.wait(event)
            else:
                wait_for_context(event._context)
        timed.record(end).sync()
        return (end - start) / 1000

    for _ in range(warmup):
        sample()
    with entered(queue.context):
        timed.device.sync()
    deadline = time.monotonic() + (BUDGET if repeat is None else math.inf)
    times: list[float] = []
    while len(times) < (repeat or MOST) and (len(times) < FEWEST or time.monotonic() < deadline):
        times.append(sample())
    return Timing(tuple(times))
