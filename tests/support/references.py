"""Finds what some work leaves behind, or takes away, each time that it is done."""

import gc
import sys
import sysconfig
from array import array

ROUNDS = 6  # a cache or a free list changes for a round or two, and a leak in all
SHARED = (None, True, False, (), b"", "", NotImplemented)  # before Python 3.12 their references are counted
COUNTS_CLASSES = not sysconfig.get_config_var("Py_GIL_DISABLED")  # there it takes a slow collection to add them up
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def _count(objects, counts, collects):
    """Into an array that is there already and holds no objects, so that counting does not show."""
    if collects:
        gc.collect()
        _clear_caches()
    counts[:-1] = array("q", map(sys.getrefcount, objects))
    counts[-1] = sys.getallocatedblocks()


def _changes(work, objects, collects):
    """The position of each count that work() changes, and whether it grows."""
    before, after = (array("q", bytes(8 * len(objects) + 8)) for _ in range(2))
    _count(objects, before, collects)
    work()
    _count(objects, after, collects)
    return {(at, new > old) for at, (old, new) in enumerate(zip(before, after, strict=True)) if new != old}


def leaks(work, watched):
    """What changes with each work(): the references to one of `watched` or a shared object, or the allocated blocks."""
    objects = [*SHARED, *(each for each in watched if COUNTS_CLASSES or not isinstance(each, type))]
    steady = _changes(work, objects, collects=False) - {(len(objects), False)}
    for _ in range(ROUNDS):
        steady = steady and steady & _changes(work, objects, collects=True)
    names = {at: f"references to a {type(objects[at]).__name__}" for at, _ in steady if at < len(objects)}
    return sorted({f"it {'leaks' if grows else 'loses'} {names.get(at, 'allocated blocks')}" for at, grows in steady})
