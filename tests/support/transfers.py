"""Data for copies, and ways to watch or break the driver's part in them."""

import ctypes
from functools import cache

import numpy as np

import cuwire.core  # noqa: F401 (bind() needs it)
from cuwire._ownership.driver import bind
from cuwire.bindings._catalogue import DRIVER_SYMBOLS
from support.fakes import FakeCalls

KIB, MIB = 1 << 10, 1 << 20
LARGE = 35 * MIB + 5  # goes round a ring more than once


@cache
def _noise():
    noise = np.random.default_rng(0).integers(0, 256, LARGE + KIB, np.uint8)
    noise.flags.writeable = False
    return noise


def noise(size, start=0):
    """Read-only bytes. Each `start`, up to 1024, gives others."""
    return _noise()[start : start + size]


class CopyCalls(FakeCalls):
    """Logs the copies and the pinning. `refusals` gives a call a status, from its so-manieth time on."""

    def __init__(self, **refusals):
        self.refusals, self.log = refusals, {"cuMemcpyAsync": [], "cuMemHostRegister": []}

    def find(self, name, *described):
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 4)
        real = prototype(DRIVER_SYMBOLS.find(name, *described))

        def call(*words):
            self.log[name].append(words)
            first, status = self.refusals.get(name, (0, 0))
            return status if status and len(self.log[name]) >= first else real(*words, *[0] * (4 - len(words)))

        if name in self.log:
            setattr(self, name, call)
        return super().find(name, *described)

    def __enter__(self):
        super().__enter__()
        bind()
        return self

    def __exit__(self, *exception):
        super().__exit__()
        bind()
