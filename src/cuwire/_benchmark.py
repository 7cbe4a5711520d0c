"""cuwire.benchmark() and what it returns."""

from __future__ import annotations

import ctypes
import math
import operator
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from cuwire._ownership.contexts import ensure_context, entered, greens_in, wait_for_context
from cuwire._ownership.devices import has_driver
from cuwire._ownership.ordering import refuse_if_recording
from cuwire._ownership.streams import Queue, as_queue, bound, capture_of, default_queue
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import driver as cu
from cuwire.core import Event, EventOptions, Kernel, ObjectCode, Stream
from cuwire.core._protocols import IsStreamType

BUDGET = 0.25  # seconds of samples, where the caller gives no number
FEWEST, MOST = 5, 200
SHORTEST_HOLD, LONGEST_HOLD = 200e-6, 0.1  # seconds
OVERRUNS = 3  # in a row show that a call waits for the device, and was not just slow
SLEEP = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value or 0
EMPTY_KERNEL = b".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry cuwire_empty() { ret; }\n"


@dataclass(frozen=True, repr=False)
class Timing:
    """The device's time for each call, in seconds. `includes_host` if the device also had to wait for the caller."""

    times: tuple[float, ...]
    includes_host: bool = False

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
        scale, unit = unit_for(self.median)
        figures = f"median={self.median * scale:.4g} {unit} spread={self.spread * scale:.2g} {unit}"
        return f"<Timing {figures} samples={len(self.times)}{', with the host' * self.includes_host}>"


def unit_for(seconds: float) -> tuple[float, str]:
    return (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")


class Stopwatch:
    """Times a call between two events. The stream sleeps while the call queues its work, so Python is not timed.

    A sleep ends by itself. A stream that waited for a word from us would hang a call that waits for the stream.
    """

    def __init__(self, queue: Queue, covers_context: bool, flush_l2: bool) -> None:
        self.stream, self.context = Stream._of(queue), queue.context
        self.start, self.end = (self.stream.record(options=EventOptions(timing_enabled=True)) for _ in range(2))
        contexts = [queue.context, *greens_in(queue.context)] if covers_context else []
        self.everything = [Event._create(context) for context in contexts]
        self.is_real = not SIMULATION.devices  # simulated work starts only when it is waited for
        self.can_hold = self.is_real and (has_driver(12050) or not covers_context)  # or other streams start early
        self.hold, self.overruns, self.filler = 5 * SHORTEST_HOLD, 0, None
        if flush_l2 and self.is_real:
            device = self.stream.device
            self.filler = device.allocate(2 * device.properties.l2_cache_size, stream=self.stream)

    def overhead(self) -> float:
        """What a sample has beyond a profiler's figure: the events, and the start of the first kernel.

        An empty kernel adds that start and its own run, which are about equally long.
        """
        if not self.is_real:
            return 0
        with entered(self.context):
            calls: list[Callable[[], object]] = [lambda: None, _empty_kernel()[1, 1, self.stream]]
            return statistics.mean(statistics.median(self.sample(call)[0] for _ in range(FEWEST)) for call in calls)

    def sample(self, call: Callable[[], object]) -> tuple[float, bool]:
        """Also says whether the device began before the call had returned."""
        began = time.perf_counter()
        self._begin()
        call()
        self._end()
        taken = time.perf_counter() - began
        is_late = self.is_real and self.start.is_done
        self.end.sync()
        self.overruns = self.overruns + 1 if is_late else 0
        self.hold = min(SHORTEST_HOLD + 2 * taken, LONGEST_HOLD) if self.overruns < OVERRUNS else 0
        return (self.end - self.start) / 1000, is_late

    def _begin(self) -> None:
        if self.can_hold and self.hold:
            with entered(self.context):
                cu.cuLaunchHostFunc(self.stream.handle, SLEEP, round(1e6 * self.hold))
        if self.filler is not None:
            self.filler.fill(0, stream=self.stream)
        self.stream.record(self.start)
        for event in self.everything if self.can_hold else ():
            cu.cuCtxWaitEvent(event._context.handle, self.start.handle)

    def _end(self) -> None:
        for event in self.everything:
            if has_driver(12050):
                cu.cuCtxRecordEvent(event._context.handle, event.handle)
                self.stream.wait(event)
            else:
                wait_for_context(event._context)
        self.stream.record(self.end)


@cache
def _empty_kernel() -> Kernel:
    return ObjectCode.from_ptx(EMPTY_KERNEL).get_kernel("cuwire_empty")


def benchmark(
    callable: Callable[[], object],
    *,
    stream: IsStreamType | None = None,
    warmup: int = 3,
    repeat: int | None = None,
    flush_l2: bool = False,
) -> Timing:
    """Gives the device's time for the work of `callable()`, without Python's, after `warmup` calls that don't count.

    With a `stream`, only the work on it is timed. Without, a sample lasts until the current context has finished all
    that the call began, on any stream. Without `repeat`, samples are taken for about a quarter of a second. With
    `flush_l2`, each starts with none of its data in the L2 cache.
    """
    if not hasattr(callable, "__call__"):  # noqa: B004 (the builtin's name is taken)
        raise TypeError(f"benchmark() takes a function to call, such as a lambda, got {type(callable).__name__}")
    if operator.index(warmup) < 0 or (repeat is not None and operator.index(repeat) < 1):
        raise ValueError(f"warmup must be at least 0 and repeat at least 1, got {warmup} and {repeat}")
    refuse_if_recording(None, "a benchmark")
    ensure_context()
    queue = bound(default_queue() if stream is None else as_queue(stream))
    if capture_of(queue):
        raise RuntimeError("a stream can't be timed while it is being captured into a graph")
    stopwatch = Stopwatch(queue, stream is None, flush_l2)
    with entered(queue.context):
        stopwatch.stream.device.sync()
    overhead = stopwatch.overhead()
    for _ in range(warmup):
        stopwatch.sample(callable)
    deadline = time.monotonic() + (BUDGET if repeat is None else math.inf)
    samples: list[tuple[float, bool]] = []
    while len(samples) < (repeat or MOST) and (len(samples) < FEWEST or time.monotonic() < deadline):
        samples.append(stopwatch.sample(callable))
    times = tuple(max(each - overhead, 0) for each, _ in samples)
    return Timing(times, includes_host=2 * sum(is_late for _, is_late in samples) > len(samples))
