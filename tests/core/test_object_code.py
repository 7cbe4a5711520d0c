"""ObjectCode: its kinds, its variables, its lifetime and its pickles."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._object_code import _restore_object_code
from support.api import compile_code, core
from support.kernels import download
from support.units import CALLEE, CALLER, fatbin, link, run, unit

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")
KINDS = ("cubin", "ptx", "ltoir", "fatbin", "object", "library")
SOURCE = """
__device__ int plain = 1;
__constant__ int table[3] = {10, 20, 30};
__managed__ int shared_with_host[2] = {100, 200};
namespace outer { namespace inner { __device__ int deep[4] = {1000}; } __device__ int plain[5]; }
namespace { __device__ int hidden[6]; }
template <class T, int N> __device__ T cells[N];
extern "C" __global__ void k(int* out) {
    *out = plain + table[1] + shared_with_host[1] + outer::inner::deep[0] + hidden[0]++ + cells<short, 7>[0]++;
}"""


def whole(kind="cubin"):
    return unit(SOURCE, kind, expressions=("&cells<double, 2>",), relocatable_device_code=False)


def fresh(kind="cubin"):
    """With variables of its own."""
    return copy.copy(whole(kind))


@pytest.fixture
def unloads(monkeypatch):
    gc.collect()
    handles, unload = [], cu.cuLibraryUnload
    monkeypatch.setattr(cu, "cuLibraryUnload", lambda handle: (handles.append(int(handle)), unload(handle)))
    return handles


@both
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_keeps_what_it_is_given(kind, tmp_path):
    make = getattr(core.ObjectCode, f"from_{kind}")
    for code in (made := make(b"image", name="n", symbol_mapping={"a": "b"}), pickle.loads(pickle.dumps(made))):
        assert (code.code, code.code_type, code.name, code.symbol_mapping) == (b"image", kind, "n", {"a": "b"})
    absent = pickle.loads(pickle.dumps(make(str(tmp_path / "absent"))))
    assert (absent.code, absent.name, absent.symbol_mapping) == (str(tmp_path / "absent"), "", {})


@both
@pytest.mark.parametrize("kind", ["cubin", "ptx", "fatbin"])
def test_loadable_kinds_run_from_memory_and_from_a_file(kind, tmp_path):
    image = fatbin(whole(), "-compress=false") if kind == "fatbin" else whole(kind).code
    (path := tmp_path / "code").write_bytes(image)
    for given in (image, bytearray(image), str(path), path):
        code = getattr(core.ObjectCode, f"from_{kind}")(given, symbol_mapping={"alias": b"k"})
        assert code.code == (str(path) if given is path else given)
        assert run(code, kernel="alias") == [1221]
    with pytest.raises(Exception, match="INVALID_IMAGE", check=lambda error: type(error).__name__ == "CUDAError"):
        getattr(core.ObjectCode, f"from_{kind}")(b"junk" * 50).get_kernel("k")


@pytest.mark.parametrize("kind", ["ltoir", "object", "library"])
def test_the_other_kinds_ask_for_a_linker(kind):
    for call in (lambda code: code.get_kernel("k"), lambda code: code.get_global("base"), lambda code: code.handle):
        with pytest.raises(RuntimeError, match=r"must be linked.*Linker") as caught:
            call(unit(CALLEE, kind))
        assert isinstance(caught.value, core.CUDAError)


@both
def test_only_one_loaded_library_is_equal():
    first, second = (core.ObjectCode.from_cubin(whole().code) for _ in range(2))
    assert first == first != second
    assert len({first, first, second, copy.copy(first)}) == 3
    assert (first == int(first.handle), weakref.ref(first)()) == (False, first)
    assert int(first.handle) != int(second.handle)
    with pytest.raises(RuntimeError):
        core.ObjectCode()


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
@pytest.mark.parametrize(
    ("name", "size", "first"),
    [
        ("plain", 4, 1),
        (b"table", 12, 10),
        ("shared_with_host", 8, 100),
        ("outer::inner::deep", 16, 1000),
        ("&::outer::plain", 20, 0),
        ("_ZN5outer5plainE", 20, 0),
        ("hidden", 24, 0),
        ("cells<short,7>", 14, 0),
        ("&cells<double, 2>", 16, 0),
        ("cells<double, 2>", 16, 0),
    ],
)
def test_a_variable_is_found_by_any_of_its_names(kind, name, size, first):
    variable = fresh(kind).get_global(name)
    assert (type(variable), variable.size, download(variable.handle)) == (core.Buffer, size, [first])
    assert variable.is_managed == variable.is_host_accessible == (name == "shared_with_host")
    assert variable.is_device_accessible


def test_kernels_see_what_is_written_to_variables(stream):
    code = fresh()
    for name in ("plain", "table", "shared_with_host"):
        code.get_global(name).fill(np.int32(2), stream=stream)
    stream.sync()
    assert run(code) == [1006]
    assert run(fresh()) == [1221]
    code.get_kernel("k")[1, 1, stream](code.get_global("plain"))
    stream.sync()
    assert download(code.get_global("plain").handle) == [1008]


@pytest.mark.gpu("the simulator can't read a compressed fatbin")
def test_a_namespaced_variable_is_found_in_a_compressed_fatbin():
    assert core.ObjectCode.from_fatbin(fatbin(whole("ptx"), "-compress=true")).get_global("outer::plain").size == 20


def test_a_missing_variable_is_explained():
    for name in ("absent", "k", "outer::absent", "cells<char, 1>", "deep", ""):
        with pytest.raises(core.CUDAError, match=f"no variable {name!r}") as caught:
            whole().get_global(name)
        assert caught.value.status == driver.CUresult.CUDA_ERROR_NOT_FOUND
    with pytest.raises(TypeError, match="int"):
        whole().get_global(3)
    with pytest.raises(core.CUDAError, match=r"relocatable.*Linker"):
        unit(CALLEE, "cubin").get_global("base")


def test_linked_code_has_its_units_variables(stream):
    code = link(unit(CALLER, "cubin"), unit(CALLEE, "cubin"))
    code.get_global("base").fill(np.int32(4), stream=stream)
    stream.sync()
    assert run(code) == [8]


def test_a_thread_with_no_context_gets_device_0s_variable_and_is_left_without_one():
    code, found = fresh(), []
    thread = threading.Thread(target=lambda: found.extend([code.get_global("plain"), int(cu.cuCtxGetCurrent())]))
    thread.start()
    thread.join()
    assert found == [code.get_global("plain"), 0]


@pytest.mark.two_devices
def test_each_device_has_its_own_variable_but_a_managed_one_is_shared():
    code = fresh()
    first = code.get_global("plain"), code.get_global("shared_with_host")
    with core.Device(1):
        second = code.get_global("plain"), code.get_global("shared_with_host")
    assert (first[0].device_id, second[0].device_id, first[1]) == (0, 1, second[1])


def test_a_variable_keeps_its_code_loaded_until_it_goes(unloads):
    variable = fresh().get_global("table")
    gc.collect()
    assert (unloads, download(variable.handle, 3)) == ([], [10, 20, 30])
    thread = threading.Thread(target=variable.close)
    thread.start()
    thread.join()
    assert len(unloads) == 1


@both
def test_a_client_may_unload_the_handle_before_or_after_the_object_goes():
    first, second = fresh(), fresh()
    handles = int(first.handle), int(second.handle)
    cu.cuLibraryUnload(handles[0])
    del first, second
    gc.collect()
    assert cu.cuLibraryGetKernelCount(handles[1]) == 1
    cu.cuLibraryUnload(handles[1])


@both
def test_a_module_outlives_its_object():
    module = int(fresh().get_module())
    gc.collect()
    assert cu.cuModuleGetGlobal(module, "table")[1] == 12


def test_ptx_newer_than_the_driver_names_both_versions():
    major, minor = divmod(cu.cuDriverGetVersion() // 10, 100)
    newer = b".version 99.1\n.target sm_80\n.address_size 64\n.global .u32 v;\n.visible .entry k() { ret; }\n"
    for call in (lambda code: code.get_kernel("k"), lambda code: code.get_global("v"), lambda code: code.get_module()):
        with pytest.raises(core.CUDAError, match=rf"version 99\.1, and the driver is for CUDA {major}\.{minor}"):
            call(core.ObjectCode.from_ptx(newer))


@pytest.mark.parametrize("kind", ["cubin", "ptx"])
def test_a_pickle_takes_its_file_along(kind, tmp_path):
    (path := tmp_path / "code").write_bytes(whole(kind).code)
    code = getattr(core.ObjectCode, f"from_{kind}")(path)
    pickles = [pickle.dumps(code)]
    path.unlink()
    pickles.append(pickle.dumps(pickle.loads(pickles[0])))
    for restored in map(pickle.loads, pickles):
        assert (restored.code, run(restored)) == (str(path), [1221])


@both
def test_a_name_expression_may_be_bytes():
    code = compile_code("template <class T> __global__ void generic(T) {}", b"generic<int>")
    assert code.symbol_mapping == {b"generic<int>": b"_Z7genericIiEvT_"}
    assert code.get_kernel(b"generic<int>").num_arguments == 1


def test_a_pickle_of_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="format 2, by a newer cuwire"):
        _restore_object_code(2)
