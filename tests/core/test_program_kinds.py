"""Program for each kind of source, and precompiled headers."""

import ctypes
import io
import pickle
import weakref
from importlib import import_module
from pathlib import Path

import pytest

from cuwire.bindings import nvvm
from cuwire.pathfinder._file_catalogue import BITCODE_LIBRARIES
from support.api import IS_REFERENCE, core
from support.compilers import IR

CXX = 'extern "C" __global__ void store(int* to) { *to = 7; }'
CALLER = """
declare i32 @CALLED(i32)
define void @store(i32* %to) { %value = call i32 @CALLED(i32 -7)  store i32 %value, i32* %to  ret void }
!nvvm.annotations = !{!1}
!1 = !{void (i32*)* @store, !"kernel", i32 1}
"""
NEGATE = "define i32 @negate(i32 %x) { %y = sub i32 0, %x  ret i32 %y }"
TARGET = {"c++": "cubin", "ptx": "cubin", "nvvm": "ptx"}

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")


def ir(body):
    return IR.format(*nvvm.ir_version(), body=body)


def program(code, kind, **options):
    return core.Program(code, kind, core.ProgramOptions(**options))


def source(kind):
    if kind == "nvvm":
        return ir(CALLER.replace("declare i32 @CALLED(i32)", NEGATE).replace("CALLED", "negate"))
    return CXX if kind == "c++" else program(CXX, "c++", lineinfo=True).compile("ptx").code.decode()


def stored(code, stream):
    with core.LegacyPinnedMemoryResource().allocate(4) as buffer:
        core.launch(stream, core.LaunchConfig(grid=1, block=1), code.get_kernel("store"), buffer)
        stream.sync()
        return ctypes.c_int.from_address(int(buffer.handle)).value


def bindings(name):
    return import_module(f"{'cuda' if IS_REFERENCE else 'cuwire'}.bindings.{name}")


@both
@pytest.mark.parametrize("kind", TARGET)
def test_each_kind_runs_and_pickles(kind, stream):
    options = {} if kind == "nvvm" else {"lineinfo": True}
    code = program(source(kind), kind.upper(), name="mine", **options).compile(TARGET[kind].upper())
    assert (code.code_type, code.name) == (TARGET[kind], "mine")
    assert stored(code, stream) == stored(pickle.loads(pickle.dumps(code)), stream) == 7


@both
@pytest.mark.parametrize(("kind", "backend"), [("c++", "NVRTC"), ("ptx", "nvJitLink"), ("nvvm", "NVVM")])
def test_backend_and_handle(kind, backend):
    made = program(source(kind), kind)
    assert made.backend is core.typing.CompilerBackendType(backend)
    assert repr(made) == f"<Program backend='{backend}'>"
    assert weakref.ref(made)() is made
    handle = int(made.handle)
    made.compile(TARGET[kind])
    assert (int(made.handle), made.pch_status, made.is_closed) == (handle, None, False)
    assert handle != 0
    made.close()
    made.close()
    assert (int(made.handle), made.backend, made.is_closed) == (0, backend, True)
    with pytest.raises(RuntimeError, match="closed"):
        made.compile(TARGET[kind])


@both
def test_what_each_kind_refuses():
    for kind, target in ("c++", "fatbin"), ("ptx", "ltoir"), ("nvvm", "cubin"):
        with pytest.raises(ValueError, match="target_type"):
            program(source(kind), kind).compile(target)
        with pytest.raises(TypeError):
            program(1, kind)
    for kind in "c++", "ptx":
        with pytest.raises(TypeError):
            program(source(kind).encode(), kind)
        with pytest.raises(ValueError, match="extra_sources"):
            program(source(kind), kind, extra_sources=[("a", "b")])


@both
def test_errors_have_the_compilers_log():
    with pytest.raises(bindings("nvvm").nvvmError, match=r"mine \(1, 0\): parse expected"):
        program("nonsense", "nvvm", name="mine").compile("ptx")
    with pytest.raises(bindings("nvjitlink").nvJitLinkError, match="frobnicate"):
        program(source("ptx").replace("ret;", "frobnicate;"), "ptx").compile("cubin")


@pytest.mark.parametrize("kind", TARGET)
def test_a_program_compiles_twice(kind):
    made = program(source(kind), kind)
    assert made.compile(TARGET[kind]).code == made.compile(TARGET[kind]).code


def test_ptx_takes_the_linkers_options():
    log = io.StringIO()
    program(source("ptx"), "ptx", time="ignored", no_cache=True).compile("cubin", logs=log)
    assert "time" in log.getvalue()
    plain = program(source("ptx"), "ptx").compile("cubin").code
    assert program(source("ptx"), "ptx", ptxas_options=["-O0"]).compile("cubin").code != plain


def test_no_option_for_ptx_vanishes(stream):
    with pytest.warns(UserWarning, match="do nothing to it: define_macro, std") as caught:
        program(source("ptx"), "ptx", std="c++17", define_macro="A", restrict=False)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="only in a cubin: max_register_count"):
        program(source("ptx"), "ptx", max_register_count=32).compile("ptx")
    assert stored(program(source("ptx"), "ptx").compile("ptx"), stream) == 7


