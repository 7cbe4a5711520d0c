"""Code that is linked from several units: what its names mean, its findings, and the driver's linker."""

import ctypes

import pytest

from cuwire import pathfinder, sim
from cuwire.bindings import driver, nvjitlink, nvvm
from cuwire.bindings.checked import driver as cu
from support import units
from support.api import core
from support.build import run_python
from support.units import CALLEE, CALLER, archive, fatbin, host_object, link, run, unit

pytestmark = pytest.mark.usefixtures("device")
simulated = pytest.mark.simulator("it is about the simulator's own errors")

FIRST = """
static __device__ int count = 1;
static __device__ __noinline__ int step() { return count++; }
static __device__ int (*own_step)() = step;
template <int N> __device__ __noinline__ int& tally() { static int total; return total; }
extern __device__ int other_step(), (*pointer)(int), *address, *other_tally(), neighbour(), is_even(int);
extern __constant__ int table[2];
extern __managed__ int managed;
extern __shared__ int dynamic[];
__device__ int cell = 7;
__device__ __noinline__ int is_odd(int n) { return n ? is_even(n - 1) : 0; }
extern "C" __global__ void k(int* out) {
    __shared__ int scratch[2];
    scratch[threadIdx.x] = 5, dynamic[threadIdx.x] = 60 + threadIdx.x;
    __syncthreads();
    if (threadIdx.x) return;
    out[0] = step(), out[1] = other_step(), out[2] = own_step(), out[3] = other_step();
    out[4] = pointer(3), out[5] = *address, out[6] = other_tally() == &tally<0>();
    out[7] = table[1] + managed, out[8] = neighbour(), out[9] = scratch[1], out[10] = is_odd(7);
}"""
SECOND = """
static __device__ int count = 100;
static __device__ __noinline__ int step() { return count += 10; }
static __device__ int (*volatile own_step)() = step;
template <int N> __device__ __noinline__ int& tally() { static int total; return total; }
extern __device__ int cell, is_odd(int);
extern __shared__ int also_dynamic[];
__device__ int other_step() { return own_step(); }
__device__ int triple(int x) { return 3 * x; }
__device__ int (*pointer)(int) = triple, *address = &cell;
__device__ int* other_tally() { return &tally<0>(); }
__constant__ int table[2] = {1, 2};
__managed__ int managed = 30;
__device__ int neighbour() { __shared__ volatile int scratch[2]; scratch[1] = 1; return also_dynamic[1] * scratch[1]; }
__device__ __noinline__ int is_even(int n) { return n ? is_odd(n - 1) : 1; }"""
EXPECTED = [1, 110, 2, 120, 9, 7, 1, 32, 61, 5, 1]

HEADER = b".version 8.0\n.target sm_80\n.address_size 64\n"
CHOOSER = (
    HEADER
    + b""".extern .func (.param .b32 r) f(); .extern .global .u32 v;
.visible .entry k(.param .u64 out) { .reg .b64 p; .reg .b32 a, b; .param .b32 r;
    ld.param.u64 p, [out]; call (r), f; ld.param.b32 a, [r]; ld.global.u32 b, [v]; st.v2.u32 [p], {a, b}; }"""
)


def defining(linkage, value):
    text = f"{linkage} .global .u32 v = {value};\n{linkage} .func (.param .b32 r) f() {{ st.param.b32 [r], {value}; }}"
    return core.ObjectCode.from_ptx(HEADER + text.encode())


class DriverLink:
    """Each call gives its status's name."""

    def __init__(self):
        option, self._log = cu.CUjit_option, bytearray(1000)
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        self.state = cu.cuLinkCreate(2, options, [self._log, len(self._log)])

    def __del__(self):
        cu.cuLinkDestroy(self.state)

    @property
    def log(self):
        return self._log.partition(b"\0")[0].decode()

    def add(self, kind, image):
        kind = cu.CUjitInputType[f"CU_JIT_INPUT_{kind}"] if isinstance(kind, str) else kind
        return self._name(*driver.cuLinkAddData(self.state, kind, image, len(image), "input", 0, None, None))

    def add_file(self, path):
        kind = cu.CUjitInputType.CU_JIT_INPUT_PTX
        return self._name(*driver.cuLinkAddFile(self.state, kind, str(path), 0, None, None))

    def complete(self):
        status, address, size = driver.cuLinkComplete(self.state)
        self.code = None if status else core.ObjectCode.from_cubin(ctypes.string_at(address, size))
        return self._name(status)

    def _name(self, status):
        return status.name.removeprefix("CUDA_").removeprefix("ERROR_")


