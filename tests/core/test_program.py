"""Program, ProgramOptions and ObjectCode."""

import dataclasses
import io
import pickle
from pathlib import Path

import pytest

from cuwire.bindings.checked import nvrtc
from cuwire.core import CUDAError, Kernel, Linker, NVRTCError, ObjectCode, Program, ProgramOptions
from cuwire.core._launch.signature import signature
from support.build import run_python

SOURCE = """
extern "C" __global__ void plain(int a, double* b) {}
template <class T> __global__ void generic(T) {}
"""


def compiled(source=SOURCE, target="cubin", names=(), logs=None, **options):
    return Program(source, "c++", {"arch": "sm_80", **options}).compile(target, names, logs)


def types_of_plain(code):
    return [each.type.name for each in signature("plain", [(0, 4), (8, 8)], *code._facts("plain"))]


def flags(**options):
    return [flag.decode() for flag in ProgramOptions(arch="sm_80", **options).as_bytes("nvrtc")[1:]]


@pytest.mark.parametrize(("target", "start"), [("cubin", b"\x7fELF"), ("ptx", b"//"), ("ltoir", b"\xed")])
def test_targets(target, start):
    code = compiled(target=target, names=["generic<int>"], name="mine")
    assert (code.code_type, code.name, code.code[: len(start)]) == (target, "mine", start)
    assert code.symbol_mapping == {"generic<int>": b"_Z7genericIiEvT_"}


def test_ptx_shows_nothing_of_the_probes():
    linked = Linker(compiled(target="ltoir"), options={"arch": "sm_80", "link_time_optimization": True, "ptx": True})
    for code in compiled(target="ptx"), compiled(target="ptx", debug=True), linked.link("ptx"):
        assert b"cuwire" not in code.code
        assert types_of_plain(code) == ["int", "double*"]


def test_an_error_shows_the_users_line_and_nothing_of_the_probes():
    with pytest.raises(NVRTCError, match=r'mine.cu\(4\): error: identifier "oops"') as caught:
        compiled(SOURCE + "__device__ int f() { return oops; }", name="mine.cu")
    assert "cuwire" not in str(caught.value)


def test_warnings_go_to_the_log():
    log = io.StringIO()
    compiled('extern "C" __global__ void k() { int unused; }', logs=log)
    assert log.getvalue().count('"unused" was declared but never referenced') == 1


def test_options_that_make_no_code_are_an_error():
    with pytest.raises(ValueError, match="make no cubin: that needs an sm_ arch"):
        compiled(arch="compute_80")
    with pytest.raises(ValueError, match="Unsupported target_type='sass'"):
        compiled(target="sass")
    with pytest.raises(RuntimeError, match="Unsupported code_type='c'"):
        Program("", "c")


def test_a_program_compiles_again_until_closed():
    with Program(SOURCE, "c++", {"arch": "sm_80"}) as program:
        nvrtc.nvrtcAddNameExpression(program.handle, "generic<char>")
        assert b"_Z7genericIcEvT_" in program.compile("ptx").code
        assert program.compile("cubin", "generic<long>").symbol_mapping == {"generic<long>": b"_Z7genericIlEvT_"}
    with pytest.raises(RuntimeError, match="Program has been closed"):
        program.compile("ptx")


def test_false_never_switches_an_option_on():
    for field in dataclasses.fields(ProgramOptions):
        if field.type == "bool | None":
            assert all(flag.endswith("=false") for flag in flags(**{field.name: False})), field.name
            if field.name != "use_libdevice":
                assert len(flags(**{field.name: True})) == 1


def test_every_form_of_a_value_takes_effect():
    assert flags(include_path=(Path("/a"), "/b"), diag_suppress=(1, 2), time=Path("t")) == [
        "--include-path=/a",
        "--include-path=/b",
        "--diag-suppress=1",
        "--diag-suppress=2",
        "--time=t",
    ]
    for macros in [[("A", "1"), "B"], (("A", 1), "B"), {"A": True, "B": None}]:
        assert flags(define_macro=macros) == ["--define-macro=A=1", "--define-macro=B"]
    assert flags(use_libdevice=True) == []  # NVRTC always links it
    assert flags(define_macro=("A", "B")) == ["--define-macro=A=B"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"ftz": "false"}, TypeError),
        ({"max_register_count": 1.5}, TypeError),
        ({"std": ["c++17"]}, TypeError),
        ({"include_path": {"/a"}}, TypeError),
        ({"define_macro": [("A", "B", "C")]}, TypeError),
    ],
)
def test_an_option_that_cannot_take_effect_raises(options, error):
    with pytest.raises(error, match=next(iter(options))):
        flags(**options)