def test_ptx_keeps_its_kernels_parameter_types(stream):
    ptx = program('extern "C" __global__ void k(int) {}', "c++").compile("ptx").code.decode()
    kernel = pickle.loads(pickle.dumps(program(ptx, "ptx").compile("cubin").get_kernel("k")))
    with pytest.raises(TypeError, match="argument 1"):
        kernel[1, 1, stream](1.5)


@both
@pytest.mark.parametrize("form", [str, str.encode, lambda text: bytearray(text.encode())])
def test_extra_sources(form, stream):
    caller = form(ir(CALLER.replace("CALLED", "negate")))
    assert stored(program(caller, "nvvm", extra_sources=[("negate", form(ir(NEGATE)))]).compile("ptx"), stream) == 7


@both
def test_libdevice(stream):
    caller = ir(CALLER.replace("CALLED", "__nv_abs"))
    assert b".extern" in program(caller, "nvvm").compile("ptx").code
    assert stored(program(caller, "nvvm", use_libdevice=True).compile("ptx"), stream) == 7


@both
def test_bitcode(stream):
    bitcode = Path(__file__).with_name("negate.bc").read_bytes()  # NEGATE, as LLVM 14 assembles it
    assert b".func" in program(bitcode, "nvvm").compile("ptx").code
    caller = ir(CALLER.replace("CALLED", "negate"))
    assert stored(program(caller, "nvvm", extra_sources=[("negate", bitcode)]).compile("ptx"), stream) == 7


def test_a_missing_libdevice_is_explained(monkeypatch):
    monkeypatch.setattr(BITCODE_LIBRARIES["device"], "name", "absent.bc")
    with pytest.raises(FileNotFoundError, match=r"absent\.bc was not found.*CUDA_HOME"):
        program(source("nvvm"), "nvvm", use_libdevice=True).compile("ptx")


@both
def test_ir_links_with_cxx_at_link_time(stream):
    caller = 'extern "C" __device__ int negate(int); extern "C" __global__ void store(int* to) { *to = negate(-7); }'
    codes = [
        program(caller, "c++", link_time_optimization=True, relocatable_device_code=True).compile("ltoir"),
        program(ir(NEGATE), "nvvm").compile("ltoir"),
    ]
    options = core.LinkerOptions(arch=f"sm_{core.Device().arch}", link_time_optimization=True, ptx=True)
    assert stored(core.Linker(*codes, options=options).link("ptx"), stream) == 7


@both
def test_nvvms_command_line():
    options = {"debug": True, "device_code_optimize": False, "ftz": True, "prec_sqrt": True, "prec_div": False}
    flags = core.ProgramOptions(arch="sm_90a", fma=True, **options).as_bytes("NVVM", "ltoir")
    assert b" ".join(flags) == b"-arch=compute_90a -g -opt=0 -ftz=1 -prec-sqrt=1 -prec-div=0 -fma=1 -gen-lto"
    assert core.ProgramOptions(arch="sm_80", lineinfo=False).as_bytes("nvvm") == [b"-arch=compute_80"]
    with pytest.raises(Exception, match=r"not supported by.* NVVM backend: lineinfo") as caught:
        core.ProgramOptions(lineinfo=True).as_bytes("nvvm")
    assert caught.typename == "CUDAError"
    with pytest.raises(ValueError, match="backend"):
        core.ProgramOptions().as_bytes("nvJitLink")


@both
@pytest.mark.parametrize(
    ("sources", "error"),
    [
        ("a", TypeError),
        ([("a",)], TypeError),
        ([("a", 1)], TypeError),
        ([(1, "a")], TypeError),
        ([("a", "")], ValueError),
    ],
)
def test_bad_extra_sources(sources, error):
    with pytest.raises(error):
        core.ProgramOptions(extra_sources=sources)


@pytest.fixture
def with_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # NVRTC 12 leaves automatic ones here
    (tmp_path / "seven.h").write_text("__device__ int seven() { return 7; }\n")
    return '#include "seven.h"\n' + CXX.replace("7", "seven()")


@both
def test_a_precompiled_header_is_made_and_used(with_header, stream):
    maker = program(with_header, "c++", create_pch="seven.pch")
    assert maker.pch_status is None
    maker.compile("ptx")
    assert maker.pch_status is core.typing.PCHStatusType.CREATED
    user, log = program(with_header, "c++", use_pch="seven.pch", pch_messages=True), io.StringIO()
    assert stored(user.compile("ptx", logs=log), stream) == 7
    assert (user.pch_status, "using precompiled header" in log.getvalue()) == (None, True)


@both
def test_an_automatic_precompiled_header_is_made_once(with_header, tmp_path):
    statuses = []
    for _ in range(2):
        made = program(with_header, "c++", pch=True, pch_dir=str(tmp_path))
        made.compile("ptx")
        statuses.append(made.pch_status)
    assert statuses == ["created", "not_attempted"]


@both
def test_a_heap_that_is_too_small_for_the_header_grows(with_header):
    nvrtc = bindings("nvrtc")
    _, size = nvrtc.nvrtcGetPCHHeapSize()
    nvrtc.nvrtcSetPCHHeapSize(1 << 16)
    try:
        made = program(with_header, "c++", create_pch="seven.pch")
        made.compile("ptx")
        assert (made.pch_status, Path("seven.pch").exists()) == ("created", True)
        assert nvrtc.nvrtcGetPCHHeapSize()[1] > 1 << 16
    finally:
        nvrtc.nvrtcSetPCHHeapSize(size)
