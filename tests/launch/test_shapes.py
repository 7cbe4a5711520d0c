"""Grids, blocks, shared memory and LaunchConfig."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuwire
from cuwire.core import CUDAError, LaunchConfig, launch

SOURCE = r"""
#include <cooperative_groups.h>
extern "C" __global__ void echo(int* out, int value) { *out = value; }
extern "C" __global__ void shape(unsigned* out) {
    extern __shared__ char memory[];
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    if (shared) memory[shared - 1] = 1;
    unsigned found[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared};
    for (int i = 0; i < 7; i++) out[i] = found[i];
}
extern "C" __global__ void __launch_bounds__(64) bounded() {}
extern "C" __global__ void together(int* out) {
    atomicAdd(out, 1);
    cooperative_groups::this_grid().sync();
    out[1] = out[0];
}
"""


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(SOURCE)


def test_launch_config_takes_what_is_unambiguous():
    config = LaunchConfig(grid=[np.int64(2), 3], block=np.array([4, 5, 6]), shmem_size=np.uint8(7))
    assert (config.grid, config.block, config.shmem_size, config.cluster) == ((2, 3, 1), (4, 5, 6), 7, None)
    assert pickle.loads(pickle.dumps(config)) == config != LaunchConfig(grid=1, block=1)
    config.grid, config.cluster = 9, 2
    assert repr(config).startswith("LaunchConfig(grid=(9, 1, 1), cluster=(2, 1, 1), block=(4, 5, 6), shmem_size=7")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": 0}, "grid must be from 1 to"),
        ({"grid": 2**32 + 1}, "grid must be from 1 to"),
        ({"grid": 4 / 2}, r"grid takes integers, got float 2.0 \(divide with //"),
        ({"block": None}, "block takes integers, got NoneType"),
        ({"block": (1, 1, 1, 1)}, "1 to 3 dimensions, got 4"),
        ({"cluster": (1, 2.0)}, "cluster takes integers, got float"),
        ({"shmem_size": -1}, "shmem_size must be from 0 to"),
        ({"cluster_scheduling_policy_preference": "spread"}, "must be one of"),
    ],
)
def test_launch_config_refuses_what_is_not_valid(changes, message):
    with pytest.raises(ValueError, match=message):
        LaunchConfig(**{"grid": 1, "block": 1, **changes})


def test_bad_brackets(module):
    for key in (1, (1,), (1, 1, None, 0, 0)):
        with pytest.raises(TypeError, match=r"a launch is kernel\[grid, block\]"):
            module.echo[key]
    with pytest.raises(TypeError, match="expected a stream"):  # CUDA C++ has the shared bytes third
        module.echo[1, 1, 1024]
    with pytest.raises(ValueError, match="the grid must be from 1"):
        module.echo[0, 1]
    with pytest.raises(TypeError, match=r"needs a grid and a block: echo\[grid, block\]"):
        module.echo(None, 1)


def test_bad_launch_arguments(module, stream):
    config = LaunchConfig(grid=1, block=1)
    with pytest.raises(TypeError, match="'config': expected a LaunchConfig, got tuple"):
        launch(stream, (1, 1), module.bounded)
    with pytest.raises(TypeError, match="'kernel': expected a Kernel, got str"):
        launch(stream, config, "bounded")
    launch(stream, kernel=module.bounded, config=config)
    with pytest.raises(TypeError, match=r"launch\(\) takes at least 3"):
        launch(stream, config)
    with pytest.raises(TypeError, match="a stream is required"):
        launch(None, config, module.bounded)


def test_a_launcher_can_be_kept_and_used_from_a_new_thread(module, stream):
    out = cuwire.zeros(1, np.int32)
    for value, launcher in enumerate([module.echo[1, 1, stream], module.echo[1, 1, None], module.echo[1, 1, 0, 0]]):
        launcher(out, -1)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(launcher, out, value).result()
        assert out.to_numpy() == [value]
    launcher = module.echo[1, 1, stream]
    stream.close()
    with pytest.raises(RuntimeError, match="Stream has been closed"):
        launcher(out, 0)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ((1, 2048), "The block has 2048 threads, and the device allows 1024"),
        ((1, (1, 1, 128)), "The block's z dimension is 128, and the device allows 64"),
        (((1, 70000), 1), "The grid's y dimension is 70000, and the device allows 65535"),
        ((1, 1, None, 1 << 20), r"1048576 bytes of dynamic shared memory and 0 of static; the limit is \d+"),
    ],
)
def test_a_broken_limit_is_named(module, device, key, message):
    with pytest.raises(CUDAError, match=rf"echo\(\): cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE.*{message}"):
        module.echo[key](None, 0)


def test_large_shared_memory_is_opted_in_to(module, device):
    out = cuwire.zeros(1, np.int32)
    for size in (1024, 50_000, 60_000, 50_000):
        module.echo[1, 1, None, size](out, size)
        assert out.to_numpy() == [size]


def test_the_kernel_sees_the_shape(module, stream):
    out = cuwire.zeros(7, np.uint32)
    module.shape[(2, 3, 4), (5, 6, 7), stream, 60_000](out)
    assert out.to_numpy().tolist() == [2, 3, 4, 5, 6, 7, 60_000]
    launch(stream, LaunchConfig(grid=(7, 6), block=(5, 4, 3), shmem_size=8, priority=-1), module.shape, out)
    assert out.to_numpy().tolist() == [7, 6, 1, 5, 4, 3, 8]
    with pytest.raises(CUDAError, match="The block has 128 threads, and this kernel allows 64"):
        module.bounded[1, 128]()


@pytest.mark.hopper
def test_a_grid_of_clusters(module, device, stream):
    out = cuwire.zeros(7, np.uint32)
    launch(stream, LaunchConfig(3, 2, 1, cluster_scheduling_policy_preference="SPREAD"), module.shape, out)
    assert out.to_numpy()[0] == 6


def test_a_cooperative_launch(module, stream):
    out = cuwire.zeros(2, np.int32)
    launch(stream, LaunchConfig(grid=8, block=32, is_cooperative=True), module.together, out)
    assert out.to_numpy().tolist() == [256, 256]
