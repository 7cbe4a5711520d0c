"""Stands in for driver calls that no device at hand can serve."""

import ctypes

from cuwire.bindings._api.driver import FUNCTIONS
from cuwire.bindings._catalogue import DRIVER, DRIVER_SYMBOLS

_thunks = []  # never freed: an object that outlives its test may still call one


class FakeCalls:
    """For the length of a `with` block, each method that is named like a driver call serves it, with C's arguments."""

    def find(self, name, *described):
        if not hasattr(self, name):
            return DRIVER_SYMBOLS.find(name, *described)
        words = [ctypes.c_uint64] * len(FUNCTIONS[name][4])
        _thunks.append(ctypes.CFUNCTYPE(ctypes.c_int, *words)(lambda *given: getattr(self, name)(*given) or 0))
        return ctypes.cast(_thunks[-1], ctypes.c_void_p).value

    def __enter__(self):
        DRIVER.symbols = self
        DRIVER.rebind()
        return self

    def __exit__(self, *exception):
        DRIVER.symbols = DRIVER_SYMBOLS
        DRIVER.rebind()


def word(address):
    return ctypes.c_uint64.from_address(address)