def test_nvrtc_cannot_be_told_not_to_optimize():
    with pytest.warns(UserWarning, match="device_code_optimize=False needs debug=True") as caught:
        compiled(device_code_optimize=False)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.slow
@pytest.mark.parametrize("header", ["cuda_fp16.h", "cooperative_groups.h", "mma.h", "cub/block/block_scan.cuh"])
def test_the_toolkits_headers_are_found(header):
    assert compiled(f"#include <{header}>\n" + SOURCE).code


def test_options_show_what_was_given():
    assert repr(ProgramOptions(name=None, ftz=False)) == "ProgramOptions(name='default_program', arch=None, ftz=False)"


def test_options_for_which_there_is_no_code_of_the_target_type():
    with pytest.raises(ValueError, match="make no cubin: that needs an sm_ arch"):
        compiled(target="cubin", arch="compute_80")


def test_the_target_has_the_last_word_on_link_time_optimization():
    assert compiled(target="ptx", link_time_optimization=True).code == compiled(target="ptx").code


def test_a_macro_named_t_leaves_kernels_types_known():
    assert types_of_plain(compiled("#define T U\n" + SOURCE)) == ["int", "double*"]


def test_lto_ir_knows_its_kernels_types_despite_a_wrong_guess():
    source = SOURCE + 'namespace inner { extern "C" __global__ void hidden(int) {} }'
    for each in (SOURCE, source):
        assert types_of_plain(compiled(each, "ltoir")) == ["int", "double*"]


def test_every_kind_of_source_compiles_without_a_driver(no_driver):
    code = f"""
        import pytest
        from cuwire.core import Program
        from cuwire.core.utils import InMemoryProgramCache
        from cuwire.bindings import nvvm
        from support.compilers import IR, IR_KERNEL
        cache, options = InMemoryProgramCache(), {{"arch": "sm_80"}}
        ptx = Program({SOURCE!r}, "c++", options).compile("ptx", cache=cache).code.decode()
        Program(ptx, "ptx", options).compile("cubin", cache=cache)
        ir = IR.format(*nvvm.ir_version(), body=IR_KERNEL)
        Program(ir, "nvvm", {{**options, "use_libdevice": True}}).compile("ptx", cache=cache)
        print(len(cache))
        for source, kind, target in ("", "c++", "ptx"), (ptx, "ptx", "cubin"), (ir, "nvvm", "ptx"):
            with pytest.raises(ValueError, match="pass an arch, such as arch='sm_80'"):
                Program(source, kind).compile(target)
    """
    assert run_python(code, PYTHONPATH=Path(__file__).parents[1], **no_driver).stdout == "3\n"


def test_kernels(device, tmp_path):
    code = compiled(names=["generic<int>"], arch=None)
    (tmp_path / "a.cubin").write_bytes(code.code)
    for each in (code, pickle.loads(pickle.dumps(code)), ObjectCode.from_cubin(tmp_path / "a.cubin")):
        kernel = each.get_kernel("plain")
        assert (kernel.num_arguments, kernel.arguments_info) == (2, [(0, 4), (8, 8)])
    assert code.get_kernel("generic<int>") is code.get_kernel(b"_Z7genericIiEvT_")
    assert Kernel.from_handle(kernel.handle).arguments_info == kernel.arguments_info
    with pytest.raises(CUDAError, match=r"NOT_FOUND.*no kernel 'generic'. It has plain, _Z7"):
        code.get_kernel("generic")


def test_code_that_cannot_be_loaded(device, tmp_path):
    with pytest.raises(CUDAError, match="the cubin is cut short: it has 200 of"):
        ObjectCode.from_cubin(compiled().code[:200]).get_kernel("plain")
    with pytest.raises(CUDAError, match="must be linked"):
        compiled(target="ltoir").get_kernel("plain")
    with pytest.raises(FileNotFoundError):
        ObjectCode.from_cubin(tmp_path / "none").get_kernel("plain")
    with pytest.raises(ValueError, match="give the code itself as bytes"):
        ObjectCode.from_ptx(".version 8.0\n").get_kernel("plain")


PTX = ".version {}\n.target sm_80\n.address_size 64\n.visible .entry k() {{ {} ret; }}"


def test_the_driver_explains_bad_ptx(device):
    assert ObjectCode.from_ptx(PTX.format("8.0", "").encode()).get_module()
    with pytest.raises(CUDAError, match=r"PTX has version 99\.0, and the driver is for CUDA 1\d\.\d"):
        ObjectCode.from_ptx(PTX.format("99.0", "").encode()).get_kernel("k")[1, 1]()
    with pytest.raises(CUDAError, match=r"(?s)INVALID_PTX.*frobnicate"):
        ObjectCode.from_ptx(PTX.format("8.0", "frobnicate;").encode()).get_kernel("k")[1, 1]()
