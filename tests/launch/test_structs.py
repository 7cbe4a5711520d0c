"""Structs, enums and vectors, by value and behind pointers: each arrives right, or the launch is refused."""

import ctypes
import gc
import pickle
import warnings
import weakref
from collections import namedtuple
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.bindings import driver
from cuwire.core._compiling.nvrtc_unit import Unit
from support import echo

pytestmark = pytest.mark.usefixtures("device")

SOURCE = """
#include <cuda_fp16.h>
struct P { float a; int b; };
struct XY { float x, y; };
struct alignas(16) Padded { float x, y, z; };
enum Color { red, green, blue };
struct Base { short id; };
struct Nothing {};
struct All : Base, Nothing {
    P p; float w[2][2]; Color color; unsigned low : 3; int high : 5; bool on;
    union { int i; float f; };
    __half h; float2 v; char name[4]; Nothing nothing;
};
struct Job { const float* in; float* out[2]; const P* table; int n; };
struct Wrapped { double value; };
struct Storage { unsigned char bytes[8]; };
struct Opaque;
namespace deep { struct Unused { int i; float f; }; template <class T> struct Box { T value; short tag; }; }
struct Holder { const deep::Box<double>* box; const Wrapped* wrapped; };

__global__ void value(P p, double* o) { o[0] = p.a, o[1] = p.b; }
__global__ void point(XY p, double* o) { o[0] = p.x, o[1] = p.y; }
__global__ void padded(Padded p, double* o) { o[0] = p.x, o[1] = p.z; }
__global__ void vector(float4 p, double* o) { o[0] = p.x, o[1] = p.w; }
__global__ void wrapped(Wrapped p, double* o) { o[0] = o[1] = p.value; }
__global__ void storage(Storage p, double* o) { o[0] = p.bytes[0], o[1] = p.bytes[4]; }
__global__ void values(const P* p, double* o) { o[0] = p[1].a, o[1] = p[1].b; }
__global__ void points(const XY* p, double* o) { o[0] = p[1].x, o[1] = p[1].y; }
__global__ void paddeds(const Padded* p, double* o) { o[0] = p[1].x, o[1] = p[1].z; }
__global__ void vectors(const float4* p, double* o) { o[0] = p[0].x, o[1] = p[0].w; }
__global__ void colors(const Color* p, double* o) { o[0] = p[0], o[1] = p[1]; }
__global__ void opaque(const Opaque* p, double* o) { o[0] = o[1] = 1; }
__global__ void unused(const deep::Unused* p, double* o) { o[0] = o[1] = 1; }
__global__ void boxes(const deep::Box<char>* p, double* o) { o[0] = o[1] = 1; }
__global__ void holder(Holder p, double* o) { o[0] = p.box->value, o[1] = p.box->tag; }
__global__ void all(All s, double* o) {
    double found[] = {(double)s.id, s.p.a, (double)s.p.b, s.w[0][1], s.w[1][0], (double)s.color, (double)s.low,
                      (double)s.high, (double)s.on, s.f, (float)s.h, s.v.y, (double)s.name[1], (double)s.name[2]};
    for (int i = 0; i < 14; i++) o[i] = found[i];
}
__global__ void job(Job j) { for (int i = 0; i < j.n; i++) j.out[0][i] = j.in[i], j.out[1][i] = 2 * j.in[i]; }
"""
P = np.dtype([("a", "f4"), ("b", "i4")])
SWAPPED = np.dtype([("b", "i4"), ("a", "f4")])
XYZ = np.dtype([(axis, "f4") for axis in "xyz"])
ALL = {"id": -2, "p": (1.5, 2), "w": [[0, 3], [4, 0]], "color": 2, "low": 5, "high": -7, "on": True, "f": 0.25}
ALL |= {"h": 1.5, "v": {"x": 0, "y": 9}, "name": "ab"}


@dataclass
class Fields:
    b: int
    a: float


def structure(*fields, base=ctypes.Structure):
    return type("S", (base,), {"_fields_": fields})


def record(dtype, *values):
    return np.array([values], dtype)[0]


def records(dtype, *values):
    return cuwire.to_device(np.array([values] * 2, dtype))


@pytest.fixture(scope="module")
def module():
    return cuwire.compile(SOURCE)


