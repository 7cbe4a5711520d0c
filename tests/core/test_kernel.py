"""A kernel's attributes and occupancy, and the launches that they limit."""

import ctypes
import weakref

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from support.api import compile_code, core

SOURCE = """
__constant__ int table[4] = {1, 2, 3, 4};
extern "C" __global__ void __launch_bounds__(256) tiled(int* out, int n) {
    __shared__ int tile[256];
    volatile int spilled[8];
    spilled[n & 7] = table[n & 3];
    tile[threadIdx.x] = spilled[n >> 3];
    __syncthreads();
    *out = tile[n];
}
extern "C" __global__ void plain(int* out) {
    extern __shared__ int dynamic[];
    dynamic[0] = 5;
    *out = dynamic[0];
}"""
CLUSTERS = """
extern "C" __global__ void __cluster_dims__(2, 1, 1) paired() {}
extern "C" __global__ void size(unsigned* out) { asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(*out)); }"""


@pytest.fixture
def code(device):
    return compile_code(SOURCE)


@pytest.fixture
def plain(code):
    return code.get_kernel("plain")


@pytest.fixture
def clusters(device):
    if device.compute_capability < (9, 0):
        pytest.skip("clusters need compute capability 9.0")
    return compile_code(CLUSTERS)


@pytest.mark.both
def test_attributes(device, code):
    found = code.get_kernel("tiled").attributes
    assert (found.max_threads_per_block, found.shared_size_bytes, found.const_size_bytes) == (256, 1024, 16)
    assert found.local_size_bytes >= 32 and found.num_regs > 0
    assert found.binary_version == found.ptx_version == int(device.arch)
    assert (found.max_dynamic_shared_size_bytes, found.preferred_shared_memory_carveout) == (47 << 10, -1)
    assert found.cache_mode_ca is found.cluster_size_must_be_set is found.non_portable_cluster_size_allowed is False
    assert (found.required_cluster_width, found.required_cluster_height, found.required_cluster_depth) == (0, 0, 0)
    assert found.cluster_scheduling_policy_preference == 0
    assert found[device].num_regs == found[0].num_regs == found.num_regs
    with pytest.raises(ValueError, match="device_id"):
        found[99]


@pytest.mark.both
def test_an_attribute_that_needs_a_newer_driver(plain):
    if cu.cuDriverGetVersion() >= 13030:
        assert plain.attributes.device_node_update_supported is False
    else:
        with pytest.raises(NotImplementedError, match=r"13\.3"):
            _ = plain.attributes.device_node_update_supported


@pytest.mark.both
def test_kernels_compare_by_handle(code, plain):
    same = core.Kernel.from_handle(int(plain.handle), code)
    assert same == plain != code.get_kernel("tiled") and hash(same) == hash(plain)
    assert plain != compile_code(SOURCE).get_kernel("plain")
    assert plain.attributes is plain.attributes and plain.occupancy is plain.occupancy


def test_attributes_do_not_keep_the_kernel_in_a_cycle(device):
    kernel = compile_code(SOURCE).get_kernel("plain")
    attributes, alive = kernel.attributes, weakref.ref(kernel)
    del kernel
    assert attributes.shared_size_bytes == 0
    del attributes
    assert alive() is None


def test_setting_attributes(plain):
    plain.attributes.preferred_shared_memory_carveout = 50
    plain.attributes.max_dynamic_shared_size_bytes = np.int32(60_000)
    assert plain.attributes.preferred_shared_memory_carveout == 50
    assert cu.cuKernelGetAttribute(8, plain.handle, 0) == 60_000
    assert plain.occupancy.max_active_blocks_per_multiprocessor(32, 60_000) > 0


def test_a_launch_opts_in_again_after_the_limit_was_lowered(plain):
    out = cuwire.zeros(1, np.int32)
    plain[1, 1, None, 60_000](out)
    plain.attributes.max_dynamic_shared_size_bytes = 16
    plain[1, 1, None, 60_000](out)
    assert out.to_numpy() == [5] and plain.attributes.max_dynamic_shared_size_bytes == 60_000


@pytest.mark.two_devices
def test_an_attribute_is_set_for_one_device(plain):
    plain.attributes[1].preferred_shared_memory_carveout = 25
    assert plain.attributes.preferred_shared_memory_carveout == -1
    with core.Device(1):
        assert plain.attributes.preferred_shared_memory_carveout == 25


