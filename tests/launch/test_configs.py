"""kernel[config], and kernels that synchronize their grid."""

import pickle

import numpy as np
import pytest

import cuwire
from cuwire import core

pytestmark = pytest.mark.usefixtures("device")

SOURCE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ __noinline__ void meet() { cg::this_grid().sync(); }
template <bool Direct> __device__ void reverse(int* a, int* b) {
    auto grid = cg::this_grid();
    a[grid.thread_rank()] = grid.thread_rank();
    if (Direct) grid.sync(); else meet();
    b[grid.thread_rank()] = a[grid.size() - 1 - grid.thread_rank()];
}
__global__ void direct(int* a, int* b) { reverse<true>(a, b); }
__global__ void called(int* a, int* b) { reverse<false>(a, b); }
__global__ void ranks(int* a) { atomicMax(a, (int)cg::this_grid().thread_rank()); cg::this_thread_block().sync(); }
"""


@pytest.fixture(scope="module", params=[{}, {"debug": True}], ids=["optimized", "debug"])
def module(request):
    return cuwire.compile(SOURCE, **request.param)


def reverses(launcher, count=64):
    launcher(cuwire.zeros(count, "i4"), out := cuwire.zeros(count, "i4"))
    return np.array_equal(out.to_numpy(), np.arange(count)[::-1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["direct", "called"])
def test_a_kernel_that_synchronizes_its_grid_is_launched_cooperatively(module, stream, name):
    kernel, config = module[name], core.LaunchConfig(grid=2, block=32)
    assert reverses(kernel[2, 32]) and reverses(kernel[2, 32]) and reverses(kernel[3, 32, stream], 96)
    assert reverses(kernel[config]) and not config.is_cooperative
    assert reverses(pickle.loads(pickle.dumps(kernel))[2, 32])
    with pytest.raises(ValueError, match="a cooperative launch has room for"):
        reverses(kernel[1 << 20, 32])


@pytest.mark.slow
def test_a_kernel_that_only_uses_the_grid_may_have_any_size(module, device):
    blocks = 2 * device.properties.multiprocessor_count + 1
    module.ranks[blocks, 1024](out := cuwire.zeros(1, "i4"))
    assert out.item() == 1024 * blocks - 1


@pytest.mark.slow
def test_ptx_shows_it_too(device):
    ptx = core.Program(SOURCE, "c++", {"arch": f"compute_{device.arch}"}).compile("ptx").code
    assert reverses(core.ObjectCode.from_ptx(ptx).get_kernel("called")[2, 32])


def test_the_brackets_take_a_config_and_a_stream(stream):
    source = "__global__ void k(int* o) { extern __shared__ int s[]; s[9] = gridDim.x * blockDim.y; *o = s[9]; }"
    kernel, config, out = (
        cuwire.compile(source).k,
        core.LaunchConfig(grid=1, block=(1, 1), shmem_size=40),
        cuwire.zeros(1, "i4"),
    )
    launcher = kernel[config, stream]
    launcher(out)
    assert out.item() == 1
    config.grid, config.priority = 3, -1
    launcher(out)
    assert out.item() == 3
    with pytest.raises(TypeError, match=r"\[config\] or \[config, stream\]"):
        kernel[config, stream, 40]


@pytest.mark.hopper
def test_the_brackets_launch_clusters(device):
    kernel = cuwire.compile("__global__ void k(int* o) { *o = __clusterSizeInBlocks() + 10 * gridDim.x; }").k
    kernel[core.LaunchConfig(grid=2, cluster=4, block=1)](out := cuwire.zeros(1, "i4"))
    assert out.item() == 84
