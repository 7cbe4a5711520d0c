"""Turning simulation on. Each case needs a process of its own, as that is for good."""

import pytest

from cuwire import sim
from support import build

pytestmark = pytest.mark.slow

OFF = {"CUWIRE_SIMULATE": None, "CUWIRE_SIMULATE_CHECKS": None, "CUDA_VISIBLE_DEVICES": None}
MAIN_JOB = """
        kernel = cuwire.compile('extern "C" __global__ void k(int* out) { *out = 7; }').k
        kernel[1, 1](out := cuwire.zeros(1, "int32"))
        print(out.to_numpy()[0], cuwire.core.Device().name)
"""
DONE = "7 cuwire simulated GPU 0\n"
# A driver whose every function gives one status.
DRIVER = """
static int answer(void) { return STATUS; }
int cuDeviceGetCount(int *count) { return STATUS; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetProcAddress_v2(const char *name, void **function) { *function = answer; return 0; }
"""


def run(code, returncode=0, **environment):
    return build.run_python(code, returncode=returncode, **{**OFF, **environment})


def driver_that_answers(status, folder):
    (folder / "driver.c").write_text(DRIVER)
    return build.shared_library(folder / "driver.c", folder / "libcuda.so.1", f"-DSTATUS={status}").parent


@pytest.mark.parametrize(("setting", "enabled"), [(None, False), ("", False), ("0", False), (" 3 ", True)])
def test_the_variable(setting, enabled):
    code = "import cuwire; print(cuwire.sim.is_enabled() and len(cuwire.core.Device.get_all_devices()))"
    assert run(code, CUWIRE_SIMULATE=setting).stdout == f"{enabled and 3}\n"


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"CUWIRE_SIMULATE": "yes"}, "CUWIRE_SIMULATE is 'yes'; it must be a number of devices"),
        ({"CUWIRE_SIMULATE": "-1"}, "CUWIRE_SIMULATE is '-1'"),
        ({"CUWIRE_SIMULATE": 1, "CUWIRE_SIMULATE_CHECKS": "races,typos"}, "CUWIRE_SIMULATE_CHECKS has 'typos'"),
    ],
)
def test_junk_in_a_variable(environment, message):
    assert message in run("import cuwire; cuwire.core.Device()", returncode=1, **environment).stderr


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"devices": 0}, ValueError, "from 1 to 64, got 0"),
        ({"devices": True}, TypeError, "must be a number, got bool"),
        ({"checks": "races"}, TypeError, r"such as \['races'\]"),
        ({"checks": ["bounds"]}, ValueError, "'bounds'; the optional checks are barriers, races, uninitialized"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        sim.enable(**arguments)


def test_enabling_is_repeatable_and_reaches_children_but_the_count_is_fixed():
    code = """
        import subprocess, sys, cuwire
        cuwire.sim.enable(3, checks=iter(["races"]))
        cuwire.sim.enable(devices=3)
        cuwire.sim.enable()
        try: cuwire.sim.enable(1)
        except RuntimeError as error: print(str(error)[:42], flush=True)
        child = "import cuwire; print(cuwire.core.Device(2).name, *cuwire.sim._switch.current_checks())"
        subprocess.run([sys.executable, "-c", "import cuwire.sim._switch;" + child])
    """
    assert run(code).stdout == "this process already simulates 3 device(s)\ncuwire simulated GPU 2 races\n"


def test_after_finding_no_driver_and_compiling(no_driver):
    code = """
        import cuwire
        assert not cuwire.is_available()
        try: cuwire.core.Device()
        except RuntimeError as error: assert "CUWIRE_SIMULATE=1" in str(error)
        cuwire.compile("__global__ void early() {}", arch="sm_80")
        earlier = cuwire.compile("__global__ void early(int* out) { *out = 1; }")
        cuwire.sim.enable()
        earlier.early[1, 1](first := cuwire.zeros(1, "int32"))
        assert first.to_numpy() == [1]
    """
    assert run(code + MAIN_JOB).stdout == DONE


def test_after_a_driver_with_no_device(tmp_path):
    code = """
        import cuwire
        assert not cuwire.is_available()
        try: cuwire.core.Device()
        except cuwire.core.CUDAError as error: print("CUWIRE_SIMULATE=1" in str(error))
        cuwire.sim.enable()
    """
    assert run(code + MAIN_JOB, LD_LIBRARY_PATH=driver_that_answers(100, tmp_path)).stdout == "True\n" + DONE


def test_not_once_a_gpu_is_in_use(tmp_path):
    code = """
        import os, cuwire
        from cuwire.bindings import driver
        driver.cuInit(0)
        try: cuwire.sim.enable()
        except RuntimeError as error: print(str(error)[:36], "CUWIRE_SIMULATE" in os.environ)
        os.environ["CUWIRE_SIMULATE"] = "1"  # now only for children
        print(cuwire.sim.is_enabled(), driver.cuDeviceGetCount()[1])
    """
    done = run(code, LD_LIBRARY_PATH=driver_that_answers(0, tmp_path))
    assert done.stdout == "this process already uses a real GPU False\nFalse 0\n"


def test_nothing_of_it_is_imported_unless_it_is_on():
    code = """
        import sys, cuwire
        cuwire.is_available(), cuwire.compile("", arch="sm_80")
        print([name for name in sys.modules if name.startswith("cuwire.sim")])
        print(cuwire.sim.is_enabled(), "cuwire.sim._driver" in sys.modules)
    """
    assert run(code).stdout == "[]\nFalse False\n"
