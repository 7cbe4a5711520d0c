"""cuwire.compile()."""

import io
import pickle

import numpy as np
import pytest

import cuwire
from cuwire import _building
from cuwire.core import Kernel, NVRTCError

SOURCE = """// café
extern "C" __global__ void code(int*) {}
__global__ void name(float) {}
__global__ void twice(int) {}
__global__ void twice(float) {}
namespace inner { __global__ void deep() {} __global__ void name() {} }
template <class T> __global__ void echo(T* out, T value) { *out = value; }
__device__ int counter;
"""


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(SOURCE)


def test_the_only_public_attributes_are_kernels(module):
    assert dir(module) == ["code", "deep", "echo", "name", "twice"]
    assert [name for name in vars(type(module)) if not name.startswith("_")] == []
    assert isinstance(module.code, Kernel)
    assert module.code is module["code"]
    assert (module.name.num_arguments, module["inner::name"].num_arguments, module.deep.num_arguments) == (1, 0, 0)
    assert cuwire.object_code(module).code_type == "cubin"


def test_a_template_is_instantiated_on_demand(module, device):
    out = cuwire.zeros(1, np.int16)
    module["echo<short>"][1, 1](out, -3)
    assert out.to_numpy() == [-3]
    assert module["echo<short>"] is module["echo<short>"]
    with pytest.raises(OverflowError, match=r"echo<short>\(\) argument 2 \(short\)"):
        module["echo<short>"][1, 1](out, 2**15)


def test_names_that_are_not_one_kernel(module):
    with pytest.raises(AttributeError, match=r"no kernel 'ekko'; the module has code, deep.*echo.*module\['ekko<T>'\]"):
        _ = module.ekko
    with pytest.raises(AttributeError, match=r"several kernels are called twice.*_Z5twicef"):
        _ = module.twice
    assert module["_Z5twicef"].num_arguments == 1
    with pytest.raises(NVRTCError, match="can't make the kernel 'echo<nothing>'"):
        module["echo<nothing>"]
    with pytest.raises(KeyError, match="not a kernel"):
        module["&counter"]


def test_a_module_pickles_with_its_types(module, device):
    with pytest.raises(TypeError, match=r"code\(\) argument 1 \(int\*\): expected int32"):
        pickle.loads(pickle.dumps(module)).code[1, 1](cuwire.zeros(1))
    restore, (_, *state) = module.__reduce__()
    with pytest.raises(ValueError, match="format 2, by a newer cuwire"):
        restore(2, *state)


ARCH = "template <class T> __global__ void arch(T* x) { *x = __CUDA_ARCH__ / 10; }\n"
ARCH += 'extern "C" __global__ void plain(int* x) { *x = __CUDA_ARCH__ / 10; }'


def pickled_on(arch, source, **options):
    """A module and two of its kernels, each in its own pickle, from a machine with another device or none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_building, "is_available", lambda: arch is not None)
        patch.setattr(_building, "device_arch", lambda: arch)
        module = cuwire.compile(source, **options)
        return [pickle.dumps(each) for each in (module.plain, module["arch<int>"], module)]


def compiled_for(kernel):
    out = cuwire.zeros((), np.int32)
    kernel[1, 1](out)
    with pytest.raises(TypeError, match="expected int32"):
        kernel[1, 1](cuwire.zeros(1))
    return str(out.to_numpy())


@pytest.mark.parametrize("arch", ["sm_75", "sm_120", None])
def test_a_pickle_runs_on_another_architecture(arch, device):
    plain, instance, module = map(pickle.loads, pickled_on(arch, ARCH))
    again = pickle.loads(pickle.dumps(plain))
    kernels = plain, instance, again, module.plain, module["arch<int>"], module["arch<signed>"]
    assert set(map(compiled_for, kernels)) == {device.arch}


def test_a_pickle_whose_headers_stayed_behind_runs_its_ptx(device, tmp_path):
    (tmp_path / "arch.h").write_text(ARCH)
    older, newer = (pickled_on(arch, "#include <arch.h>", include_path=tmp_path)[0] for arch in ("sm_75", "sm_121"))
    (tmp_path / "arch.h").unlink()
    assert compiled_for(pickle.loads(older)) == "75"
    with pytest.raises(NVRTCError, match=rf"(?s)is for sm_121.*compiled again for sm_{device.arch}.*arch\.h"):
        compiled_for(pickle.loads(newer))


def test_a_pickle_keeps_an_arch_that_was_chosen(device):
    assert compiled_for(pickle.loads(pickle.dumps(cuwire.compile(ARCH, arch="compute_75").plain))) == "75"


def test_a_pickle_for_the_same_device_is_not_compiled_again(device, monkeypatch):
    data = pickle.dumps(cuwire.compile(ARCH).plain)
    monkeypatch.delattr(_building.Recipe, "compile")
    assert compiled_for(pickle.loads(data)) == device.arch


def test_a_pickle_that_was_read_before_it_ran_still_fits_itself(device):
    module = pickle.loads(pickled_on("sm_75", ARCH)[2])
    cuwire.core.utils.InMemoryProgramCache()["key"] = cuwire.object_code(module)
    assert compiled_for(module.plain) == device.arch


def test_a_template_gets_the_options_as_they_were(device):
    class Local(int):
        """It can't be pickled."""

    macros = {"N": Local(1)}
    module = cuwire.compile("template <class T> __global__ void n(T* x) { *x = N; }", define_macro=macros)
    macros["N"] = 2
    assert compiled_for(pickle.loads(pickle.dumps(module))["n<int>"]) == compiled_for(module["n<int>"]) == "1"


def test_a_template_finds_its_headers_after_a_change_of_directory(tmp_path, monkeypatch, device):
    (tmp_path / "arch.h").write_text(ARCH)
    monkeypatch.chdir(tmp_path)
    module = cuwire.compile("#include <arch.h>", include_path=".")
    monkeypatch.chdir(tmp_path.parent)
    assert compiled_for(module["arch<int>"]) == device.arch


def test_logs_gets_the_warnings_from_the_compiler_and_from_the_cache():
    for _ in "cold", "warm":
        cuwire.compile("__global__ void k(int* x) { int unset; *x = unset; }", logs=(logs := io.StringIO()))
        assert '"unset" is used before its value is set' in logs.getvalue()


def test_bad_sources(tmp_path):
    path = tmp_path / "k.cu"
    path.write_text("\n\nint oops oops;")
    with pytest.raises(NVRTCError, match=rf"{path}\(3\): error"):
        cuwire.compile(path)
    with pytest.raises(ValueError, match="looks like a file's name"):
        cuwire.compile(str(path))
    with pytest.raises(TypeError, match="got bytes"):
        cuwire.compile(b"")
    with pytest.raises(TypeError, match="fast_math"):
        cuwire.compile("", fast_math=True)


@pytest.mark.slow
def test_cub(device):
    module = cuwire.compile(
        """
        #include <cub/block/block_reduce.cuh>
        template <class T> __global__ void total(const T* x, T* out) {
            T sum = cub::BlockReduce<T, THREADS>().Sum(x[threadIdx.x]);
            if (threadIdx.x == 0) *out = sum;
        }""",
        define_macro={"THREADS": 128},
    )
    out = cuwire.zeros((), np.int32)
    module["total<int>"][1, 128](cuwire.to_device(np.arange(128, dtype=np.int32)), out)
    assert out.to_numpy() == 127 * 64
