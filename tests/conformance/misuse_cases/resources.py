"""What a kernel's registers and memory allow, on compute capability 9.0. Each count of registers is at its cap."""

from conformance.misuse_cases.code import DYNAMIC_SHARED, best_block
from conformance.misuse_cases.world import value
from cuwire.bindings import driver as cu
from cuwire.bindings.checked import driver as checked

CAPS = (40, 65, 72, 129, 168, 255)
REGISTERS, LOCAL_BYTES = 4, 3


def function(w, name, image="resources"):
    return checked.cuModuleGetFunction(checked.cuModuleLoadData(w.images[image]), name)


def limits(w, cap, image):
    kernel = function(w, f"hungry{cap}", image)
    most = checked.cuFuncGetAttribute(0, kernel)
    return {
        "registers": value(cu.cuFuncGetAttribute(REGISTERS, kernel)),
        "threads": most,
        "blocks": [value(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(kernel, n, 0)) for n in (32, 96, 300, 1024)],
        "best block": best_block(kernel),
        "launches": [w.launch(kernel, block=(n, 1, 1)) for n in (most, most + 1, 1025)],
        "too wide for a cooperative launch": cu.cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1024, 1, 1, 0, 0, 0),
    }


def shared_memory(w):
    kernel = function(w, "padded")
    steps = [[value(cu.cuFuncGetAttribute(n, kernel)) for n in (1, DYNAMIC_SHARED)]]
    steps += [[cu.cuFuncSetAttribute(kernel, DYNAMIC_SHARED, size) for size in (231425, 231424)]]
    sizes = 0, 5000, 30000, 114688, 114689, 231424
    steps += [[value(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(kernel, 64, size)) for size in sizes]]
    cu.cuFuncSetAttribute(w.nothing, DYNAMIC_SHARED, 232448)
    for each in (kernel, w.nothing):
        steps += [[value(cu.cuOccupancyAvailableDynamicSMemPerBlock(each, n, 64)) for n in (1, 2, 7)]]
    return steps


def attributes(w, *numbers):
    return [value(cu.cuDeviceGetAttribute(number, 0)) for number in numbers]


CASES = {
    **{f"{cap} registers": lambda w, cap=cap: limits(w, cap, "resources") for cap in CAPS},
    "registers of PTX": lambda w: limits(w, 168, "resources ptx"),
    "local memory": lambda w: value(cu.cuFuncGetAttribute(LOCAL_BYTES, function(w, "indexed"))),
    "shared memory": shared_memory,
    "the device's limits": lambda w: attributes(w, 1, 8, 12, 39, 75, 76, 81, 82, 97, 106, 111, 120, 127),
}
