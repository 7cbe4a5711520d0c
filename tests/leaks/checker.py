"""Finds what making and dropping a resource leaves behind."""

import gc
import os
import sys
import time
import tracemalloc
from collections import Counter
from contextlib import contextmanager, suppress

CYCLES = 3  # a leak grows with each one, which a cache that is filling does not
PAUSES = (0, 0.01, 0.05, 0.25, 1, 4)
NOT_OURS = (f"{os.sep}sim{os.sep}", tracemalloc.__file__, __file__, "census.py")
NOT_OURS += (f"{os.sep}execnet{os.sep}", f"{os.sep}xdist{os.sep}")  # a thread of pytest-xdist's receives more tests


@contextmanager
def no_collector():
    """What was there before is frozen too, so that a collection on request takes no time."""
    gc.freeze()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.unfreeze()


def system_counts(census):
    counts = census.alive()
    counts.update({"file descriptor": len(os.listdir("/proc/self/fd")), "thread": len(os.listdir("/proc/self/task"))})
    return counts


def python_counts(bench):
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # it holds the names that were last looked up
    lines = Counter(trace.traceback[0] for trace in tracemalloc.take_snapshot().traces)
    ours = [line for line in lines if not any(each in line.filename for each in NOT_OURS)]
    counts = Counter({f"Python memory from {line}": lines[line] for line in ours})
    counts.update({f"reference to {name}": sys.getrefcount(each) for name, each in vars(bench).items()})
    return counts


def lasting_growth(bench, count, before, least):
    """The driver's threads, and those that wait for asyncio, let go of things a little later."""
    for pause in PAUSES:
        time.sleep(pause)
        bench.settle()
        if not (grown := {name: growth for name, growth in (count() - before).items() if growth >= least}):
            break
    return grown


def close(made):
    made.close()
    return made


def drop(made):
    return None


def leaks(bench, census, make, end):
    """What grows with each cycle. What `end` returns is kept until the system's resources have been counted."""
    with no_collector():
        end(make(bench))
        bench.settle()
        tracemalloc.start()
        try:
            end(make(bench))
            bench.settle()
            python_counts(bench)  # which fills caches of its own
            python_before, system_before = python_counts(bench), system_counts(census)
            ended = [end(make(bench)) for _ in range(CYCLES)]
            found = lasting_growth(bench, lambda: system_counts(census), system_before, CYCLES)
            del ended
            twice = {
                f"{name}, freed twice": n for name, n in (system_before - system_counts(census)).items() if n >= CYCLES
            }
            return found | twice | lasting_growth(bench, lambda: python_counts(bench), python_before, CYCLES)
        finally:
            tracemalloc.stop()


def leaks_after_failures(bench, census, make):
    """Makes each of the libraries' calls fail in turn. Returns what leaks, by the number and the name of the call."""
    found = {}
    with no_collector():
        make(bench)
        for number in range(1, sys.maxsize):
            bench.settle()
            before = system_counts(census)
            census.until_failure, census.failed = number, None
            with suppress(Exception):
                made = [make(bench)]
                census.until_failure = -1
                made.clear()
            census.until_failure = -1
            if census.failed is None:
                return found
            if grown := lasting_growth(bench, lambda: system_counts(census), before, 1):
                found[number, census.failed] = grown
