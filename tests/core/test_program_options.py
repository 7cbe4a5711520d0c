"""Every field of ProgramOptions: its flag, and what the real NVRTC makes of it."""

import dataclasses
import io
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cuwire.bindings.checked import nvrtc
from support.api import core

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")

SOURCE = """
__device__ int value = 7000
#ifdef EXTRA
    + EXTRA
#endif
;
__device__ float helper(float x) { return x; }
extern "C" __global__ void k(float* x, const float* y) { int unused; *x = sqrtf(y[0]) / y[1] + y[2] * y[3]; }
"""
ERROR = "NVRTC_ERROR_COMPILATION"

# A value, its flag, and a text that it brings into the PTX or the log, or takes out of them after a "!".
OPTIONS = {
    "relocatable_device_code": (True, "--relocatable-device-code=true", ".visible .func"),
    "extensible_whole_program": (True, "--extensible-whole-program", None),
    "debug": (True, "--device-debug", ", debug"),
    "lineinfo": (True, "--generate-line-info", None),
    "device_code_optimize": (True, "--dopt=on", None),
    "ptxas_options": (["-v", "-w"], "--ptxas-options=-v --ptxas-options=-w", "ptxas info"),
    "max_register_count": (32, "--maxrregcount=32", None),
    "ftz": (True, "--ftz=true", ".ftz"),
    "prec_sqrt": (False, "--prec-sqrt=false", "sqrt.approx"),
    "prec_div": (False, "--prec-div=false", "div.full"),
    "fma": (False, "--fmad=false", "!fma.rn"),
    "use_fast_math": (True, "--use_fast_math", "div.approx"),
    "extra_device_vectorization": (True, "--extra-device-vectorization", None),
    "link_time_optimization": (True, "--dlink-time-opt", None),
    "gen_opt_lto": (True, "--gen-opt-lto", None),
    "define_macro": (("EXTRA", "1"), "--define-macro=EXTRA=1", "7001"),
    "undefine_macro": ("GONE", "--undefine-macro=GONE", None),
    "include_path": ("folder", "--include-path=folder", None),
    "pre_include": ("extra.h", "--pre-include=extra.h", "7002"),
    "no_source_include": (True, "--no-source-include", None),
    "std": ("c++14", "--std=c++14", None),
    "builtin_move_forward": (False, "--builtin-move-forward=false", None),
    "builtin_initializer_list": (False, "--builtin-initializer-list=false", None),
    "disable_warnings": (True, "--disable-warnings", "!never referenced"),
    "restrict": (True, "--restrict", "ld.global.nc"),
    "device_as_default_execution_space": (True, "--device-as-default-execution-space", None),
    "device_int128": (True, "--device-int128", None),
    "optimization_info": ("inline", "--optimization-info=inline", None),
    "no_display_error_number": (True, "--no-display-error-number", "!#177"),
    "diag_error": (177, "--diag-error=177", ERROR),
    "diag_suppress": ([177, 550], "--diag-suppress=177 --diag-suppress=550", "!never referenced"),
    "diag_warn": (177, "--diag-warn=177", None),
    "brief_diagnostics": (True, "--brief-diagnostics=true", "!int unused;"),
    "time": ("made", "--time=made", None),
    "split_compile": (2, "--split-compile=2", None),
    "fdevice_syntax_only": (True, "--fdevice-syntax-only", None),
    "minimal": (True, "--minimal", None),
    "no_cache": (True, "--no-cache", None),
    "fdevice_time_trace": ("made", "--fdevice-time-trace=made", None),
    "device_float128": (True, "--device-float128", None),
    "frandom_seed": ("7", "--frandom-seed=7", None),
    "ofast_compile": ("max", "--Ofast-compile=max", None),
    "pch": (True, "--pch", None),
    "create_pch": ("made", "--create-pch=made", None),
    "use_pch": ("absent.pch", "--use-pch=absent.pch", "absent.pch"),
    "pch_dir": (".", "--pch-dir=.", None),
    "pch_verbose": (True, "--pch-verbose=true", None),
    "pch_messages": (False, "--pch-messages=false", None),
    "instantiate_templates_in_pch": (False, "--instantiate-templates-in-pch=false", None),
    "numba_debug": (True, "--numba-debug", None),
}
COMPANIONS = {
    "undefine_macro": {"define_macro": "GONE"},
    "gen_opt_lto": {"link_time_optimization": True},
    "device_float128": {"arch": "sm_100"},
    "numba_debug": {"debug": True},
}
# Source that compiles only with the option, or only without it.
DECIDED = {
    "undefine_macro": ("#ifdef GONE\n#error\n#endif", True),
    "include_path": ("#include <inner.h>", True),
    "no_source_include": ('#include "extra.h"', False),
    "std": ('static_assert(__cplusplus == 201402L, "");', True),
    "builtin_move_forward": ("__device__ int f(int x) { return std::move(x); }", False),
    "builtin_initializer_list": ("__device__ void f(std::initializer_list<int>) {}", False),
    "device_as_default_execution_space": ("int f() { return 1; }", True),
    "device_int128": ("__device__ __int128 wide;", True),
    "device_float128": ("__device__ __float128 wide;", True),
    "minimal": ("__device__ float f(cudaTextureObject_t t) { return tex1D<float>(t, 0); }", False),
}


