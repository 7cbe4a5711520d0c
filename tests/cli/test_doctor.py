"""`cuwire doctor`, on the machine's own set-up and on broken ones."""

import json
import os
from pathlib import Path

import pytest

from cuwire import core, sim
from support.build import NATIVE, run_command, run_python, shared_library

pytestmark = pytest.mark.slow

UNSET = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CUWIRE_CUDA_MAJOR"])


def examine(returncode=1, **environment):
    return json.loads(run_command("doctor", "--json", returncode=returncode, **{**UNSET, **environment}).stdout)


def only(report, severity, code):
    """The text of the one problem of that code. An error must be the only one: the cause, without its effects."""
    (problem,) = (
        each for each in report["problems"] if each["code"] == code or each["severity"] == severity == "error"
    )
    assert (problem["code"], problem["severity"]) == (code, severity)
    return f"{problem['message']} {problem['remedy']}"


def first_on(variable, folder):
    return {variable: ":".join(filter(None, [str(folder), os.environ.get(variable)]))}


@pytest.fixture
def driver(tmp_path, cuda_include):
    """Builds a fake driver, and gives the environment in which it is the one that loads."""

    def build(*flags, source=NATIVE / "fake_cuda_devices.c"):
        shared_library(source, tmp_path / "libcuda.so.1", "-I", cuda_include, *flags)
        return {"CUWIRE_SIMULATE": None, "CUDA_VISIBLE_DEVICES": None, **first_on("LD_LIBRARY_PATH", tmp_path)}

    return build


@pytest.fixture
def nvml(tmp_path, cuda_include):
    header = Path(cuda_include, "nvml.h")
    if not header.exists() or b"nvmlDeviceGetRepairStatus" not in header.read_bytes():
        pytest.skip("needs the nvml.h of CUDA 13")
    shared_library(NATIVE / "fake_nvml.c", tmp_path / "libnvidia-ml.so.1", "-O0", "-I", cuda_include)


def test_a_working_machine():
    report, devices = examine(returncode=0), core.Device.get_all_devices()
    assert (report["can_run_kernels"], report["is_simulated"]) == (True, sim.is_enabled())
    assert [(each["name"], each["uuid"]) for each in report["cuda"]["devices"]] == [(d.name, d.uuid) for d in devices]
    assert [(trial["arch"], trial["has_run"]) for trial in report["trials"]] == [
        (f"sm_{d.arch}", True) for d in devices
    ]
    assert [problem for problem in report["problems"] if problem["severity"] == "error"] == []
    code = """
        from cuwire import pathfinder
        from cuwire.bindings.checked import nvrtc
        found = pathfinder.load_nvidia_dynamic_lib("nvrtc")
        print(found.abs_path, found.found_via, "%d.%d" % nvrtc.nvrtcVersion())
    """
    nvrtc = report["parts"][0]
    assert f"{nvrtc['path']} {nvrtc['found_via']} {nvrtc['version']}\n" == run_python(code, **UNSET).stdout
    assert all(part["version"] for part in report["parts"] if part["path"])


