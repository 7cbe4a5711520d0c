"""A module and its templates' instances are one program."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire._device_code import variables
from support.build import ROOT

SOURCE = """
__device__ int count; __constant__ float scale[2]; __managed__ int total;
static __device__ int ret; namespace { __device__ int hidden; } __device__ int* pointer = &count;
__device__ int& local() { static int value; return value; }
__global__ void set() { count = 1; total = 3; ret = 4; hidden = 5; local() = 6; }
__device__ __noinline__ float scaled(int at) { return scale[at]; }
#define READ o[0] = count; o[1] = scaled(count); o[2] = total; o[3] = ret; o[4] = hidden; \\
    o[5] = local(); o[6] = *pointer;
__global__ void plain(double* o) { READ }
template <int N> __global__ void get(double* o) { READ }
template <int N> __global__ void add() { atomicAdd(&count, N); }
"""
VALUES = [1, 2, 3, 4, 5, 6, 1]


def prepared(module):
    stream = core.Device().create_stream()
    cuwire.object_code(module).get_global("scale").fill(np.float32(2), stream=stream)
    module.set[1, 1, stream]()
    stream.sync()
    return module


@pytest.mark.parametrize(
    ("ending", "options"),
    [("", {}), ("", {"debug": True}), ("#include <stdio.h>\nint main() {}", {})],
    ids=["as it is", "debug", "with host code"],
)
def test_every_kind_of_variable_is_shared(stored, ending, options):
    for _ in "cold", "warm":
        module = cuwire.compile(SOURCE + ending, **options)
        early = module["get<0>"]
        prepared(module)
        assert [stored(kernel, 7) for kernel in (module.plain, early, module["get<1>"])] == [VALUES] * 3
        module["add<-1>"][1, 1]()
        assert stored(module.plain, 7)[0] == stored(early, 7)[0] == 0


@pytest.mark.simulator("the driver may be older than NVRTC's PTX")
def test_in_ptx(stored):
    assert stored(prepared(cuwire.compile(SOURCE, arch="compute_75"))["get<0>"], 7) == VALUES


def test_relocatable_code_has_none_to_share(device):
    with pytest.raises(ValueError, match="relocatable code has none"):
        cuwire.compile(SOURCE, relocatable_device_code=True)["add<5>"][1, 1]()


def test_an_instance_takes_its_modules_branches_though_only_it_needs_the_c_library(stored):
    module = cuwire.compile("""
        #ifdef __NVCC__
        __device__ struct { int a, b; } pair;
        #else
        __device__ struct { int b, a; } pair;
        #endif
        __global__ void set() { pair.a = 5; }
        template <class T> __global__ void get(double* o) { o[0] = pair.a; }""")
    module.set[1, 1]()
    assert stored(module["get<int>"]) == stored(module["get<uint8_t>"]) == [5]


def test_a_variable_that_only_instances_have(stored):
    module = cuwire.compile("""
        template <class T> __device__ T value;
        template <class T> __global__ void put(double*) { value<T> = 7; }
        template <class T> __global__ void get(double* o) { o[0] = value<T>; }""")
    reader = module["get<int>"]
    stored(module["put<int>"])
    assert (stored(reader), stored(module["get<float>"])) == ([7], [0])
    assert module["get<signed>"] is reader


def test_each_way_to_launch(stream, stored):
    module = prepared(cuwire.compile(SOURCE))
    config = core.LaunchConfig(grid=1, block=1)
    core.launch(stream, config, module["add<1>"])
    builder = stream.create_graph_builder().begin_building()
    core.launch(builder, config, module["add<10>"])
    builder.end_building().complete().launch(stream)
    definition = core.graph.GraphDefinition()
    definition.launch(config, module["add<100>"])
    definition.instantiate().launch(stream)
    cuwire.bindings.checked.driver.cuLaunchKernel(module["add<1000>"].handle, 1, 1, 1, 1, 1, 1, 0, stream.handle, 0, 0)
    stream.sync()
    count = cuwire.object_code(module).get_global("count")
    assert cuwire.bindings.checked.driver.cuMemcpyDtoH(found := np.zeros(1, "i4"), count.handle, 4) is None
    assert found == [1112]


def test_a_warm_launch_stays_native(stored, monkeypatch):
    kernel = prepared(cuwire.compile(SOURCE))["get<0>"]
    stored(kernel, 7)
    monkeypatch.delattr(core.Kernel, "_get_ready")
    assert stored(kernel, 7) == VALUES


@pytest.mark.two_devices
def test_each_device_has_its_own(stored):
    module = prepared(cuwire.compile(SOURCE))
    for _ in range(2):
        assert stored(module["get<0>"], 7) == VALUES
        with core.Device(1):
            assert stored(module["get<0>"], 7) == [0, 0, 3, 0, 0, 0, 0]  # managed memory is one for all


def test_a_pickle_is_one_program_too(stored):
    module = cuwire.compile(SOURCE)
    copy, kernel = pickle.loads(pickle.dumps((module, module["get<0>"])))
    prepared(copy)
    assert (stored(kernel, 7), stored(copy["get<1>"], 7), stored(module["get<0>"], 7)) == (VALUES, VALUES, [0] * 7)


@pytest.mark.parametrize("name", ["module_with_variables", "module_with_variables_for_sm_80"])
@pytest.mark.simulator("the second holds a cubin for the simulated device")
def test_a_pickle_from_before_variables_were_shared(name, stored):
    module = pickle.loads((ROOT / f"tests/formats/{name}.v1.pickle").read_bytes())
    module.set[1, 1]()
    assert stored(module["get<int>"]) == [5]


def test_an_instance_that_uses_no_variable_is_left_as_it_is():
    source = SOURCE + 'template <int N> __global__ void say() { printf("%d", N); }'
    assert variables.SLOT.encode() not in cuwire.compile(source, arch="compute_80")["say<1>"]._code.code


FUNCTIONS = """
__device__ __noinline__ int one() { return 1; }
__device__ int (*chosen)() = one;
template <class T> __global__ void call(T* o) { o[0] = chosen(); }
"""


def test_what_cannot_be_shared_names_a_remedy_that_works(stored):
    with pytest.raises(
        ValueError, match=r"(?s)chosen may hold one.*`template __global__ void call<double>\(\.\.\.\);`"
    ):
        stored(cuwire.compile(FUNCTIONS)["call<double>"])
    module = cuwire.compile(FUNCTIONS + "template __global__ void call<double>(double*);")
    assert stored(module["call<double>"]) == [1]
    assert module["call<double>"]._code is cuwire.object_code(module)


def test_a_variable_whose_size_has_changed_is_refused(stored):
    Path("size.h").write_text("__device__ int table[2];")
    module = cuwire.compile('#include "size.h"\ntemplate <class T> __global__ void last(T* o) { o[0] = table[1]; }')
    Path("size.h").write_text("__device__ int table[200];")
    with pytest.raises(ValueError, match="table has 8 bytes there and 800 here"):
        stored(module["last<double>"])


@pytest.mark.parametrize("ending", ["", "int main() {}"], ids=["as it is", "with host code"])
def test_an_instance_sees_the_same_headers_after_a_change_of_directory(stored, monkeypatch, ending):
    Path("elsewhere").mkdir()
    for folder, value in (".", 1), ("elsewhere", 2):
        Path(folder, "near.h").write_text(f"#define NEAR {value}")
        Path(folder, "first.h").write_text(f"#define FIRST {value}")
    source = '#include "near.h"\nnamespace { __device__ int x; } __global__ void set() { x = 5; }\n'
    source += "template <class T> __global__ void k(T* o) { o[0] = NEAR; o[1] = FIRST; o[2] = x; }"
    module = cuwire.compile(source + ending, pre_include="first.h")
    module.set[1, 1]()
    monkeypatch.chdir("elsewhere")
    assert stored(module["k<double>"], 3) == [1, 1, 5]


LAUNCHING = """
__device__ int base;
__global__ void set() { base = 4; }
__global__ void leaf(double* o) { o[threadIdx.x] = base; }
__global__ void k(double* o) { leaf<<<1, 2>>>(o); }
template <int N> __global__ void some(double* o) { leaf<<<1, N>>>(o); }
"""


@pytest.mark.parametrize("options", [{}, {"relocatable_device_code": True}], ids=["plain", "relocatable"])
@pytest.mark.parametrize("ending", ["", "int main() {}"], ids=["as it is", "with host code"])
def test_a_kernel_that_launches_kernels_is_linked(ending, options):
    code = cuwire.object_code(cuwire.compile(LAUNCHING + ending, arch="sm_90", **options)).code
    assert int.from_bytes(code[16:18], "little") == 2  # an ELF file that can run


@pytest.mark.gpu("the simulator has no device runtime")
def test_a_kernel_launches_kernels(stored):
    module = cuwire.compile(LAUNCHING)
    module.set[1, 1]()
    assert (stored(module.k, 3), stored(module["some<3>"], 3)) == ([4, 4, 0], [4, 4, 4])


def test_ptx_that_launches_kernels_is_linked_when_it_is_loaded(stored):
    module = cuwire.compile(LAUNCHING, arch="compute_80")
    module.set[1, 1]()
    assert stored(module.leaf) == [4]


def test_a_missing_device_runtime_names_its_package(monkeypatch):
    monkeypatch.setattr("cuwire.pathfinder._located._find", lambda *_: None)
    with pytest.raises(
        core.CUDAError, match=r"device runtime, and libcudadevrt\.a was not found. Run `pip install nvidia"
    ):
        cuwire.compile(LAUNCHING, arch="sm_90")
