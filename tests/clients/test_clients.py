"""Real clients, with their imports redirected."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from clients import numba_suite
from cuwire import sim
from support.build import IS_SANITIZED, run_command, run_python
from support.reference import needs_numba, needs_reference

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WITNESSED = """
import json, runpy, sys
sys.path.append({folder!r})
import witness
runpy.run_path({program!r}, run_name="__main__")
print(json.dumps([witness.reference_files(), sorted(sys.modules)]))
"""


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"needs {package}")


def run_switched(program, **environment):
    """Gives its output and the modules that it imported, having seen that none of the reference was loaded."""
    code = WITNESSED.format(folder=str(HERE), program=str(program))
    *lines, last = run_command("run", "-c", code, **environment).stdout.splitlines()
    reference, modules = json.loads(last)
    assert reference == []
    return "\n".join(lines), modules


@needs_reference
@pytest.mark.parametrize("package", ["bindings", "core", "pathfinder"])
def test_the_witness_sees_the_reference(package):
    code = f"import cuda.{package}, witness; print(*witness.reference_files())"
    assert f"/cuda/{package}/" in run_python(code, cwd=HERE).stdout


@needs("cupy")
@pytest.mark.gpu("CuPy talks to the real driver")
def test_cupy(tmp_path):
    assert "cuwire.pathfinder" in run_switched(HERE / "cupy_program.py", CUPY_CACHE_DIR=tmp_path)[1]


@needs("torch")
@pytest.mark.gpu("PyTorch talks to the real driver")
def test_pytorch():
    assert "cuwire.core" in run_switched(HERE / "torch_program.py")[1]


@needs("rmm")
def test_rmm_imports(tmp_path):
    (tmp_path / "program.py").write_text("import rmm")
    assert "cuwire.bindings.cyruntime" in run_switched(tmp_path / "program.py")[1]


@needs("rmm")
@pytest.mark.gpu("RMM talks to the real driver")
def test_rmm():
    assert run_switched(HERE / "rmm_program.py")[0] == "pooled and copied"


@needs_numba
def test_a_numba_kernel_runs():
    name, modules = run_switched(HERE / "numba_program.py")
    assert ("simulated" in name.lower()) == sim.is_enabled()
    assert "cuwire.bindings.nvjitlink" in modules  # which it imports only once the private check for it has passed


@needs_numba
@pytest.mark.simulator("a GPU lets it pass")
def test_the_simulator_finds_a_numba_kernels_bug():
    code = """if True:
        import cuwire
        cuwire.compat.install()
        cuwire.sim.enable()
        from numba import cuda

        @cuda.jit
        def fill(x):
            x[cuda.threadIdx.x] = 1

        x = cuda.device_array(10)
        fill[1, 11](x)
        try:
            x.copy_to_host()
        except cuwire.sim.OutOfBoundsError as error:
            print(error.thread)
    """
    assert run_python(code, CUWIRE_SIMULATE=None).stdout == "(10, 0, 0)\n"


@needs("numba_cuda_mlir")
@pytest.mark.skipif(IS_SANITIZED, reason="it loads a library with RTLD_DEEPBIND, which AddressSanitizer refuses")
@pytest.mark.simulator("a GPU lets it pass")
def test_a_kernel_of_numba_cuda_mlir_runs_and_is_checked():
    assert run_switched(HERE / "mlir_program.py")[0] == "[0.0, 2.0, 4.0, 6.0]\n(4, 0, 0) 11"


@needs_numba
def test_numbas_nocuda_tests_pass(tmp_path):
    status = numba_suite.start("cuwire", ["nocuda"], tmp_path / "results").wait(timeout=300)
    outcomes = numba_suite.results("cuwire", tmp_path / "results")
    assert {name: text for name, (outcome, text) in outcomes.items() if outcome == "failed"} == {}
    assert status == 0
    assert outcomes["nocuda/test_nvvm.py::TestNvvmWithoutCuda::test_nvvm_accepts_encoding"][0] == "passed"


def test_the_comparison_counts_each_way_of_doing_worse():
    pairs = {
        "same": ("passed", "passed"),
        "broken": ("passed", "failed"),
        "newly skipped": ("passed", "skipped"),
        "skipped where it failed": ("failed", "skipped"),
        "lost": ("passed", None),
        "a skipped subtest": (None, "skipped"),
        "mended": ("failed", "passed"),
    }
    sides = [{name: (pair[side], "") for name, pair in pairs.items() if pair[side]} for side in (0, 1)]
    found = {name: is_worse for name, _, _, is_worse in numba_suite.differences(*sides)}
    assert found == {name: name != "mended" for name in pairs if name != "same"}
