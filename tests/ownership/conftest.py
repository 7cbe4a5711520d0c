"""A kernel that waits shows missing order on a GPU. The simulator shows it anyway: it runs only what is waited for."""

import sys
from types import SimpleNamespace

import pytest

import cuwire
from cuwire._ownership import streams

SOURCE = r"""
__device__ void pause(bool is_slow) {
#ifdef ON_A_GPU
    for (long long start = clock64(); is_slow && clock64() - start < 40000000;) {}
#endif
}
extern "C" __global__ void add(float* x, float value, bool is_slow) { pause(is_slow); *x += value; }
extern "C" __global__ void copy(const volatile float* x, float* y, bool is_slow) { pause(is_slow); *y = *x; }
"""


@pytest.fixture(scope="session")
def loaded():
    module = cuwire.compile(SOURCE, define_macro=[] if cuwire.sim.is_enabled() else ["ON_A_GPU"])
    x = cuwire.zeros(1, "f4")
    module.add[1, 1](x, 0, False), module.copy[1, 1](x, x, False)
    x.to_numpy()  # loading a kernel can synchronize, which would hide missing order
    return module


@pytest.fixture
def add(loaded, device):
    return lambda x, value, stream=None, slow=True: loaded.add[1, 1, stream](x, value, slow)


@pytest.fixture
def copy(loaded, device):
    return lambda x, y, stream=None, slow=True: loaded.copy[1, 1, stream](x, y, slow)


@pytest.fixture
def no_library(monkeypatch):
    """An earlier test may have started PyTorch or CuPy, whose current streams are ordered with every export too."""
    for name in ("torch.cuda", "cupy.cuda"):
        monkeypatch.setitem(sys.modules, name, None)
    streams.find_libraries()
    yield
    monkeypatch.undo()
    streams.find_libraries()


@pytest.fixture(params=["torch", "cupy"])
def make_current(request, monkeypatch):
    """Stands in for a library, as far as asking for its current stream goes. Call it with a handle."""
    current = SimpleNamespace(ptr=0, cuda_stream=0, stream_id=-1)
    cuda = SimpleNamespace(_initialized=request.param == "torch", is_current_stream_capturing=lambda: False)
    cuda.current_stream = cuda.get_current_stream = lambda device: current
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cuda if request.param == "cupy" else None)

    def make(handle):
        streams.find_libraries(even_if_simulated=True)
        vars(current).update(ptr=int(handle), cuda_stream=int(handle))

    yield make
    monkeypatch.undo()
    streams.find_libraries()
