"""What an image says of its kernels, beside what the driver says."""

import pytest

from cuwire._images.contents import Contents
from cuwire.bindings import nvfatbin
from cuwire.bindings.checked import driver as cu
from cuwire.core import ObjectCode, Program, ProgramOptions

SOURCE = """
struct alignas(64) Aligned { char bytes[128]; };
struct Large { char bytes[20000]; };
__device__ int counter;
__constant__ float table[4];
__managed__ int shared;
__device__ __noinline__ int helper(int n) { return n + counter + table[n] + shared; }
extern "C" {
__global__ void none() {}
__global__ void mixed(char c, double d, short s, float4 v, int* y) { *y = helper(c + d + s + v.x); }
__global__ void aligned(int n, const __grid_constant__ Aligned a, char* y) { *y = a.bytes[n]; }
__global__ void large(int n, const __grid_constant__ Large a, char* y) { *y = a.bytes[n]; }
}
"""
COUNTS = {"none": 0, "mixed": 5, "aligned": 3, "large": 3}


def fatbin_of(cubin, arch):
    handle = nvfatbin.create(["-compress=false"], 1)
    nvfatbin.add_cubin(handle, cubin, len(cubin), arch, "unit")
    nvfatbin.get(handle, image := bytearray(nvfatbin.size(handle)))
    nvfatbin.destroy(handle)
    return bytes(image)


@pytest.mark.parametrize("options", [{}, {"debug": True}], ids=str)
@pytest.mark.parametrize("kind", ["cubin", "ptx", "fatbin"])
def test_it_agrees_with_the_driver(device, kind, options):
    image = Program(SOURCE, "c++", ProgramOptions(**options)).compile("ptx" if kind == "ptx" else "cubin").code
    image = fatbin_of(image, device.arch) if kind == "fatbin" else image
    contents, code = Contents(image), getattr(ObjectCode, f"from_{kind}")(image)
    assert {name: contents.parameter_count(name) for name in contents.kernels} == COUNTS
    assert contents.variables >= {"counter", "table", "shared"} and not contents.variables & set(COUNTS)
    for name, count in COUNTS.items():
        places = [cu.cuKernelGetParamInfo(code.get_kernel(name)._load(), position) for position in range(count)]
        assert contents.places(name) == (None if (kind, name) == ("ptx", "aligned") else places)
