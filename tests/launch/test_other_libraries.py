"""What other libraries' arrays don't say through DLPack. Where a library runs on the CPU, so do its tests."""

import ml_dtypes
import numpy as np
import pytest

import cuwire
from cuwire.core.utils import StridedMemoryView
from support import echo

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jnp(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax.numpy")


class Immutable:
    """As JAX's arrays are: the capsule is of the old kind, and only the interface says read-only."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"data": (array._pointer, True)}

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def test_the_interface_says_what_an_old_capsule_cannot():
    array = Immutable(cuwire.zeros(1, "f4"))
    assert echo.strict(echo.kernel("const float*"), array) == array.array._pointer.to_bytes(8, "little")
    with pytest.raises(ValueError, match="read-only, and the pointer is not const"):
        echo.strict(echo.kernel("float*"), array)
    view = StridedMemoryView.from_dlpack(array, -1)
    assert view.readonly and StridedMemoryView.from_dlpack(view, -1).readonly
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()


@pytest.mark.parametrize(("dtype", "type_"), [("float32", "float*"), ("bfloat16", "__nv_bfloat16*")])
def test_a_kernel_cannot_write_to_an_array_of_jaxs(jnp, dtype, type_):
    array = jnp.ones(4, dtype)
    view = StridedMemoryView.from_any_interface(array, -1)
    assert (view.ptr, view.readonly) == (array.unsafe_buffer_pointer(), True)
    for given in array, view:
        with pytest.raises(ValueError, match="read-only"):
            echo.strict(echo.kernel(type_), given)


@pytest.mark.gpu("JAX uses the real driver")
def test_a_result_goes_back_to_jax_through_dlpack(jnp):
    kernel = cuwire.compile("template <class T> __global__ void k(const T* x, T* y) { *y = 2 * *x; }").k
    kernel[1, 1](jnp.full(1, 3.0), out := cuwire.empty(1, "f4"))
    assert (jnp.from_dlpack(out) + 1).tolist() == [7]


def test_a_pending_negation_is_refused(torch):
    where = "cpu" if cuwire.sim.is_enabled() else "cuda"
    parameter = torch.nn.Parameter(torch.ones(4, device=where))
    for negated in torch.tensor([1 + 2j], device=where).conj().imag, torch._neg_view(parameter):
        with pytest.raises(TypeError, match=r"argument 2 .*resolve_neg"):
            echo.strict(echo.kernel("const float*"), negated)
        with pytest.raises(BufferError, match="resolve_neg"):
            StridedMemoryView.from_any_interface(negated, -1)
        assert StridedMemoryView.from_any_interface(negated.resolve_neg(), -1).shape == negated.shape


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float32"])
def test_to_device_takes_any_cpu_tensor(torch, name):
    tensor = torch.tensor([[1.5, -2], [0.25, 4]]).to(getattr(torch, name)).requires_grad_().T
    array = cuwire.to_device(tensor)
    assert (array.dtype.name, array.to_numpy().astype(float).tolist()) == (name, [[1.5, 0.25], [-2, 4]])
    assert cuwire.to_device(torch.tensor([1 + 2j]).conj().imag).item() == -2


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, np.dtype([("x", "f4"), ("y", "i8", 2)], align=True)])
def test_dtypes_that_a_type_string_does_not_give(dtype):
    array = cuwire.zeros(2, dtype)
    assert StridedMemoryView.from_any_interface(OnlyInterface(array), -1).dtype == dtype
    assert StridedMemoryView.from_any_interface(np.zeros(2, dtype), -1).dtype == dtype


def test_records_in_an_interface_are_checked():
    echo.strict(echo.kernel("Pair*"), OnlyInterface(cuwire.zeros(1, "f4,i4")))
    with pytest.raises(TypeError, match="int32 f0 at 0, float32 f1 at 4"):
        echo.strict(echo.kernel("Pair*"), OnlyInterface(cuwire.zeros(1, "i4,f4")))
