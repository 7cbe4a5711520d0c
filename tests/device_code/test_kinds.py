"""Files that were written for nvcc give the values that nvcc's build gives."""

import json
from pathlib import Path

import pytest

import cuwire
from cuwire.core import Program
from device_code.kinds import HOST_CODE, LIBRARIES
from support.build import has_library, run_python

pytestmark = pytest.mark.filterwarnings("error::cuwire.CompilerWarning")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*HOST_CODE, *LIBRARIES])
def test_a_source(kind, stored):
    values, source = (HOST_CODE | LIBRARIES)[kind]
    assert stored(source, len(values)) == values


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOST_CODE)
def test_a_header_as_windows_saves_it(kind, stored):
    values, source = HOST_CODE[kind]
    Path("my headers").mkdir()
    Path("my headers/all.cuh").write_text(f"#pragma once // café\n{source}", "utf-8-sig", newline="\r\n")
    Path("k.cu").write_text('#include "my headers/all.cuh"\n#define ALL <all.cuh>\n#include ALL\n')
    assert stored(Path("k.cu"), len(values), include_path="my headers") == values


@pytest.mark.parametrize("kind", ["host members", "a virtual function for each side", "constants"])
def test_with_debugging_information(kind, stored):
    values, source = HOST_CODE[kind]
    assert stored(source, len(values), debug=True) == values


@pytest.mark.slow
def test_on_toolkit_12():
    if not has_library("nvrtc", 12):
        pytest.skip("needs NVRTC 12")
    Path("kinds.json").write_text(json.dumps(LIBRARIES | {"constants": HOST_CODE["constants"]}))
    code = f"""
        import json, cuwire
        for kind, (values, source) in json.load(open({str(Path("kinds.json").absolute())!r})).items():
            cuwire.compile(source).k[1, 1](out := cuwire.zeros(len(values)))
            print(out.to_numpy().tolist() == values or kind)
    """
    assert run_python(code, CUWIRE_CUDA_MAJOR=12, CUWIRE_SIMULATE=1).stdout.splitlines() == ["True"] * (
        len(LIBRARIES) + 1
    )


PLAIN = """
#ifndef INFINITY
#define INFINITY 3
#endif
typedef unsigned long long uint64_t;
const float SCALE = 2.5f;
__device__ float twice(float x) { return 2 * x; }
__global__ void k(float* x, uint64_t n) { x[n] = twice(x[0]) * SCALE; }
"""


def code_of(source, **options):
    return cuwire.object_code(cuwire.compile(source, arch="compute_80", **options)).code


def test_source_that_nvrtc_takes_is_compiled_once_as_it_is(runs):
    source = PLAIN + "__global__ void other(float* x) { *x = INFINITY; }"
    code = code_of(source)
    assert len(runs) == 1
    assert code == Program(source, "c++", {"arch": "compute_80"}).compile("ptx").code


def test_host_code_leaves_a_kernels_instructions_as_they_were():
    def kernel(code):
        return code[code.index(b".entry") :]

    assert kernel(code_of(f"{PLAIN}#include <stdio.h>\nint main() {{ puts(0); }}")) == kernel(code_of(PLAIN))


def test_an_instance_gets_what_only_host_code_named(stored):
    module = cuwire.compile("""
        #include <cstdio>
        struct Triple { __device__ int operator()(int x) const { return 3 * x; } };
        #define REAL uint16_t
        template <class F, class T> static __global__ void apply(double* o) { o[0] = F()(sizeof(T)); }
        template <class F, class T> void apply(double* o, int n) { apply<F, T><<<n, 1>>>(o); }
        int main() { apply<Triple, int>(0, 1); }""")
    assert stored(module["apply<Triple, REAL>"]) == [6]
    assert stored(module["apply<Triple, std::int64_t>"]) == [24]


def test_options_reach_the_conditions(stored):
    Path("first.h").write_text("#include <stdio.h>\nconst int FIRST = 4; void print();")
    source = """
        #if SIZE > 2 && !defined(OFF)
        __global__ void k(double* o) { o[0] = SIZE * FIRST * M_PI * sizeof(uint); }
        #endif"""
    macros = {"SIZE": 3, "OFF": None, "M_PI": 2, "uint": "char"}
    assert stored(source, define_macro=macros, undefine_macro="OFF", pre_include="first.h") == [24]


def test_a_header_of_ones_own_hides_a_listed_one(stored):
    for name in "math.h", "timer.h", "unistd.h":
        Path(name).write_text(f"const int {name[:-2]} = 1;")
    source = "#include <math.h>\n#include <timer.h>\n#include <unistd.h>\nint main();\n"
    assert stored(source + "__global__ void k(double* o) { o[0] = math + timer + unistd; }", include_path=".") == [3]


def test_the_cache_sees_a_change_of_a_header_and_a_new_one(stored, runs):
    Path("late").mkdir()
    source = "#include <stdio.h>\n#include <value.h>\n__global__ void k(double* o) { o[0] = VALUE; }"
    for value, path in (1, "late/value.h"), (2, "late/value.h"), (3, "value.h"):
        Path(path).write_text(f"const int VALUE = {value}; void host();")
        for is_hit in False, True:
            runs.clear()
            assert (stored(source, include_path=[".", "late"]), not runs) == ([value], is_hit)
    Path("stdio.h").write_text("#define VALUE 4\n#define const //")
    Path("value.h").write_text("")
    assert stored(source, include_path=[".", "late"]) == [4]


def test_a_header_that_is_included_twice_for_different_ends(stored):
    Path("each.h").write_text("__device__ int NAME(int) { return VALUE; }\nvoid NAME(const char*) { throw VALUE; }\n")
    source = "".join(
        f'#define NAME {name}\n#define VALUE {value}\n#include "each.h"\n#undef NAME\n#undef VALUE\n'
        for name, value in (("one", 1), ("two", 2))
    )
    assert stored(source + "__global__ void k(double* o) { o[0] = 10 * one(0) + two(0); }") == [12]


def test_a_wheels_device_header_is_found_or_its_package_is_named(monkeypatch, tmp_path, stored):
    from cuwire.pathfinder import _roots
    from cuwire.pathfinder._libraries import major_in_use

    source = "#include <cutlass/own.h>\n__global__ void k(double* o) { o[0] = own(); }"
    monkeypatch.setattr(_roots, "SYSTEM_PREFIXES", ())
    with pytest.raises(
        cuwire.core.NVRTCError, match=r"cutlass/own\.h is not installed. Run `pip install nvidia-cutlass`"
    ):
        cuwire.compile(source)
    package = "nvidia-curand" + "-cu12" * (major_in_use() == 12)
    with pytest.raises(cuwire.core.NVRTCError, match=f"pip install {package}`"):
        cuwire.compile("#include <curand_absent.h>")
    (folder := tmp_path / "site-packages/cutlass_library/source/include/cutlass").mkdir(parents=True)
    (folder / "cutlass.h").touch()
    (folder / "own.h").write_text("#include <stdint.h>\n__device__ uint8_t own() { return 7; }")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert stored(source) == [7]
