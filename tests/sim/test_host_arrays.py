"""Simulated kernels that take arrays in ordinary host memory in place."""

import numpy as np
import pytest

import cuwire
from cuwire.core import LaunchConfig, launch
from cuwire.core.graph import GraphDefinition
from cuwire.sim import OutOfBoundsError, RaceError, UseAfterFreeError

pytestmark = [pytest.mark.slow, pytest.mark.simulator("a GPU refuses them")]
SOURCE = """
#include <cuda/std/mdspan>
using Grid = cuda::std::mdspan<int, cuda::std::dextents<int, 2>, cuda::std::layout_stride>;
struct __attribute__((packed)) Both { char tag; const int* from; int* to; };
__global__ void copy(const int* from, int* to, int shift) { to[threadIdx.x] = from[(int)threadIdx.x + shift] + 1; }
__global__ void copy_both(Both both) { both.to[threadIdx.x] = both.from[threadIdx.x] + both.tag; }
__global__ void same(const int* a, const int* b, int* answer) { *answer = b - a; }
__global__ void number(Grid grid) { grid(threadIdx.y, threadIdx.x) = 10 * threadIdx.y + threadIdx.x; }
__global__ void overwrite(const int* x) { *const_cast<int*>(x) = 1; }
__device__ int* kept;
__global__ void keep(int* x) { if (x) kept = x; else *kept = 1; }
"""


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module")
def kernels():
    return cuwire.compile(SOURCE)


@pytest.fixture(autouse=True)
def in_place(monkeypatch, device):
    monkeypatch.setenv("CUWIRE_SIMULATE_HOST_ARRAYS", "")
    cuwire.sim.enable(host_arrays=True)


def numbers(count=8):
    return np.arange(count, dtype=np.int32)


def test_the_result_is_there_when_the_launch_returns(kernels, stream):
    x, y = numbers(), numbers()
    kernels.copy[1, 8](x, y, 0)
    assert (y == x + 1).all()
    launch(stream, LaunchConfig(grid=1, block=8), kernels.copy, y, OnlyDLPack(x), 0)
    assert (x == y + 1).all()
    kernels.copy_both[1, 8]({"tag": 5, "from": x, "to": y})
    assert (y == x + 5).all()


def test_it_follows_the_work_on_device_arrays(kernels, stream):
    between, result = cuwire.empty(8, np.int32), numbers()
    kernels.copy[1, 8, stream](cuwire.to_device(numbers()), between, 0)
    kernels.copy[1, 8](between, result, 0)
    assert (result == numbers() + 2).all()


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
@pytest.mark.parametrize(("shift", "offset"), [(1, 16), (-1, -4)])
def test_each_array_has_bounds_of_its_own_even_beside_another(kernels, wrap, shift, offset):
    whole = numbers(12)
    neighbour = whole[8:] if shift > 0 else whole[:4]
    with pytest.raises(
        OutOfBoundsError, match=f"at offset {offset} of argument 1's host array, whose size is 16 bytes"
    ):
        kernels.copy[1, 4](wrap(whole[4:8]), wrap(neighbour), shift)


def test_an_overrun_harms_nothing(kernels):
    whole = numbers()
    for target in (whole[:4], whole[4:4]):
        with pytest.raises(OutOfBoundsError, match="write of 4 bytes"):
            kernels.copy[1, 8](numbers() + 100, target, 0)
    assert whole[4:].tolist() == [4, 5, 6, 7]


def test_views_of_the_same_bytes_stay_so(kernels):
    x, answer = numbers(65), numbers(1)
    kernels.same[1, 1](x, x[3:], answer)
    assert answer[0] == 3
    with pytest.raises(RaceError, match="host array"):
        kernels.copy[1, 64](x[1:], x[:64], 0)


def test_an_mdspan_reaches_a_strided_view(kernels):
    grid = np.zeros((4, 6), np.int32)
    kernels.number[1, (2, 3)](grid[1::2, ::2].T)
    assert grid[1::2, ::2].tolist() == [[0, 10, 20], [1, 11, 21]]


def test_a_read_only_array_stays_unchanged(kernels):
    x = np.frombuffer(bytes(4), np.int32)
    with pytest.raises(OutOfBoundsError, match="may only read"):
        kernels.overwrite[1, 1](x)
    assert x[0] == 0


def test_an_address_lasts_for_one_launch(kernels, device):
    kernels.keep[1, 1](numbers())
    kernels.keep[1, 1](None)
    with pytest.raises(UseAfterFreeError, match="host array"):
        device.sync()


def test_a_graph_takes_none(kernels, device):
    with pytest.raises(TypeError, match="not in a graph"):
        GraphDefinition().launch(LaunchConfig(grid=1, block=1), kernels.keep, numbers())
    builder = device.create_graph_builder().begin_building()
    with pytest.raises(TypeError, match="not in a graph"):
        kernels.keep[1, 1, builder](numbers())
    builder.end_building()


def test_the_refusal_names_the_setting(kernels):
    cuwire.sim.enable(host_arrays=False)
    with pytest.raises(TypeError, match=r"ordinary host memory.*cuwire.sim.enable\(host_arrays=True\)"):
        kernels.keep[1, 1](numbers())
