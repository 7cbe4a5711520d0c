"""Linker and LinkerOptions."""

import dataclasses
import gc
import pickle
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire.bindings import driver, nvjitlink
from cuwire.pathfinder import DynamicLibNotFoundError
from support import units
from support.api import core
from support.build import run_python
from support.units import CALLEE, CALLER, link, linker, needs_nvjitlink, run, unit

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")
KINDS = ("ptx", "cubin", "ltoir", "fatbin", "object", "library")


def refused(match=None):
    """Each package has its own class."""
    return pytest.raises(Exception, match=match, check=lambda error: type(error).__name__ == "nvJitLinkError")


def flags(**options):
    return core.LinkerOptions(arch="sm_80", **options).as_bytes()[1:]


@pytest.fixture
def no_nvjitlink(monkeypatch):
    def missing():
        raise DynamicLibNotFoundError("not installed")

    monkeypatch.setattr(nvjitlink, "version", missing)


FLAGS = [
    ("max_register_count", 32, "-maxrregcount=32"),
    ("time", True, "-time"),
    ("verbose", True, "-verbose"),
    ("link_time_optimization", True, "-lto"),
    ("ptx", True, "-ptx"),
    ("optimization_level", 0, "-O0"),
    ("debug", True, "-g"),
    ("lineinfo", True, "-lineinfo"),
    ("ftz", True, "-ftz=1"),
    ("prec_div", False, "-prec-div=0"),
    ("prec_sqrt", True, "-prec-sqrt=1"),
    ("fma", False, "-fma=0"),
    ("kernels_used", ["k", "b"], "-kernels-used=k -kernels-used=b"),
    ("variables_used", "v", "-variables-used=v"),
    ("optimize_unused_variables", True, "-optimize-unused-variables"),
    ("ptxas_options", ("-v", "-w"), "-Xptxas=-v -Xptxas=-w"),
    ("split_compile", 0, "-split-compile=0"),
    ("split_compile_extended", 2, "-split-compile-extended=2"),
    ("no_cache", True, "-no-cache"),
    ("incremental", True, "-r"),
]


@both
def test_each_option_gives_its_flag():
    names = {"name", "arch", "numba_debug", *(option for option, *_ in FLAGS)}
    assert {field.name for field in dataclasses.fields(core.LinkerOptions)} == names
    assert [b" ".join(flags(**{option: value})).decode() for option, value, _ in FLAGS] == [flag for *_, flag in FLAGS]
    assert flags(max_register_count="32", debug=2, ftz="") == [b"-maxrregcount=32", b"-g", b"-ftz=0"]


@both
@pytest.mark.parametrize(("option", "value"), [row[:2] for row in FLAGS])
def test_nvjitlink_takes_each_option(option, value):
    if option == "incremental":
        needs_nvjitlink(13, 2)
    target = "ptx" if option == "ptx" else "cubin"
    code = link(unit(CALLER, "ltoir"), unit(CALLEE, "ltoir"), target=target, **{option: value})
    assert (b".version" if target == "ptx" else b"\x7fELF") in code.code


def test_false_switches_nothing_on_and_no_value_vanishes():
    switches = "time verbose link_time_optimization ptx debug lineinfo optimize_unused_variables no_cache incremental"
    assert flags(**dict.fromkeys(switches.split(), False)) == []
    assert flags(kernels_used=("a", "b"), variables_used=("v",), ptxas_options=Path("-v")) == [
        b"-kernels-used=a",
        b"-kernels-used=b",
        b"-variables-used=v",
        b"-Xptxas=-v",
    ]
    assert flags(max_register_count=np.int64(40)) == [b"-maxrregcount=40"]


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("debug", "no", TypeError),
        ("optimization_level", "high", TypeError),
        ("kernels_used", {"a"}, TypeError),
        ("arch", 80, TypeError),
        ("arch", "sm_7", ValueError),  # nvJitLink would end the process
    ],
)
def test_a_bad_option_is_named(option, value, error):
    with pytest.raises(error, match=option):
        linker(unit(CALLEE), **{option: value})


@both
def test_options_take_the_devices_arch_and_only_nvjitlink_has_a_command_line():
    options = core.LinkerOptions()
    assert options.as_bytes() == options.as_bytes("nvJitLink") == [f"-arch={units.arch()}".encode()]
    assert options == core.LinkerOptions() != core.LinkerOptions(debug=True)
    with pytest.raises(ValueError, match="driver"):
        options.as_bytes("driver")
    with pytest.warns(DeprecationWarning, match="numba_debug"):
        assert flags(numba_debug=True) == []


