"""Finding toolkits, on made-up installations. Each case needs a process of its own, as loading is for good."""

from importlib import metadata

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
_catalogue.LIBRARIES["nvrtc"] = _catalogue.LIBRARIES["nvrtc"]._replace(soname="libfake.so.{{major}}")
for name, known in _catalogue.LIBRARIES.items():
    if name != "nvrtc":
        _catalogue.LIBRARIES[name] = known._replace(soname=known.soname.replace("lib", "libfake-"))
def load(name="nvrtc"):
    try: found = pathfinder.load_nvidia_dynamic_lib(name)
    except pathfinder.DynamicLibNotFoundError as error: return print(error)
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


def nvvm(path, major):
    return library(path, f'const char banner[] = "compilation tools, release {major}.0";')


def cufile(path, major):
    return library(path, "int cuFileDriverOpen;" + "int cuFileGetStatsL1;" * (major == 13))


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


@pytest.mark.parametrize("major", [12, 13])
def test_the_real_wheels_give_one_major_version(major):
    if not all(any(metadata.distributions(name=f"nvidia-nvfatbin{suffix}")) for suffix in ("", "-cu12")):
        pytest.skip("needs the wheels of both major versions")
    code = """
    import ctypes
    from cuwire.pathfinder import _catalogue, _roots, load_nvidia_dynamic_lib
    for name in "nvvm", "cufile", "nvJitLink", "nvfatbin", "cudart", "nvrtc":
        path = load_nvidia_dynamic_lib(name).abs_path
        library = _catalogue.LIBRARIES[name]
        print(path, *(major for major in (12, 13) if library.signs and _roots.serves(path, library, major)))
    """
    found = [line.split() for line in build.run_python(code, CUWIRE_CUDA_MAJOR=major).stdout.splitlines()]
    assert ["/cu13/" in path for path, *_ in found] == [major == 13] * 6
    assert [signs for _, *signs in found[:2]] == [[str(major)]] * 2


def test_a_toolkit_without_nvrtc_still_decides(tmp_path):
    old = nvvm(tmp_path / "site/nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so", 12)
    cufile(tmp_path / "home/lib64/libfake-cufile.so.0", 13)
    output = run("load('cufile'); load('nvvm')", [tmp_path / "site"], CUDA_HOME=tmp_path / "home")
    assert "This process uses CUDA 12" in output
    assert "home/lib64/libfake-cufile.so.0: not of CUDA 12" in output
    assert output.endswith(f"site-packages {old}")


@pytest.mark.parametrize(
    ("name", "make", "place"),
    [("nvvm", nvvm, "nvvm/lib64/libfake-nvvm.so.4"), ("cufile", cufile, "targets/x-linux/lib/libfake-cufile.so.0")],
)
def test_a_soname_without_the_major_version(tmp_path, name, make, place):
    old, new = make(tmp_path / "old" / place, 12), make(tmp_path / "new" / place, 13)
    linkers = {n: library(tmp_path / f"system/libfake-nvJitLink.so.{n}") for n in (12, 13)}
    load, both = f"load('{name}')", f"load('{name}'); load('nvJitLink')"
    places = {"CONDA_PREFIX": tmp_path / "old", "CUDA_HOME": tmp_path / "new", "LD_LIBRARY_PATH": tmp_path / "system"}
    assert run(both, **places).split() == ["conda", str(old), "system-search", str(linkers[12])]
    assert run(load, **places, CUWIRE_CUDA_MAJOR=13) == f"CUDA_PATH {new}"

    preload = f"import ctypes; ctypes.CDLL('{new}'); "
    assert run(preload + "load('nvJitLink')", **places) == f"system-search {linkers[13]}"
    assert run(preload + load, **places) == f"was-already-loaded-from-elsewhere {new}"
    assert run(preload + load, **places, CUWIRE_CUDA_MAJOR=12) == f"conda {old}"

    # Only the system's loader knows of these.
    system = {"LD_LIBRARY_PATH": f"{old.parent}:{tmp_path}/system"}
    assert run(both, **system).split() == ["system-search", str(old), "system-search", str(linkers[12])]
    output = run(load + "; print(open('/proc/self/maps').read().count('libfake'))", **system, CUWIRE_CUDA_MAJOR=13)
    assert f"{old}: not of CUDA 13" in output
    assert output.endswith("\n0")


def test_the_major_in_use_counts_what_only_the_loader_finds(tmp_path):
    old = library(tmp_path / "system/libfake-cudart.so.12")
    code = "print(pathfinder._libraries.major_in_use(), pathfinder._major._fixed)"
    assert run(code, LD_LIBRARY_PATH=old.parent) == "12 [12]"
    assert run(code) == "13 []"


def test_cudla_serves_either_major_version_and_decides_none(tmp_path):
    wheel = library(tmp_path / "site/nvidia/cu13/lib/libfake-cudla.so.1")
    old = library(tmp_path / "system/libfake.so.12")
    output = run("load('cudla'); load()", [tmp_path / "site"], LD_LIBRARY_PATH=old.parent)
    assert output.split() == ["site-packages", str(wheel), "system-search", str(old)]
    assert run("load('cudla')", [tmp_path / "site"], CUWIRE_CUDA_MAJOR=12) == f"site-packages {wheel}"
    assert "libfake-cudla.so.1 was not found. Install its wheel" in run("load('cudla')")


def test_nvml_comes_from_the_system_only(tmp_path):
    system = library(tmp_path / "system/libnvidia-ml.so.1")
    assert run("load('nvml')", LD_LIBRARY_PATH=system.parent) == f"system-search {system}"
    library(tmp_path / "site/nvidia/cu13/lib/libfake-ml.so.1")
    hide = "known = _catalogue.DRIVER_LIBRARIES; known['nvml'] = known['nvml']._replace(soname='libfake-ml.so.1'); "
    assert run(hide + "load('nvml')", [tmp_path / "site"]).startswith("NVML was not found (libfake-ml.so.1")


def test_a_failure_says_where_it_looked_and_is_not_remembered(tmp_path):
    home = library(tmp_path / "cuda/lib64/libfake.so.12").parents[1]
    code = f"""
load()
import os; os.environ["CUDA_HOME"] = "{home}"
load()"""
    output = run(code, [tmp_path / "site"])
    assert "cu13 extra" in output
    assert f"{tmp_path}/site/nvidia/cu13/lib/libfake.so.13: no such file" in output
    assert output.endswith(f"CUDA_PATH {home}/lib64/libfake.so.12")


def test_the_current_folder_is_not_searched(tmp_path):
    library(tmp_path / "nvidia/cu13/lib/libfake.so.13")
    assert "was not found" in run("load()", ["", tmp_path], cwd=tmp_path)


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
