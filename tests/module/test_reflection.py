"""cuwire.dtype_of(), cuwire.variable(), and finding a kernel by its plain name."""

import gc

import ml_dtypes
import numpy as np
import pytest

import cuwire
from cuwire import core

pytestmark = pytest.mark.usefixtures("device")

SOURCE = """
#include <cstdio>
#include <vector>
#include <cuda_bf16.h>
struct Body { char tag; double mass; float3 at; __nv_bfloat16 w[2][3]; Body* next; };
typedef struct { short low; } Unnamed;
namespace ns { template <class T, int N> struct Vec { T v[N]; }; __device__ Body bodies[2]; }
struct Declared;
__constant__ float coef[2][3];
__device__ long long counter = 5;
__global__ void step(int spins) {
    for (long long start = clock64(); clock64() - start < spins;) {}
    counter += coef[1][2], ns::bodies[1].mass = coef[0][0];
}
int main() { std::vector<int> host; step<<<1, 1>>>(0); }
"""


@pytest.fixture
def module():
    return cuwire.compile(SOURCE)


def test_a_dtype_has_the_compilers_offsets_and_size(module):
    formats = ["i1", "f8", [(axis, "f4") for axis in "xyz"], (ml_dtypes.bfloat16, (2, 3)), "u8"]
    body = {"names": ["tag", "mass", "at", "w", "next"], "formats": formats, "offsets": [0, 8, 16, 28, 40]}
    assert cuwire.dtype_of(module, "Body") == np.dtype(body | {"itemsize": 48})
    assert cuwire.dtype_of(module, "ns::Vec<Unnamed, 3>") == np.dtype([("v", [("low", "i2")], 3)])
    assert cuwire.dtype_of(module, "size_t") == np.uint64


def test_a_type_that_has_no_dtype(module):
    with pytest.raises(core.NVRTCError, match="the module has no type 'Missing'"):
        cuwire.dtype_of(module, "Missing")
    with pytest.raises(TypeError, match="only declared"):
        cuwire.dtype_of(module, "Declared")
    with pytest.raises(TypeError, match=r"what cuwire.compile\(\) returns"):
        cuwire.dtype_of(SOURCE, "Body")


def test_a_variable_is_an_array_of_its_shape_and_type(module):
    coef, counter, bodies = (cuwire.variable(module, name) for name in ("coef", "counter", "ns::bodies"))
    assert (coef.shape, coef.dtype, counter.shape, counter.dtype, counter.item()) == ((2, 3), "f4", (), "i8", 5)
    coef.copy_from([[7, 0, 0], [0, 0, 2]])
    module.step[1, 1](0)
    assert (counter.item(), bodies.to_numpy()["mass"].tolist()) == (7, [0, 7])
    with pytest.raises(TypeError, match="float64"):
        coef.copy_from(np.zeros((2, 3)))
    with pytest.raises(core.CUDAError, match="no variable 'nothing'"):
        cuwire.variable(module, "nothing")


def test_a_variable_is_in_order_with_kernels_on_any_stream(module, stream):
    coef, counter = cuwire.variable(module, "coef"), cuwire.variable(module, "counter")
    for number in 1, 2, 3:
        coef[1].fill(number)
        module.step[1, 1, stream](100 if cuwire.sim.is_enabled() else 20_000_000)
    assert counter.copy().item() == 11


def test_a_variable_keeps_its_module_loaded():
    counter = cuwire.variable(cuwire.compile(SOURCE), "counter")
    gc.collect()
    assert counter.item() == 5


@pytest.mark.parametrize("is_bare", [False, True])
def test_get_kernel_takes_a_plain_name_that_is_unique(is_bare):
    source = """
        __global__ void one(int* o) { *o = 1; }
        namespace a { __global__ void one(int* o) { *o = 2; } __global__ void other(int* o) { *o = 3; } }
        __global__ void twice(int*) {} __global__ void twice(float*) {}"""
    code = core.Program(source, "c++").compile("cubin")
    code, out = core.ObjectCode.from_cubin(code.code) if is_bare else code, cuwire.zeros(1, "i4")
    for name, expected in ("one", 1), ("a::one", 2), ("other", 3):
        code.get_kernel(name)[1, 1](out)
        assert out.item() == expected
    with pytest.raises(core.CUDAError, match=r"several kernels are called 'twice'.*_Z5twiceP"):
        code.get_kernel("twice")
    with pytest.raises(core.CUDAError, match="no kernel 'thrice'"):
        code.get_kernel("thrice")
