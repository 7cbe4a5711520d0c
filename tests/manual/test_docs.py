"""The manual's code runs, its messages are real, the API reference builds, and type checkers see real types."""

import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import cuwire
from support.build import ROOT, code_of, run_python

PAGES = [path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text()]
PAGES.remove(ROOT / "docs/system.md")  # it needs NVML, so tests/system runs it on a fake one
PAGES.remove(ROOT / "docs/interop.md")
PAGES.remove(ROOT / "docs/tutorial.md")  # tests/pytorch runs it


@pytest.mark.gpu("PyTorch and CuPy use the real driver")
def test_the_code_for_pytorch_and_cupy_runs():
    if not (find_spec("torch") and find_spec("cupy") and find_spec("jax")):
        pytest.skip("needs PyTorch, CuPy and JAX")
    assert run_python(code_of(ROOT / "docs/interop.md")).stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    check = "\nassert np.array_equal(y.to_numpy(), 2 * np.arange(n))" if page.name == "README.md" else ""
    assert run_python(code_of(page) + check).stderr == ""


@pytest.mark.parametrize(
    ("symptom", "mistake"),
    [
        ("cannot open source file", lambda module: cuwire.compile("#include <mine.h>")),
        ("declares as a host function", lambda module: cuwire.compile("int f(); __global__ void k() { f(); }")),
        ("declares as a host variable", lambda module: cuwire.compile("int n; __global__ void k() { ++n; }")),
        ("unrecognized token", lambda module: cuwire.compile("__device__ int\xa0\u201cx\u201d;")),
        ("looks like a file's name", lambda module: cuwire.compile("kernel.cu")),
        ("can't be deduced from the arguments", lambda module: module.fill[1, 1](None)),
        ("expected float32, got a cuwire.DeviceArray of float64", lambda module: module.k[1, 1](cuwire.zeros(1))),
        ("is in ordinary host memory", lambda module: module.k[1, 1](np.zeros(1, np.float32))),
        ("the grid takes integers", lambda module: module.k[4 / 2, 1](None)),
        ("The block has 2048 threads", lambda module: module.k[1, 2048](None)),
        ("CUDA_ERROR_OUT_OF_MEMORY", lambda module: cuwire.empty(1 << 50)),
    ],
)
@pytest.mark.usefixtures("no_pageable_access")
def test_a_symptom_is_headed_by_its_message(symptom, mistake):
    module = cuwire.compile("""
        __global__ void k(float* x) { assert(x); printf("%u", uint32_t(sqrtf(*x))); }
        template <class T> __global__ void fill(T* x) {}
    """)
    with pytest.raises(Exception, match=re.escape(symptom)):
        mistake(module)
    assert f"### `{symptom}`" in (ROOT / "docs/troubleshooting.md").read_text()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(\w+)\.md\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert {*listed, "index"} == {page.stem for page in ROOT.glob("docs/*.md")}


@pytest.mark.slow
def test_the_manual_builds_with_its_links_and_api_reference(tmp_path):
    for package in "sphinx", "myst_parser", "furo":
        if not find_spec(package):
            pytest.skip(f"needs {package}")
    command = [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", "--builder=text", "docs", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    core = " ".join((tmp_path / "api/core.txt").read_text().split())
    assert "wait(event_or_stream: Event | IsStreamType) -> None Makes the stream's later work wait" in core  # native
    assert "multiprocessor_count" in core
    assert "def cuMemAlloc(" in (tmp_path / "api/bindings/driver.txt").read_text()


@pytest.mark.slow
def test_type_checkers_see_real_types(tmp_path):
    pytest.importorskip("mypy")
    mistakes = """
import cuwire
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
reveal_type(driver.cuMemAlloc(8))
reveal_type(cu.cuEventQuery(None))
reveal_type(cuwire.compile("").k)
cu.cuStreamSynchronize(cu.cuEventCreate(0))
cu.CUmemLocation(id="0")
reveal_type(cuwire.core.Device().to_system_device().memory_info)
reveal_type(cuwire.core.system.Device(index=0).get_field_values([1])[0].value)
try: pass
except cuwire.core.system.NotSupportedError as error: error.misspelt
"""
    (tmp_path / "mistakes.py").write_text(mistakes)
    (tmp_path / "readme.py").write_text(code_of(ROOT / "README.md"))
    command = [sys.executable, "-m", "mypy", "--strict", "mistakes.py", "readme.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r'Revealed type is "(.*)"', output) == [
        "tuple[cuwire.bindings.driver.CUresult, cuwire.bindings.driver.CUdeviceptr]",
        "bool",
        "cuwire.core._kernel.Kernel",
        "cuwire.core.system._memory.MemoryInfo",
        "int | float",
    ]
    assert re.findall(r"^(\S+): error", output, re.MULTILINE) == ["mistakes.py:8", "mistakes.py:9", "mistakes.py:13"]
