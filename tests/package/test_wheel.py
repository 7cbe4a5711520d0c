"""cuwire in an environment of its own, by way of git, an sdist and a wheel: that it works, its size and its types."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from support.build import ROOT, code_of
from support.reference import needs_numba

pytestmark = pytest.mark.slow

PYRIGHT = Path(sys.prefix, "node/node_modules/.bin/pyright")
PYTEST = "pytest", "_pytest", "py.py", "pluggy*", "iniconfig", "pygments", "packaging"

# assert_type fails on Any. A line marked "wrong" must be rejected, and no other.
PROGRAM = """
from typing import assert_type

from cuwire.bindings import cudla, cufile, driver, nvfatbin, nvjitlink, nvml, nvrtc, nvvm, runtime, utils
from cuwire.bindings.checked import driver as cu
from cuwire.bindings.checked import nvrtc as rtc
from cuwire.bindings.checked import runtime as rt
from cuwire.core import system

assert_type(driver.cuStreamCreate(0), tuple[driver.CUresult, driver.CUstream])
assert_type(driver.CUmemLocation().id, int)
assert_type(runtime.cudaMalloc(4), tuple[runtime.cudaError_t, int])
assert_type(nvrtc.nvrtcVersion(), tuple[nvrtc.nvrtcResult, int, int])
assert_type(cu.cuEventQuery(None), bool)
assert_type(rt.cudaGetDeviceProperties(0), runtime.cudaDeviceProp)
assert_type(rtc.nvrtcGetSupportedArchs(), list[int])
assert_type(nvjitlink.create(1, ["-lto"]), int)
assert_type(nvvm.get_error_string(nvvm.Result.SUCCESS), str)
assert_type(nvfatbin.version(), tuple[int, int])
assert_type(cufile.get_parameter_bool(cufile.BoolConfigParameter.PROPERTIES_USE_POLL_MODE), bool)
assert_type(nvml.device_get_memory_info_v2(0).free, int)
assert_type(nvml.device_get_field_values(0, [1]), nvml.FieldValue)
assert_type(nvml.NotSupportedError(3).status, int)
assert_type(cudla.device_get_attribute(0, 0), cudla.DevAttribute)
assert_type(utils.get_ptx_ver(""), str)
assert_type(system.Device(index=0).name, str)
assert_type(system.Device(index=0).memory_info.free, int)

driver.cuMemAlloc("4")  # wrong
driver.cuStreamSynchronize(driver.CUevent())  # wrong
runtime.cudaMalloc()  # wrong
nvrtc.nvrtcGetPTXSize("program")  # wrong
cu.cuInit(0.5)  # wrong
rt.cudaSetDevice(0, 1)  # wrong
rtc.nvrtcVersion(1)  # wrong
nvjitlink.add_file(0, nvjitlink.InputType.PTX, 5)  # wrong
nvvm.compile_program(0, 1, [0.5])  # wrong
nvfatbin.size("handle")  # wrong
cufile.set_stats_level("all")  # wrong
nvml.device_get_memory_info_v2(0).spare  # wrong
nvml.no_such_function()  # wrong
cudla.create_device(0)  # wrong
utils.get_ptx_ver(b"")  # wrong
system.Device(index="0")  # wrong
"""
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


def run(*command, cwd, check=True):
    unset = ("PYTHONPATH", "MYPYPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A clone of what a build may need, and so without what git ignores."""
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools", minversion="77")
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info"))
    for name in "pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, source)
    git = "git", "-c", "user.name=cuwire", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for step in ("init",), ("add", "."), ("commit", "--message", "All"), ("clone", ".", "clone"):
        run(*git, *step, cwd=source)
    return source / "clone"


def install(requirement, home):
    """Into an environment that has besides only our dependencies, NVIDIA's C libraries, numba-cuda and pytest."""
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index")
    run(*pip, "wheel", *offline, "--no-build-isolation", "--no-cache-dir", requirement, cwd=home)
    venv.create(home / "env", symlinks=True)
    run(*pip, "--python", home / "env/bin/python", "install", "--compile", *offline, *home.glob("*.whl"), cwd=home)
    for module, patterns in (
        (np, ("numpy*", "nvidia", "*numba*", "llvmlite*", "elftools", "ml_dtypes")),
        (pytest, PYTEST),
    ):
        for pattern in patterns:
            for path in Path(module.__file__).parents[1].glob(pattern):
                (package(home).parent / path.name).symlink_to(path)
    return home