@pytest.fixture(params=["brackets", "core.launch"])
def run(request, module):
    def run(name, argument, count=2):
        out = cuwire.zeros(count)
        for _ in range(2):  # a parameter remembers what it was last given
            if request.param == "brackets":
                module[name][1, 1](argument, out)
            else:
                core.launch(core.LEGACY_DEFAULT_STREAM, core.LaunchConfig(grid=1, block=1), module[name], argument, out)
        return out.to_numpy().tolist()

    return run


@pytest.mark.parametrize(
    ("kernel", "given"),
    [
        ("value", {"b": 2, "a": 1.5}),
        ("value", (1.5, np.int64(2))),
        ("value", [np.float16(1.5), 2]),
        ("value", Fields(a=1.5, b=2)),
        ("value", namedtuple("N", "b a")(2, 1.5)),
        ("value", namedtuple("N", "first second")(1.5, 2)),
        ("value", record(P, 1.5, 2)),
        ("value", record("f4,i4", 1.5, 2)),
        ("value", record(SWAPPED, 2, 1.5)),
        ("value", record(P.newbyteorder(">"), 1.5, 2)),
        ("value", record(">f4,>i4", 1.5, 2)),
        ("value", record([("a", "f8"), ("b", "i8")], 1.5, 2)),
        ("value", memoryview(np.array([(2, 1.5)], SWAPPED))),
        ("value", structure(("b", ctypes.c_int), ("a", ctypes.c_float))(2, 1.5)),
        ("value", structure(("a", ctypes.c_float), ("b", ctypes.c_int), base=ctypes.BigEndianStructure)(1.5, 2)),
        ("point", record([("y", "f4"), ("x", "f4")], 2, 1.5)),
        ("point", np.complex64(1.5 + 2j)),
        ("padded", record(XYZ, 1.5, 0, 2)),
        ("vector", np.array([1.5, 0, 0, 2])),
        ("vector", {"w": 2, "x": 1.5, "y": 0, "z": 0}),
        ("vector", (ctypes.c_double * 4)(1.5, 0, 0, 2)),
    ],
)
def test_a_struct_arrives_whatever_form_it_is_given_in(run, kernel, given):
    assert run(kernel, given) == [1.5, 2]


def test_numbers_of_another_type_are_converted(run):
    assert run("vector", (ctypes.c_int * 4)(1, 2, 3, 4)) == [1, 4]
    assert run("wrapped", np.int64(3)) == run("wrapped", 3.0) == [3, 3]


def test_a_struct_of_bytes_takes_any_record_of_its_size(run):
    assert run("storage", driver.CUmemLocation(type=1, id=2)) == run("storage", record("i4,i4", 1, 2)) == [1, 2]


def test_every_kind_of_field(run, module):
    expected = [-2, 1.5, 2, 3, 4, 2, 5, -7, 1, 0.25, 1.5, 9, ord("b"), 0]
    assert run("all", ALL, 14) == expected
    assert run("all", tuple((ALL | {"f": int(np.float32(0.25).view("i4"))}).values()), 14) == expected
    made = np.zeros((), cuwire.dtype_of(module, "All"))
    made["id"], made["p"], made["w"], made["color"], made["low_high"] = -2, (1.5, 2), ALL["w"], 2, 5 | 25 << 3
    made["on"], made["f"], made["h"], made["v"], made["name"] = True, 0.25, 1.5, (0, 9), list(b"ab\0\0")
    assert run("all", made, 14) == expected


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"id": 40000}, OverflowError, r"argument 1 \(All\), field id \(short\): expected a value from -32768"),
        ({"p": (1, 2.5)}, TypeError, r"field p.b \(int\): expected an integer, got float 2.5"),
        ({"p": (1e39, 2)}, OverflowError, r"field p.a \(float\): the value is too large"),
        ({"p": {"a": 1}}, TypeError, "the field 'b' is missing"),
        ({"p": {"a": 1, "c": 2}}, TypeError, "it has no field 'c'; its fields are a, b"),
        ({"p": (1, 2, 3)}, TypeError, "expected 2 values, for a, b, not 3"),
        ({"w": [[1, 2], [3]]}, TypeError, r"field w\[\] \(float\[2\]\): expected a tuple of 2 numbers, not 1"),
        ({"w": np.zeros((4, 1), "f4")}, TypeError, r"field w .* expected a tuple of 2 numbers, not 4"),
        ({"low": 8}, OverflowError, "from 0 to 7"),
        ({"low": np.uint32(8)}, OverflowError, "from 0 to 7"),
        ({"high": -17}, OverflowError, "from -16 to 15"),
        ({"on": 2}, OverflowError, "from 0 to 1"),
        ({"i": 1}, TypeError, "i and f share their memory"),
        ({"name": "abcd"}, TypeError, "at most 4 bytes"),
        ({"h": np.ma.masked}, TypeError, "masked"),
    ],
)
def test_each_field_is_checked_as_a_scalar_is(run, change, error, message):
    with pytest.raises(error, match=message):
        run("all", ALL | change, 14)


