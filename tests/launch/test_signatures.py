"""Learning parameter types. No device is needed."""

import pytest

from cuwire._images import ptx
from cuwire._images.demangle import demangle
from cuwire.core import ObjectCode, Program
from cuwire.core._compiling import probes
from cuwire.core._launch import described
from cuwire.core._launch.signature import signature

DECLARATIONS = """
struct P { float a; int b; };
namespace ns { template <class T, int N> struct V { T v[N]; using type = T; }; }
"""


def compiled(source, names=(), **options):
    return Program(DECLARATIONS + source, "c++", {"arch": "sm_80", **options}).compile("cubin", names)


def learned(code, symbol, sizes):
    return [p.type for p in signature(symbol, [(0, size) for size in sizes], *code._facts(symbol))]


@pytest.mark.parametrize(
    ("source", "expression", "name", "params"),
    [
        ("__global__ void k() {}", "k", "k", ""),
        ("__global__ void k(const float* __restrict__, float*, const float*, P, P*) {}", "k", "k", None),
        ("__global__ void k(const volatile int*, float (*)[3], int (*)(int), float&, P**) {}", "k", "k", None),
        ("namespace a { namespace b { __global__ void k(ns::V<P, 2>, P, ns::V<int, 3>*) {} } }", "a::b::k", "", None),
        ("static __global__ void k(unsigned char) {}", "k", "k", "unsigned char"),
        ("namespace { __global__ void k(long) {} }", "k", "k", "long"),
        (
            "template <class T, int N, class... R> __global__ void k(const T*, T, ns::V<T, N>, const R*...) {}",
            "k<float, 2, int, P>",
            "k<float, 2, int, P>",
            "const float*, float, ns::V<float, 2>, const int*, const P*",
        ),
        ("template <class... R> __global__ void k(int, R...) {}", "k<>", "k<>", "int"),
    ],
)
def test_demangling_what_nvrtc_mangled(source, expression, name, params):
    found = demangle(compiled(source, [expression]).symbol_mapping[expression].decode())
    if params is None:
        params = source[source.index("k(") + 2 : source.rindex(") {}")]
        for written, shown in {" __restrict__": "", "volatile ": "", " (*)[3]": "[3]*", " (*)(int)": "(int)*"}.items():
            params = params.replace(written, shown)
    assert (found.name.text, ", ".join(param.text for param in found.params)) == (name or expression, params)


@pytest.mark.parametrize(
    "symbol",
    ["saxpy", "_Z", "_Z5ab", "_Z1kS9_", "_Z1kT_", "_Z1kN", "_Z1k" + "P" * 5000 + "i", "_Z1kIXszT_EEvv", "_Z1k\xe9"],
)
def test_what_cannot_be_demangled_gives_none(symbol):
    assert demangle(symbol) is None


@pytest.mark.parametrize(
    "source",
    [
        'extern "C" __global__ void k(unsigned, const P*) {}',
        'extern "C" { __global__ void __launch_bounds__(32, 2) k(unsigned, const P*) {} }',
        '#define KERNEL(name) extern "C" __global__ void name\nKERNEL(k)(unsigned, const P*) {}',
        '#if 0\nextern "C" __global__ void gone() {}\n#endif\nextern "C" __global__ void k(unsigned, const P*) {}',
        'namespace n { extern "C" __global__ void inner() {} }\nextern "C" __global__ void k(unsigned, const P*) {}',
        '__device__ int f(int);extern "C" __global__ void f() {} extern "C" __global__ void k(unsigned, const P*) {}',
        'extern "C" __global__ void k(unsigned, const P*) {} // a last line that goes on \\',
    ],
)
def test_extern_c_kernels_get_exact_types(source):
    assert [type_.name for type_ in learned(compiled(source), "k", [4, 8])] == ["unsigned int", "const P*"]


def test_guessing_names():
    source = """
        // __global__ void commented()
        extern "C" __global__ __launch_bounds__(64) void first(int) {}
        template <class T> __global__ void generic(T) {}
        __global__ void
        second (int);
    """
    assert probes.guess_kernels(source) == ["first", "second"]


def test_a_dependent_type_is_resolved():
    code = compiled("template <class T> __global__ void k(typename ns::V<T, 1>::type) {}", ["k<float>"])
    symbol = code._symbol("k<float>")
    assert learned(code, symbol, [4])[0].name == "float"
    assert signature(symbol, [(0, 4)], None, None)[0].type.kind == "unknown"


def test_ptx_tells_floats_from_integers_and_enums_from_structs():
    source = 'enum E { e }; extern "C" __global__ void k(float, int) {} __global__ void m(E, P) {}'
    code = ObjectCode.from_ptx(Program(DECLARATIONS + source, "c++", {"arch": "compute_80"}).compile("ptx").code)
    assert [(type_.kind, type_.signed) for type_ in learned(code, "k", [4, 4])] == [("float", None), ("int", None)]
    assert [type_.kind for type_ in learned(code, "_Z1m1E1P", [4, 8])] == ["int", "struct"]


def test_reading_ptx():
    text = b"""// .entry commented(.param .u32 a)
        .visible .entry a(.param .u64 .ptr .align 1 p, .param .align 4 .b8 s[8], /* , */ .param .f64 d) { ret; }
        .entry b { ret; }"""
    assert ptx.entries(text) == {"a": ("pointer", "aggregate", "f64"), "b": ()}


@pytest.mark.parametrize("sizes", [[8] * 7, [4]])
def test_a_name_that_disagrees_with_the_driver_is_not_trusted(sizes):
    kinds = {p.type.kind for p in signature("_Z1kPf", [(0, size) for size in sizes], None, None)}
    assert kinds == {"unknown"}


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["compute_75", "compute_90a", "compute_100", "compute_120"])
def test_each_generation_of_the_compiler_gives_layouts_and_shows_a_grid_sync(arch):
    source = """#include <cooperative_groups.h>
        #include <cuda/std/mdspan>
        struct D : P { unsigned low : 3, high : 9; cuda::std::mdspan<float, cuda::std::extents<int, 2, 3>> m; };
        extern "C" __global__ void k(D d) { cooperative_groups::this_grid().sync(); d.m(0, 0) = 1; }
        extern "C" __global__ void other(int* o) { *o = cooperative_groups::this_grid().thread_rank(); }"""
    code = Program(DECLARATIONS + source, "c++", {"arch": arch}).compile("ptx")
    (type_,) = described.parameter_types(code._layouts["k"], ())
    fields = [(each.name, each.offset, each.shift, each.type.kind) for each in type_.fields]
    assert fields == [
        ("a", 0, 0, "float"),
        ("b", 4, 0, "int"),
        ("low", 8, 0, "int"),
        ("high", 8, 3, "int"),
        ("m", 16, 0, "span"),
    ]
    assert code._grid_syncing == ["k"]