@both
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_links(kind, tmp_path):
    callee = unit(CALLEE, kind)
    code = link(unit(CALLER), callee, name="whole")
    assert (code.name, code.code_type, type(code.code), callee.code_type) == ("whole", "cubin", bytes, kind)
    assert run(code) == [42]
    (path := tmp_path / "unit").write_bytes(callee.code)
    assert run(link(unit(CALLER, "cubin"), getattr(core.ObjectCode, f"from_{kind}")(str(path)))) == [42]


@both
def test_options_may_be_left_out_or_be_a_dict():
    for options in (None, {"arch": units.arch()}):
        code = core.Linker(unit(CALLER), unit(CALLEE), options=options).link(core.typing.ObjectCodeFormatType.CUBIN)
        assert (code.name, run(code)) == ("<default linker>", [42])


@both
def test_link_time_optimization_inlines_across_units():
    inputs = unit(CALLER, "ltoir"), unit(CALLEE, "ltoir")
    ptx = link(*inputs, target="ptx", ptx=True)
    assert ptx.code_type == "ptx"
    assert b"call" not in ptx.code
    assert run(ptx) == run(link(*inputs)) == [42]


@both
def test_floating_point_options_reach_the_optimizer():
    code = unit('extern "C" __global__ void k(float* x) { x[0] = x[1] / x[2]; }', "ltoir", prec_div=True)
    assert b"div.rn.f32" in link(code, target="ptx", ptx=True, prec_div=True).code
    assert b"div.full.ftz.f32" in link(code, target="ptx", ptx=True, prec_div=False, ftz=True).code


@both
def test_ltoir_can_be_linked_again():
    needs_nvjitlink(13, 3)
    half = link(unit(CALLER, "ltoir"), target="ltoir", incremental=True)
    assert half.code_type == "ltoir"
    assert run(link(half, unit(CALLEE, "ltoir"))) == [42]


@both
@pytest.mark.parametrize("kind", ["ptx", "cubin", "ltoir"])
def test_an_incremental_link_leaves_references_open(kind):
    if nvjitlink.version() < (13, 2):
        with pytest.raises(RuntimeError, match=r"13\.2"):
            linker(unit(CALLER, kind), incremental=True)
    else:
        assert run(link(link(unit(CALLER, kind), incremental=True), unit(CALLEE))) == [42]


@both
def test_kernels_used_drops_the_others():
    code = link(unit(CALLER), unit(CALLEE), unit('extern "C" __global__ void other() {}'), kernels_used="k")
    assert run(code) == [42]
    with pytest.raises(Exception, match="NOT_FOUND"):
        code.get_kernel("other")


@both
def test_bad_inputs_and_targets():
    with pytest.raises(ValueError, match=r"(?i)at least one"):
        core.Linker()
    with pytest.raises(TypeError, match="list"):
        core.Linker([unit(CALLEE)])
    with pytest.raises(TypeError, match="LinkerOptions"):
        core.Linker(unit(CALLEE), options=3)
    with pytest.raises(ValueError, match="incremental"):
        linker(unit(CALLEE, "ltoir"), incremental=True, ptx=True)
    with pytest.raises(ValueError, match="fatbin"):
        link(unit(CALLEE), target="fatbin")
    with pytest.raises(ValueError, match="link_time_optimization"):
        link(unit(CALLEE), target="ltoir")
    with pytest.raises(ValueError, match="cubin"):
        link(unit(CALLER), unit(CALLEE, "ltoir"), target="ltoir")
    with refused():
        linker(unit(CALLEE), arch="99")
    for kind in KINDS:
        with refused():
            linker(getattr(core.ObjectCode, f"from_{kind}")(b"junk" * 50))


@both
def test_a_failure_carries_the_log():
    failing = linker(unit(CALLER))
    assert failing.get_error_log() == ""
    for _ in range(2):
        with refused("Undefined reference to '_Z5twicei'"):
            failing.link("cubin")
    assert "_Z5twicei" in failing.get_error_log()


@pytest.mark.parametrize(
    ("kind", "target", "options", "advice"),
    [
        ("ltoir", "cubin", {"link_time_optimization": False}, "LTO-IR needs link_time_optimization=True"),
        ("ptx", "cubin", {"link_time_optimization": True}, "needs an input that is LTO-IR"),
        ("ptx", "ptx", {"ptx": True}, "ptx=True needs link_time_optimization=True"),
        ("ltoir", "ptx", {}, "PTX needs ptx=True"),
        ("ltoir", "cubin", {"ptx": True}, "makes no cubin"),
    ],
)
def test_a_failure_names_the_option_to_change(kind, target, options, advice):
    with refused(advice):
        link(unit(CALLER, kind), unit(CALLEE, kind), target=target, **options)