@pytest.mark.parametrize(
    "given",
    [
        np.float64(1.5),
        ctypes.c_double(1.5),
        record("i4,f4", 2, 1.5),
        record([("a", "f4"), ("b", "i4"), ("c", "i4")], 1.5, 2, 3),
        structure(("x", ctypes.c_int), ("y", ctypes.c_int))(1, 2),
        driver.CUmemLocation(type=1, id=2),
    ],
)
def test_what_neither_matches_nor_converts_shows_both_layouts(run, given):
    layouts = r"(?s)expected: P, 8 bytes: float a at 0, int b at 4\n  given: .*cuwire.dtype_of\(module, \"P\"\)"
    with pytest.raises(TypeError, match=layouts):
        run("value", given)


@pytest.mark.parametrize(
    ("kernel", "make", "expected"),
    [
        ("values", lambda: records(P, 1.5, 2), [1.5, 2]),
        ("values", lambda: records("f4,i4", 1.5, 2), [1.5, 2]),
        ("values", lambda: records(P.newbyteorder(">"), 1.5, 2), [1.5, 2]),
        ("values", lambda: cuwire.to_device(np.array([(1.5, 2)] * 2, P).view("u1")), [1.5, 2]),
        ("values", lambda: cuwire.to_device(np.array([(1.5, 2)] * 2, P).view("V8")), [1.5, 2]),
        ("points", lambda: cuwire.to_device(np.arange(4, dtype="f4")), [2, 3]),
        ("points", lambda: cuwire.to_device(np.array([0, 2 + 3j], "c8")), [2, 3]),
        ("paddeds", lambda: cuwire.to_device(np.arange(8, dtype="f4").reshape(2, 4)), [4, 6]),
        ("vectors", lambda: records("f4,f4,f4,f4", 1, 2, 3, 4), [1, 4]),
        ("colors", lambda: cuwire.to_device(np.array([1, 2], "i4")), [1, 2]),
        ("colors", lambda: cuwire.to_device(np.array([1, 2], "u4")), [1, 2]),
        ("opaque", lambda: cuwire.zeros(1), [1, 1]),
        ("unused", lambda: records("i4,f4", 1, 2), [1, 1]),
    ],
)
def test_an_array_that_matches_passes(run, kernel, make, expected):
    assert run(kernel, make()) == expected


@pytest.mark.parametrize(
    ("kernel", "shape", "dtype"),
    [
        ("values", 2, SWAPPED),
        ("values", 2, "i4,f4"),
        ("values", 2, [("a", "f8"), ("b", "i8")]),
        ("values", 2, [("a", "f4"), ("b", "u4")]),
        ("values", 2, {"names": ["a"], "formats": ["f4"], "itemsize": 8}),
        ("values", 4, "f4"),
        ("points", 2, [("y", "f4"), ("x", "f4")]),
        ("points", 2, "f8"),
        ("paddeds", 4, XYZ),
        ("paddeds", (4, 3), "f4"),
        ("vectors", 4, XYZ),
        ("vectors", 4, "i4"),
        ("colors", 2, "i8"),
        ("unused", 2, "f4,i4"),
        ("boxes", 2, "i2,i2"),
    ],
)
def test_an_array_that_does_not_match_shows_both_layouts(run, kernel, shape, dtype):
    with pytest.raises(TypeError, match=r"(?s)argument 1 .*\n  expected: .*\n  given: .*cuwire.dtype_of"):
        run(kernel, cuwire.zeros(shape, dtype))


