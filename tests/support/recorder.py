"""Logs the calls that order work, on their way to the real driver or the simulated one."""

import ctypes
from functools import cache

from cuwire._ownership.contexts import context_at
from cuwire._ownership.driver import bind
from cuwire.bindings import driver
from cuwire.bindings._api.driver import FUNCTIONS
from cuwire.bindings._catalogue import DRIVER, DRIVER_SYMBOLS

LOGGED = {
    "cuCtxSynchronize": "sync-device",
    "cuEventRecord": "record",
    "cuLaunchKernel": "launch",
    "cuMemAllocFromPoolAsync": "allocate",
    "cuMemFreeAsync": "free",
    "cuMemcpyAsync": "copy",
    "cuMemsetD8Async": "fill",
    "cuStreamDestroy": "destroy",
    "cuStreamSynchronize": "sync",
    "cuStreamWaitEvent": "wait",
}
_log = []


def _device_of(stream):
    """By way of the context, which may be asked for during a capture."""
    return context_at(int(driver.cuStreamGetCtx(stream)[1])).device


@cache
def _logging(name, address):
    """Never freed, as another thread may be inside it."""
    params = [param[0] for param in FUNCTIONS[name][4]]
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * len(params))

    def call(*words):
        stream = (words[params.index("hStream")] if "hStream" in params else 0) or 1
        label = LOGGED[name]
        if label in ("launch", "sync-device") and (device := _device_of(stream)):
            label += f"-on-device-{device}"
        _log.append((label, stream))
        return prototype(address)(*words)

    return prototype(call)


def _rebind():
    DRIVER.rebind()
    bind()


class Recorder:
    """A source of symbols that stands between the bindings and their own, for the length of a `with` block."""

    def find(self, name, *described):
        address = DRIVER_SYMBOLS.find(name, *described)
        return ctypes.cast(_logging(name, address), ctypes.c_void_p).value if name in LOGGED else address

    def take(self):
        taken, _log[:] = list(_log), []
        return taken

    def __enter__(self):
        DRIVER.symbols = self
        _rebind()
        self.take()
        return self

    def __exit__(self, *exception):
        DRIVER.symbols = DRIVER_SYMBOLS
        _rebind()