def test_damaged_and_missing_inputs(tmp_path):
    with pytest.raises(core.CUDAError, match="cut short"):
        linker(core.ObjectCode.from_cubin(unit(CALLEE, "cubin").code[:500]))
    with pytest.raises(FileNotFoundError):
        linker(core.ObjectCode.from_ptx(tmp_path / "none.ptx"))
    with refused(r"'_Z5twicei' in 'caller\.cu'"):
        link(unit(CALLER, name="caller.cu"))
    (path := tmp_path / "bad.ptx").write_bytes(unit(CALLEE).code.replace(b"ret;", b"frobnicate;"))
    with refused(r"(?s)frobnicate.*bad\.ptx"):
        linker(core.ObjectCode.from_ptx(path))


@both
def test_closing():
    used, unused = (linker(unit(CALLER), unit(CALLEE), verbose=True) for _ in range(2))
    assert core.Linker.which_backend() == core.typing.CompilerBackendType.NVJITLINK
    assert (type(used.handle), bool(used.handle), used.is_closed) == (int, True, False)
    code = used.link("cubin")
    for each in (used, unused, used):
        each.close()
    assert (used.handle, used.is_closed, used.get_error_log()) == (0, True, "")
    assert "registers" in used.get_info_log()
    for call in (lambda: used.link("cubin"), unused.get_info_log, unused.get_error_log):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    with pytest.raises(TypeError):
        pickle.dumps(used)
    assert run(code) == [42]


