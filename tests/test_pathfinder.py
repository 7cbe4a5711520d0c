"""Finding toolkits, on made-up installations. Each case needs a process of its own, as loading is for good."""

import pytest

from cuwire import pathfinder
from support import build

# Hides this machine's own toolkits.
PRELUDE = """
import sys
from cuwire import pathfinder
from cuwire.pathfinder import _catalogue, _headers, _roots
sys.path[:] = [*{wheels}, *(entry for entry in sys.path if not __import__("os").path.isdir(entry + "/nvidia"))]
_roots.SYSTEM_PREFIXES = ()
_catalogue.LIBRARIES.pop("cudart")
_catalogue.LIBRARIES["nvrtc"] = _catalogue.LIBRARIES["nvrtc"]._replace(soname="libfake.so.{{major}}")
def load():
    found = pathfinder.load_nvidia_dynamic_lib("nvrtc")
    print(found.found_via, found.abs_path)
"""


def run(code, wheels=(), **environment):
    clean = {"CONDA_PREFIX": None, "CUDA_HOME": None, "CUDA_PATH": None, "CUWIRE_CUDA_MAJOR": None}
    clean["CUWIRE_SIMULATE"] = None
    prelude = PRELUDE.format(wheels=[str(path) for path in wheels])
    return build.run_python(prelude + code, **{**clean, **environment}).stdout.strip()


def library(path, source="int nothing;"):
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / "source.c").write_text(source)
    return build.shared_library(path.parent / "source.c", path)


def headers(folder, version, *names):
    for name in ("cuda.h", *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#define CUDA_VERSION {version}\n")
    return folder


def test_the_order_of_places(tmp_path):
    wheel = library(tmp_path / "site/nvidia/cu13/lib/libfake.so.13")
    conda = library(tmp_path / "conda/targets/x86_64-linux/lib/libfake.so.13")
    home = library(tmp_path / "cuda [13] é/lib64/libfake.so.13")
    system = library(tmp_path / "system/libfake.so.13")
    environment = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": home.parents[1], "LD_LIBRARY_PATH": system.parent}
    assert run("load()", [tmp_path / "site"], **environment) == f"site-packages {wheel}"
    assert run("load()", **environment) == f"conda {conda}"
    del environment["CONDA_PREFIX"]
    assert run("load()", **environment) == f"CUDA_PATH {home}"
    del environment["CUDA_HOME"]
    assert run("load()", **environment) == f"system-search {system}"


def test_the_major_version(tmp_path):
    old = library(tmp_path / "site/nvidia/cuda_nvrtc/lib/libfake.so.12")
    new = library(tmp_path / "site/nvidia/cu13/lib/libfake.so.13")
    driver = library(tmp_path / "driver/libcuda.so.1", "int cuDriverGetVersion(int *v) { *v = 12090; return 0; }")
    site = [tmp_path / "site"]
    assert run("load()", site).endswith(str(new))
    assert run("load()", site, CUWIRE_CUDA_MAJOR=12).endswith(str(old))
    assert run("load()", site, LD_LIBRARY_PATH=driver.parent).endswith(str(old))
    assert run("load()", site, LD_LIBRARY_PATH=driver.parent, CUWIRE_SIMULATE=1).endswith(str(new))
    assert run(f"import ctypes; ctypes.CDLL('{old}'); load()", site) == f"was-already-loaded-from-elsewhere {old}"
    assert "must be 12 or 13" in run("try: load()\nexcept ValueError as e: print(e)", site, CUWIRE_CUDA_MAJOR=11)


def test_a_failure_says_where_it_looked_and_is_not_remembered(tmp_path):
    home = library(tmp_path / "cuda/lib64/libfake.so.12").parents[1]
    code = f"""
try: load()
except pathfinder.DynamicLibNotFoundError as error: print(error)
import os; os.environ["CUDA_HOME"] = "{home}"
load()"""
    output = run(code, [tmp_path / "site"])
    assert "cu13 extra" in output
    assert f"{tmp_path}/site/nvidia/cu13/lib/libfake.so.13: no such file" in output
    assert output.endswith(f"CUDA_PATH {home}/lib64/libfake.so.12")


def test_the_current_folder_is_not_searched(tmp_path):
    library(tmp_path / "nvidia/cu13/lib/libfake.so.13")
    code = "try: load()\nexcept RuntimeError: print('not found')"
    assert run(code, ["", tmp_path], cwd=tmp_path) == "not found"


def test_the_compiler_gets_its_own_toolkits_headers(tmp_path):
    library(tmp_path / "home/lib64/libfake.so.13")
    own = headers(tmp_path / "home/include", 13000, "cuda_runtime.h", "cccl/cub/cub.cuh")
    other = headers(tmp_path / "site/nvidia/cu13/include", 13050, "cuda_runtime.h", "crt/host_defines.h")
    headers(tmp_path / "conda/include", 12090, "cuda_runtime.h", "cub/cub.cuh", "crt/host_defines.h")
    environment = {"CUDA_PATH": tmp_path / "home", "CUDA_HOME": "/nowhere", "CONDA_PREFIX": tmp_path / "conda"}
    output = run("print(*_headers.compiler_include_dirs())", [tmp_path / "site"], **environment)
    assert output.split() == [str(own), str(own / "cccl"), str(other)]
    assert run("print(pathfinder.locate_nvidia_header_directory('cccl').found_via)", **environment) == "CUDA_PATH"
    assert run("print(pathfinder.find_nvidia_header_directory('crt'))", **environment) == "None"


def test_unknown_names():
    with pytest.raises(pathfinder.DynamicLibUnknownError, match="'nvrtx'; the known ones are"):
        pathfinder.load_nvidia_dynamic_lib("nvrtx")
    with pytest.raises(RuntimeError, match="unknown set of headers"):
        pathfinder.find_nvidia_header_directory("nvrtx")