@pytest.fixture(scope="module")
def home(source, tmp_path_factory):
    """A folder with the program, and an environment with the wheel that an sdist builds."""
    home = tmp_path_factory.mktemp("from an sdist é")
    run(sys.executable, "-c", f"import setuptools.build_meta as b; b.build_sdist({str(home)!r})", cwd=source)
    (home / "program.py").write_text(PROGRAM)
    return install(*home.glob("*.tar.gz"), home)


def package(home):
    return next(home.glob("env/lib/*/site-packages/cuwire"))


def test_it_does_its_job_with_none_of_the_reference(home):
    probe = "import importlib.util as u, cuwire; print(u.find_spec('cuda'), cuwire.__file__)"
    assert run("env/bin/python", "-c", probe, cwd=home) == f"None {package(home) / '__init__.py'}\n"
    check = "\nassert np.array_equal(y.to_numpy(), 2 * np.arange(n))"
    run("env/bin/python", "-c", code_of(ROOT / "README.md") + check, cwd=home)
    assert json.loads(run("env/bin/cuwire", "doctor", "--json", cwd=home))["trials"][0]["has_run"]
    run("env/bin/cuwire", "run", ROOT / "tests/clients/core_program.py", cwd=home)


@needs_numba
def test_numba_needs_none_of_the_reference(home):
    assert run("env/bin/cuwire", "run", ROOT / "tests/clients/numba_program.py", cwd=home)


def test_pytest_runs_under_the_switch_without_a_warning(home):
    (home / "test_it.py").write_text("from cuda.bindings import driver\ndef test(): assert 'cuwire' in driver.__name__")
    assert "1 passed in" in run("env/bin/cuwire", "run", "-m", "pytest", "-Werror", "test_it.py", cwd=home)


def test_it_takes_less_than_15_mb(home):
    files = [path for path in package(home).rglob("*") if path.is_file()]
    assert {".pyc", ".so", ".pyi"} <= {path.suffix for path in files}
    assert sum(path.stat().st_size for path in files) < 15_000_000


def test_it_has_the_declarations_for_cython_and_none_of_its_own(home):
    found = {path.relative_to(package(home)) for path in package(home).rglob("*.px?")}
    assert found == {path.relative_to(ROOT / "src/cuwire") for path in ROOT.glob("src/cuwire/bindings/cy*.pxd")}


def test_every_module_is_in_it(home):
    code = """if True:
        import importlib.util, pkgutil, cuwire
        for module in pkgutil.walk_packages(cuwire.__path__, "cuwire."):
            if module.name.startswith(("cuwire._pytest_plugin", "cuwire._torch.")):  # they need other packages
                print(importlib.util.find_spec(module.name).origin)
            else:
                print(importlib.import_module(module.name).__file__)
    """
    loaded = {
        Path(line).relative_to(package(home)) for line in run("env/bin/python", "-c", code, cwd=home).splitlines()
    }
    sources = {path.relative_to(ROOT / "src/cuwire") for path in (ROOT / "src/cuwire").rglob("*.py")}
    assert sources - loaded == {Path("__init__.py")}


def test_mypy_sees_real_types(home):
    pytest.importorskip("mypy")
    command = sys.executable, "-m", "mypy", "--strict", "--python-executable", "env/bin/python", "program.py"
    output = run(*command, cwd=home, check=False)
    errors = re.findall(r"^(\S+):(\d+): error", output, re.MULTILINE)
    assert {(file, int(line)) for file, line in errors} == {("program.py", line) for line in WRONG}, output


def test_pyright_sees_real_types(home):
    if not PYRIGHT.exists():
        pytest.skip("needs pyright, which make installs where there is npm")
    command = PYRIGHT, "--outputjson", "--pythonpath", home / "env/bin/python", "program.py"
    found = json.loads(run(*command, cwd=home, check=False))["generalDiagnostics"]
    errors = {each["range"]["start"]["line"] + 1: each["message"] for each in found if each["severity"] == "error"}
    assert set(errors) == WRONG, errors
