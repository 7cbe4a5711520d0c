"""The bindings on a whole driver, real or simulated."""

import ctypes
import threading

import numpy as np
import pytest

import cuwire
from cuwire.bindings import _catalogue, driver
from cuwire.bindings.checked import FunctionNotFoundError
from cuwire.bindings.checked import driver as cu

pytestmark = pytest.mark.usefixtures("device")

ADD = 'extern "C" __global__ void add(int* x, int n) { x[threadIdx.x] += n; }'
PTX = b""".version 8.0
.target sm_80
.address_size 64
.visible .entry k() { ret; }
"""


@pytest.fixture
def memory():
    address = cu.cuMemAlloc(4096)
    cu.cuMemsetD8(address, 0, 4096)
    cu.cuCtxSynchronize()  # a non-blocking stream would not wait for the fill
    yield address
    cu.cuMemFree(address)


@pytest.fixture
def add():
    module = cu.cuModuleLoadData(cuwire.object_code(cuwire.compile(ADD)).code)
    yield cu.cuModuleGetFunction(module, "add")
    cu.cuModuleUnload(module)


def read(address, count=4):
    host = np.empty(count, np.int32)
    cu.cuMemcpyDtoH(host, address, host.nbytes)
    return host.tolist()


def test_every_function_of_this_drivers_version_resolves_and_newer_ones_say_so():
    """Only addresses are looked up: nothing is called."""
    version, absent = cu.cuDriverGetVersion(), []
    for name, (_, since, *_) in _catalogue.DRIVER.types.api.FUNCTIONS.items():
        function = getattr(driver, name).__self__
        if since > version:
            with pytest.raises(FunctionNotFoundError, match=f"{name} is not available: it needs a driver for CUDA"):
                function.resolve()
        else:
            try:
                function.resolve()
            except FunctionNotFoundError:
                absent.append(name)
    assert set(absent) <= {"cuEventCreateFromEGLSync"}  # a data-centre driver does not offer it


def test_launch_and_copy(memory, add):
    cu.cuMemcpyHtoD(memory, np.arange(4, dtype=np.int32), 16)
    cu.cuLaunchKernel(add, 1, 1, 1, 4, 1, 1, 0, None, ((memory, 10), (None, ctypes.c_int)), 0)
    assert read(memory) == [10, 11, 12, 13]
    host = np.zeros((2, 1), np.int32)
    copy = cu.CUDA_MEMCPY2D(srcMemoryType=2, srcDevice=memory, srcPitch=8, WidthInBytes=4, Height=2)
    copy.dstMemoryType, copy.dstHost, copy.dstPitch = 1, host, 4
    cu.cuMemcpy2D(copy)
    assert host.tolist() == [[10], [12]]


def test_pointer_attributes(memory):
    attribute = cu.CUpointer_attribute
    assert cu.cuPointerGetAttribute(attribute.CU_POINTER_ATTRIBUTE_CONTEXT, memory) == cu.cuCtxGetCurrent()
    wanted = [attribute.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED]
    assert cu.cuPointerGetAttributes(2, wanted, int(memory) + 8) == [memory, False]


def test_a_graph_with_a_python_node_in_both_argument_forms(memory, add, stream):
    graph, calls = cu.cuGraphCreate(0), []
    params = cu.CUDA_KERNEL_NODE_PARAMS(func=add, gridDimX=1, gridDimY=1, gridDimZ=1, blockDimX=4, blockDimY=1)
    params.blockDimZ, params.kernelParams = 1, ((memory, 3), (None, ctypes.c_int))
    kernel = cu.cuGraphAddKernelNode(graph, None, 0, params)
    host = cu.cuGraphAddHostNode(graph, None, 0, cu.CUDA_HOST_NODE_PARAMS(fn=calls.append, userData=8))
    cu.cuGraphAddDependencies(graph, [kernel], [host], 1)
    assert cu.cuGraphGetEdges(graph, 1)[:2] == ([kernel], [host])
    cu.cuGraphRemoveDependencies(graph, [kernel], [host], None, 1)
    assert cu.cuGraphGetEdges(graph)[3] == 0
    executable = cu.cuGraphInstantiate(graph, 0)
    cu.cuGraphLaunch(executable, stream.handle), cu.cuGraphLaunch(executable, stream.handle)
    stream.sync()
    assert (read(memory), calls) == ([6] * 4, [8, 8])
    cu.cuGraphExecDestroy(executable), cu.cuGraphDestroy(graph)


def test_host_callbacks_do_not_deadlock_a_waiting_thread(stream):
    gate, threads = threading.Event(), []
    cu.cuLaunchHostFunc(stream.handle, lambda _: gate.wait(20), None)
    for _ in range(100):
        cu.cuLaunchHostFunc(stream.handle, lambda _: threads.append(threading.get_ident()), None)
    assert cu.cuStreamQuery(stream.handle) is False
    gate.set()
    cu.cuStreamSynchronize(stream.handle)
    assert len(threads) == 100
    assert threading.get_ident() not in threads


def test_the_linker_writes_its_options_back():
    option, log = cu.CUjit_option, bytearray(4096)
    options = [option.CU_JIT_WALL_TIME, option.CU_JIT_INFO_LOG_BUFFER, option.CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES]
    values = [-1.0, log, len(log), 1]
    state = cu.cuLinkCreate(4, [*options, option.CU_JIT_LOG_VERBOSE], values)
    cu.cuLinkAddData(state, cu.CUjitInputType.CU_JIT_INPUT_PTX, PTX, len(PTX) + 1, "k.ptx", 0, None, None)
    address, size = cu.cuLinkComplete(state)
    assert ctypes.string_at(address, size).startswith(b"\x7fELF")
    assert values[0] >= 0
    assert 0 < values[2] < len(log)
    cu.cuLinkDestroy(state)


def test_structs_by_value():
    managed = cu.cuMemAllocManaged(1 << 20, 1)
    try:
        preferred = cu.CUmem_advise.CU_MEM_ADVISE_SET_PREFERRED_LOCATION
        cu.cuMemAdvise(managed, 1 << 20, preferred, cu.CUmemLocation(type=2))
        attribute = cu.CUmem_range_attribute.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION
        assert cu.cuMemRangeGetAttribute(4, attribute, managed, 1 << 20) == cu.CU_DEVICE_CPU
    finally:
        cu.cuMemFree(managed)


@pytest.mark.hopper
def test_a_tensor_map(memory, device):
    float32 = cu.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32
    assert any(bytes(cu.cuTensorMapEncodeTiled(float32, 2, memory, [32, 32], [128], [8, 8], [1, 1], 0, 0, 0, 0)))


def test_an_occupancy_callback(add):
    asked = []
    _, block = cu.cuOccupancyMaxPotentialBlockSize(add, lambda threads: asked.append(threads) or 0, 0, 256)
    assert block in asked
