"""Modules, libraries, kernels and launches."""

import ctypes
import re

from conformance.misuse_cases.world import Alone, value
from cuwire.bindings import driver as cu

DYNAMIC_SHARED = 8


def load(image):
    """A library may be loaded lazily, so its status is that of getting a function from it."""
    failed, library = cu.cuLibraryLoadData(image, None, None, 0, None, None, 0)
    if not failed:
        failed, kernel = cu.cuLibraryGetKernel(library, "nothing")
    return [cu.cuModuleLoadData(image), (failed,) if failed else cu.cuKernelGetFunction(kernel)]


def logged(image):
    log = bytearray(1024)
    return [cu.cuModuleLoadDataEx(image, 2, [5, 6], [log, len(log)]), log[0] != 0]


def with_buffer(w, size, params=0):
    packed, length = (ctypes.c_uint64 * 4)(w.memory, 5 << 32), ctypes.c_size_t(size)
    extra = (ctypes.c_uint64 * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(length), 0)
    return w.launch(w.function("store"), params=params, extra=ctypes.addressof(extra))


def arguments(w):
    return (w.memory, 0, 5), (ctypes.c_void_p, ctypes.c_byte, ctypes.c_int)


def extended(w, attribute=None, blocks=1, **fields):
    config = cu.CUlaunchConfig(gridDimX=blocks, gridDimY=1, gridDimZ=1, blockDimX=1, blockDimY=1, blockDimZ=1)
    if attribute is not None:
        config.attrs = [cu.CUlaunchAttribute(id=attribute, value=cu.CUlaunchAttributeValue(**fields))]
        config.numAttrs = 1
    return cu.cuLaunchKernelEx(config, w.nothing, 0, 0)


def managed(w):
    library = cu.cuLibraryLoadData(w.images["managed"], None, None, 0, None, None, 0)[1]
    _, address, size = cu.cuLibraryGetManaged(library, "count")
    steps = [size, w.launch(cu.cuLibraryGetKernel(library, "bump")[1]), cu.cuCtxSynchronize(), w.read(address)]
    return [*steps, value(cu.cuPointerGetAttribute(8, address)), cu.cuLibraryGetGlobal(library, "count")]


def occupancy(w, threads, shared=0):
    return value(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(w.nothing, threads, shared))


def best_block(function, limit=0):
    return value(cu.cuOccupancyMaxPotentialBlockSize(function, 0, 0, limit), lambda _, block: block)


def size_of(result):
    return value(result, lambda _, size: size)


