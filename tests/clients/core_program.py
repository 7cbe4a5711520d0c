"""A program written for NVIDIA's three packages."""

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

assert pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
device = Device()
device.set_current()
stream = device.create_stream()
source = 'extern "C" __global__ void squares(int* x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }'
kernel = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("squares")
result = np.zeros(32, np.int32)
buffer = device.allocate(result.nbytes, stream=stream)
launch(stream, LaunchConfig(grid=1, block=32), kernel, buffer)
stream.sync()
assert driver.cuMemcpyDtoH(result, buffer.handle, result.nbytes) == (driver.CUresult.CUDA_SUCCESS,)
assert np.array_equal(result, np.arange(32) ** 2)
