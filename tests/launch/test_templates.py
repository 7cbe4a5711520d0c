"""Templates whose types come from a launch, or are spelled out with dtypes."""

import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.core.utils import StridedMemoryView

pytestmark = pytest.mark.usefixtures("device")

SOURCE = """
#define KERNEL __global__ void __launch_bounds__(32)
template <class T> __global__ void scale(T* __restrict__ x, T factor) { x[threadIdx.x] = x[threadIdx.x] * factor; }
template <class T> KERNEL size(int* out, const T value) { *out = (int)sizeof(T) * (T(0.5) > T(0) ? 1 : -1); }
template <typename To, typename From> KERNEL cast(From first, const From from[], To* to) { *to = first + *from; }
template <class T, int N, bool Negate> __global__ void fixed(T* x) { *x = Negate ? -N : N; }
template <int N, class T> __global__ void tiled(T* x) { *x = N; }
template <int N = 2 * (1 + 2), class T = int, class Sum = T> __global__ void usual(T* x) { *x = N + sizeof(Sum); }
template <class... A> __global__ void count(int* out, A... a) { *out = (0 + ... + sizeof(A)); }
template <class T> struct Only; template <> struct Only<long> { static const int value = 7; };
template <class T> __global__ void special(T* x) { *x = Only<T>::value; }
namespace ns { template <class T> __global__ void inner(T*); }
namespace ns { template <class T> __global__ void inner(T* x) { *x = 4; } }
__device__ int total;
template <class T> __global__ void add(const T* x) { total += *x; }
"""


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(SOURCE)


def after(kernel, dtype, *more):
    kernel[1, 1](x := cuwire.to_device(np.array([3], dtype)), *more)
    return x.item()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u8", "f2", ml_dtypes.bfloat16, "c8"])
def test_the_type_comes_from_the_array_and_the_number_is_converted(module, dtype):
    assert after(module.scale, dtype, 2) == after(module.scale, dtype, np.int16(2)) == 6


def test_an_instance_is_made_once_and_keeps_its_checks(module):
    launch, floats, integers = (
        module.scale[1, 1],
        cuwire.to_device(np.ones(1, "f4")),
        cuwire.to_device(np.ones(1, "i1")),
    )
    for _ in range(2):
        launch(floats, 1.5), launch(integers, 3), launch(StridedMemoryView.from_dlpack(integers, -1), 1)
    assert (floats.item(), integers.item()) == (2.25, 9)
    assert module["scale", np.float32] is module["scale<float>"]
    with pytest.raises(TypeError, match=r"scale<signed char>\(\) argument 2 .* expected an integer"):
        launch(integers, 1.5)
    with pytest.raises(TypeError, match="takes 2 arguments, got 1"):
        launch(integers)


@pytest.mark.parametrize(("value", "size"), [(1.0, 8), (1, -8), (True, 1), (np.float32(1), 4), (np.int16(1), -2)])
def test_with_no_array_a_number_decides(module, value, size):
    assert after(module.size, "i4", value) == size


def test_several_types(module):
    module.cast[1, 1](np.int64(1), cuwire.to_device(np.array([2], "i2")), out := cuwire.zeros(1, "f4"))
    assert out.item() == 3
    assert after(module.count, "i4", np.int8(1), 2.0, out) == 17
    assert after(module.count, "i4") == 0


def test_defaults_namespaces_and_int64_t(module):
    assert (after(module.usual, "i2"), after(module.inner, "i4"), after(module["ns::inner"], "f4")) == (8, 4, 4)
    assert after(module.special, "i8") == 7


def test_spelled_out(module):
    assert after(module["fixed", np.float32, 128, True], "f4") == -128
    assert after(module["fixed", np.dtype("i2"), np.int64(5), np.False_], "i2") == 5
    assert module["fixed", "short", 5, False] is module["fixed<short, 5, false>"]
    assert after(module["tiled", 9], "f8") == after(module["tiled", 9, float], "f8") == 9
    for bad in 9.0, np.dtype("f4,i4"), None, object:
        with pytest.raises(TypeError, match="a template takes numeric dtypes, ints, bools"):
            module["tiled", bad]


def test_pytorchs_dtypes(module):
    torch = pytest.importorskip("torch")
    assert module["scale", torch.bfloat16] is module["scale", ml_dtypes.bfloat16]
    assert after(module["fixed", torch.int32, 2, False], "i4") == 2


@pytest.mark.gpu("PyTorch and CuPy use the real driver")
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_the_type_comes_from_another_librarys_array(module, name):
    for dtype in "f2", "f4", "i8":
        x = pytest.importorskip(name).from_dlpack(cuwire.to_device(np.ones(2, dtype)))
        module.scale[1, 2](x, 2)
        assert x.tolist() == [2, 2]


def test_what_cannot_be_deduced_shows_the_spelled_out_form(module, device):
    with pytest.raises(TypeError, match=r"N can't be deduced.* module\[\"fixed\", \"float\", N, Negate\]"):
        after(module.fixed, "f4")
    for untyped in 4096, None, device.allocate(4, stream=device.default_stream), cuwire.zeros(1, "f4,i4"):
        with pytest.raises(TypeError, match=r"T can't be deduced.* module\[\"ns::inner\", T\]"):
            module.inner[1, 1](untyped)


def test_instances_share_the_variables(module):
    for dtype in "i4", "f8":
        after(module.add, dtype)
    assert cuwire.variable(module, "total").item() == 6


def test_a_template_takes_a_config_and_pickles(module, stream):
    template = pickle.loads(pickle.dumps(module["tiled", 5]))
    template[core.LaunchConfig(grid=1, block=1), stream](x := cuwire.zeros(1, "i4"))
    assert x.item() == 5


def test_a_template_makes_no_cycle():
    gc.disable()
    try:
        module = cuwire.compile(SOURCE)
        after(module.scale, "f4", 2)
        code = weakref.ref(cuwire.object_code(module))
        del module
        assert code() is None
    finally:
        gc.enable()
