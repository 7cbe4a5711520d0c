"""Every example runs. Each checks its own result, and fails if that is wrong."""

import re
import struct
import subprocess
import sys
import zlib
from importlib.util import find_spec

import numpy as np
import pytest

from support.build import ROOT, pytorch_environment, run_python

pytestmark = pytest.mark.slow

SAYS = {
    "dask_workers": ["on device 0", "the longest way is that of 6171"],
    "find_a_bug": ["RaceError", "reverse.cu", "With the barrier, the kernel is right"],
    "heat": ["has cooled to 0.8865"],
    "mandelbrot": ["mandelbrot.png"],
    "matmul": ["agrees with NumPy's"],
    "poisson": ["the solution agrees with NumPy's"],
    "reduction": ["The sum of 3,000,001 numbers"],
    "saxpy": ["y = [", "saxpy() argument 3 (float*): expected float32, got a cuwire.DeviceArray of float64"],
    "torch_op": ["The op agrees with PyTorch's, and its gradients with finite differences"],
}


def run(name, folder, *arguments):
    """As a user would, so with no request to simulate."""
    command = [sys.executable, ROOT / f"examples/{name}.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(autouse=True)
def no_request_to_simulate(monkeypatch):
    monkeypatch.delenv("CUWIRE_SIMULATE", raising=False)


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_an_example_runs_and_says_where(name, tmp_path, monkeypatch):
    if name == "torch_op" and not find_spec("torch"):
        if not pytorch_environment():
            pytest.skip("PyTorch is not installed")
        monkeypatch.setenv("PYTHONPATH", pytorch_environment()["PYTHONPATH"])
    if name == "dask_workers" and not find_spec("distributed"):
        pytest.skip("Dask is not installed")
    has_gpu = run_python("import cuwire; print(cuwire.is_available())").stdout == "True\n"
    output = run(name, tmp_path)
    for words in SAYS[name]:
        assert words in output
    device = next(line for line in output.splitlines() if line.startswith("Running on"))
    assert ("simulated" in device.lower()) == (name == "find_a_bug" or not has_gpu)
    assert ("There is no GPU" in output) == (name != "find_a_bug" and not has_gpu)
    if name == "dask_workers" and not has_gpu:
        places = set(re.findall(r"process (\d+) on device (\d+)", output))
        assert len({process for process, _ in places}) == 2
        assert sorted(device for _, device in places) == ["0", "1"]


def test_the_picture_is_a_png_of_the_set(tmp_path):
    run("mandelbrot", tmp_path, "chosen.png")
    data, chunks = (tmp_path / "chosen.png").read_bytes(), {}
    assert data.startswith(b"\x89PNG\r\n\x1a\n")
    data = data[8:]
    while data:
        end = 8 + int.from_bytes(data[:4])
        assert zlib.crc32(data[4:end]) == int.from_bytes(data[end : end + 4])
        chunks[data[4:8]], data = data[8:end], data[end + 4 :]
    assert list(chunks) == [b"IHDR", b"IDAT", b"IEND"]
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, 1 + 3 * width)
    is_black = ~rows[:, 1:].reshape(height, width, 3).any(axis=2)
    assert is_black.mean() * 3 * 2.25 == pytest.approx(1.53, abs=0.04)  # the set's area, in a picture 3 by 2.25