@pytest.mark.quick
def test_the_text_has_the_same_facts_and_it_leaves_no_files(tmp_path):
    done = run_command(
        "doctor", cwd=tmp_path, CUWIRE_CACHE_DIR=tmp_path / "cache", CUDA_HOME="/no/such/\udcff", CUDA_PATH=None
    )
    for text in (
        core.Device(0).uuid,
        "libnvrtc.so",
        "gave the right results",
        "Warning: CUDA_HOME is /no/such/",
        "Remedy:",
    ):
        assert text in done.stdout
    assert done.stdout.endswith("Kernels run on simulated devices.\n" if sim.is_enabled() else "Kernels can run.\n")
    assert (done.stderr, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.gpu("NVML is not simulated")
def test_nvml_lists_the_gpu():
    assert core.Device(0).uuid in [device["uuid"] for device in examine(returncode=0)["nvml"]["devices"]]


def test_no_driver(no_driver):
    report = examine(**no_driver)
    assert "CUWIRE_SIMULATE=1" in only(report, "error", "no-driver")
    assert [(trial["is_compiled"], trial["has_run"]) for trial in report["trials"]] == [(True, False)]


def test_a_stub(driver, tmp_path):
    (tmp_path / "stub.c").write_text("int cuDriverGetVersion(int* version) { return 34; }")
    assert f"Take {tmp_path} off LD_LIBRARY_PATH" in only(
        examine(**driver(source=tmp_path / "stub.c")), "error", "stub-driver"
    )


def test_a_mask_that_hides_every_device():
    assert "CUDA_VISIBLE_DEVICES is '-1'" in only(examine(CUDA_VISIBLE_DEVICES="-1"), "error", "devices-hidden")


def test_a_mask_is_not_blamed_where_there_is_no_gpu_anyway(driver):
    report = examine(**{**driver("-DSTARTED=CUDA_ERROR_NO_DEVICE"), "CUDA_VISIBLE_DEVICES": "0"})
    assert "sees no GPU" in only(report, "error", "no-device")


def test_a_driver_that_will_not_load(driver, tmp_path):
    environment = driver()
    (tmp_path / "libcuda.so.1").write_bytes(b"")
    assert f"{tmp_path}/libcuda.so.1 would not load" in only(examine(**environment), "error", "driver-failed")


def test_the_remedy_tells_what_the_mask_could_be(driver):
    assert "0, 1, 2" in only(examine(**{**driver(), "CUDA_VISIBLE_DEVICES": ""}), "error", "devices-hidden")


def test_the_two_lists_of_devices_are_matched_by_uuid(driver, nvml):
    output = run_command("doctor", returncode=1, **driver()).stdout
    rows = output.partition("as NVML sees them\n")[2].partition("\n\n")[0].splitlines()
    assert [row.rpartition("  ")[2] for row in rows] == ["CUDA's 1", "not among CUDA's", "not among CUDA's"]
    assert "Error: A kernel did not " in output  # the fake can only list devices


@pytest.mark.parametrize(
    ("started", "code", "text"),
    [
        ("CUDA_ERROR_NO_DEVICE", "no-device", "sees no GPU"),
        ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "driver-failed", "reboot after a driver update"),
        ("(abort(), 0)", "driver-failed", "it crashed (Aborted)"),
    ],
)
def test_a_driver_that_does_not_start(driver, started, code, text):
    assert only(examine(**driver(f"-DSTARTED={started}")), "error", code).count(text) == 1


def test_a_toolkit_of_a_later_major_version(driver):
    text = only(examine(**driver("-DVERSION=12090"), CUWIRE_CUDA_MAJOR=13), "error", "toolkit-too-new")
    assert "the driver is for CUDA 12.9" in text and "cu12 extra" in text


def test_a_toolkit_of_a_later_minor_version(driver):
    report = examine(**driver("-DVERSION=13000"), CUWIRE_CUDA_MAJOR=13)
    if report["parts"][0]["release"] == "13.0":
        pytest.skip("needs an NVRTC newer than 13.0")
    assert "not its PTX" in only(report, "warning", "toolkit-too-new")


def test_an_old_driver(driver):
    assert "The driver is for CUDA 12.1" in only(examine(**driver("-DVERSION=12010")), "error", "old-driver")


def test_a_compiler_that_was_cut_short(tmp_path, monkeypatch):
    # The loader dies of SIGBUS on such a file, which `make sanitize` would count as a fault of ours.
    monkeypatch.setenv("ASAN_OPTIONS", os.getenv("ASAN_OPTIONS", "") + ":handle_sigbus=0")
    whole = Path(examine(returncode=0, CUWIRE_CUDA_MAJOR=13)["parts"][0]["path"])
    cut = tmp_path / "nvidia/cu13/lib" / whole.name
    cut.parent.mkdir(parents=True)
    with whole.open("rb") as file:
        cut.write_bytes(file.read(10**6))
    text = only(examine(CUWIRE_CUDA_MAJOR=13, **first_on("PYTHONPATH", tmp_path)), "error", "broken-part")
    assert text.startswith(f"{cut} can't be used") and "--force-reinstall" in text


