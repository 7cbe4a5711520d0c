"""cuda::std::span and mdspan, over arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuwire
from cuwire import core
from cuwire.core.utils import StridedMemoryView
from support.generated import quickly

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("device")]

SOURCE = """
#include <cuda/std/mdspan>
#include <cuda/std/span>
using namespace cuda::std;
struct P { float a; int b; };
using Fixed = extents<int, 2, 3>;
using Columns = layout_left;
struct Grid { mdspan<const float, Fixed, Columns> cells; span<float> out; };

__global__ void flat(span<const float> x, span<float> out) { out[0] = x.size(), out[1] = x.empty() ? 0 : x.back(); }
__global__ void four(span<const float, 4> x, span<float> out) { out[0] = x.size(), out[1] = x.back(); }
__global__ void pairs(span<const P> x, span<float> out) { out[0] = x.size(), out[1] = x.back().b; }
__global__ void points(mdspan<const float3, dextents<int, 1>> x, span<float> out) {
    out[0] = x.size(), out[1] = x(1).z;
}
__global__ void mixed(mdspan<const float, extents<size_t, dynamic_extent, 3>> x, span<float> out) {
    out[0] = x.extent(0), out[1] = x(1, 0);
}
extern "C" __global__ void left(mdspan<const float, Fixed, Columns> x, span<float> out) {
    out[0] = 2, out[1] = x(1, 0);
}
__global__ void nested(Grid grid) { grid.out[0] = 2, grid.out[1] = grid.cells(1, 0); }
__global__ void ignored(mdspan<short, dextents<short, 2>> x, span<float> out) {}
__global__ void writes(mdspan<float, dextents<int, 1>, layout_stride> x, span<float> out) { x(0) = 1; }
__global__ void gather(mdspan<const float, dextents<int, 3>, layout_stride> x, mdspan<float, dextents<long, 3>> out) {
    for (int i = threadIdx.x; i < x.extent(0); i += blockDim.x)
        for (int j = 0; j < x.extent(1); j++)
            for (int k = 0; k < x.extent(2); k++) out(i, j, k) = x(i, j, k);
}
template <class T> __global__ void last(span<const T> x, span<float> out) { out[0] = sizeof(T), out[1] = x.back(); }
"""


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(SOURCE)


def counting(*shape, dtype="f4"):
    return cuwire.to_device(np.arange(np.prod(shape), dtype=dtype).reshape(shape))


def strided(shape, strides, count=6):
    whole = StridedMemoryView.from_dlpack(counting(count), -1)
    return whole.view(type(whole._layout)(shape, strides, 4))


def run(kernel, argument):
    for _ in range(2):
        kernel[1, 1](argument, out := cuwire.zeros(2, "f4"))
    return out.to_numpy().tolist()


@pytest.mark.parametrize(
    ("kernel", "make", "expected"),
    [
        ("flat", lambda: counting(5), [5, 4]),
        ("flat", lambda: counting(2, 3), [6, 5]),
        ("flat", lambda: counting(5)._buffer, [5, 4]),
        ("flat", lambda: counting(0), [0, 0]),
        ("flat", lambda: None, [0, 0]),
        ("four", lambda: counting(4), [4, 3]),
        ("pairs", lambda: cuwire.to_device(np.array([(1, 2), (3, 4)], "f4,i4")), [2, 4]),
        ("points", lambda: counting(4, 3), [4, 5]),
        ("mixed", lambda: counting(4, 3), [4, 3]),
        ("left", lambda: strided((2, 3), (1, 2)), [2, 1]),
        ("ignored", lambda: counting(2, 3, dtype="i2"), [0, 0]),
        ("last", lambda: counting(3, dtype="i2"), [2, 2]),
    ],
)
def test_a_span_takes_an_array(module, device, kernel, make, expected):
    argument = make()
    device.sync()
    assert run(module[kernel], argument) == expected


@pytest.mark.parametrize(
    ("kernel", "make", "error", "message"),
    [
        ("flat", lambda: counting(5, dtype="f8"), TypeError, "expected float32, got .* of float64"),
        ("flat", lambda: strided((3,), (2,)), ValueError, "not contiguous"),
        ("flat", lambda: (counting(5), 9), TypeError, "expected an array"),
        ("flat", lambda: 16, TypeError, "expected an array"),
        ("four", lambda: counting(5), ValueError, r"expected the shape \(4\), not \(5,\)"),
        ("pairs", lambda: cuwire.zeros(2, "i4,f4"), TypeError, "dtype_of"),
        ("pairs", lambda: cuwire.zeros(9, "u1"), ValueError, "9 bytes are no multiple of 8"),
        ("points", lambda: counting(3, 4), ValueError, "last axis of length 3"),
        ("mixed", lambda: counting(6), ValueError, "an array of 2 dimensions"),
        ("mixed", lambda: counting(3, 2), ValueError, r"expected the shape \(any, 3\)"),
        ("mixed", lambda: strided((2, 3), (1, 2)), ValueError, "contiguous in C order"),
        ("left", lambda: counting(2, 3), ValueError, "contiguous in Fortran order"),
        ("ignored", lambda: cuwire.zeros((200, 200), "i2"), OverflowError, "too many for short"),
        ("writes", lambda: strided((3,), (0,)), ValueError, "must be const"),
    ],
)
def test_rank_extents_type_and_layout_are_checked(module, kernel, make, error, message):
    with pytest.raises(error, match=rf"(?s){kernel}\(\) argument 1 \((md)?span<.*{message}"):
        run(module[kernel], make())


def test_a_span_in_a_struct(module):
    module.nested[1, 1]({"cells": strided((2, 3), (1, 2)), "out": (out := cuwire.zeros(2, "f4"))})
    assert out.to_numpy().tolist() == [2, 1]
    with pytest.raises(ValueError, match=r"field cells .*Fortran"):
        module.nested[1, 1]({"cells": counting(2, 3), "out": out})


def test_read_only_memory_and_negative_strides_are_refused(module):
    pinned = np.from_dlpack(core.LegacyPinnedMemoryResource().allocate(16)).view("f4")
    with pytest.raises(ValueError, match="negative stride"):
        run(module.writes, pinned[::-1])
    pinned.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        run(module.writes, pinned)


@quickly(40)
@given(st.tuples(*[st.tuples(st.integers(0, 3), st.integers(0, 9))] * 3))
def test_a_kernel_finds_each_element_of_a_strided_array(module, axes):
    shape, strides = zip(*axes, strict=True)
    expected = np.lib.stride_tricks.as_strided(np.arange(64, dtype="f4"), shape, [4 * each for each in strides])
    module.gather[1, 4](strided(shape, strides, 64), out := cuwire.empty(shape, "f4"))
    assert np.array_equal(out.to_numpy(), expected)


@pytest.mark.gpu("PyTorch and CuPy use the real driver")
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_strided_tensor_is_not_copied(module, name):
    library = pytest.importorskip(name)
    whole = library.from_dlpack(counting(4, 5, 6))
    module.gather[1, 4](whole.swapaxes(0, 2)[1::2, :, 1:], out := cuwire.empty((3, 5, 3), "f4"))
    assert out.to_numpy().tolist() == whole.swapaxes(0, 2)[1::2, :, 1:].tolist()
    for part in whole[:3, :, :3], whole[1:, :, ::2]:  # of one shape
        module.gather[1, 4](part, out)
        assert out.to_numpy().tolist() == part.tolist()
    run(module.writes, whole[1:, 2, 3])
    assert whole[1, 2, 3].item() == 1


def test_one_shape_does_not_vouch_for_another(module):
    for _ in range(2):
        assert (run(module.mixed, counting(4, 3)), run(module.mixed, counting(2, 3))) == ([4, 3], [2, 3])
        with pytest.raises(TypeError, match="of int32"):
            run(module.mixed, counting(4, 3, dtype="i4"))
