"""Source as people save it compiles as a clean file does, or gets a message that names the cause."""

import os
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.core import Linker, LinkerOptions, NVRTCError, ObjectCode, Program
from cuwire.core._compiling.nvrtc_unit import Unit
from support.build import has_library, run_python

SOURCE = """// café
#define VALUE \\
    7000
extern "C" __global__ void k(int* x, short) { x[1] = VALUE + __LINE__; }
template <class T> __global__ void g(T* x) { x[1] = __LINE__; }
"""
SAVED = {
    "a mark": SOURCE.encode("utf-8-sig"),
    "CRLF": SOURCE.replace("\n", "\r\n").encode(),
    "Latin-1": SOURCE.encode("latin-1"),
    "Shift-JIS": SOURCE.replace("café", "変換表").encode("shift_jis"),  # its last byte is that of a backslash
    "Big5 and CRLF": SOURCE.replace("café", "成功").replace("\n", "\r\n").encode("big5"),
    "no last newline": SOURCE.strip().encode(),
}
WIDE = ["utf-16", "utf-16-be", "utf-32"]
FOLDERS = ["my kernels, it's é 工具", "back\\slash", os.fsdecode(b"latin \xe9")]


def ptx(source, **options):
    return cuwire.object_code(cuwire.compile(source, arch="compute_80", **options)).code


def result(kernel, *arguments):
    kernel[1, 1](x := cuwire.zeros(2, np.int32), *arguments)
    return x.to_numpy()[1]


@pytest.mark.parametrize("how", SAVED)
def test_a_file_and_its_text_give_the_clean_files_code(tmp_path, how):
    (path := tmp_path / "k.cu").write_text(SOURCE, "utf-8")
    clean, text = ptx(path), SAVED[how].decode(errors="surrogateescape")
    path.write_bytes(SAVED[how])
    assert ptx(path) == ptx(text, name=path) == clean
    assert Program(text, "c++", {"arch": "compute_80", "name": path}).compile("ptx").code == clean


def test_a_file_whose_lines_end_in_cr_alone(tmp_path):
    (path := tmp_path / "k.cu").write_text(SOURCE, "utf-8", newline="\r")
    assert ptx(path) == ptx(SOURCE, name=path)


@pytest.mark.parametrize("how", [*SAVED, "CR alone"])
def test_a_header_gives_the_same_results(tmp_path, how, device):
    (tmp_path / "k.h").write_bytes(SAVED.get(how) or SOURCE.replace("\n", "\r").encode())
    assert result(cuwire.compile("#include <k.h>", include_path=tmp_path).k, 0) == 7004


@pytest.mark.parametrize("name", FOLDERS, ids=ascii)
def test_any_folder_serves_with_the_cache_cold_and_warm(tmp_path, name, monkeypatch, device):
    (folder := tmp_path / name).mkdir()
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(folder / 'the "cache"'))
    (folder / "k.cu").write_bytes('#include "beside.h"\r\n'.encode("utf-8-sig"))
    (folder / "beside.h").write_text("#include <k.h>")
    (folder / "k.h").write_bytes(SAVED["Latin-1"])
    for _ in "cold", "warm":
        module = cuwire.compile(folder / "k.cu", include_path=folder)
        assert (result(module.k, 0), result(module["g<int>"])) == (7004, 5)
        monkeypatch.setattr(Unit, "compile", lambda *_: pytest.fail("a miss"))


@pytest.mark.simulator("a GPU does not see the overrun")
@pytest.mark.parametrize("name", FOLDERS, ids=ascii)
def test_a_finding_names_the_users_file_and_line(tmp_path, name, device):
    (tmp_path / name).mkdir()
    (path := tmp_path / name / "k.cu").write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(sim.OutOfBoundsError) as caught:
        cuwire.compile(path).k[1, 1](x := cuwire.zeros(1, np.int32), 0)
        x.to_numpy()
    assert (caught.value.file, caught.value.line) == (str(path), 4)


@pytest.mark.parametrize("encoding", WIDE)
def test_wide_text_is_named_as_the_cause(tmp_path, encoding):
    (path := tmp_path / "k.cu").write_text(SOURCE, encoding)
    message = f"{re.escape(str(path))} .*UTF-16 .*save it as UTF-8"
    with pytest.raises(ValueError, match=message):
        ptx(path)
    with pytest.raises(NVRTCError, match=message):
        ptx(f'#include "{path}"')
    path.write_text(ptx(SOURCE).decode(), encoding)
    with pytest.raises(ValueError, match=message):
        ObjectCode.from_ptx(path).get_kernel("k")


