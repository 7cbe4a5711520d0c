"""Programs that are loose with their types, or that outlive an owner, and work on NVIDIA's cuda.core."""

import ctypes
import gc
from importlib import import_module

import numpy as np
import pytest

from support import api

pytestmark = pytest.mark.both

PACKAGE = "cuda" if api.IS_REFERENCE else "cuwire"
SOURCE = 'extern "C" __global__ void k(unsigned long long* y, unsigned long long v) { *y = v; }'


@pytest.fixture
def core(device):
    return api.core


@pytest.fixture
def driver(core):
    return import_module(f"{PACKAGE}.bindings.driver")


@pytest.fixture
def passed(driver, device, stream):
    """What a kernel receives for a value of a ctypes type, through the bindings and by a handle alone."""
    kernel, out = int(api.compile_code(SOURCE).get_kernel("k").handle), device.allocate(8, stream=stream)
    stream.sync()
    gc.collect()

    def passed(value, ctype, grid=1):
        params = (int(out.handle), value), (ctypes.c_void_p, ctype)
        assert driver.cuLaunchKernel(kernel, grid, 1, 1, 1, 1, 1, 0, 0, params, 0) == (0,)
        found = np.zeros(1, np.uint64)
        assert driver.cuMemcpyDtoH(found, out.handle, 8.0) == (0,)
        return found.item()

    return passed


def test_a_float_is_truncated_by_the_bindings(driver, passed):
    assert passed(5, ctypes.c_uint64, grid=(100 + 255) / 256) == 5
    copy = driver.CUDA_MEMCPY2D()
    copy.Height, copy.srcDevice = np.float32(4.9), 256.5
    assert (copy.Height, int(copy.srcDevice), int(driver.CUdeviceptr(7.9))) == (4, 256, 7)


def test_a_float_is_truncated_by_core(core, device, stream):
    assert core.Device(0.0) is core.Device(False) is device
    assert device.allocate(16.5, stream=stream).size == 16
    config = core.LaunchConfig(grid=True, block=1, shmem_size=100 / 8)
    assert (config.grid, config.shmem_size) == ((1, 1, 1), 12)
    kernel = api.compile_code(SOURCE).get_kernel("k")
    ask = kernel.occupancy.max_active_blocks_per_multiprocessor
    assert ask(256.5, 0.5) == ask(256, 0)


def test_an_unsigned_kernel_parameter_wraps(passed):
    assert passed(-1, ctypes.c_uint64) == 2**64 - 1


def test_a_handle_that_views_memory_stands_for_its_address(driver, passed):
    cell = ctypes.c_uint64(77)
    view = driver.CUdeviceptr(_ptr=ctypes.addressof(cell))
    assert (passed(view, ctypes.c_void_p), passed(view, None)) == (ctypes.addressof(cell), 77)


def test_an_occupancy_function_is_given_by_ptr(driver):
    asked = []
    function = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(lambda threads: asked.append(threads) or 0)
    kernel = api.compile_code(SOURCE).get_kernel("k")
    wrapped = driver.CUoccupancyB2DSize(_ptr=ctypes.cast(function, ctypes.c_void_p).value)
    assert kernel.occupancy.max_potential_block_size(wrapped, 0) == kernel.occupancy.max_potential_block_size(0, 0)
    assert asked


def test_a_kernel_from_a_handle_outlives_its_first_owner(core):
    kernel = core.Kernel.from_handle(int(api.compile_code(SOURCE).get_kernel("k").handle))
    gc.collect()
    assert kernel.num_arguments == 2
    with pytest.raises(TypeError, match="mod"):
        core.Kernel.from_handle(int(kernel.handle), "code")


@pytest.mark.parametrize(
    ("on_device", "on_host", "kind"), [(True, True, 13), (True, False, 2), (False, True, 1), (False, False, None)]
)
def test_managed_memory_of_a_users_resource(core, driver, on_device, on_host, kind):
    class Managed(core.MemoryResource):
        is_device_accessible, is_host_accessible, device_id = on_device, on_host, 0

        def deallocate(self, ptr, size, *, stream):
            driver.cuMemFree(ptr)

    buffer = core.Buffer.from_handle(int(driver.cuMemAllocManaged(64, 1)[1]), 64, Managed())
    assert buffer.is_managed
    if kind is None:
        with pytest.raises(BufferError):
            buffer.__dlpack__()
    else:
        assert buffer.__dlpack_device__() == (kind, 0)


