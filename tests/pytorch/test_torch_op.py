"""cuwire.torch_op(). With no GPU, test_simulated.py runs these on CPU tensors."""

import dataclasses
import pickle
from collections import namedtuple

import numpy as np
import pytest

import cuwire
from cuwire.bindings._symbols import SIMULATION
from cuwire.core import LaunchConfig
from cuwire.core.utils import StridedMemoryView

torch = pytest.importorskip("torch")
if cuwire.sim.is_enabled() and not SIMULATION.takes_host_arrays:
    pytest.skip("needs a GPU, or a simulated one that takes host arrays", allow_module_level=True)
DEVICE = "cpu" if cuwire.sim.is_enabled() else "cuda"

SOURCE = """
#include <cuda/std/mdspan>
#define EACH for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
template <class T> __global__ void axpy(float a, const T* x, T* y, int n) { EACH y[i] = a * float(x[i]) + float(y[i]); }
extern "C" __global__ void scale(const float* x, float* y, const float* bias, float a, bool negates, int n) {
    extern __shared__ float spare[];
    EACH y[i] = (negates ? -a : a) * x[i] + (bias ? *bias : 0);
}
struct Job { const float* x; float* y; int n; };
__global__ void job(Job job) { int n = job.n; EACH job.y[i] = job.x[i] + 1; }
using cuda::std::mdspan, cuda::std::dextents, cuda::std::layout_stride;
__global__ void rows(mdspan<const float, dextents<int, 2>, layout_stride> x, mdspan<float, dextents<int, 1>> y) {
    int n = y.extent(0);
    EACH y(i) = x(i, 1);
}"""
module = cuwire.compile(SOURCE)
axpy, scale, job, rows = map(cuwire.torch_op, (module.axpy, module.scale, module.job, module.rows))
Named = namedtuple("Named", "n y x")
Data = dataclasses.make_dataclass("Data", ["x", "y", "n"])


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch._dynamo.reset()


def numbers(*shape, dtype=torch.float32):
    return torch.arange(1, np.prod(shape) + 1, device=DEVICE).to(dtype).reshape(shape)


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


LAUNCHES = {
    "plain": lambda x, y: scale[1, 32](x, y, None, 1.0, False, 4),
    "template": lambda x, y: axpy[1, 32](1, x, y, 4),
    "dict": lambda x, y: job[1, 32]({"y": y, "x": x, "n": 4}),
    "tuple": lambda x, y: job[1, 32]((x, y, 4)),
    "namedtuple": lambda x, y: job[1, 32](Named(4, y, x)),
    "dataclass": lambda x, y: job[1, 32](Data(x, y, 4)),
    "span": lambda x, y: rows[1, 32](x.view(2, 2), y[:2]),
}


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", LAUNCHES)
def test_autograd_notices_a_write_to_a_saved_tensor_and_not_a_read(name, wrap):
    weight, x, y, expected = numbers(4).requires_grad_(), numbers(4), -numbers(4), -numbers(4)
    of_x, of_y = (weight * x).sum(), (weight * y).sum()
    wrap(LAUNCHES[name])(x, y)
    LAUNCHES[name](x, expected)
    assert y.tolist() == expected.tolist() != (-x).tolist()
    of_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_y.backward()


@pytest.mark.gpu("the simulator can't capture host arrays")
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("name", LAUNCHES)
def test_autograd_notices_the_writes_of_a_replay(name, is_nested):
    weight, x, y = numbers(4).requires_grad_(), numbers(4), -numbers(4)
    with cuwire.capture() as step:
        LAUNCHES[name](x, y)
    with cuwire.capture() as outer:
        step()
    of_x, of_y = (weight * x).sum(), (weight * y).sum()
    outer() if is_nested else step()
    of_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_y.backward()