@pytest.mark.parametrize(
    "kinds",
    ["ptx ptx", "cubin cubin", "ltoir ltoir", "fatbin object", "cubin library", "ptx ltoir"],
)
def test_names_mean_what_they_do_on_a_gpu(kinds):
    inputs = [unit(source, kind) for source, kind in zip((FIRST, SECOND), kinds.split(), strict=True)]
    assert run(link(*inputs), 11, block=2, shared=8) == EXPECTED


def test_a_debug_build_links():
    inputs = [unit(source, debug=True, lineinfo=None) for source in (SECOND, FIRST)]
    assert run(link(*inputs, debug=True, lineinfo=None), 11, block=2, shared=8) == EXPECTED


@pytest.mark.parametrize(
    ("linkages", "winner"), [((".weak", ".visible", ".weak"), 1), ((".weak", ".weak"), 0), (("", ".weak", ""), 1)]
)
def test_a_strong_definition_wins_and_otherwise_the_first(linkages, winner):
    inputs = [defining(linkage, index) for index, linkage in enumerate(linkages)]
    assert run(link(*inputs, core.ObjectCode.from_ptx(CHOOSER)), 2) == [winner, winner]


@simulated
@pytest.mark.parametrize("kinds", ["ptx cubin", "ltoir ltoir", "ptx ltoir", "ltoir ptx", "fatbin fatbin"])
def test_a_finding_gives_the_file_and_line_in_each_unit(kinds):
    caller = 'extern __device__ void put(int);\nextern "C" __global__ void k(int* out) {\n put(*out + 2);\n}'
    callee = "__device__ int cells[2];\n\n\n__device__ void put(int at) {\n cells[at] = 1;\n}"
    first, second = kinds.split()
    code = link(unit(caller, first, "a.cu", lineinfo=None), unit(callee, second, "b.cu", lineinfo=None), lineinfo=None)
    with pytest.raises(sim.OutOfBoundsError, match=r"b\.cu:5 \(called from a\.cu:3\).*the variable cells") as caught:
        run(code)
    assert (caught.value.file, caught.value.line) == ("b.cu", 5)


def test_a_compressed_fatbin_links():
    squeezed = core.ObjectCode.from_fatbin(fatbin(unit(CALLEE), "-compress=true"))
    assert run(link(unit(CALLER), squeezed, lineinfo=None)) == [42]


def test_a_fatbin_of_ltoir_links():
    inputs = [core.ObjectCode.from_fatbin(fatbin(unit(source, "ltoir"))) for source in (CALLER, CALLEE)]
    assert run(link(*inputs, link_time_optimization=True, lineinfo=None)) == [42]


def test_a_fatbin_made_with_the_default_options_runs():
    code = unit('extern "C" __global__ void k(int* out) { *out = 3; }', relocatable_device_code=False)
    assert run(core.ObjectCode.from_fatbin(fatbin(code))) == [3]


@simulated
def test_a_unit_without_ptx_is_named(tmp_path):
    source = CALLEE + 'extern "C" __global__ void other() {}'
    script = f"""
        from cuwire.core import Program
        options = dict(arch="sm_80", relocatable_device_code=True)
        open("bare", "wb").write(Program({source!r}, "c++", options).compile("cubin").code)
    """
    run_python(script, cwd=tmp_path, CUWIRE_SIMULATE=None)
    code = link(unit(CALLER), core.ObjectCode.from_cubin(tmp_path / "bare"))
    for call, name in ((code.get_kernel, "k"), (code.get_kernel, "other"), (code.get_global, "base")):
        with pytest.raises(sim.NotSimulatedError, match=r"(twice|base|other) was linked in from a unit that holds no"):
            call(name)


@pytest.mark.parametrize("flags", [[], ["-gen-lto"]], ids=["ptx", "ltoir"])
def test_what_nvvm_makes_links_through_the_bindings(flags, tmp_path):
    try:
        program = nvvm.create_program()
    except pathfinder.DynamicLibNotFoundError:
        pytest.skip("NVVM is not installed")
    source = """
        target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
        target triple = "nvptx64-nvidia-cuda"
        declare i32 @_Z5twicei(i32)
        define void @k(i32* %to) {{ %value = call i32 @_Z5twicei(i32 8)  store i32 %value, i32* %to  ret void }}
        !nvvm.annotations = !{{!1}}
        !1 = !{{void (i32*)* @k, !"kernel", i32 1}}
        !nvvmir.version = !{{!0}}
        !0 = !{{i32 {}, i32 {}, i32 {}, i32 {}}}""".format(*nvvm.ir_version())
    nvvm.add_module_to_program(program, source.encode(), len(source), "k.ll")
    nvvm.compile_program(program, 1 + len(flags), ["-arch=compute_80", *flags])
    nvvm.get_compiled_result(program, made := bytearray(nvvm.get_compiled_result_size(program)))
    nvvm.destroy_program(program)

    (tmp_path / "callee.ptx").write_bytes(unit(CALLEE).code)
    handle = nvjitlink.create(1 + len(flags), [f"-arch={units.arch()}", *["-lto"] * len(flags)])
    nvjitlink.add_data(handle, nvjitlink.InputType.ANY, made, len(made), "k")
    nvjitlink.add_file(handle, nvjitlink.InputType.PTX, str(tmp_path / "callee.ptx"))
    nvjitlink.complete(handle)
    nvjitlink.get_linked_cubin(handle, cubin := bytearray(nvjitlink.get_linked_cubin_size(handle)))
    nvjitlink.destroy(handle)
    assert run(core.ObjectCode.from_cubin(cubin)) == [16]