def test_what_can_not_be_set(device, plain):
    limit = device.properties.max_shared_memory_per_block_optin
    with pytest.raises(core.CUDAError, match=f"plain.*can't be {limit + 1}; it is from 0 to {limit}"):
        plain.attributes.max_dynamic_shared_size_bytes = limit + 1
    with pytest.raises(core.CUDAError, match="percentage"):
        plain.attributes.preferred_shared_memory_carveout = 101
    with pytest.raises(TypeError, match="got str"):
        plain.attributes.preferred_shared_memory_carveout = "half"
    for name in ("num_regs", "misspelt"):
        with pytest.raises(AttributeError, match=name):
            setattr(plain.attributes, name, 1)


@pytest.mark.both
def test_occupancy(device, code, plain):
    resident = device.properties.max_threads_per_multiprocessor
    occupancy = plain.occupancy
    assert occupancy.max_active_blocks_per_multiprocessor(256, 0) == resident // 256
    assert 0 < occupancy.max_active_blocks_per_multiprocessor(256, 48 << 10) < resident // 256
    room = occupancy.available_dynamic_shared_memory_per_block(6, 128)
    assert 0 < room < 48 << 10 and occupancy.max_active_blocks_per_multiprocessor(128, room - 1024) >= 6
    best = code.get_kernel("tiled").occupancy.max_potential_block_size(0, 0)
    assert best == (device.properties.multiprocessor_count * resident // 256, 256)
    assert (best.min_grid_size, best.max_block_size) == best
    assert occupancy.max_potential_block_size(0, 128).max_block_size == 128
    with pytest.raises(TypeError, match="dynamic_shared_memory_needed"):
        occupancy.max_potential_block_size(None, 0)


def test_shared_memory_as_a_function_of_the_block_size(plain):
    function = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(lambda threads: 0 if threads <= 64 else 1 << 20)
    needed = cu.CUoccupancyB2DSize(ctypes.cast(function, ctypes.c_void_p).value)
    assert plain.occupancy.max_potential_block_size(needed, 0).max_block_size == 64


@pytest.mark.both
def test_a_cooperative_grid_that_does_not_fit(device, stream, plain):
    limit = plain.occupancy.max_active_blocks_per_multiprocessor(128, 0) * device.properties.multiprocessor_count
    with pytest.raises(ValueError, match=str(limit)):
        core.launch(stream, core.LaunchConfig(grid=limit + 1, block=128, is_cooperative=True), plain, 0)


@pytest.mark.both
def test_cluster_attributes_and_occupancy(clusters, stream):
    paired = clusters.get_kernel("paired").attributes
    assert (paired.required_cluster_width, paired.required_cluster_height, paired.required_cluster_depth) == (2, 1, 1)
    assert paired.cluster_size_must_be_set
    occupancy = clusters.get_kernel("size").occupancy
    assert occupancy.max_potential_cluster_size(core.LaunchConfig(grid=16, block=32), stream=stream) == 8
    pairs, fours = (
        occupancy.max_active_clusters(core.LaunchConfig(grid=4, cluster=size, block=32), stream=stream)
        for size in (2, 4)
    )
    assert pairs > fours > 0


def test_a_large_cluster_needs_its_attribute(clusters, stream):
    size, out = clusters.get_kernel("size"), cuwire.zeros(1, np.uint32)
    config = core.LaunchConfig(grid=1, cluster=16, block=32)
    with pytest.raises(core.CUDAError, match=r"has 16 blocks.*non_portable_cluster_size_allowed"):
        core.launch(stream, config, size, out)
    size.attributes.non_portable_cluster_size_allowed = True
    core.launch(stream, config, size, out)
    assert out.to_numpy() == [16]


@pytest.mark.parametrize("method", ["max_active_clusters", "max_potential_cluster_size"])
def test_cluster_occupancy_reaches_the_driver_in_blocks(plain, stream, monkeypatch, method):
    def answer(handle, config):
        assert (handle, config.hStream) == (cu.cuKernelGetFunction(plain.handle), stream.handle)
        return config.gridDimX * config.attrs[0].value.clusterDim.x

    monkeypatch.setattr(cu, "cuOccupancy" + method.title().replace("_", ""), answer)
    assert getattr(plain.occupancy, method)(core.LaunchConfig(grid=3, cluster=2, block=32), stream=stream) == 12
    with pytest.raises(TypeError, match="LaunchConfig"):
        getattr(plain.occupancy, method)((3, 32), stream=stream)
