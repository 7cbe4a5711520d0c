"""Where libraries are looked for, and how they are loaded."""

import os

NVRTC = "mylibnvrtc.so.13"


def test_the_order_of_places(tree):
    wheel = tree.library(f"site/nvidia/cu13/lib/{NVRTC}")
    conda = tree.library(f"conda/lib/{NVRTC}")
    home = tree.library(f"home/lib64/{NVRTC}")
    system = tree.library(f"system/{NVRTC}")
    tree.library(f"usr/cuda-13.9/lib64/{NVRTC}")
    newest = tree.library(f"usr/cuda-13.10/lib64/{NVRTC}")
    code = f"_roots.SYSTEM_PREFIXES = ['{tree.root}/usr/cuda-*']; load()"
    places = {"CONDA_PREFIX": conda.parents[1], "CUDA_HOME": home.parents[1], "LD_LIBRARY_PATH": system.parent}
    for path, found_via in (wheel, "site-packages"), (conda, "conda"), (home, "CUDA_PATH"), (system, "system-search"):
        assert tree.run(code, **places) == [f"{found_via} {path}"]
        path.unlink()
    assert tree.run(code, **places) == [f"system-ctk-root {newest}"]


def test_the_loaders_runtime_shows_where_a_toolkit_is(tree):
    runtime = tree.library("opt/lib64/mylibcudart.so.13")
    cupti = tree.library("opt/extras/CUPTI/lib64/mylibcupti.so.13")
    assert tree.run("load('cupti'); mapped()", LD_LIBRARY_PATH=runtime.parent) == [
        f"system-ctk-root {cupti}",
        "libcupti.so.13",
    ]
    cache = tree.file("ld.so.cache", b"header\0/lib/libc.so.6\0" + os.fsencode(runtime) + b"\0")
    assert tree.run(f"_dl.CACHE = '{cache}'; load('cupti')") == [f"system-ctk-root {cupti}"]


def test_a_search_path_that_climbs_out_of_a_link(tree):
    path = tree.library(f"real/lib/{NVRTC}")
    (tree.root / "link").symlink_to(path.parent)
    assert tree.run("load()", LD_LIBRARY_PATH=tree.root / "link/../lib") == [f"system-search {path}"]


def test_dependencies_come_first_from_wherever_they_are(tree):
    lt = tree.library("conda/lib/mylibcublasLt.so.13")
    cublas = tree.compiled("site/nvidia/cu13/lib/mylibcublas.so.13", needs=[lt])
    cudss = tree.compiled("system/mylibcudss.so.0", needs=[cublas])
    code = "load('cudss'); load('cublas'); load('cublasLt')"
    assert tree.run(code, CONDA_PREFIX=lt.parents[1], LD_LIBRARY_PATH=cudss.parent) == [
        f"system-search {cudss}",
        f"site-packages {cublas}",
        f"conda {lt}",
    ]


def test_a_missing_dependency_is_named(tree):
    tree.compiled("site/nvidia/cusparse/lib/mylibcusparse.so.12", needs=[tree.library("mylibnvJitLink.so.12")])
    message = "\n".join(tree.run("load('cusparse')"))
    assert "mylibcusparse.so.12 would not load" in message
    assert "cusparse needs nvJitLink, which was not found. Run `pip install nvidia-nvjitlink-cu12`" in message


def test_nothing_is_loaded_for_a_library_that_is_missing(tree):
    tree.library("site/nvidia/cu13/lib/mylibcublasLt.so.13")
    assert tree.run("load('cutensor'); mapped()")[-1] == ""


def test_a_loaded_copy_is_reused_and_gets_its_dependencies(tree):
    own = tree.library("elsewhere/mylibcudnn.so.9")
    tree.library("site/nvidia/cudnn/lib/mylibcudnn.so.9")
    tree.library("site/nvidia/cu13/lib/mylibcublasLt.so.13")
    assert tree.run(f"ctypes.CDLL('{own}'); load('cudnn'); mapped()") == [
        f"was-already-loaded-from-elsewhere {own}",
        "libcublasLt.so.13 libcudnn.so.9",
    ]


def test_the_handle_is_real_and_the_symbols_are_global(tree):
    tree.compiled("site/nvidia/nccl/lib/mylibnccl.so.2", "int answer(void) { return 42; }")
    code = """
from concurrent.futures import ThreadPoolExecutor
first, *rest = ThreadPoolExecutor(4).map(pathfinder.load_nvidia_dynamic_lib, ["nccl"] * 8)
print(ctypes.CDLL(None, handle=first._handle_uint).answer(), ctypes.CDLL(None).answer())
print(all(each is first for each in rest), first.was_already_loaded_from_elsewhere)"""
    assert tree.run(code) == ["42 42", "True False"]


def test_nvrtc_gets_its_builtins(tree):
    tree.library(f"site/nvidia/cu13/lib/{NVRTC}")
    tree.library("site/nvidia/cu13/lib/libnvrtc-builtins.so.13.1")
    tree.file("site/nvidia/cu13/lib/libnvrtc-builtins.so.13.1.partial")
    assert tree.run("load(); print(bool(_dl.already_loaded('libnvrtc-builtins.so.13.1')))")[-1] == "True"


def test_a_broken_copy_is_passed_over(tree):
    broken = tree.file(f"site/nvidia/cu13/lib/{NVRTC}", b"junk")
    assert f"  {broken}: file too short" in tree.run("load()")
    good = tree.library(f"home/lib/{NVRTC}")
    assert tree.run("load()", CUDA_HOME=good.parents[1]) == [f"CUDA_PATH {good}"]


def test_a_failure_says_where_it_looked_and_is_not_remembered(tree):
    path = tree.library("home/lib64/mylibcufft.so.11")
    (tree.root / "site").mkdir()
    code = f"load('cufft'); os.environ['CUDA_HOME'] = '{path.parents[1]}'; load('cufft')"
    lines = tree.run(code, CUWIRE_CUDA_MAJOR=12)
    assert lines[0] == "mylibcufft.so.11 or mylibcufft.so.12 was not found."
    assert lines[1].startswith("Run `pip install nvidia-cufft-cu12`")
    assert f"  site-packages: {tree.root}/site (nvidia/cufft/lib, nvidia/cu13/lib)" in lines
    assert lines[-1] == f"CUDA_PATH {path}"


def test_the_drivers_libraries_come_from_the_system_only(tree):
    system = tree.library("system/mylibnvidia-ml.so.1")
    assert tree.run("load('nvml')", LD_LIBRARY_PATH=system.parent) == [f"system-search {system}"]
    tree.library("site/nvidia/cu13/lib/mylibnvidia-ml.so.1")
    assert tree.run("load('nvml')")[0].startswith("NVML was not found (mylibnvidia-ml.so.1")


def test_locating_loads_nothing(tree):
    wheel = tree.library(f"site/nvidia/cu13/lib/{NVRTC}")
    system = tree.library("system/mylibcufft.so.11")
    code = "print(_libraries.library_path('nvrtc'), *_libraries.locate_library('cufft'), sep='\\n'); mapped()"
    assert tree.run(code, LD_LIBRARY_PATH=system.parent) == [str(wheel), str(system), "system-search", "12", ""]
