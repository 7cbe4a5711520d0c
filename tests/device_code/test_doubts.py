"""A macro of a header that is passed over never chooses a kernel's code in silence."""

import pytest

import cuwire
from cuwire._device_code import doubts
from cuwire.core import NVRTCError

KERNEL = "__global__ void k(double* o) { o[0] = N; }"


def choice(header, condition):
    return f"#include <{header}>\n#if {condition}\n#define N 1\n#else\n#define N 2\n#endif\n{KERNEL}"


@pytest.mark.parametrize(
    ("header", "condition", "macro"),
    [
        ("cudnn.h", "CUDNN_MAJOR >= 8", "CUDNN_MAJOR"),
        ("torch/extension.h", "defined(TORCH_VERSION_MAJOR) && TORCH_VERSION_MAJOR > 1", "TORCH_VERSION_MAJOR"),
        ("unistd.h", "defined _POSIX_VERSION", "_POSIX_VERSION"),
    ],
)
def test_the_error_asks_for_it_and_both_remedies_work(stored, header, condition, macro):
    source = choice(header, condition)
    with pytest.raises(NVRTCError, match=rf"default_program\(2\): error: this #if needs {macro}, .* from {header}"):
        cuwire.compile(source, arch="sm_80")
    assert stored(source, define_macro={macro: 9}) == [1]
    assert stored(source, undefine_macro=macro) == [2]


@pytest.mark.parametrize(
    "between",
    [
        "#if CUDNN_MAJOR\n#if CUDNN_MINOR\n#define N 1\n#endif\n#endif",
        "#if CUDNN_MAJOR\n#define A\n#endif\n#if CUDNN_MINOR\n#define B\n#endif\n"
        "#if defined A && defined B\n#define N 1\n#endif",
        "#ifndef PATH_MAX\n#define PATH_MAX 1024\n#endif\n#define N PATH_MAX",
    ],
    ids=["nested", "together", "a default"],
)
def test_it_is_found_however_it_reaches_the_kernel(between):
    with pytest.raises(NVRTCError, match="device code depends on the condition"):
        cuwire.compile(f"#include <cudnn.h>\n{between}\n#ifndef N\n#define N 2\n#endif\n{KERNEL}", arch="sm_80")


def test_host_code_and_a_guard_may_have_one(stored):
    source = f"""#include <cudnn.h>
        #ifndef CUDNN_HELPERS_H
        #define CUDNN_HELPERS_H
        constexpr int N = 3;
        #endif
        #if CUDNN_MAJOR >= 8
        void plan(cudnnBackendDescriptor_t);
        #endif
        {KERNEL}"""
    assert stored(source) == [3]


def test_without_its_header_the_name_is_the_users(stored):
    assert stored(choice("stdio.h", "CUDNN_MAJOR")) == [2]


def test_the_limit():
    conditions = "".join(f"#if CUDNN_MAJOR == {n}\n#endif\n" for n in range(1, doubts.MAX_READINGS + 2))
    with pytest.raises(NVRTCError, match="more than 64 readings"):
        cuwire.compile(f"#include <cudnn.h>\n{conditions}#define N 1\n{KERNEL}", arch="sm_80")
