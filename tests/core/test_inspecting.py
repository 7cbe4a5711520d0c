"""What a kernel shows of itself."""

import io
import pickle
import pydoc
import re

import numpy as np
import pytest

import cuwire
from cuwire.core import Kernel, Linker, ObjectCode, Program, ProgramOptions
from support.build import run_python

SOURCE = r"""
struct Step { float* x; int n; };
extern "C" __global__ void plain(Step step, const double* __restrict__ weights, unsigned n) {
    __shared__ float tile[100];
    tile[threadIdx.x] = weights[n];
    __syncthreads();
    asm volatile("// } .entry other(");
    step.x[threadIdx.x] = tile[step.n];
}
template <class T, int N> __global__ void crowded(T* x, int n) {
    T a[N];
    #pragma unroll
    for (int i = 0; i < N; i++) a[i] = x[i * n];
    for (int j = 0; j < n; j++)
        #pragma unroll
        for (int i = 0; i < N; i++) a[i] = a[i] * a[(i + 7) % N] + 1;
    #pragma unroll
    for (int i = 0; i < N; i++) x[i * n] = a[i];
}
__global__ void plain_too(float* x, int n) {
    float stack[50];
    for (int i = 0; i < n; i++) stack[i] = x[i];
    *x = stack[n / 2];
}"""


@pytest.fixture(scope="module", params=[None, "sm_90a", "compute_80"])
def module(request):
    return cuwire.compile(SOURCE, arch=request.param)


def test_the_ptx_is_of_that_kernel_alone_and_can_be_assembled(module):
    for kernel, symbol in (module.plain, "plain"), (module.plain_too, "_Z9plain_tooPfi"):
        assert re.findall(r"(?m)^\.visible \.entry (\w+)", kernel.ptx) == [symbol]
        Linker(ObjectCode.from_ptx(kernel.ptx.encode()), options={"arch": kernel.resources.arch}).link("cubin")
    assert "fma.rn.f64" in module["crowded", np.float64, 4].ptx


@pytest.mark.slow
def test_the_sass_is_of_that_kernel_alone(module):
    assert "BAR.SYNC" in module.plain.sass and "STL" not in module.plain.sass
    assert "STL" in module.plain_too.sass and "BAR.SYNC" not in module.plain_too.sass
    assert "DFMA" in module["crowded", np.float64, 4].sass


def test_a_missing_disassembler_is_named(module, monkeypatch):
    monkeypatch.setattr("cuwire.core._compiling.inspecting.find_nvidia_binary_utility", lambda name: None)
    with pytest.raises(FileNotFoundError, match="pip install nvidia-cuda-nvdisasm"):
        _ = module.plain.sass


def test_a_stack_is_not_a_spill(module):
    assert (module.plain.resources.shared_bytes, module.plain.resources.local_bytes) == (400, 0)
    assert (module.plain_too.resources.local_bytes, module.plain_too.resources.spill_bytes) == (200, 0)


def test_the_resources_are_what_ptxas_and_the_driver_say(device):
    module = cuwire.compile(SOURCE, max_register_count=32, ptxas_options="-v", logs=(log := io.StringIO()))
    kernel = module["crowded", np.float32, 64]
    spilled = int(re.search(r"properties for _Z7crowded.*\n.*?(\d+) bytes spill stores", log.getvalue())[1])
    for each in kernel, pickle.loads(pickle.dumps(kernel)):
        assert each.resources.spill_bytes == spilled > 0 and each.resources.registers == 32
    assert kernel.resources.local_bytes == kernel.attributes.local_size_bytes
    assert "num_regs=32" in repr(kernel.attributes)


def test_code_from_a_program_and_from_elsewhere(device):
    code = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    assert ".entry plain(" in pickle.loads(pickle.dumps(code.get_kernel("plain"))).ptx
    elsewhere = ObjectCode.from_cubin(code.code)
    assert elsewhere.get_kernel("plain").resources == code.get_kernel("plain").resources
    assert elsewhere.get_kernel("plain_too").resources.spill_bytes is None
    assert repr(elsewhere.get_kernel("plain")) == "<Kernel plain(...)>"
    with pytest.raises(ValueError, match="has no PTX"):
        _ = elsewhere.get_kernel("plain").ptx


def test_repr_and_help_give_the_signature(module):
    instance = module["crowded", np.float32, 4]
    assert repr(module.plain) == "<Kernel plain(Step, const double*, unsigned int)>"
    assert repr(module.crowded) == "<Template crowded<T, N>(T* x, int n)>"
    assert repr(module) == "<cuwire module with kernels: crowded<T, N>, plain, plain_too>"
    assert dir(module) == ["crowded", "plain", "plain_too"]
    assert "void plain(Step step, const double* __restrict__ weights, unsigned n)" in pydoc.render_doc(module.plain)
    for each in module.crowded, instance:
        assert "template <class T, int N> __global__ void crowded(T* x, int n)" in pydoc.render_doc(each)
    assert "(float*, int)" in repr(instance) and "(float*, int)" in pydoc.render_doc(instance)
    assert Kernel.__doc__.startswith("A GPU function")
    with pytest.raises(AttributeError, match="an instance has"):
        _ = module.crowded.resources


def test_none_of_it_needs_a_driver(no_driver):
    program = f"""
import cuwire, pydoc
kernel = cuwire.compile({SOURCE!r})["crowded<float, 4>"]
print(cuwire.is_available(), "fma.rn" in kernel.ptx, "FFMA" in kernel.sass, kernel.resources.spill_bytes, kernel)
print("float*, int" in pydoc.render_doc(kernel))"""
    assert (
        run_python(program, **no_driver).stdout == "False True True 0 <Kernel crowded<float, 4>(float*, int)>\nTrue\n"
    )
