"""PyTorch's tests and the tutorial need host arrays, and the Makefile keeps PyTorch in a folder of its own."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support.build import ROOT, code_of, pytorch_environment

pytestmark = pytest.mark.slow


def run(*arguments):
    if find_spec("torch") is None and not pytorch_environment():
        pytest.skip("PyTorch is not installed")
    environment = os.environ | pytorch_environment()
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


@pytest.mark.simulator("on a GPU they run with the rest")
def test_torch_op_on_cpu_tensors(monkeypatch):
    monkeypatch.setenv("CUWIRE_SIMULATE_HOST_ARRAYS", "1")
    assert " passed" in run(
        "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "tests/pytorch/test_torch_op.py"
    )


def test_the_tutorial(monkeypatch, tmp_path):
    monkeypatch.delenv("CUWIRE_SIMULATE", raising=False)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "tutorial.py").write_text(code_of(ROOT / "docs/tutorial.md"))
    output = run(script)
    assert output.count("±") == 5 and "passed over: NVRTCError" in output