@pytest.mark.parametrize("major", [12, 13])
def test_what_nvrtc_cannot_read_is_named(tmp_path, major):
    if not has_library("nvrtc", major):
        pytest.skip(f"needs NVRTC {major}")
    (folder := tmp_path / 'a "quote"').mkdir()
    for name, data in {
        "marked.h": SAVED["a mark"],
        "wide.h": SOURCE.encode("utf-16"),
        "pasted.h": "\n\t/* é */ using\xa0T = int;".encode(),
        "latin.h": "using caf\xe9 = int;".encode("latin-1"),
        "quoted.h": SAVED["CRLF"],
    }.items():
        (folder / name).write_bytes(data)
    code = f"""
        from cuwire.core import NVRTCError, Program
        options = dict(include_path={str(folder)!r}, arch="sm_80", lineinfo=True)
        for name in "marked", "wide", "pasted", "latin", "quoted":
            try:
                Program(f"#include <{{name}}.h>", "c++", options).compile("cubin")
            except NVRTCError as error:
                print(str(error).splitlines()[-1])
    """
    marked, wide, pasted, latin, quoted = run_python(code, CUWIRE_CUDA_MAJOR=major).stdout.splitlines()
    assert marked.startswith(f"{folder}/marked.h(1) has a byte-order mark")
    assert wide.startswith(f"{folder}/wide.h has NUL characters, so it is UTF-16")
    assert pasted.startswith(f"{folder}/pasted.h(2) has U+00A0 (no-break space)")
    assert latin.startswith(f"{folder}/latin.h(1) has a byte that is not UTF-8")
    assert "If a folder's name has a \", rename it" in quoted


def test_a_ptx_file_with_a_mark_and_crlf(tmp_path, device):
    text = ptx(SOURCE).rstrip(b"\0\n").decode()
    text = re.sub(r"\.version \S+", ".version 8.0", text)  # the driver may be older than NVRTC
    (path := tmp_path / "工具 k.ptx").write_text(text, "utf-8-sig", newline="\r\n")
    linked = Linker(ObjectCode.from_ptx(path), options=LinkerOptions(arch=f"sm_{device.arch}")).link("cubin")
    for code in ObjectCode.from_ptx(path), linked:
        assert result(code.get_kernel("k"), np.int16(0)) == 7004


def line_of(marker, later=0):
    """Of this file. The marker is given in two parts, so that the call doesn't count."""
    (number,) = (at + 1 for at, line in enumerate(Path(__file__).read_text("utf-8").split("\n")) if marker in line)
    return f'in File "{__file__}", line {number + later}'


def test_an_error_in_a_string_leads_to_its_line_of_python():
    size = 4
    source = f"""
        __device__ int a[{size}];
        template <class T> __global__ void g(T t) {{
            t.member = 1; // in a template
        }}
        #ifdef BROKEN
        __device__ int b = missing; // at once
        #endif
    """
    with pytest.raises(NVRTCError) as caught:
        cuwire.compile(textwrap.dedent(source), define_macro="BROKEN")
    assert str(caught.value).endswith(f"default_program(7) is {line_of('// at' + ' once')}")
    with pytest.raises(NVRTCError) as caught:
        cuwire.compile(source, name="mine")["g<int>"]
    assert str(caught.value).endswith(f"mine(4) is {line_of('// in a' + ' template')}")


def test_equal_lines_are_told_apart_by_their_neighbours_or_not_at_all():
    good = """
        __device__ int value; __global__ void k() {
        value = 1;
        }"""
    bad = """
        __global__ void other() { // the line before
        value = 1;
        }"""
    assert b".entry" in ptx(good)
    with pytest.raises(NVRTCError) as caught:
        Program("\n\n" + bad, "c++", {"arch": "compute_80"}).compile("ptx")
    assert str(caught.value).endswith(f"default_program(5) is {line_of('// the line' + ' before', 1)}")
    with pytest.raises(NVRTCError) as caught:
        ptx(bad.split("\n")[2])
    assert "is in File" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("\n#define V\xa03\n__device__ int x = V;", "(2) has U+00A0 (no-break space)"),
        ("#define S \u201ca\u201d\n__global__ void k() { printf(S); }", "(1) has U+201C"),
        ("__global__ void k(int n, byte* x) {\n\xa0x[0] = 1; }", "(2) has U+00A0"),
    ],
)
def test_source_from_elsewhere_gets_a_hint(source, hint):
    with pytest.raises(NVRTCError, match=re.escape(hint)):
        cuwire.compile(source, arch="sm_80")


@pytest.mark.parametrize("source", ["#include <stdio.h>", "__device__ uint32_t x;", "int main() {}"])
def test_a_program_takes_source_as_it_is_and_says_what_takes_more(source):
    with pytest.raises(NVRTCError, match=r"cuwire\.compile\(\) takes host code") as caught:
        Program(source, "c++", {"arch": "sm_80"}).compile("cubin")
    assert "-default-device" not in str(caught.value)
    assert ("device_as_default_execution_space=True" in str(caught.value)) == ("main" in source)