def test_a_tool_that_fails(tmp_path):
    tool = tmp_path / "nvidia/cu13/bin/ptxas"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho broken >&2; exit 127")
    tool.chmod(0o755)
    report = examine(returncode=0, CUWIRE_CUDA_MAJOR=13, **first_on("PYTHONPATH", tmp_path))
    assert f"{tool} can't be used: it exits with status 127. broken" in only(report, "warning", "broken-part")


def test_headers_of_another_toolkit(tmp_path):
    # NVRTC alone, in a wheel's layout, and a toolkit that has only headers.
    nvrtc = Path(examine(returncode=0, CUWIRE_CUDA_MAJOR=13)["parts"][0]["path"])
    (tmp_path / "site/nvidia/cu13/lib").mkdir(parents=True)
    for path in nvrtc.parent.glob("libnvrtc*.so.13*"):
        if ".alt" not in path.name:
            (tmp_path / "site/nvidia/cu13/lib" / path.name).write_bytes(path.read_bytes())
    include = tmp_path / "other/nvidia/cu13/include"
    include.mkdir(parents=True)
    (include / "cuda_runtime.h").touch()
    (include / "cuda_runtime_api.h").write_text("#define CUDART_VERSION  13990\n")
    report = examine(
        returncode=0, CUWIRE_CUDA_MAJOR=13, **first_on("PYTHONPATH", f"{tmp_path / 'site'}:{tmp_path / 'other'}")
    )
    assert f"the cudart headers from 13.99 in {include.parent}" in only(report, "warning", "mixed-toolkits")


def test_one_toolkit_is_no_mix():
    report = examine(returncode=0)
    parts, texts = report["parts"], [problem["message"] for problem in report["problems"]]
    same = [part["name"] for part in parts[1:] if part["release"] == parts[0]["release"]]
    assert same and not any(f"{name} from" in text for name in same for text in texts)


@pytest.mark.parametrize(("folder", "fault"), [("missing", "does not exist"), (".", "holds no CUDA toolkit")])
def test_a_cuda_home_that_points_nowhere(tmp_path, folder, fault):
    report = examine(returncode=0, CUDA_HOME=tmp_path / folder)
    assert f"CUDA_HOME is {tmp_path / folder}, which {fault}" in only(report, "warning", "bad-cuda-home")


@pytest.mark.parametrize(
    "name", ["CUWIRE_SIMULATE", "CUWIRE_SIMULATE_CHECKS", "CUWIRE_CUDA_MAJOR", "CUWIRE_CACHE_SIZE"]
)
def test_a_bad_setting(name):
    assert only(examine(**{name: "wrong"}), "error", "bad-setting").startswith(name)
    assert run_command("doctor", returncode=1, **{name: "wrong"}).stdout.endswith("Kernels can't run.\n")


def test_no_compiler():
    code = """
        import sys
        from cuwire import cli
        from cuwire.pathfinder._catalogue import LIBRARIES
        LIBRARIES["nvrtc"].sonames = {12: ("libnone.so.12",), 13: ("libnone.so.13",)}
        sys.argv[1:] = "doctor", "--json"
        sys.exit(cli.main())
    """
    report = json.loads(run_python(code, returncode=1, CUWIRE_CUDA_MAJOR=13).stdout)
    assert "cu13 extra" in only(report, "error", "no-compiler")


def test_a_probe_that_hangs_is_given_up():
    code = """
        import time
        from cuwire.cli._doctor import isolation
        isolation.PATIENCE = 0.1
        print(*isolation.probe(time.sleep, 1000))
    """
    assert run_python(code).stdout == "1000 it gave no answer in 0.1 s\n"
