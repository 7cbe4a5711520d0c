"""The choice of a simulated device's architecture. A process has one, so most of these start another."""

import subprocess
import sys

import pytest

import cuwire
from support.build import ROOT, run_python

pytestmark = pytest.mark.simulator("a GPU has its own")
LIMITS = """if True:
    import numpy as np, cuwire
    cuwire.sim.enable(arch={arch!r})
    x, limits = cuwire.zeros(1, np.int32), cuwire.core.Device().properties
    source = "__global__ void k(int* x) {{ *x = __CUDA_ARCH__; }}"
    for arch in {codes}:
        kernel = cuwire.compile(source, arch=arch).k
        kernel[1, 1](x)
        print(x.to_numpy()[0], end=" ")
    print(limits.max_shared_memory_per_block_optin >> 10, kernel.occupancy.max_active_blocks_per_multiprocessor(128, 0))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "codes", "expected"),
    [
        ("sm_75", [None], "750 64 8"),
        ("sm_86", [None, "sm_80"], "860 800 99 12"),
        ("sm_89", [None, "sm_86", "compute_75"], "890 860 750 99 12"),
        ("sm_90a", [None, "sm_90a", "compute_80"], "900 900 800 227 16"),
    ],
)
def test_a_device_has_its_cards_limits_and_runs_its_code(arch, codes, expected):
    assert run_python(LIMITS.format(arch=arch, codes=codes)).stdout.strip() == expected


@pytest.mark.parametrize(
    ("arch", "advice"),
    [
        ("sm_86", 'Set CUWIRE_SIMULATE_ARCH=sm_86, or call cuwire.sim.enable(arch="sm_86")'),
        ("sm_90a", "Set CUWIRE_SIMULATE_ARCH=sm_90,"),
        ("compute_90", "Set CUWIRE_SIMULATE_ARCH=sm_90,"),
        ("sm_120", "CUWIRE_SIMULATE_ARCH can be sm_75, sm_80, sm_86, sm_87, sm_89, sm_90"),
    ],
)
def test_newer_code_says_which_setting_to_change(arch, advice, device):
    with pytest.raises(cuwire.core.CUDAError, match="the simulated device is sm_80") as caught:
        cuwire.compile("__global__ void k() {}", arch=arch).k[1, 1]()
    assert str(caught.value).count(advice) == 1


def test_a_cluster_says_which_setting_to_change(device):
    with pytest.raises(cuwire.core.CUDAError, match="CUWIRE_SIMULATE_ARCH=sm_90"):
        cuwire.compile("__global__ void k() {}").k[cuwire.core.LaunchConfig(grid=1, block=1, cluster=2)]()


def test_the_choice_is_checked_and_then_stays(device):
    with pytest.raises(ValueError, match="arch is 'sm_100'; it must be one of sm_75, sm_80"):
        cuwire.sim.enable(arch="sm_100")
    with pytest.raises(RuntimeError, match="in use as sm_80, and that can't change to sm_90"):
        cuwire.sim.enable(arch="sm_90")
    code = "import cuwire\ntry: cuwire.core.Device(0)\nexcept ValueError as error: print(error)"
    assert run_python(code, CUWIRE_SIMULATE_ARCH="hopper").stdout.startswith(
        "CUWIRE_SIMULATE_ARCH is 'hopper'; it must"
    )


@pytest.mark.slow
def test_the_tests_that_need_hopper_pass_on_a_simulated_one(monkeypatch):
    monkeypatch.setenv("CUWIRE_SIMULATE_ARCH", "sm_90")
    files = [path for path in ROOT.glob("tests/**/test_*.py") if "mark." + "hopper" in path.read_text()]
    command = [sys.executable, "-m", "pytest", "-m", "hopper", "-q", "--tb=short", "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:]
    assert "needs compute capability" not in done.stdout