def test_an_accepted_dtype_lets_no_other_in(run):
    for _ in range(2):
        assert run("values", records(P, 1.5, 2)) == [1.5, 2]
        with pytest.raises(TypeError, match="int32 b at 0, float32 a at 4"):
            run("values", records(SWAPPED, 2, 1.5))


def test_big_endian_records_in_pinned_memory_are_refused(run):
    pinned = np.from_dlpack(core.LegacyPinnedMemoryResource().allocate(16))
    with pytest.raises(TypeError, match=">f4 a at 0"):
        run("values", pinned.view(P.newbyteorder(">")))


def test_a_pointer_field_is_checked_like_a_parameter(run, module):
    box = records(cuwire.dtype_of(module, "deep::Box<double>"), 1.5, 2)
    assert run("holder", {"box": box, "wrapped": None}) == [1.5, 2]
    with pytest.raises(TypeError, match=r"field box \(const Box<double>\*\): expected an array of"):
        run("holder", {"box": records(P, 1.5, 2), "wrapped": None})
    with pytest.raises(TypeError, match=r"field wrapped .* of float32"):
        run("holder", (box, cuwire.zeros(2, "f4")))


def job(source, first, second):
    return {"in": source, "out": (first, second), "table": None, "n": 4}


def test_arrays_in_fields_are_ordered_and_kept_alive(device, module):
    streams = [device.create_stream() for _ in range(3)]
    a, b, c = (cuwire.zeros(4, "f4", stream=streams[0]) for _ in range(3))
    module.job[1, 1, streams[1]](job(cuwire.to_device(np.ones(4, "f4")), a, b))
    junk = [cuwire.to_device(np.full(4, 9, "f4")) for _ in range(4)]
    module.job[1, 1, streams[2]](job(b, a, c))
    assert (c.to_numpy().tolist(), len(junk)) == ([4] * 4, 4)


def test_a_graph_keeps_the_arrays_in_fields(device, stream, module):
    pinned = np.from_dlpack(core.LegacyPinnedMemoryResource().allocate(16)).view("f4")
    pinned[:] = 3
    a, b, alive = cuwire.zeros(4, "f4"), cuwire.zeros(4, "f4"), weakref.ref(pinned)
    builder = stream.create_graph_builder().begin_building()
    module.job[1, 1, builder](fields := job(pinned, a, b))
    graph = builder.end_building().complete()
    fields.clear()
    del pinned, a
    gc.collect()
    graph.launch(stream)
    assert (b.to_numpy().tolist(), alive() is not None) == ([6] * 4, True)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("launch", [echo.strict, echo.lenient])