def test_threads_share_one_link():
    with linker(unit(CALLER), unit(CALLEE)) as shared:
        images = []
        threads = [threading.Thread(target=lambda: images.append(shared.link("cubin").code)) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert images == [images[0]] * 4
    assert shared.is_closed


def test_a_linker_may_be_used_and_dropped_on_other_threads():
    """nvJitLink itself crashes on this, sooner or later."""
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from cuwire.bindings import nvjitlink
        from cuwire.core import Linker, ObjectCode
        code = ObjectCode.from_ptx(b".version 8.0 .target sm_80 .address_size 64 .visible .entry k() { ret; }")
        make, live = lambda: Linker(code, options=dict(arch="sm_80")), []
        create, destroy = nvjitlink.create, nvjitlink.destroy
        nvjitlink.create = lambda *args: live.append(create(*args)) or live[-1]
        nvjitlink.destroy = lambda handle: live.remove(handle) or destroy(handle)
        with ThreadPoolExecutor(1) as pool:
            for _ in range(5):
                pool.submit(make().close).result()
                images = {pool.submit(make().link, "cubin").result().code, make().link("cubin").code}
                images.add(pool.submit(make).result().link("cubin").code)
                pool.submit(lambda: make().close()).result()
        print(len(images), live)
    """
    assert run_python(code, CUWIRE_SIMULATE=None, MALLOC_PERTURB_=165).stdout == "1 []\n"


def test_every_linker_is_destroyed_once_without_the_collector(monkeypatch):
    destroyed, destroy = [], nvjitlink.destroy
    good, bad = unit(CALLER), core.ObjectCode.from_ptx(b"junk")
    gc.collect()
    linker(good).close()  # it takes with it what other threads left
    monkeypatch.setattr(nvjitlink, "destroy", lambda handle: destroyed.append(destroy(handle)))
    with refused():
        linker(good, bad)
    assert len(destroyed) == 1
    dropped = weakref.ref(linker(good))
    assert (dropped(), len(destroyed)) == (None, 2)


@pytest.mark.parametrize("kind", ["ptx", "cubin", "ltoir"])
def test_launches_of_linked_kernels_stay_checked(kind):
    source = """extern __device__ int twice(int);
    extern "C" __global__ void plain(unsigned* out, float x) { *out = twice(x); }
    template <class T> __global__ void scaled(T* out) { *out = twice(4); }"""
    linked = link(unit(source, kind, expressions=("scaled<int>",)), unit(CALLEE, kind))
    for code in (linked, pickle.loads(pickle.dumps(linked))):
        out = cuwire.zeros(1, np.uint32)
        code.get_kernel("plain")[1, 1](out, 3.0)
        assert out.to_numpy() == [6]
        with pytest.raises(TypeError, match="unsigned int"):
            code.get_kernel("plain")[1, 1](cuwire.zeros(1, np.float32), 3.0)
        assert run(code, kernel="scaled<int>") == [8]


def test_linking_needs_no_driver(no_driver):
    code = f"""
        from cuwire.core import Linker, Program
        options = dict(arch="sm_80", relocatable_device_code=True)
        inputs = [Program(source, "c++", options).compile("ptx") for source in {(CALLER, CALLEE)!r}]
        print(Linker(*inputs, options=dict(arch="sm_80")).link("cubin").code[1:4])
        try: Linker(*inputs)
        except ValueError as error: print("arch='sm_80'" in str(error))
    """
    assert run_python(code, **no_driver).stdout == "b'ELF'\nTrue\n"


@pytest.mark.usefixtures("no_nvjitlink")
class TestOnTheDriver:
    @pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ltoir"])
    def test_every_kind_but_ltoir_links(self, kind):
        assert core.Linker.which_backend() == core.typing.CompilerBackendType.DRIVER
        with linker(unit(CALLER), unit(CALLEE, kind), verbose=True, max_register_count=32, time=False) as used:
            assert isinstance(used.handle, driver.CUlinkState)
            code = used.link("cubin")
        assert (int(used.handle), run(code)) == (0, [42])
        assert "'k'" in used.get_info_log()

    def test_a_failure_carries_the_log(self):
        newer = unit(CALLEE).code.replace(b".version ", b".version 9")
        with pytest.raises(core.CUDAError, match=r"(?s)UNSUPPORTED_PTX_VERSION.*version 9\d\.\d"):
            linker(core.ObjectCode.from_ptx(newer))
        for _ in range(2):
            failing = linker(unit(CALLER))
            with pytest.raises(core.CUDAError, match=r"(?si)cuLinkComplete.*undefined reference to '_Z5twicei'"):
                failing.link("cubin")
            assert "_Z5twicei" in failing.get_error_log()

    @pytest.mark.parametrize("options", [{"ptxas_options": "-v"}, {"incremental": True}])
    def test_an_option_that_it_lacks_is_refused(self, options):
        with pytest.raises(ValueError, match=f"{next(iter(options))}.*nvJitLink"):
            linker(unit(CALLEE), **options)

    def test_what_only_nvjitlink_can_do_is_refused(self):
        with pytest.raises(ValueError, match=r"LTO-IR.*nvJitLink"):
            core.Linker(unit(CALLEE, "ltoir"))
        with pytest.raises(ValueError, match=r"only a cubin.*nvJitLink"):
            link(unit(CALLEE), target="ptx")
        with pytest.raises(ValueError, match="lto_80"):
            linker(unit(CALLEE), arch="lto_80")

    def test_options_that_would_change_nothing_only_warn(self, device):
        idle = {"ftz": False, "kernels_used": ["k", "other"], "no_cache": True}
        with pytest.warns(DeprecationWarning, match="do nothing: ftz, kernels_used, no_cache$"):
            code = link(unit(CALLER), unit(CALLEE), arch=f"compute_{device.arch}", **idle)
        assert run(code) == [42]

    def test_it_works_on_a_thread_with_no_context(self):
        inputs, made = (unit(CALLER), unit(CALLEE)), []
        thread = threading.Thread(target=lambda: made.extend([link(*inputs), driver.cuCtxGetCurrent()[1]]))
        thread.start()
        thread.join()
        assert (run(made[0]), int(made[1])) == ([42], 0)


@pytest.mark.parametrize("kind", ["ptx", "cubin", "fatbin", "object"])
@pytest.mark.parametrize(
    ("again", "name"),
    [
        ("__device__ int twice(int x) { return x; }", "_Z5twicei"),
        ("__constant__ int base = 3;", "base"),
        ('extern "C" __global__ void k(int* out) { *out = 1; }', "k"),
    ],
)
def test_a_name_with_two_definitions_is_refused(kind, again, name):
    if kind in ("fatbin", "object"):
        needs_nvjitlink(13, 2)
    with refused(f"Multiple definitions of '{name}'"):
        link(unit(CALLER), unit(CALLEE, "cubin"), unit(again, kind))


@pytest.mark.parametrize("kind", ["ptx", "cubin", "object"])
def test_what_each_unit_may_define_is_linked(kind):
    shared = """
    static __device__ int own; template <class T> __device__ T each = 1;
    inline __device__ __noinline__ double slow(double x) { printf("%d", own++); return pow(x, 1 / x) + each<int>; }
    """
    first, second = (f"{shared} __global__ void {name}(double* x) {{ *x = slow(*x); }}" for name in "ab")
    assert run(link(unit(CALLER + first, kind), unit(CALLEE + second, kind))) == [42]
