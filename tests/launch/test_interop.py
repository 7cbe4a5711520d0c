"""Real kernels on PyTorch's and CuPy's arrays. A slow kernel holds a stream up, so that missing order shows."""

import numpy as np
import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from cuwire.core import LaunchConfig, launch

pytestmark = [pytest.mark.gpu("PyTorch and CuPy use the real driver"), pytest.mark.usefixtures("device")]
N = 1 << 12

SOURCE = r"""
#include <cuda_bf16.h>
__device__ void pause() { for (long long start = clock64(); clock64() - start < 60000000;) {} }
extern "C" __global__ void slow_fill(float* x, float value) { pause(); x[blockIdx.x * 256 + threadIdx.x] = value; }
extern "C" __global__ void twice(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = 2 * x[i]; }
extern "C" __global__ void slow_twice(const float* x, float* y) {
    pause();
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] = 2 * x[i];
}
extern "C" __global__ void put(__nv_bfloat16* x, __nv_bfloat16 value) { *x = value; }
extern "C" __global__ void first(const float2* x) {}
"""
GRID = (N // 256, 256)


class Torch:
    def __init__(self):
        self.lib = pytest.importorskip("torch")
        self.Stream, self.use = self.lib.cuda.Stream, self.lib.cuda.stream

    def full(self, value, shape=N):
        return self.lib.full(np.atleast_1d(shape).tolist(), float(value), device="cuda")

    def view(self, array):
        return self.lib.as_tensor(array, device="cuda")


class CuPy:
    def __init__(self):
        self.lib = pytest.importorskip("cupy")
        self.Stream, self.use = lambda: self.lib.cuda.Stream(non_blocking=True), lambda stream: stream
        self.view = self.lib.asarray

    def full(self, value, shape=N):
        return self.lib.full(shape, value, np.float32)


@pytest.fixture(scope="module")
def module():
    made = cuwire.compile(SOURCE)
    scratch = cuwire.zeros(N, np.float32)
    made.slow_fill[GRID](scratch, 0), made.twice[GRID](scratch, scratch), made.slow_twice[GRID](scratch, scratch)
    scratch.to_numpy()  # loading a kernel can synchronize, which would hide missing order
    return made


@pytest.fixture(params=[Torch, CuPy])
def library(request):
    made = request.param()
    assert values(made.full(1)) == {1}
    return made


def values(array):
    return set(array.tolist())


def test_the_default_stream(module, library, stream):
    x, y = library.full(3), library.full(0)
    module.twice[GRID](x, y)
    assert values(y) == {6}
    launch(stream, LaunchConfig(grid=GRID[0], block=256), module.slow_twice, y, x)
    assert values(x) == {12}


def test_a_launch_goes_on_the_librarys_current_stream(module, library):
    with library.use(library.Stream()):
        x = library.full(0)
        module.slow_fill[GRID](x, 5)
        assert cu.cuStreamQuery(0) is True
        assert values(x) == {5}


@pytest.mark.parametrize("foreign", [False, True])
def test_on_a_side_stream_the_kernel_waits_and_is_waited_for(module, library, stream, foreign):
    side = library.Stream() if foreign else stream
    with library.use(library.Stream()):
        x, y = library.full(0), library.full(0)
        module.slow_fill[GRID](x, 5)
        module.twice[*GRID, side](x, y)
        assert values(y) == {10}
        module.slow_twice[*GRID, side](y, x)
        assert values(x) == {20}


def test_raw_addresses_are_not_ordered_so_the_tests_above_can_fail(module, library, stream):
    with library.use(library.Stream()):
        x, y = library.full(0), library.full(1)
        addresses = [array.__cuda_array_interface__["data"][0] for array in (x, y)]
        assert values(y) == {1}
        module.slow_fill[GRID](x, 5)
        module.twice[*GRID, stream](*addresses)
        stream.sync()
        assert values(y) == {0}


def test_memory_is_not_reused_under_a_kernel(module, library, stream):
    with library.use(library.Stream()):
        x, y = library.full(4), library.full(0)
        module.slow_twice[*GRID, stream](x, y)
        del x
        reused = library.full(-1)
        assert (values(y), values(reused)) == ({8}, {-1})


def test_our_arrays_mix_with_theirs_and_export_in_order(module, library, stream):
    own = cuwire.zeros(N, np.float32)
    with library.use(library.Stream()):
        y = library.full(0)
        module.slow_fill[*GRID, stream](own, 1)
        module.twice[GRID](own, y)
        assert values(y) == {2}
        module.slow_twice[GRID](y, own)
        assert values(own.to_numpy()) == {4}
        module.slow_fill[*GRID, stream](own, 7)
        assert values(library.lib.from_dlpack(own)) == {7}
    module.slow_fill[*GRID, stream](own, 9)
    view = library.view(own)
    assert values(view) == {9}
    view += 1
    assert values(own.to_numpy()) == {10}


def test_their_arrays_are_checked(module, library):
    y = library.full(0)
    with pytest.raises(ValueError, match=r"twice\(\) argument 1 \(const float\*\).*not contiguous"):
        module.twice[GRID](library.full(0, (64, 64)).T, y)
    with pytest.raises(TypeError, match=r"expected float32, got a \w+\.\w+ of bool"):
        module.twice[GRID](y > 0, y)
    with pytest.raises(TypeError, match="expected a number"):
        module.slow_fill[GRID](y, y[0])
    with pytest.raises(TypeError, match="on a device already"):
        cuwire.to_device(y)


@pytest.mark.usefixtures("no_pageable_access")
def test_pytorch_specialities(module):
    torch = pytest.importorskip("torch")
    y = torch.zeros(N, device="cuda")
    module.twice[GRID](torch.nn.Parameter(torch.ones(N, device="cuda")), y)
    assert values(y) == {2}
    module.twice[GRID](torch.full([N], 3.0).pin_memory(), y)
    assert values(y) == {6}
    half = torch.zeros(1, dtype=torch.bfloat16, device="cuda")
    module.put[1, 1](half, 1.2345)
    assert half.item() == torch.tensor(1.2345, dtype=torch.bfloat16).item()
    with pytest.raises(TypeError, match="the Tensor is in ordinary host memory"):
        module.twice[GRID](torch.ones(N), y)
    with pytest.raises(TypeError, match="resolve_conj"):
        module.first[1, 1](torch.ones(1, dtype=torch.complex64, device="cuda").conj())
    with pytest.raises(TypeError, match=r"argument 1 .*can't use this torch\.Tensor"):
        module.twice[GRID](y.to_sparse(), y)


def test_inside_a_pytorch_graph(stream):
    torch = pytest.importorskip("torch")
    module = cuwire.compile(SOURCE)  # loaded during the capture
    x, y, own = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda"), cuwire.zeros(N, np.float32)
    graph, garbage = torch.cuda.CUDAGraph(), cuwire.zeros(N)
    with torch.cuda.graph(graph):
        module.twice[GRID](x, own)
        del garbage
        module.twice[*GRID, stream](own, y)
    assert values(y) == {0}
    graph.replay()
    assert values(y) == {4}


def test_capturing_a_side_stream(module, library, stream):
    x, y = library.full(3), library.full(0)
    assert values(x) == {3}
    garbage = cuwire.zeros(N, stream=stream)
    cu.cuStreamBeginCapture(stream.handle, 0)
    del garbage
    module.twice[*GRID, stream](x, y)
    graph = cu.cuStreamEndCapture(stream.handle)
    executable = cu.cuGraphInstantiate(graph, 0)
    assert values(y) == {0}
    cu.cuGraphLaunch(executable, stream.handle)
    stream.sync()
    assert values(y) == {6}
    cu.cuGraphExecDestroy(executable), cu.cuGraphDestroy(graph)