def chain(x):
    n, y = x.numel(), torch.ones_like(x)
    axpy[(n + 31) // 32, 32](2.0, x + 1, y, n)
    before = y * 1
    axpy[(n + 31) // 32, 32](3.0, y, y, n)
    return y - before


def test_inductor_keeps_the_order_and_compiles_once_for_all_shapes():
    function = compiled(chain, backend="inductor", dynamic=True)
    for length in 5, 70, 33:
        with torch.compiler.set_stance("default" if length == 5 else "fail_on_recompile"):
            torch.testing.assert_close(function(x := numbers(length)), 3 * (2 * (x + 1) + 1))


def test_inductor_copies_a_tensor_whose_old_value_is_needed():
    def function(x):
        y = x + 1
        before = y.clone()
        axpy[1, 32](2.0, x, y, len(x))
        return y @ before

    assert compiled(function, backend="inductor", dynamic=True)(numbers(2)).item() == 4 * 2 + 7 * 3


def test_integers_of_any_size_and_a_tensor_that_is_given_twice():
    source = "__global__ void k(const long* x, long* y, unsigned long a, long b) { *y = (x == y) + a % 10 + b % 10; }"
    op = cuwire.torch_op(cuwire.compile(source).k)
    compiled(lambda x: op[1, 1](x, x, 2**64 - 1, -(2**63)))(x := numbers(1, dtype=torch.int64))
    assert x.item() == 1 + 5 - 8


def test_inductor_keeps_the_strides_and_writes_through_views():
    def function(x, out):
        rows[1, 32]((x + 1).T, out[1])
        scale[1, 32]((x * 2).T.contiguous(), out[0], None, 1, False, 3)

    compiled(function, backend="inductor")(numbers(2, 3), out := numbers(3, 3))
    assert out.tolist() == [[2, 8, 4], [5, 6, 7], [7, 8, 9]]


@pytest.mark.gpu("PyTorch's graphs need the real driver")
def test_it_is_replayed_in_pytorchs_graphs():
    function = compiled(chain, backend="inductor", mode="reduce-overhead")
    for turn in range(5):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            torch.testing.assert_close(function(x := numbers(100) + turn), 3 * (2 * (x + 1) + 1))
    assert any("GraphLaunch" in event.name for event in profile.events())


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int32])
def test_a_templates_type_comes_from_the_tensors(dtype):
    assert compiled(chain)(numbers(3, dtype=dtype)).tolist() == [15, 21, 27]


@pytest.mark.parametrize("dynamic", [False, True])
def test_numbers_that_change_between_calls(dynamic):
    @lambda function: compiled(function, dynamic=dynamic)
    def function(x, a, negates, n):
        scale[(1, 1), [32], None, 64](x, y := torch.zeros_like(x), x[:1], a, negates, n)
        return y

    for a, negates, n in (2.0, False, 3), (0.5, True, 2), (0.25, True, 3), (np.float32(3), False, np.int32(2)):
        expected = [(-a if negates else a) * value + 1 if value <= n else 0 for value in (1, 2, 3)]
        assert function(numbers(3), a, negates, n).tolist() == expected


def test_brackets_that_were_made_outside():
    def function(launch, config, x):
        launch(1, x, x, 1)
        axpy[config](1, x, x, 1)

    function = compiled(function)
    function(axpy[1, 1], LaunchConfig(grid=1, block=1), x := numbers(1))
    assert x.item() == 4
    with pytest.raises(cuwire.core.CUDAError, match="2048 threads"):
        function(axpy[1, 1], LaunchConfig(grid=1, block=2048), x)


def test_two_ops_of_one_name_are_told_apart():
    function = compiled(lambda op, x: op[1, 1](x))
    for value in 2, 3:
        op = cuwire.torch_op(cuwire.compile(f"__global__ void k(float* x) {{ *x = {value}; }}").k)
        function(pickle.loads(pickle.dumps(op)), x := numbers(1))
        assert x.item() == value


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_launches_it(strict):
    model = type("Model", (torch.nn.Module,), {"forward": lambda self, x: chain(x)})()
    program = torch.export.export(model, (numbers(3),), strict=strict)
    assert program.module()(numbers(3)).tolist() == [15, 21, 27]


def test_launches_are_still_checked():
    def mistaken(x):
        scale[1, 1](x.double(), x, None, 1, False, 1)

    for function in mistaken, compiled(mistaken):
        with pytest.raises(TypeError, match=r"argument 1 \(const float\*\): expected float32"):
            function(numbers(1))
    with pytest.raises(Exception, match="takes tensors, numbers and structs"):
        compiled(lambda x, y: axpy[1, 1](1, x, y, 1))(numbers(1), cuwire.zeros(1, np.float32))
    with pytest.raises(TypeError, match="takes a kernel"):
        cuwire.torch_op(module)


def test_inference_tensors_and_our_arrays():
    with torch.inference_mode():
        axpy[1, 1](2, cuwire.to_device(np.ones(1, np.float32)), y := numbers(1), 1)
        axpy[1, 1](2, y, ours := cuwire.zeros(1, np.float32), 1)
    assert ours.item() == 6


@pytest.mark.parametrize(
    "change", [lambda t: t.resize_(1 << 20), lambda t: t.set_(t.clone()), lambda t: t.untyped_storage().resize_(0)]
)
def test_a_view_of_a_tensor_that_has_lost_its_memory_is_refused(change):
    tensor, seen = torch.arange(8.0, device=DEVICE), np.empty(4, "f4")
    whole = StridedMemoryView.from_dlpack(tensor, 1)
    view = whole.view(whole._layout[4:])
    tensor.resize_(2)  # which keeps the memory
    view.copy_to(seen)
    assert seen.tolist() == [4, 5, 6, 7]
    change(tensor)
    kernel = cuwire.compile("__global__ void k(float*) {}").k
    for use in view.__dlpack__, lambda: view.copy_to(seen), lambda: kernel[1, 1](whole):
        with pytest.raises(RuntimeError, match="resized or given other memory"):
            use()
