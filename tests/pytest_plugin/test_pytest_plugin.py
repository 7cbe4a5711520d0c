"""The cuwire_device fixture, as a user's own suite meets it: through the installed entry point, in another process."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from support.build import run_python

pytestmark = pytest.mark.slow

KERNEL_TESTS = """
    import numpy as np
    import pytest
    import cuwire

    def fill(x, threads):
        cuwire.compile("__global__ void fill(int* x) { x[threadIdx.x] = 7; }").fill[1, threads](x)

    def test_right(cuwire_device):
        assert cuwire.core.Device() is cuwire_device
        assert int(cuwire.bindings.checked.driver.cuCtxGetCurrent()) == int(cuwire_device.context.handle)
        x = cuwire.zeros(8, np.int32)
        fill(x, 8)
        assert x.to_numpy().tolist() == [7] * 8
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(tests, *options, **environment):
        (tmp_path / "test_theirs.py").write_text(textwrap.dedent(tests))
        inherited = {name: value for name, value in os.environ.items() if name != "CUWIRE_SIMULATE"}
        command = [sys.executable, "-m", "pytest", "-rfE", *options]
        done = subprocess.run(command, cwd=tmp_path, env=inherited | environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_the_device_is_real_if_there_is_one_and_the_report_says_which(run_pytest):
    has_gpu = run_python("import cuwire; print(cuwire.is_available())", CUWIRE_SIMULATE=None).stdout == "True\n"
    output = run_pytest(KERNEL_TESTS)
    assert "1 passed" in output
    header, summary = re.findall(r"^cuwire_device: (.*)", output, re.MULTILINE)
    assert header == ("a real GPU" if has_gpu else "simulated, since no GPU was found")
    assert summary.startswith("1 test ran on ")
    assert ("simulated" in summary.lower()) != has_gpu


def test_hiding_the_gpus_gives_a_simulated_one(run_pytest):
    output = run_pytest(KERNEL_TESTS, CUDA_VISIBLE_DEVICES="")
    assert "1 passed" in output
    assert "cuwire_device: simulated, since no GPU was found" in output
    assert re.search(r"1 test ran on .*[Ss]imulated", output)


def test_simulation_can_be_requested(run_pytest):
    output = run_pytest(KERNEL_TESTS, CUWIRE_SIMULATE="1")
    assert "1 passed" in output
    assert "cuwire_device: simulated, as requested" in output


def test_a_run_without_a_header_still_names_the_device(run_pytest):
    assert re.search(r"1 test ran on .*[Ss]imulated", run_pytest(KERNEL_TESTS, "-q", CUWIRE_SIMULATE="1"))


def test_it_works_in_parallel(run_pytest):
    pytest.importorskip("xdist")
    output = run_pytest(KERNEL_TESTS + "\n    test_again = test_right", "-n2", CUWIRE_SIMULATE="1")
    assert "2 passed" in output
    assert re.search(r"2 tests ran on .*[Ss]imulated", output)


def test_a_suite_that_does_not_ask_for_it_loads_nothing(run_pytest):
    tests = """
        import sys

        def test_nothing_is_loaded():
            ours = {name for name in sys.modules if "cuwire" in name}
            switch = {"cuwire.bindings", "cuwire.bindings._errors", "cuwire.bindings._symbols"}
            assert ours == {"cuwire", "cuwire._names", "cuwire._pytest_plugin", *switch}
            assert "libcuda" not in open("/proc/self/maps").read()
    """
    output = run_pytest(tests)
    assert "1 passed" in output
    assert "ran on" not in output


@pytest.mark.quick
def test_a_finding_fails_the_test_that_caused_it(run_pytest):
    buggy = """
    def test_never_waits(cuwire_device):
        global x
        x = cuwire.zeros(8, np.int32)
        fill(x, 9)

    def test_on_another_device(cuwire_device):
        with cuwire.core.Device(1):
            fill(cuwire.zeros(8, np.int32), 9)

    @pytest.fixture
    def bad_ending(cuwire_device):
        yield
        fill(x, 9)

    def test_with_a_bad_fixture(bad_ending):
        pass

    test_afterwards = test_right
    """
    output = run_pytest(KERNEL_TESTS + buggy, CUWIRE_SIMULATE="2")
    verdicts = re.findall(r"^(FAILED|ERROR) test_theirs.py::(\w+)", output, re.MULTILINE)
    assert verdicts == [
        ("FAILED", "test_never_waits"),
        ("FAILED", "test_on_another_device"),
        ("ERROR", "test_with_a_bad_fixture"),
    ]
    assert "OutOfBoundsError" in output
    assert "3 passed" in output


def test_a_failed_assertion_fails_only_its_own_test(run_pytest):
    asserting = """
    check = cuwire.compile("__global__ void check(int n) { assert(n > 0); }").check
    kept = cuwire.to_device(np.arange(3))

    def test_waits(cuwire_device):
        check[1, 1](0)
        cuwire_device.sync()

    def test_never_waits(cuwire_device):
        check[1, 1](0)

    def test_expects_it(cuwire_device):
        check[1, 1](0)
        with pytest.raises(cuwire.core.CUDAError, match="ASSERT"):
            cuwire_device.sync()

    def test_older_memory_is_still_there(cuwire_device):
        assert kept.to_numpy().tolist() == [0, 1, 2]

    test_afterwards = test_right
    """
    output = run_pytest(KERNEL_TESTS + asserting, CUWIRE_SIMULATE="1")
    verdicts = re.findall(r"^(FAILED|ERROR) test_theirs.py::(\w+)", output, re.MULTILINE)
    assert verdicts == [("FAILED", "test_waits"), ("FAILED", "test_never_waits")]
    assert "4 passed" in output


@pytest.mark.parametrize("arch", [80, 90])
def test_code_that_is_compiled_at_import_is_the_simulators(run_pytest, tmp_path, arch):
    (tmp_path / "conftest.py").write_text(f"""if True:
        import cuwire, pytest
        SOURCE = "static_assert(__CUDA_ARCH__ == {arch}0);\\n"
        SOURCE += 'extern "C" __global__ void fill(int* x) {{ x[threadIdx.x] = 1; }}'
        program = cuwire.core.Program(SOURCE, "c++").compile("cubin")
    """)
    tests = f"""
        import cuwire, pytest
        from conftest import SOURCE, program
        kernels = [cuwire.compile(SOURCE).fill, cuwire.compile(SOURCE, arch="sm_{arch}").fill]
        kernels.append(program.get_kernel("fill"))

        @pytest.fixture(scope="module")
        def early():
            return cuwire.compile(SOURCE + " ").fill

        def test_lines(early, cuwire_device):
            for kernel in [early, *kernels]:
                kernel[1, 2](x := cuwire.zeros(1, "i4"))
                with pytest.raises(cuwire.sim.OutOfBoundsError) as caught:
                    x.to_numpy()
                assert caught.value.line == 2
    """
    assert "1 passed" in run_pytest(tests, CUDA_VISIBLE_DEVICES="", CUWIRE_SIMULATE_ARCH=f"sm_{arch}")


def test_a_suite_that_does_not_ask_for_it_gets_no_simulator(run_pytest):
    tests = """
        import cuwire
        SOURCE = "__global__ void k() {}"
        cuwire.compile(SOURCE)

        def test_compiles_as_ever():
            assert not cuwire.is_available() and not cuwire.sim.is_enabled()
            code = cuwire.object_code(cuwire.compile(SOURCE))
            assert code.code_type == "ptx" and b".loc" not in code.code
    """
    assert "1 passed" in run_pytest(tests, CUDA_VISIBLE_DEVICES="")
