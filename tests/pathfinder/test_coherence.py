"""Which copy is taken where several toolkits are installed."""

from importlib import metadata

import pytest

from cuwire.pathfinder._roots import toolkit_of
from support import build

SIGNS = {
    "nvvm": {12: b"compilation tools, release 12.9", 13: b"compilation tools, release 13.0"},
    "cufile": {12: b"cuFileDriverOpen\0", 13: b"cuFileDriverOpen\0cuFileGetStatsL1\0"},
}


@pytest.fixture
def compilers(tree):
    """The wheels of both NVRTCs."""
    return tree.library("site/nvidia/cuda_nvrtc/lib/mylibnvrtc.so.12"), tree.library(
        "site/nvidia/cu13/lib/mylibnvrtc.so.13"
    )


def test_the_major_version(tree, compilers):
    old, new = ([f"site-packages {path}"] for path in compilers)
    driver = tree.compiled("driver/mylibcuda.so.1", "int cuDriverGetVersion(int *v) { *v = 12090; return 0; }")
    assert tree.run("load()") == new
    assert tree.run("load()", CUWIRE_CUDA_MAJOR=12) == old
    assert tree.run("load(); load('cuda')", LD_LIBRARY_PATH=driver.parent) == [*old, f"system-search {driver}"]
    assert tree.run("load()", LD_LIBRARY_PATH=driver.parent, CUWIRE_SIMULATE=1) == new
    assert "must be 12 or 13" in tree.run("try: load()\nexcept ValueError as e: print(e)", CUWIRE_CUDA_MAJOR=11)[0]


@pytest.mark.parametrize("soname", ["mylibcudart.so.12", "mylibcublasLt.so.12", "mylibcufft.so.11"])
def test_a_client_built_for_cuda_12_decides(tree, compilers, soname):
    tree.library("site/nvidia/cu13/lib/mylibcurand.so.10")
    curand = tree.library("site/nvidia/curand/lib/mylibcurand.so.10")
    lines = tree.run(f"ctypes.CDLL('{tree.library(soname)}'); load('curand'); load()")
    assert lines == [f"site-packages {curand}", f"site-packages {compilers[0]}"]


def test_a_loaded_math_library_does_not_rule_out_the_only_compiler(tree, compilers):
    compilers[0].unlink()
    own = tree.library("mylibcufft.so.11")
    tree.library("site/nvidia/cu13/lib/mylibcufft.so.12")
    lines = tree.run(f"ctypes.CDLL('{own}'); load(); load('cufft')")
    assert lines == [f"site-packages {compilers[1]}", f"was-already-loaded-from-elsewhere {own}"]


def test_the_loaders_toolkit_outranks_a_newer_one_in_a_customary_place(tree):
    old = tree.library("old/lib64/mylibnvrtc.so.12")
    tree.library("new/lib64/mylibnvrtc.so.13")
    code = f"_roots.SYSTEM_PREFIXES = ['{tree.root}/new']; print(_libraries.major_in_use()); mapped(); load()"
    assert tree.run(code, LD_LIBRARY_PATH=old.parent) == ["12", "", f"system-search {old}"]


def test_a_library_of_the_other_version_brings_its_own_dependencies(tree, compilers):
    old = tree.library("site/nvidia/cublas/lib/mylibcublasLt.so.12")
    new = tree.library("site/nvidia/cu13/lib/mylibcublasLt.so.13")
    cudnn = tree.compiled("site/nvidia/cudnn/lib/mylibcudnn.so.9", needs=[old])
    tree.file("site/nvidia_cudnn_cu12-9.0.dist-info/METADATA")
    assert tree.run("load('cudnn'); mapped(); load('cublasLt'); load()") == [
        f"site-packages {cudnn}",
        "libcublasLt.so.12 libcudnn.so.9 libnvrtc.so.12",
        f"site-packages {new}",
        f"site-packages {compilers[1]}",
    ]


