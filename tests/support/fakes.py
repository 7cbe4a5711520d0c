"""Stands in for driver calls that no device at hand can serve."""

import ctypes

from cuwire.bindings._api.driver import FUNCTIONS
from cuwire.bindings._catalogue import DRIVER, DRIVER_SYMBOLS
from support import api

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


class FakeGraphics(FakeCalls):
    HANDLE = 77

    def __init__(self, buffer, array):
        self.buffer, self.array, self.log, self.status = buffer, array, [], 0

    def take(self):
        taken, self.log = self.log, []
        return taken

    def cuGraphicsGLRegisterBuffer(self, out, *given):
        word(out).value = self.HANDLE
        self.log.append(("register", *(each & 0xFFFF for each in given)))

    cuGraphicsGLRegisterImage = cuGraphicsGLRegisterBuffer

    def cuGraphicsMapResources(self, count, resources, stream):
        self.log.append(("map", word(resources).value, stream))

    def cuGraphicsUnmapResources(self, count, resources, stream):
        self.log.append(("unmap", word(resources).value, stream))

    def cuGraphicsUnregisterResource(self, resource):
        self.log.append(("unregister", resource, api.core.Device().device_id))

    def cuGraphicsResourceGetMappedPointer(self, pointer, size, resource):
        word(pointer).value, word(size).value = self.buffer.handle, self.buffer.size
        return self.status

    def cuGraphicsSubResourceGetMappedArray(self, out, resource, layer, level):
        word(out).value = self.array.handle
        self.log.append(("array", layer & 0xFF, level & 0xFF))


class FakeTMA(FakeCalls):
    """As on a GPU, the first word of a map is the address."""

    def cuTensorMapEncodeTiled(self, out, type_, rank, address, lengths, strides, box, steps, *modes):
        if not strides:  # even where the rank is 1
            return 1
        rank &= 0xFF
        wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
        axes = wide.from_address(lengths)[:], narrow.from_address(box)[:], narrow.from_address(steps)[:]
        byte_strides = [word(strides + 8 * axis).value for axis in range(rank - 1)]
        self.encoded = type_ & 0xFF, byte_strides, *axes, [mode & 0xFF for mode in modes]
        return self.cuTensorMapReplaceAddress(out, address)

    def cuTensorMapReplaceAddress(self, out, address):
        word(out).value = address
        return out % 64