CASES = {
    "cubin": lambda w: load(w.images["cubin"]),
    "PTX": lambda w: load(w.images["ptx"]),
    "null image": lambda w: load(0),
    "empty image": lambda w: load(bytes(64)),
    "text that is not PTX": lambda w: load(b"this is not code\0"),
    "bytes that are not code": lambda w: load(bytes(range(1, 256)) + b"\0"),
    "PTX with a syntax error": lambda w: load(w.images["ptx"].replace(b".entry", b".entry ) (", 1)),
    "log of PTX with a syntax error": lambda w: logged(w.images["ptx"].replace(b".entry", b".entry ) (", 1)),
    "PTX of a future version": lambda w: load(re.sub(rb"\.version \S+", b".version 99.9", w.images["ptx"])),
    "PTX for a newer GPU": lambda w: load(w.images["newer ptx"]),
    "cubin for a newer GPU": lambda w: load(w.images["newer"]),
    "cubin for an older GPU": lambda w: load(w.images["older"]),
    "missing file": lambda w: [
        cu.cuModuleLoad("/no/such.cubin"),
        cu.cuLibraryLoadFromFile("/no/such.cubin", None, None, 0, None, None, 0),
    ],
    "missing function": lambda w: [cu.cuModuleGetFunction(w.module, name) for name in ("absent", "table", "")],
    "missing kernel": lambda w: [cu.cuLibraryGetKernel(w.library, name) for name in ("absent", "table", "")],
    "variables of a module": lambda w: [
        size_of(cu.cuModuleGetGlobal(w.module, name)) for name in ("table", "scale", "absent", "store")
    ],
    "variables of a library": lambda w: [size_of(cu.cuLibraryGetGlobal(w.library, n)) for n in ("table", "absent")],
    "a variable that is not managed": lambda w: cu.cuLibraryGetManaged(w.library, "table"),
    "a managed variable": managed,
    "free a variable": Alone(lambda w: cu.cuMemFree(cu.cuModuleGetGlobal(w.module, "table")[1])),
    "null module": lambda w: [cu.cuModuleGetFunction(0, "a"), cu.cuModuleGetGlobal(0, "a"), cu.cuModuleUnload(0)],
    "null library": lambda w: [cu.cuLibraryGetKernel(0, "a"), cu.cuLibraryGetModule(0), cu.cuLibraryUnload(0)],
    "null function": lambda w: [w.launch(0), cu.cuFuncGetAttribute(0, 0), cu.cuFuncGetName(0)],
    "null kernel": lambda w: [cu.cuKernelGetFunction(0), cu.cuKernelGetAttribute(0, 0, 0), cu.cuKernelGetName(0)],
    "unload a library's module": Alone(lambda w: cu.cuModuleUnload(cu.cuLibraryGetModule(w.library)[1])),
    "counts": lambda w: [value(cu.cuModuleGetFunctionCount(w.module)), value(cu.cuLibraryGetKernelCount(w.library))],
    "the same function twice": lambda w: w.function("store") == w.function("store"),
    "a kernel as a function": lambda w: [
        cu.cuFuncGetAttribute(0, w.kernel),
        cu.cuFuncSetAttribute(w.kernel, DYNAMIC_SHARED, 16),
        cu.cuFuncGetName(w.kernel),
        cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(w.kernel, 32, 0),
    ],
    "parameters": lambda w: [value(cu.cuFuncGetParamInfo(w.function("store"), index)) for index in range(4)],
    "attributes": lambda w: [value(cu.cuFuncGetAttribute(n, w.function("tiled"))) for n in (0, 1, 2, 3, *range(7, 16))],
    "launch bounds": lambda w: value(cu.cuFuncGetAttribute(0, w.function("bounded"))),
    "unknown attribute": lambda w: [cu.cuFuncGetAttribute(99, w.nothing), cu.cuFuncSetAttribute(w.nothing, 99, 0)],
    "attribute on a bad device": lambda w: cu.cuKernelGetAttribute(0, w.kernel, 9),
    "set a fixed attribute": lambda w: cu.cuFuncSetAttribute(w.nothing, 0, 64),
    "allow a bad amount of shared memory": lambda w: [
        cu.cuFuncSetAttribute(w.nothing, DYNAMIC_SHARED, size) for size in (-1, 1 << 20)
    ],
    "carve-out": lambda w: [cu.cuFuncSetAttribute(w.nothing, 9, percent) for percent in (-2, -1, 100, 101)],
    "cache configuration": lambda w: [cu.cuFuncSetCacheConfig(w.nothing, choice) for choice in (1, 9)],
    "empty grid": lambda w: [w.launch(grid=(0, 1, 1)), w.launch(grid=(1, 1, 0))],
    "empty block": lambda w: w.launch(block=(0, 1, 1)),
    "large grid": lambda w: [w.launch(grid=grid) for grid in ((1 << 31, 1, 1), (1, 65536, 1), (1, 1, 65536))],
    "large block": lambda w: [w.launch(block=block) for block in ((1025, 1, 1), (1, 1, 65), (32, 32, 2), (32, 32, 1))],
    "block over the launch bounds": lambda w: [w.launch(w.function("bounded"), block=(n, 1, 1)) for n in (64, 65)],
    "shared memory": lambda w: [w.launch(shared=size) for size in (49152, 49153, 1 << 20)],
    "static and dynamic shared memory": lambda w: [
        w.launch(w.function("tiled"), shared=size, params=((w.memory,), (ctypes.c_void_p,))) for size in (48128, 48129)
    ],
    "shared memory after opting in": lambda w: [
        cu.cuFuncSetAttribute(w.nothing, DYNAMIC_SHARED, 65536),
        [w.launch(shared=size) for size in (65536, 65537)],
    ],
    "shared memory after opting down": lambda w: [
        cu.cuKernelSetAttribute(DYNAMIC_SHARED, 16, w.kernel, 0),
        w.launch(w.kernel, shared=17),
        value(cu.cuFuncGetAttribute(DYNAMIC_SHARED, cu.cuKernelGetFunction(w.kernel)[1])),
    ],
    "no arguments": lambda w: w.launch(w.function("store")),
    "arguments in a buffer": lambda w: [with_buffer(w, 16), w.read(w.memory)],
    "arguments in a short buffer": Alone(lambda w: with_buffer(w, 12)),
    "arguments in a long buffer": lambda w: with_buffer(w, 32),
    "arguments given both ways": lambda w: with_buffer(w, 16, arguments(w)),
    "extended launch": lambda w: [extended(w), extended(w, 0), extended(w, 8, priority=-1)],
    "unknown launch attribute": lambda w: extended(w, 999),
    "cooperative launch": lambda w: [
        cu.cuLaunchCooperativeKernel(w.nothing, blocks, 1, 1, 32, 1, 1, 0, 0, 0) for blocks in (2, 1 << 20)
    ],
    "cooperative attribute": lambda w: [extended(w, 2, blocks, cooperative=1) for blocks in (2, 1 << 20)],
    "occupancy": lambda w: [occupancy(w, threads) for threads in (0, 1, 96, 256, 1024, 1025)],
    "occupancy with too much shared memory": lambda w: [occupancy(w, 32, size) for size in (49153, 1 << 20)],
    "best block size": lambda w: [best_block(w.nothing), best_block(w.nothing, 100), best_block(w.function("bounded"))],
}