def test_every_float8_is_converted_by_value(launch, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    kernel, numbers = echo.kernel(f"__nv_fp8_{name[7:11]}"), np.arange(256, dtype="u1").view(dtype).astype(float)
    finite = np.sort(numbers[np.isfinite(numbers)])
    for number in [*finite[::5], *((finite[1:] + finite[:-1]) / 2)[::3], finite[-1], np.nan]:
        assert np.array_equal(np.frombuffer(launch(kernel, number), dtype), np.array([number], dtype), equal_nan=True)
    for given in ml_dtypes.float8_e4m3fn(1.5), ml_dtypes.float8_e5m2(1.5):
        assert launch(kernel, given) == dtype.type(1.5).tobytes()
    with pytest.raises(OverflowError):
        launch(kernel, 2 * finite[-1])


def test_the_brackets_convert_an_integer_for_a_small_float():
    kernel = echo.kernel("__nv_fp8_e4m3")
    assert echo.strict(kernel, np.uint8(3)) == ml_dtypes.float8_e4m3fn(3).tobytes()
    assert echo.strict(kernel, b"\3") == echo.lenient(kernel, np.uint8(3)) == b"\3"
    source = "struct Half { unsigned short x; }; __global__ void k(Half h, unsigned short* o) { *o = h.x; }"
    cuwire.compile(source).k[1, 1](np.int16(3), out := cuwire.zeros(1, "u2"))
    assert out.to_numpy().view("f2") == 3


def test_a_librarys_own_half_takes_arrays_of_float16():
    module = cuwire.compile(
        "namespace c10 { struct Half { unsigned short x; }; } __global__ void k(c10::Half* p) { p->x = 0x3c00; }"
    )
    module.k[1, 1](x := cuwire.zeros(1, "f2"))
    assert x.item() == 1
    with pytest.raises(TypeError, match="expected float16"):
        module.k[1, 1](cuwire.zeros(1, ml_dtypes.bfloat16))


DEPENDENT = """
template <bool, class T> struct Pick { using type = T; };
template <class T> __global__ void k(const typename Pick<sizeof(T) == 4, T>::type* p) {}
"""


@pytest.mark.parametrize(
    ("source", "name", "options"),
    [
        (DEPENDENT, "k<float>", {}),
        (DEPENDENT, "k<float>", {"debug": True}),
        (DEPENDENT + '#ifdef NO\nextern "C" __global__ void gone() {}\n#endif', "k<float>", {}),
        (DEPENDENT + "template __global__ void k<float>(const float*);", "k<float>", {}),
        ('namespace n { extern "C" __global__ void k(const float* p) {} }', "k", {}),
        ('extern "C" __global__ void k(const float* p) {}', "k", {"debug": True}),
        ("namespace { struct F { float f; }; __global__ void k(const F* p) {} }", "k", {}),
        (
            "#include <vector>\nstruct F { float f; }; __global__ void k(F* p) {} int main() { k<<<1, 1>>>(0); }",
            "k",
            {},
        ),
    ],
)
@pytest.mark.filterwarnings("error", "ignore::cuwire.CompilerWarning")
def test_checks_do_not_vanish(source, name, options):
    kernel = cuwire.compile(source, **options)[name]
    kernel[1, 1](cuwire.zeros(1, "f4"))
    with pytest.raises(TypeError, match=r"^k(<float>)?\(\) argument 1 .* of float64"):
        kernel[1, 1](cuwire.zeros(1))


SMALL = "struct P { float a; int b; }; __global__ void k(P p, int* o) { *o = p.b; }"


def second_field(kernel):
    with warnings.catch_warnings(action="error"):
        kernel[1, 1]({"b": 7, "a": 0}, out := cuwire.zeros(1, "i4"))
    return out.item()


def test_layouts_are_learned_only_where_needed_and_are_kept(monkeypatch, tmp_path):
    compiles, compile_ = [], Unit.compile
    monkeypatch.setattr(Unit, "compile", lambda *args: compiles.append(None) or compile_(*args))
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(tmp_path / "cache"))
    cuwire.compile('extern "C" __global__ void k(float4 v, const float* p, void* q, int n) {}')
    assert len(compiles) == 1
    first = cuwire.compile(SMALL)
    assert len(compiles) == 3
    for module in cuwire.compile(SMALL), pickle.loads(pickle.dumps(first)):
        assert second_field(module.k) == 7
    assert len(compiles) == 3


@pytest.mark.parametrize("target", ["cubin", "ptx", "ltoir"])
def test_layouts_pass_through_the_linker(device, target):
    arch, is_lto = f"sm_{device.arch}", target == "ltoir"
    options = {"arch": arch, "relocatable_device_code": True, "link_time_optimization": is_lto or None}
    unit = core.Program(SMALL, "c++", options).compile(target)
    linked = core.Linker(unit, options=core.LinkerOptions(arch=arch, link_time_optimization=is_lto or None)).link(
        "cubin"
    )
    assert second_field(linked.get_kernel("k")) == 7


def test_a_field_that_only_a_debug_build_has():
    source = SMALL.replace("int b;", "\n#ifdef __CUDACC_DEBUG__\nint extra;\n#endif\nint b; alignas(16) int c;")
    assert "extra" not in cuwire.dtype_of(cuwire.compile(source), "P").names
    assert "extra" in cuwire.dtype_of(cuwire.compile(source, debug=True), "P").names


def test_code_that_has_lost_its_layouts_says_so_once():
    kernel = core.ObjectCode.from_cubin(cuwire.object_code(cuwire.compile(SMALL)).code).get_kernel("k")
    out = cuwire.zeros(1, "i4")
    with pytest.warns(core.CUDAWarning, match=r"only the size is checked of argument 1 \(P\)\.") as caught:
        for _ in range(2):
            kernel[1, 1](record(P, 0, 7), out)
    assert (out.item(), len(caught), caught[0].filename) == (7, 1, __file__)