def test_a_library_that_shows_no_version_is_tried_with_each(tree, compilers):
    old = tree.library("site/nvidia/cublas/lib/mylibcublasLt.so.12")
    cutensor = tree.compiled("home/lib/mylibcutensor.so.2", needs=[old])
    assert tree.run("load('cutensor')", CUDA_HOME=tree.root / "home") == [f"CUDA_PATH {cutensor}"]


def test_a_wheel_gives_way_only_to_a_copy_known_to_match(tree, compilers):
    wheel = tree.library("site/nvidia/nccl/lib/mylibnccl.so.2")
    tree.file("site/nvidia_nccl_cu12-2.0.dist-info/METADATA")
    conda = tree.library("conda/lib/mylibnccl.so.2")
    assert tree.run("load('nccl')", CONDA_PREFIX=tree.root / "conda") == [f"site-packages {wheel}"]
    tree.library("conda/lib/mylibcudart.so.13")
    assert tree.run("load('nccl')", CONDA_PREFIX=tree.root / "conda") == [f"conda {conda}"]


def test_a_bound_library_never_comes_in_the_other_version(tree):
    old = tree.library("site/nvidia/cuda_nvcc/nvvm/lib64/mylibnvvm.so")
    cufile = tree.library("home/lib64/mylibcufile.so.0", SIGNS["cufile"][13])
    lines = tree.run("load('cufile'); load('nvvm')", CUDA_HOME=tree.root / "home")
    assert "This process uses CUDA 12" in lines[0]
    assert lines[1] == f"  {cufile}: not of CUDA 12"
    assert lines[-1] == f"site-packages {old}"


@pytest.mark.parametrize(("name", "place"), [("nvvm", "nvvm/lib64/mylibnvvm.so.4"), ("cufile", "lib/mylibcufile.so.0")])
def test_a_soname_without_the_major_version(tree, name, place):
    old, new = (tree.library(f"{major}/{place}", SIGNS[name][major]) for major in (12, 13))
    load = f"load('{name}'); print(_libraries.major_in_use())"
    places = {"CONDA_PREFIX": tree.root / "12", "CUDA_HOME": tree.root / "13"}
    assert tree.run(load, **places) == [f"conda {old}", "12"]
    assert tree.run(load, **places, CUWIRE_CUDA_MAJOR=13) == [f"CUDA_PATH {new}", "13"]

    preload = f"ctypes.CDLL('{new}'); "
    assert tree.run(preload + load, **places) == [f"was-already-loaded-from-elsewhere {new}", "13"]
    assert tree.run(preload + load, **places, CUWIRE_CUDA_MAJOR=12) == [f"conda {old}", "12"]

    # Only loading shows what the system's loader has.
    assert tree.run("print(_libraries.major_in_use())", LD_LIBRARY_PATH=old.parent) == ["12"]
    lines = tree.run(f"load('{name}'); mapped()", LD_LIBRARY_PATH=old.parent, CUWIRE_CUDA_MAJOR=13)
    assert (lines[1], lines[-1]) == (f"  {old}: not of CUDA 13", "")


def test_cudla_serves_either_major_version_and_decides_none(tree):
    wheel = tree.library("site/nvidia/cu13/lib/mylibcudla.so.1")
    code = "load('cudla'); print(_major._fixed)"
    assert tree.run(code) == [f"site-packages {wheel}", "[]"]
    assert tree.run(code, CUWIRE_CUDA_MAJOR=12) == [f"site-packages {wheel}", "[12]"]


@pytest.mark.parametrize("major", [12, 13])
def test_the_real_wheels_give_one_major_version(major):
    if not all(any(metadata.distributions(name=f"nvidia-nvfatbin{suffix}")) for suffix in ("", "-cu12")):
        pytest.skip("needs the wheels of both major versions")
    code = """
        from cuwire import pathfinder
        from cuwire.pathfinder import _catalogue, _search
        paths = {name: pathfinder.load_nvidia_dynamic_lib(name).abs_path for name in reversed(_catalogue.DECIDING)}
        print(*(_search.major_by_signs(paths[name], _catalogue.LIBRARIES[name]) for name in ("nvvm", "cufile")))
        print(*paths.values(), *map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl", "nvvm")), sep="\\n")
        print(pathfinder.find_static_lib("cudadevrt"), pathfinder.find_bitcode_lib("device"), sep="\\n")
    """
    signs, *paths = build.run_python(code, CUWIRE_CUDA_MAJOR=major).stdout.splitlines()
    assert signs == f"{major} {major}"
    (toolkit,) = set(map(toolkit_of, paths))
    assert toolkit.endswith("/nvidia/cu13" if major == 13 else "/nvidia")


