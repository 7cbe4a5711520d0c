"""The releases of NVRTC that PyTorch's wheels bring, with their runtime's headers and nvJitLink."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.build import ROOT, run_python

pytestmark = pytest.mark.slow

TESTS = "device_code/test_kinds.py", "launch/test_structs.py", "launch/test_templates.py", "module/test_reflection.py"


@pytest.fixture(params=["12.6", "12.8"])
def toolkit(request):
    """The environment for it."""
    folder = Path(sys.prefix, f"nvrtc-{request.param.replace('.', '-')}")
    if not folder.exists():
        pytest.skip(f"needs NVRTC {request.param}, which make installs")
    settings = {"PYTHONPATH": str(folder), "CUWIRE_CUDA_MAJOR": "12"}
    code = "from cuwire.bindings.checked import nvrtc; print(*nvrtc.nvrtcVersion(), sep='.')"
    assert run_python(code, **settings).stdout.strip() == request.param
    return settings | {"CUWIRE_SIMULATE_DRIVER": request.param}


def test_everyday_work(toolkit):
    program = Path(__file__).with_name("everyday_program.py").read_text()
    done = run_python(program, CUWIRE_SIMULATE=1, **toolkit)
    assert done.stdout + done.stderr == ""


def test_sources_structs_and_templates(toolkit):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider", "-k", "not windows", *TESTS]
    done = subprocess.run(command, cwd=ROOT / "tests", env=os.environ | toolkit, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
