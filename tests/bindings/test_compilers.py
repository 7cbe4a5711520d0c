"""The real NVRTC, nvJitLink, NVVM and nvFatbin of both major versions, through our bindings and the reference's."""

import json
import re
from importlib import import_module

import pytest

from cuwire.bindings import nvjitlink
from support import build
from support.compilers import LIBRARIES
from support.reference import needs_reference

NOT_IN_CUDA_12 = {
    "nvrtc": {
        "nvrtcGetBundledHeadersInfo",
        "nvrtcGetTileIR",
        "nvrtcGetTileIRSize",
        "nvrtcInstallBundledHeaders",
        "nvrtcRemoveBundledHeaders",
    },
    "nvjitlink": {"get_linked_ltoir", "get_linked_ltoir_size"},
    "nvvm": {"llvm_version"},
    "nvfatbin": {"add_tile_ir"},
}


def run(package, major, folder):
    """For each library, a list of calls: the function, "returned" or an error's class, and two details."""
    code = f"""
        import sys
        sys.path.append({str(build.ROOT / "tests")!r})
        from support import compilers
        compilers.main({package!r})
    """
    build.run_python(code, cwd=folder, CUWIRE_CUDA_MAJOR=major, CUWIRE_SIMULATE=None)
    return json.loads((folder / "log.json").read_text())


@pytest.fixture(scope="module", params=[12, 13])
def major(request):
    if not all(build.has_library(name, request.param) for name in LIBRARIES.values()):
        pytest.skip(f"needs the compiler libraries of CUDA {request.param}")
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for both packages, since LTO IR has the current folder's name in it."""
    return tmp_path_factory.mktemp("compilers")


@pytest.fixture(scope="module")
def ours(major, folder):
    return run("cuwire", major, folder)


@pytest.fixture(scope="module")
def theirs(major, folder):
    return run("cuda", major, folder)


def details(calls, function, outcome="returned"):
    return [rest for name, kind, *rest in calls if (name, kind) == (function, outcome)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_function_is_called_and_those_that_are_missing_name_their_version(ours, major, library):
    bound = {name.lstrip("_") for name in import_module(f"cuwire.bindings._api.{library}").FUNCTIONS}
    assert {name for name, *_ in ours[library]} == bound
    missing = {name: text for name, kind, _, text in ours[library] if kind == "FunctionNotFoundError"}
    _, *version = details(ours["nvrtc"], "nvrtcVersion")[0][0]
    assert set(missing) <= (NOT_IN_CUDA_12[library] if version < [13, 5] else set())
    assert major == 13 or set(missing) == NOT_IN_CUDA_12[library]
    for name, text in missing.items():
        assert re.match(rf"{name} is not in .* CUDA 13\.\d or later", text)


def test_each_library_makes_code(ours, major):
    release = f"release {major}."
    assert details(ours["nvrtc"], "nvrtcVersion")[0][0][1] == major
    assert details(ours["nvjitlink"], "version")[0][0][0] == details(ours["nvfatbin"], "version")[0][0][0] == major
    ((_, (linked,)),) = details(ours["nvjitlink"], "get_linked_ptx")
    assert release in linked
    assert ".entry _Z5scaleIfEvPT_" in linked
    assert "helper" not in linked  # it was inlined
    (_, (compiled,)), *_ = details(ours["nvvm"], "get_compiled_result")
    assert release in compiled
    assert ".entry store" in compiled
    assert details(ours["nvfatbin"], "size")[0][0] > 4000


def test_errors_carry_the_log(ours):
    ((_, absent),) = details(ours["nvjitlink"], "add_file", "nvJitLinkError")
    assert "no such file: absent.cubin" in absent
    (_, option), (_, syntax) = details(ours["nvvm"], "compile_program", "nvvmError")
    assert "-nonsense" in option
    assert "unit.ll (4, 0)" in syntax


def test_the_linker_can_still_read_the_name_of_an_input():
    """It keeps the pointer. The reference frees the text, so this log can't be compared with its."""
    ptx = b""".version 8.0
        .target sm_80
        .address_size 64
        .extern .func absent();
        .visible .entry k() { call absent; }\0"""
    handle = nvjitlink.create(1, ["-arch=sm_80"])
    nvjitlink.add_data(handle, nvjitlink.InputType.PTX, ptx, len(ptx), "".join(["my ", "input"]))
    with pytest.raises(nvjitlink.nvJitLinkError, match="Undefined reference to 'absent' in 'my input'"):
        nvjitlink.complete(handle)
    nvjitlink.destroy(handle)


@needs_reference
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_reference_gives_the_same(ours, theirs, library):
    for mine, other in zip(ours[library], theirs[library], strict=True):
        if mine[1] == "returned":
            assert mine == other
        elif mine[1] == "FunctionNotFoundError":
            assert other[1] in ("FunctionNotFoundError", "RuntimeError")
        else:  # our message adds the call and the log
            assert mine[:3] == other[:3]
            assert other[3] in mine[3]