def test_a_conditional_node_has_its_handles_before_the_call(driver):
    params = driver.CUgraphNodeParams()
    params.conditional.size = 2
    assert (len(params.conditional.phGraph_out), int(params.conditional.phGraph_out[0])) == (2, 0)


def test_a_dropped_view_takes_its_list_out_of_the_struct(driver):
    config = driver.CUlaunchConfig()
    view = driver.CUlaunchConfig(_ptr=config.getPtr())
    view.attrs = [driver.CUlaunchAttribute()]
    pointer = ctypes.c_void_p.from_address(config.getPtr() + 40)
    assert pointer.value
    del view
    assert pointer.value is None


def test_a_dropped_view_leaves_a_pointer_to_the_callers_own_buffer(driver):
    params, data = driver.CUDA_HOST_NODE_PARAMS(), np.zeros(1)
    driver.CUDA_HOST_NODE_PARAMS(_ptr=params.getPtr()).userData = data
    assert params.userData == data.ctypes.data


def test_a_name_may_fill_its_field(core):
    properties = import_module(f"{PACKAGE}.bindings.runtime").cudaDeviceProp()
    properties.name = b"x" * 256
    assert properties.name == b"x" * 256


def test_options_of_another_type_or_to_no_purpose(core, device):
    arch = f"sm_{device.arch}"
    assert b"-split-compile=1" in core.LinkerOptions(arch=arch, split_compile=True).as_bytes()
    options = core.ProgramOptions(arch=arch, link_time_optimization=True)
    assert core.Program(SOURCE, "c++", options).compile("ptx").code_type == "ptx"


def test_an_empty_array_has_strides_of_zero(core):
    assert np.from_dlpack(core.utils.StridedMemoryView.from_array_interface(np.empty((3, 0)))).strides == (0, 0)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_pools_attributes_outlive_it(core, stream, is_closed):
    pool = core.DeviceMemoryResource(0, core.DeviceMemoryResourceOptions())
    attributes = pool.attributes
    assert attributes is pool.attributes
    pool.allocate(4096, stream=stream).close()
    stream.sync()
    if is_closed:
        pool.close()
    del pool
    gc.collect()
    assert attributes.used_mem_high == 4096


def test_set_current_gives_back_the_object_that_it_was_given(core, device):
    part = device.resources.sm.split(core.SMResourceOptions(count=8))[0][0]
    green = device.create_context(core.ContextOptions(resources=[part]))
    before = device.set_current(green)
    assert (device.context is green, device.set_current(before) is green) == (True, True)


@pytest.mark.two_devices
def test_set_current_takes_back_another_devices_context(core, driver, device):
    other = core.Device(1)
    other.set_current()
    context = other.context
    device.set_current()
    other.set_current(other.set_current(context))
    assert int(driver.cuCtxGetDevice()[1]) == 0


@pytest.mark.parametrize("name", ["max_version", "dl_device"])
@pytest.mark.parametrize("value", [1, (1,), [2, 0], (2, 0, 0), "10"], ids=repr)
def test_a_malformed_request_for_dlpack(core, device, stream, name, value):
    buffer = device.allocate(8, stream=stream)
    for exporter in buffer, core.utils.StridedMemoryView.from_dlpack(buffer, -1):
        with pytest.raises(BufferError, match=name):
            exporter.__dlpack__(**{name: value})


@pytest.mark.parametrize(("slot", "given"), [(3, "view"), (4, "out"), (4, ""), (5, "view"), (6, "")])
def test_dlpacks_c_functions_refuse_null(core, slot, given):
    view, out = core.utils.StridedMemoryView.from_dlpack(np.zeros(1), -1), (ctypes.c_uint64 * 16)()
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = (ctypes.c_void_p * 7).from_address(get(view.__dlpack_c_exchange_api__, b"dlpack_exchange_api"))
    function = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(table[slot])
    with pytest.raises(RuntimeError, match="NULL"):
        function(id(view) if given == "view" else None, ctypes.addressof(out) if given == "out" else None, None)