def test_files_come_from_the_compilers_own_toolkit(tree):
    tree.library("home/lib64/mylibnvrtc.so.13")
    own = tree.headers("home/include", 13000, "cuda_runtime.h", "cccl/cuda/std/version")
    other = tree.headers("site/nvidia/cu13/include", 13050, "cuda_runtime.h", "crt/host_defines.h")
    ptxas = tree.file("home/bin/ptxas")
    tree.file("site/nvidia/cu13/bin/ptxas")
    code = """
print(*_headers.compiler_include_dirs(), sep="\\n")
print(pathfinder.find_nvidia_header_directory("cudart"))
print(pathfinder.find_nvidia_binary_utility("ptxas"))"""
    assert tree.run(code, CUDA_PATH=tree.root / "home") == list(map(str, (own, own / "cccl", other, own, ptxas)))


def test_a_compiler_loaded_by_its_path_brings_its_toolkit(tree):
    nvvm = tree.library("unnamed/nvvm/lib64/mylibnvvm.so.4", SIGNS["nvvm"][13])
    own = tree.file("unnamed/nvvm/libdevice/libdevice.10.bc")
    tree.file("site/nvidia/cu13/nvvm/libdevice/libdevice.10.bc")
    code = f"ctypes.CDLL('{nvvm}'); print(_bitcode.libdevice_path()); print(pathfinder.find_bitcode_lib('device'))"
    assert tree.run(code) == [str(own)] * 2


def test_headers_of_the_other_version_are_a_last_resort_and_never_our_compilers(tree, compilers):
    old = tree.headers("conda/include", 12090, "cuda_runtime.h")
    code = "print(_headers.compiler_include_dirs()); print(pathfinder.find_nvidia_header_directory('cudart'))"
    places = {"CONDA_PREFIX": tree.root / "conda", "CUDA_HOME": tree.root / "home"}
    assert tree.run(code, **places) == ["[]", str(old)]
    new = tree.headers("home/include", 13000, "cuda_runtime.h")
    assert tree.run(code, **places) == [str([str(new)]), str(new)]


def test_a_dependency_of_the_other_version_keeps_its_symbols_to_itself(tree):
    for major, folder in (12, "cuda_nvrtc"), (13, "cu13"):
        tree.compiled(f"site/nvidia/{folder}/lib/mylibnvrtc.so.{major}", f"int version(void) {{ return {major}; }}")
    tree.library("site/nvidia/cu12/lib/mylibmathdx.so.0")
    lines = tree.run("load('mathdx'); load(); mapped(); print(ctypes.CDLL(None).version())")
    assert lines[2:] == ["libmathdx.so.0 libnvrtc.so.12 libnvrtc.so.13", "13"]


@pytest.mark.parametrize("search", ["load()", "print(pathfinder.find_nvidia_header_directory('cublas'))"])
def test_a_failed_search_leaves_the_version_open(tree, search):
    tree.library("site/nvidia/cu13/lib/mylibcudart.so.13")
    nvrtc = tree.library("toolkit/lib64/mylibnvrtc.so.12")
    retry = f"os.environ['CUDA_HOME'] = {str(tree.root / 'toolkit')!r}; load()"
    assert tree.run(f"{search}; {retry}")[-1] == f"CUDA_PATH {nvrtc}"


def test_a_child_forked_during_a_load_can_load(tree):
    nvrtc = tree.library("site/nvidia/cu13/lib/mylibnvrtc.so.13")
    code = "import signal\n_libraries._lock.acquire()\nif os.fork(): os.wait()\nelse: signal.alarm(60); load()"
    assert tree.run(code) == [f"site-packages {nvrtc}"]