@pytest.fixture(autouse=True)
def headers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("extra.h").write_text("#define EXTRA 2\n")
    Path("folder").mkdir()
    Path("folder/inner.h").touch()


def flags(**options):
    return b" ".join(core.ProgramOptions(arch="sm_80", **options).as_bytes("nvrtc")[1:]).decode()


def outcome(source, **options):
    """The code and the log, or the error."""
    log, target = io.StringIO(), "ltoir" if options.get("link_time_optimization") else "ptx"
    program = core.Program(source, "c++", core.ProgramOptions(**{"arch": "sm_80", **options}))
    try:
        return program.compile(target, logs=log).code.decode("latin-1") + log.getvalue()
    except Exception as error:
        if type(error).__name__ != "NVRTCError":  # each package has its own class
            raise
        return str(error)


@pytest.fixture(scope="module")
def plain():
    """Made first, since on the reference `restrict` outlasts its compile."""
    return outcome(SOURCE)


@both
def test_each_option_gives_its_flag():
    elsewhere = {"name", "arch", "extra_sources", "use_libdevice", "use_bundled_headers"}
    assert {field.name for field in dataclasses.fields(core.ProgramOptions)} == {*OPTIONS, *elsewhere}
    assert {name: flags(**{name: row[0]}) for name, row in OPTIONS.items()} == {
        name: row[1] for name, row in OPTIONS.items()
    }


@pytest.mark.slow
@both
@pytest.mark.parametrize("name", OPTIONS)
def test_nvrtc_takes_each_option(name, plain):
    value, _, sign = OPTIONS[name]
    if name == "numba_debug" and nvrtc.nvrtcVersion() < (13, 2):
        pytest.skip("this NVRTC lacks it")
    options = {**COMPANIONS.get(name, {}), name: value}
    if name in DECIDED:
        source, is_needed = DECIDED[name]
        results = outcome(source, **options), outcome(source, **{**options, name: None})
        assert [".version" in each for each in results] == [is_needed, not is_needed]
        assert ERROR in results[is_needed]
        return
    result = outcome(SOURCE, **options)
    assert "NVRTC_ERROR" not in result or name in ("diag_error", "use_pch")
    assert any(file.startswith("made") for file in os.listdir()) == (value == "made")
    if sign:
        text = sign.removeprefix("!")
        assert (text in result, text in plain) == (text == sign, text != sign)


@both
def test_bundled_headers_are_kept_in_the_users_cache(tmp_path, monkeypatch):
    for setting in "XDG_CACHE_HOME", "CUWIRE_CACHE_DIR":
        monkeypatch.setenv(setting, str(tmp_path))
    if nvrtc.nvrtcVersion() < (13, 3):
        with pytest.raises(RuntimeError, match=r"use_bundled_headers.*13\.3"):
            outcome("", use_bundled_headers=True)
        return
    assert flags(use_bundled_headers=True).startswith(f"--use-bundled-headers={tmp_path}/")
    assert ".version" in outcome("#include <cuda/std/cstdint>", use_bundled_headers=True)
    assert list(tmp_path.rglob("cstdint"))


@both
def test_values_count_as_they_do_in_python():
    assert flags(debug=2, lineinfo="1", ftz="", restrict=0, include_path=False) == (
        "--device-debug --generate-line-info --ftz=false"
    )
    assert flags(max_register_count="32", include_path=deque("ab"), diag_suppress=["177"]) == (
        "--maxrregcount=32 --include-path=a --include-path=b --diag-suppress=177"
    )


@both
@pytest.mark.filterwarnings("ignore:.*(always optimizes|do nothing to it)")
def test_options_that_are_idle_do_not_stop_a_compile():
    assert outcome(SOURCE, device_code_optimize=False) == outcome(SOURCE)
    ptx = core.Program(SOURCE, "c++", core.ProgramOptions(arch="sm_80")).compile("ptx").code.decode()
    idle = {name: row[0] for name, row in OPTIONS.items() if name != "link_time_optimization"}
    options = core.ProgramOptions(arch="sm_80", **{**idle, "time": True, "debug": None})
    program = core.Program(ptx, "ptx", options)
    options.arch = "sm_1"  # too late to matter
    assert program.compile("cubin").code.startswith(b"\x7fELF")


def test_restrict_reaches_no_other_compile():
    """NVRTC itself leaves it on."""
    asked = [False, True, False, False, True, False] * 2

    def is_restricted(restrict):
        return "ld.global.nc" in outcome(SOURCE, restrict=restrict, minimal=True, no_cache=True)

    assert list(map(is_restricted, asked[:5])) == asked[:5]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(is_restricted, asked)) == asked
