"""Large headers stay precompiled, and are still seen to change. The benchmark has the times."""

import fcntl
import io
import os
import tempfile
import warnings
from pathlib import Path

import pytest

import cuwire
from cuwire._device_code import precompiled
from cuwire.bindings.checked import nvrtc
from cuwire.core import NVRTCError

pytestmark = pytest.mark.slow

HEADER = "#include <cuda/std/type_traits>\n__device__ int warns() { int unused; return %d; }\n"
KERNEL = "__global__ void k(double* o) { o[0] = warns() * cuda::std::is_signed_v<int> + %s; o[1] = __LINE__; }\n"


def ways(runs):
    """What each run of NVRTC did about a precompiled header, since this was last called."""
    found = [next((flag[2:].split(b"-")[0] for flag in flags if b"-pch=" in flag), b"none").decode() for flags in runs]
    runs.clear()
    return found


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch, tmp_path):
    monkeypatch.setattr(precompiled, "_kept", {})
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


@pytest.mark.parametrize("host", ["// none", "#include <stdio.h>"], ids=["as it is", "with host code"])
def test_an_edit_uses_them_and_a_changed_header_does_not(stored, runs, host):
    def run(added):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            values = stored(f'{host}\n#include "mine.h"\n#include <cuda/std/utility>\n{KERNEL % added}', 2)
        assert [str(each.message).partition(": warning")[0] for each in caught] == ["mine.h(2)"]
        return values, ways(runs)

    Path("mine.h").write_text(HEADER % 10)
    with pytest.raises(NVRTCError, match=r'default_program\(4\): error: identifier "oops"') as caught:
        run("oops")
    assert "precompiled" not in str(caught.value) and "PCH" not in str(caught.value)
    runs.clear()
    assert [run(1), run(2), run(1)] == [([11, 4], ["use"]), ([12, 4], ["use"]), ([11, 4], [])]
    Path("mine.h").write_text(HEADER % 20)
    assert [run(2), run(3)] == [([22, 4], ["create"]), ([23, 4], ["use"])]
    assert list(Path("temporary").iterdir()) == []


def test_the_code_is_the_same_and_options_are_told_apart(runs):
    def code(value, **options):
        source = HEADER % 1 + KERNEL % value
        return cuwire.object_code(cuwire.compile(source, arch="compute_80", disable_warnings=True, **options)).code

    assert code(1) != code(2) == code(2, no_cache=True)
    assert code("N", define_macro={"N": 2}) == code(2)
    assert ways(runs) == ["create", "use", "none", "create"]


@pytest.mark.parametrize("obstacle", ["no folder", "a full disk", "another process, and little room"])
def test_they_are_done_without_where_they_cannot_be_written(stored, runs, monkeypatch, obstacle, request):
    if obstacle == "no folder":
        monkeypatch.setattr(tempfile, "tempdir", "/proc/nowhere")
    else:
        monkeypatch.setattr(os, "cpu_count", lambda: 2)
        monkeypatch.setattr(precompiled, "_free", lambda _: precompiled.ROOM - (obstacle == "a full disk"))
    if "another" in obstacle:
        fcntl.flock(held := os.open(tempfile.gettempdir(), os.O_RDONLY), fcntl.LOCK_EX)
        request.addfinalizer(lambda: os.close(held))
    assert (stored(HEADER % 1 + KERNEL % 1, 2, disable_warnings=True), ways(runs)) == ([2, 3], ["none"])


def test_a_file_that_is_included_further_down_is_still_watched(stored):
    start = "#include <cuda/std/type_traits>\n__global__ void k(double* o) { o[0] =\n"
    assert stored(start + "0; }") == [0]
    for value in 1, 2:
        Path("value.inc").write_text(str(value))
        assert stored(start + '/* here */ #include "value.inc"\n; }') == [value]


def test_packing_that_a_header_leaves_on_outlasts_an_edit(stored):
    Path("packed.h").write_text("#pragma pack(push, 1)")
    source = '#include <cuda/std/type_traits>\n#include "packed.h"\nstruct S { char c; int i; };\n'
    source += "__global__ void k(double* o) { o[0] = sizeof(S) + %d; }"
    assert [stored(source % added) for added in (0, 10)] == [[5], [15]]


def test_they_are_made_again_once_nvrtc_refuses_them(runs):
    def edit(value):
        cuwire.compile(HEADER % 1 + KERNEL % value, arch="compute_80", logs=(log := io.StringIO()))
        assert "PCH" not in log.getvalue()

    edit(0)
    nvrtc.nvrtcSetPCHHeapSize(nvrtc.nvrtcGetPCHHeapSize() + (256 << 20))
    for value in 1, 2, 3:
        edit(value)
    assert ways(runs) == ["create", "use", "create", "use"]


def test_the_users_own_are_not_trusted_with_adapted_source(stored, tmp_path):
    for value in 1, 2:
        source = f"#include <stdio.h>\nconst int N = {value};\n#include <cuda/std/type_traits>\n"
        assert stored(source + "__global__ void k(double* o) { o[0] = N; }", pch=True, pch_dir=tmp_path) == [value]
