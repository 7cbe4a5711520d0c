"""Runs threads against each other, and stands between them and the driver."""

import ctypes
import gc
import sys
import threading
import time
import traceback
from functools import cache

import cuwire
from cuwire.bindings._api.driver import FUNCTIONS
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from support.recorder import Recorder

THREADS = 16
PATIENCE = 60  # seconds, after which a race counts as hung

SOURCE = """
extern "C" __global__ void add(int* total, int value) { atomicAdd(total, value); }
extern "C" __global__ void put(int* out, int value) { *out = value; }
extern "C" __global__ void take(unsigned long long object) {}
"""


@cache
def kernels():
    return cuwire.compile(SOURCE)


def race(work, count=THREADS):
    """Calls work(0), work(1) ... at once, each on a thread of its own, and returns the results."""
    start, results, errors = threading.Barrier(count), [None] * count, []

    def run(index):
        start.wait()
        try:
            results[index] = work(index)
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=[index], daemon=True) for index in range(count)]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[0]
    if any(thread.is_alive() for thread in threads):
        stacks = ["".join(traceback.format_stack(frame)) for frame in sys._current_frames().values()]
        raise AssertionError("the threads hang:\n\n" + "\n".join(stacks))
    return results


@cache
def _intercepting(name, address):
    """Never freed, as another thread may be inside it."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * len(FUNCTIONS[name][4]))
    real = prototype(address)
    return prototype(lambda *words: Intercepted.handlers.get(name, _pass_on)(real, *words))


def _pass_on(real, *words):
    return real(*words)


class Intercepted(Recorder):
    """In its `with` block, each named call of the driver's goes to `handler(real, *words)`, which gives the status."""

    handlers = {}  # noqa: RUF012

    def __init__(self, **handlers):
        Intercepted.handlers = handlers

    def find(self, name, *described):
        address = DRIVER_SYMBOLS.find(name, *described)
        return ctypes.cast(_intercepting(name, address), ctypes.c_void_p).value if name in self.handlers else address

    def __exit__(self, *exception):
        super().__exit__(*exception)
        Intercepted.handlers = {}


def settled_threshold():
    """The simulator's callback thread pauses the collector too, for a moment each time that it wakes."""
    deadline = time.monotonic() + 10
    while not (threshold := gc.get_threshold())[0] and time.monotonic() < deadline:
        time.sleep(0.001)
    return threshold
