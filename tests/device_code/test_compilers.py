"""What NVRTC's state, its age or its locks could do to a compile."""

import os
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire import _building
from cuwire.bindings.checked import nvrtc
from cuwire.core import NVRTCError
from support.build import has_library, run_python

ALIASING = "__global__ void k(int* a, const int* b, int* o) { o[1] = *b; *a = 2; o[0] = *b; }"
ARCH = "__global__ void k(int* x) { *x = __CUDA_ARCH__; }"


def code_of(source, **options):
    return cuwire.object_code(cuwire.compile(source, **options))


def test_another_librarys_restrict_reaches_neither_a_kernel_nor_the_cache():
    program = nvrtc.nvrtcCreateProgram("__global__ void other(int* a) { *a = 1; }", "other.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, 1, [b"--restrict"])
    nvrtc.nvrtcDestroyProgram(program)
    assert [b".nc" in code_of(ALIASING, arch="compute_80").code for _ in ("cold", "warm")] == [False, False]
    assert b".nc" in code_of(ALIASING, arch="compute_80", restrict=True).code


def test_an_nvrtc_without_a_cache_is_not_told_to_bypass_it(monkeypatch):
    given, real = [], nvrtc.nvrtcCompileProgram
    monkeypatch.setattr(nvrtc, "nvrtcVersion", lambda: (12, 8))
    monkeypatch.setattr(nvrtc, "nvrtcCompileProgram", lambda *arguments: given.append(arguments[2]) or real(*arguments))
    code_of(ALIASING, arch="compute_80", restrict=True, no_cache=True)
    assert [(b"--restrict" in flags, b"--no-cache" in flags) for flags in given] == [(True, False), (False, False)]


@pytest.mark.parametrize("kind", [bool, np.bool_, np.array])
def test_a_boolean_as_a_macros_value(kind, stored):
    source = "__global__ void k(double* o) {\n#if ON && !OFF\no[0] = ON + 1;\n#endif\n}"
    assert stored(source, define_macro={"ON": kind(True), "OFF": kind(False)}) == [2]


def test_a_device_that_is_newer_than_nvrtc_gets_ptx(monkeypatch):
    newest = max(nvrtc.nvrtcGetSupportedArchs())
    monkeypatch.setattr(_building, "device_arch", lambda: f"sm_{newest + 10}")
    code = code_of(ARCH)
    assert code.code_type == "ptx" and f".target sm_{newest}\n".encode() in code.code
    with pytest.raises(NVRTCError, match=f"The arch is 'sm_{newest + 10}'"):
        code_of(ARCH, arch=f"sm_{newest + 10}")


@pytest.mark.slow
@pytest.mark.parametrize(("first", "major"), [("", 12), ("nvrtc.nvrtcVersion()", 13)])
def test_a_device_that_is_too_old_gets_toolkit_12(first, major):
    if not (has_library("nvrtc", 12) and has_library("nvrtc", 13)):
        pytest.skip("needs both toolkits")
    code = f"""
        import cuwire
        from cuwire import _building
        from cuwire.bindings.checked import nvrtc
        {first}
        _building.device_arch = lambda: "sm_61"
        module = cuwire.compile("#include <stdio.h>\\n{ARCH}")
        print(b".target sm_61" in cuwire.object_code(module)._ptx, dir(module), nvrtc.nvrtcVersion()[0])
        try:
            cuwire.compile("__device__ oops x;")
        except cuwire.core.NVRTCError as error:
            print(error.status.name)
    """
    done = run_python(code, CUWIRE_SIMULATE=1, CUWIRE_CUDA_MAJOR=None)
    assert done.stdout.splitlines() == [f"True ['k'] {major}", "NVRTC_ERROR_COMPILATION"]


def test_without_toolkit_12_the_error_names_the_extra(monkeypatch):
    if nvrtc.nvrtcVersion() < (13, 0):
        pytest.skip("needs NVRTC 13")
    monkeypatch.setattr(_building, "device_arch", lambda: "sm_70")
    monkeypatch.setattr("cuwire._older_toolkit._is_installed", lambda: False)
    with pytest.raises(NVRTCError, match=r"cuwire\[cu12\]"):
        code_of(ARCH)


@pytest.mark.slow
def test_a_child_that_is_forked_during_compiles_can_compile():
    Path("large.cu").write_text("".join(f"__global__ void k{n}(float* x) {{ *x = sinf(*x); }}\n" for n in range(20)))
    code = f"""
        import faulthandler, os, pathlib, threading, cuwire
        from cuwire.core._compiling.nvrtc_unit import Unit
        started, done, real = threading.Event(), threading.Event(), Unit.run
        Unit.run = lambda *arguments: started.set() or real(*arguments)
        def keep_compiling():
            while not done.is_set():
                cuwire.compile(pathlib.Path({os.path.abspath("large.cu")!r}), arch="sm_80", no_cache=True)
        threads = [threading.Thread(target=keep_compiling) for _ in range(2)]
        [thread.start() for thread in threads]
        for _ in range(3):
            started.clear(); started.wait()
            if not (child := os.fork()):
                faulthandler.dump_traceback_later(30, exit=True)
                os._exit(dir(cuwire.compile({ARCH!r}, arch="sm_80", no_cache=True)) != ["k"])
            print(os.waitpid(child, 0)[1])
        done.set()
    """
    assert run_python(code, PYTHONWARNINGS="ignore").stdout.split() == ["0"] * 3
