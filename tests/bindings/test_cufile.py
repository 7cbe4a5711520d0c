"""cuFile on its real libraries. Each case runs in a process of its own, in a folder for the library's log."""

import os
import tempfile
from pathlib import Path

import pytest

from support.build import has_library, run_python


@pytest.fixture
def run(tmp_path):
    def run(major, code, **environment):
        if not has_library("cufile", major):
            pytest.skip(f"needs the cuFile of CUDA {major}")
        return run_python(code, cwd=tmp_path, CUWIRE_CUDA_MAJOR=major, CUWIRE_SIMULATE=None, **environment).stdout

    return run


@pytest.mark.parametrize("major", [12, 13])
def test_parameters(run, major):
    code = """
        from cuwire.bindings import cufile
        size = cufile.SizeTConfigParameter.PROPERTIES_MAX_DIRECT_IO_SIZE_KB
        poll = cufile.BoolConfigParameter.PROPERTIES_USE_POLL_MODE
        level = cufile.StringConfigParameter.LOGGING_LEVEL
        for number, flag, text in [(2048, True, "WARN"), (4096, False, "ERROR")]:
            cufile.set_parameter_size_t(size, number)
            cufile.set_parameter_bool(poll, flag)
            cufile.set_parameter_string(level, text)
            print(cufile.get_parameter_size_t(size), cufile.get_parameter_bool(poll), end=" ")
            print(cufile.get_parameter_string(level, 64))
        print(cufile.use_count(), 12 if cufile.get_version() < 1150 else 13)
    """
    assert run(major, code).splitlines() == ["2048 True WARN", "4096 False ERROR", f"0 {major}"]


def test_limits_of_parameters(run):
    code = """
        from cuwire.bindings import cufile
        print(cufile.get_parameter_min_max_value(cufile.SizeTConfigParameter.PROPERTIES_MAX_DIRECT_IO_SIZE_KB))
    """
    assert run(13, code) == "(64, 16384)\n"


def test_cuda_12_says_which_release_a_newer_call_needs(run):
    code = """
        from cuwire.bindings import checked, cufile
        for name, *arguments in [("get_parameter_min_max_value", 0), ("get_stats_l2", 0), ("readv", 0, b"", 0)]:
            try:
                getattr(cufile, name)(*arguments)
            except checked.FunctionNotFoundError as error:
                print(error.args[0].split()[0], error.args[0].split("It needs the library of ")[1])
    """
    assert run(12, code).splitlines() == [
        "get_parameter_min_max_value CUDA 13.0 or later.",
        "get_stats_l2 CUDA 13.0 or later.",
        "readv CUDA 13.4 or later.",
    ]


@pytest.mark.parametrize("major", [12, 13])
def test_without_a_driver_opening_fails_and_does_not_hang(run, major, no_driver):
    code = """
        from cuwire import pathfinder
        from cuwire.bindings import cufile
        for call in (cufile.driver_open, lambda: cufile.handle_register(cufile.Descr(type=1))):
            try:
                call()
            except pathfinder.DynamicLibNotFoundError as error:
                print(str(error).startswith("The NVIDIA driver was not found"))
    """
    assert run(major, code).split() == ["True", "True"]


@pytest.mark.gpu("cuFile is not simulated")
def test_on_a_gpu(run):
    """CUWIRE_TEST_FILES names a folder on a file system that cuFile can use."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("CUWIRE_TEST_FILES", "/dev/shm")) as folder:
        code = Path(__file__).with_name("cufile_on_a_gpu.py").read_text()
        assert run(13, code, FOLDER=folder).split() == ["plain", "batched", "streamed", "statistics", "closing"]