def test_the_driver_links_memory_and_files_once(tmp_path):
    (path := tmp_path / "second.ptx").write_bytes(unit(SECOND).code)
    each = DriverLink()
    assert (each.add_file(tmp_path / "absent"), each.add_file(path)) == ("FILE_NOT_FOUND", "SUCCESS")
    assert (each.add("CUBIN", unit(FIRST, "cubin").code), each.complete()) == ("SUCCESS", "SUCCESS")
    assert run(each.code, 11, block=2, shared=8) == EXPECTED
    assert (each.complete(), each.add("PTX", unit(CALLEE).code)) == ("INVALID_HANDLE", "INVALID_VALUE")


def test_the_driver_takes_what_is_needed_from_a_library():
    middle = "extern __device__ int add(int, int); __device__ int twice(int x) { return add(x, x); }"
    last = "__device__ int base = 21; __device__ int add(int x, int y) { return x + y; }"
    each = DriverLink()
    each.add("PTX", unit(CALLER).code)
    each.add("LIBRARY", archive(*(host_object(fatbin(unit(source))) for source in (last, middle))))
    assert (each.complete(), run(each.code)) == ("SUCCESS", [42])


@pytest.mark.parametrize(
    ("kind", "make", "added", "completed", "log"),
    [
        ("PTX", lambda: defining(".visible", 2).code, "INVALID_SOURCE", "INVALID_SOURCE", "ultiple definition"),
        ("PTX", lambda: HEADER + b".entry e() { frobnicate; }", "INVALID_PTX", "SUCCESS", "frobnicate"),
        ("PTX", lambda: HEADER.replace(b"8.0", b"99.0"), "UNSUPPORTED_PTX_VERSION", "SUCCESS", "99.0"),
        ("PTX", lambda: b"junk" * 50, "INVALID_IMAGE", "SUCCESS", ""),
        ("FATBINARY", lambda: b"junk" * 50, "INVALID_IMAGE", "SUCCESS", ""),
        ("OBJECT", lambda: b"junk" * 50, "UNKNOWN", "SUCCESS", "'input'"),
        ("LIBRARY", lambda: b"junk" * 50, "UNKNOWN", "SUCCESS", "archive"),
        ("CUBIN", lambda: b"junk" * 50, "INVALID_IMAGE", "INVALID_IMAGE", ""),
        ("CUBIN", lambda: unit(CALLEE, "cubin", arch="sm_75").code, *["NO_BINARY_FOR_GPU"] * 2, ""),
        ("CUBIN", lambda: unit(CALLEE, "cubin", relocatable_device_code=False).code, *["NO_BINARY_FOR_GPU"] * 2, ""),
        ("NVVM", lambda: unit(CALLEE, "ltoir").code, *["JIT_COMPILER_NOT_FOUND"] * 2, ""),
        (6, lambda: HEADER, "INVALID_VALUE", "SUCCESS", ""),
    ],
)
def test_the_driver_refuses_an_input_or_the_whole_link(kind, make, added, completed, log):
    each = DriverLink()
    assert each.add("PTX", defining(".visible", 1).code) == "SUCCESS"
    assert (each.add(kind, make()), each.complete()) == (added, completed)
    assert log in each.log


def test_the_driver_reports_an_undefined_reference():
    each = DriverLink()
    assert each.add("PTX", unit(CALLER).code) == "SUCCESS"
    # Driver 580 gives only the log, in a process where it has refused PTX that is too new.
    assert each.complete() in (["INVALID_SOURCE"] if sim.is_enabled() else ["INVALID_SOURCE", "SUCCESS"])
    assert "reference to '_Z5twicei'" in each.log


def test_the_drivers_linker_needs_a_context_only_to_start():
    each, context = DriverLink(), cu.cuCtxGetCurrent()
    cu.cuCtxSetCurrent(0)
    try:
        assert driver.cuLinkCreate(0, None, None)[0].name == "CUDA_ERROR_INVALID_CONTEXT"
        assert each.complete() == "SUCCESS"
    finally:
        cu.cuCtxSetCurrent(context)
    assert driver.cuLinkDestroy(0)[0].name == "CUDA_ERROR_INVALID_HANDLE"
