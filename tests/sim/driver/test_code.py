"""Getting at the PTX in an image, and loading it."""

import ctypes
import struct
from importlib import metadata

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire._images.elf import declared_size
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import ObjectCode, Program
from cuwire.sim import _images
from support.build import run_python
from support.kernels import download

pytestmark = pytest.mark.usefixtures("device")
needs_ptx = pytest.mark.simulator("a GPU runs the machine code")
SOURCE = '__device__ int base = 40; extern "C" __global__ void k(int* out) { *out = base + 2; }'


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Images that were compiled without simulation, for the device in use."""
    folder = tmp_path_factory.mktemp("images")
    code = f"""
        from pathlib import Path
        from cuwire.core import Program
        for name in ("bare", "lineinfo", "debug", "ptx"):
            options = dict(arch="sm_{cuwire.core.Device(0).arch}", lineinfo=name == "lineinfo", debug=name == "debug")
            code = Program({SOURCE!r}, "c++", options).compile("ptx" if name == "ptx" else "cubin").code
            Path(name).write_bytes(code)
    """
    run_python(code, cwd=folder, CUWIRE_SIMULATE=None)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def result_of(code):
    out = cuwire.zeros(1, np.int32)
    code.get_kernel("k")[1, 1](out)
    return out.to_numpy()[0]


def fatbin(*entries):
    """Each entry is a kind, an architecture, flags and a payload."""
    body = b""
    for kind, arch, flags, payload in entries:
        payload += bytes(-len(payload) % 8)
        body += struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, len(payload), arch, flags | 0x11) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def test_a_cubin_that_carries_ptx_is_still_a_cubin(plain, tmp_path):
    image = _images.with_ptx(plain["bare"], plain["ptx"])
    assert declared_size(image) == len(image) > len(plain["bare"]) + len(plain["ptx"])
    assert result_of(ObjectCode.from_cubin(image)) == 42
    (tmp_path / "k.cubin").write_bytes(image)
    module = cu.cuModuleLoad(str(tmp_path / "k.cubin"))
    assert download(cu.cuModuleGetGlobal(module, "base")[0]) == [40]
    cu.cuModuleUnload(module)


@pytest.mark.parametrize("name", ["lineinfo", "debug"])
def test_a_cubin_with_line_information_runs(plain, name):
    assert result_of(ObjectCode.from_cubin(plain[name])) == 42


@needs_ptx
def test_an_image_without_readable_ptx_says_what_to_do(plain):
    with pytest.raises(sim.NotSimulatedError, match=r"cuLibraryLoadData.*none in this cubin.*-lineinfo"):
        result_of(ObjectCode.from_cubin(plain["bare"]))
    with pytest.raises(sim.NotSimulatedError, match=r"none in this fatbin.*--no-compress"):
        result_of(ObjectCode.from_fatbin(fatbin((2, 80, 0, plain["bare"]), (1, 80, 0x8000, b"squeezed"))))


@needs_ptx
def test_a_fatbin_gives_the_ptx_that_suits(plain):
    entries = (2, 80, 0, plain["bare"]), (1, 90, 0, b"too new\0"), (1, 80, 0, plain["ptx"]), (1, 75, 0, b"older\0")
    assert result_of(ObjectCode.from_fatbin(fatbin(*entries))) == 42
    with pytest.raises(CUDAError, match="NO_BINARY_FOR_GPU"):
        result_of(ObjectCode.from_fatbin(fatbin(entries[1])))


@needs_ptx
def test_a_file_that_is_cut_short_is_refused(plain, tmp_path):
    for image in (plain["lineinfo"], fatbin((1, 80, 0, plain["ptx"]))):
        for length in (5, 20, 70, len(image) // 2):
            (tmp_path / "short").write_bytes(image[:length])
            with pytest.raises(CUDAError, match="INVALID_IMAGE"):
                cu.cuModuleLoad(str(tmp_path / "short"))


@pytest.mark.slow
@needs_ptx
@pytest.mark.parametrize(("major", "wheel"), [(12, "nvidia-cuda-nvrtc-cu12"), (13, "nvidia-cuda-nvrtc")])
def test_each_compiler_gives_code_with_lines(major, wheel):
    if not list(metadata.distributions(name=wheel)):
        pytest.skip(f"{wheel} is not installed")
    code = """
        import cuwire
        for debug in (False, True):
            kernel = cuwire.compile('__global__ void k(int* out) {\\n out[1] = 1;\\n}', debug=debug).k
            kernel[1, 1](out := cuwire.zeros(1, "int32"))
            try: out.to_numpy()
            except cuwire.sim.OutOfBoundsError as error: print(error.line)
    """
    assert run_python(code, CUWIRE_CUDA_MAJOR=major).stdout == "2\n2\n"


def test_an_unloaded_librarys_pending_kernel_keeps_its_variables():
    out = cuwire.zeros(1, np.int32)
    Program(SOURCE, "c++").compile("cubin").get_kernel("k")[1, 1](out)
    assert out.to_numpy() == [42]


def test_a_module_lists_its_functions_and_its_variables_can_be_set():
    module, out = cu.cuModuleLoadData(Program(SOURCE, "c++").compile("cubin").code), cu.cuMemAlloc(4)
    (function,) = cu.cuModuleEnumerateFunctions(cu.cuModuleGetFunctionCount(module), module)
    assert (cu.cuFuncGetName(function), cu.cuFuncGetModule(function)) == (b"k", module)
    cu.cuMemcpyHtoD(cu.cuModuleGetGlobal(module, "base")[0], np.int32([5]), 4)
    cu.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, ((out,), (None,)), 0)
    assert download(out) == [7]
    cu.cuModuleUnload(module), cu.cuMemFree(out)


def test_occupancy_bounds_a_cooperative_launch(device):
    kernel = cuwire.compile('extern "C" __global__ void k() {}').k
    function, count = cu.cuKernelGetFunction(kernel.handle), device.properties.multiprocessor_count
    room = cu.cuOccupancyAvailableDynamicSMemPerBlock(function, 8, 32)
    assert cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 32, room + 1024) < 8
    most = count * cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 32, 20_000)
    cu.cuLaunchCooperativeKernel(function, most, 1, 1, 32, 1, 1, 20_000, 0, 0)
    with pytest.raises(CUDAError, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        cu.cuLaunchCooperativeKernel(function, most + 1, 1, 1, 32, 1, 1, 20_000, 0, 0)
    cu.cuCtxSynchronize()


def test_an_entry_point_can_be_called_from_c():
    address, _ = cu.cuGetProcAddress("cuDeviceGetCount", 12000, 0)
    count = ctypes.c_int()
    assert ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)(ctypes.byref(count)) == 0
    assert count.value == cu.cuDeviceGetCount()
