"""The examples run, and type checkers see real types."""

import re
import subprocess
import sys

import pytest

from support.build import ROOT, code_of, run_python

PAGES = [path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text()]
PAGES.remove(ROOT / "docs/system.md")  # it needs NVML, so tests/system runs it on a fake one


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    check = "\nassert np.array_equal(y.to_numpy(), 2 * np.arange(n))" if page.name == "README.md" else ""
    assert run_python(code_of(page) + check).stderr == ""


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
