"""Errors, warnings and findings are about the user's code, at the user's lines."""

import io
import re
import warnings
from pathlib import Path

import pytest

import cuwire
from cuwire import sim
from cuwire.core import NVRTCError, Program

HOST = "#include <stdio.h>\n#include <fstream>\nint main() { int unused; puts(0); }\n"


def error_of(source, **options):
    with pytest.raises(NVRTCError) as caught:
        cuwire.compile(source, **{"arch": "sm_80", **options})
    assert "<cuwire" not in str(caught.value)
    return str(caught.value)


def warnings_of(source, expression=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module = cuwire.compile(source, arch="sm_80", **options)
        if expression:
            module[expression]
    assert {(each.category, each.filename) for each in caught} <= {(cuwire.CompilerWarning, __file__)}
    return [str(each.message).splitlines()[0] for each in caught]


def test_an_error_in_a_header_has_its_file_line_and_column(tmp_path):
    Path("k.cu").write_text(f'{HOST}#include "inner.h"\n')
    Path("inner.h").write_text("#if 0\n\n#endif\nvoid host() {\n}  __device__ int f() { return missing; }", "utf-8-sig")
    lines = error_of(Path("k.cu")).splitlines()
    assert lines[1] == f'{tmp_path}/inner.h(5): error: identifier "missing" is undefined'
    assert lines[2][lines[3].index("^") :].startswith("missing")


@pytest.mark.simulator("a GPU does not see the overrun")
def test_a_finding_has_its_file_and_line(tmp_path, device):
    Path("inner.h").write_text("#include <vector>\nvoid host() {\n}\n__device__ void put(int* x) {\nx[1] = 1; }")
    Path("k.cu").write_text(f'{HOST}#include "inner.h"\n__global__ void k(int* x) {{ put(x); }}')
    with pytest.raises(sim.OutOfBoundsError) as caught:
        cuwire.compile(Path("k.cu")).k[1, 1](x := cuwire.zeros(1, "i4"))
        x.to_numpy()
    assert (caught.value.file, caught.value.line) == (f"{tmp_path}/inner.h", 5)


WRONG = {
    "a missing header": ('#include "mine.h"', r'\(4\): catastrophic error: .*"mine.h"(?s:.*)in include_path'),
    "an #error": ("#if INT_MAX\n#error not so\n#endif", r"\(5\): .*not so"),
    "an #if left open": ("#ifdef A\n", r"\(4\): error: this #ifdef has no #endif"),
    "an #else alone": ("#else\n", r"\(4\): error: this #else has no #if"),
    "a failed assertion": ("const int N = 3;\nstatic_assert(N % 2 == 0);", r"\(5\): error: static assertion failed"),
    "a brace too many": ("__global__ void k(int* x) { x[0] = 1; } x[1] = 2; }", r"\(4\): error"),
    "a brace too few": ("void host() {\n__global__ void k() {}", r"\(5\): error"),
    "a misspelled annotation": ("_global_ void k() {}", r"\(4\): error"),
    "an unused device function": ("__device__ int f() { return oops; }", r'\(4\): error: identifier "oops"'),
    "a host variable": (
        "int limit = 3;\n__global__ void k(int* x) { *x = limit; }",
        r"Device code uses limit, which default_program\(4\) declares as a host variable",
    ),
    "a host variable that is measured too": (
        "int limit = 3;\n__global__ void k(int* x) { *x = sizeof(limit) + limit; }",
        "Device code uses limit",
    ),
    "a host variable that hides a device one": (
        "__device__ int x; namespace inner { int x; __global__ void k(int* o) { *o = x; } }",
        r"\(4\): error",
    ),
    "a host overload that is the better match": (
        "__device__ int f(float) { return 1; }\nint f(double) { return 2; }\n"
        "__global__ void k(int* x) { *x = f(1.0); }",
        r"Device code at default_program\(6\) calls f, which default_program\(5\) declares as a host function",
    ),
    "a host constructor": (
        "struct Span { int n; Span(int a) : n(a) {} };\n__global__ void k(int* x) { *x = Span(2).n; }",
        "calls Span, .* or pass device_as_default_execution_space=True",
    ),
    "a slip in code for both sides": (
        "__host__ __device__ int f() { return oops; }\n__global__ void k(int* x) { *x = f(); }",
        r'\(4\): error: identifier "oops"',
    ),
    "a field whose size is not known": (
        "struct Job { std::ofstream log; int n; };\n__global__ void k(Job* job) { job->n = 1; }",
        r'\(4\): error: namespace "std" has no member "ofstream"',
    ),
    "a constant that the host works out, and that hides another": (
        "const int N = 1; namespace inner { const int N = getchar(); __global__ void k(int* x) { *x = N; } }",
        r'\(4\): error: identifier "getchar"',
    ),
    "a specialization for a type that is not known": (
        "template <class T> struct Is { enum { it }; };\ntemplate <> struct Is<GLfloat> { enum { it = 1 }; };\n"
        "__global__ void k(int* x) { *x = Is<float>::it; }",
        r'\(5\): error: identifier "GLfloat"',
    ),
    "an overload for a type that is not known": (
        "__device__ int f(double) { return 1; }\n__host__ __device__ int f(GLfloat) { return 2; }\n"
        "__global__ void k(int* x) { *x = f(1.0f); }",
        r'\(5\): error: identifier "GLfloat"',
    ),
    "a specialization that does not compile": (
        "template <class T> struct Is { enum { it }; };\ntemplate <> struct Is<float> { oops x; enum { it = 1 }; };\n"
        "__global__ void k(int* x) { *x = Is<float>::it; }",
        r'\(5\): error: identifier "oops"',
    ),
    "a specialization that only the compiler looks for": (
        "struct P { int a; }; namespace std { template <> struct tuple_size<P> : oops {}; }\n"
        "__global__ void k(int* x) { auto [a] = P{1}; *x = a; }",
        r"\(4\): error",
    ),
    "an algorithm of Thrust's": (
        "#include <thrust/sort.h>\n__global__ void k(int* x) { thrust::sort(thrust::seq, x, x + 2); }",
        "can't compile Thrust's algorithms",
    ),
    "a host container": ("#include <vector>\n__global__ void k() { std::vector<int> v; }", "Unresolved extern"),
}


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
@pytest.mark.parametrize("case", WRONG)
def test_what_is_wrong_is_never_passed_over(case, arch):
    source, expected = WRONG[case]
    assert re.search(expected, error_of(HOST + source, arch=arch))


def test_unmarked_code_is_the_devices_if_the_option_says_so(stored):
    source = f"""{HOST}
        struct Span {{ int n; Span(int a) : n(a) {{}} void print() {{ puts(0); }} }};
        int base = 5;
        __global__ void k(double* o) {{ o[0] = Span(2).n + base; }}"""
    assert stored(source, device_as_default_execution_space=True) == [7]


def test_messages_name_options_as_they_are_spelled_here():
    assert "invalid value for std" in error_of("", std="c++1")
    assert re.search(r"invalid value for arch\n.*NVRTC \d+\.\d+ has .*sm_80", error_of("", arch="sm_1"))
    with pytest.raises(NVRTCError, match=r"device_int128=True") as caught:
        Program("__device__ __int128 x; // --device-int128", "c++", {"arch": "sm_80"}).compile("cubin")
    assert "; // --device-int128" in str(caught.value)


BUGS = """__device__ int f(int x) { if (x > 0) return 1; }
__global__ void k(long long* o, int x) { o[1] = 1 << 40; o[2] = f(x); }
template <int N> __global__ void t(int* o) { o[0] = 1 / N; }
"""


@pytest.mark.parametrize("before", ["", HOST], ids=["as it is", "with host code"])
def test_warnings_come_from_the_compiler_and_from_the_cache(before, runs):
    line = before.count("\n")
    for is_hit in False, True:
        runs.clear()
        found = [
            re.match(r"default_program\((\d+)\): warning #(\d+)", each).groups()
            for each in warnings_of(before + BUGS, "t<0>")
        ]
        assert ([(int(at) - line, number) for at, number in found], not runs) == (
            [(1, "940"), (2, "63"), (3, "39")],
            is_hit,
        )


def test_a_log_takes_the_place_of_warnings_and_gets_an_instances_too():
    log = io.StringIO()
    assert warnings_of(HOST + BUGS, "t<0>", logs=log, ptxas_options="-v") == []
    assert "division by zero" in log.getvalue() and "entry function '_Z1tILi0EEvPi'" in log.getvalue()
    assert '"unused"' not in log.getvalue()


def test_nothing_is_said_of_what_was_left_out_or_stood_in():
    source = """
        #include <cuda/std/climits>
        #include <device_functions.h>
        #define INT_MAX 7
        static const int ONLY_FOR_THE_HOST = 3, BOTH = 4;
        static __device__ int read_by_the_host;
        static int helper(int);
        struct Counter { static int made; int next() { int unused; } __device__ int helper() { return BOTH; } };
        static __global__ void k(int* x) { read_by_the_host = Counter().helper(); }
        int main() { k<<<ONLY_FOR_THE_HOST, 1>>>(0); }"""
    assert warnings_of(source) == []


@pytest.mark.parametrize("before", ["", HOST], ids=["as it is", "with host code"])
def test_with_debug_the_source_that_the_code_names_exists(before, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    source = before + "__global__ void k(int* o) {\n  o[0] = 8;\n}"
    for _ in "cold", "warm":
        code = cuwire.object_code(cuwire.compile(source, debug=True, arch="compute_80")).code
        path = Path(re.search(rb'\.file\s+1\s+"([^"]+)"', code)[1].decode())
        assert path.read_text() == source
        path.unlink()
    assert "default_program(1): error" in error_of("__device__ oops x;", debug=True)


@pytest.mark.parametrize("name", ["é" * 300, "kernels/", ".."], ids=["long", "a folder", "dots"])
def test_with_debug_the_name_need_not_suit_a_file(name, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Program("__global__ void k() {}", "c++", {"debug": True, "arch": "compute_80", "name": name}).compile("ptx")
    [copy] = tmp_path.glob("cuda-sources-*/*/*")
    assert not copy.name.startswith("tmp") and copy.read_text() == "__global__ void k() {}"


def test_a_program_with_debug_has_its_source_too():
    code = Program("__global__ void k() {}", "c++", {"debug": True, "arch": "compute_80"}).compile("ptx")
    assert Path(re.search(rb'\.file\s+1\s+"([^"]+)"', code.code)[1].decode()).read_text() == "__global__ void k() {}"
    assert code.name == "default_program"


def test_a_variable_that_only_templates_use_is_not_called_unused():
    source = "static __device__ int x; template <int N> __global__ void set() { int y; x = N; }"
    assert [each.partition(": variable ")[2] for each in warnings_of(source, "set<1>")] == [
        '"y" was declared but never referenced'
    ]
