"""Damaged and extreme text, in what leaves out host code."""

import re

import pytest
from hypothesis import given

import cuwire
from benchmarks import parsers
from cuwire._device_code import declarations, macros, preprocessor, variables
from cuwire._device_code.messages import messages
from cuwire._device_code.preprocessor import Malformed
from cuwire.core import NVRTCError
from device_code.kinds import HOST_CODE, LIBRARIES
from support.generated import damaged_text, quickly, verdicts

pytestmark = pytest.mark.slow

WORDS = [
    *"\"'\\()<>{}[]#,;:=*~.\né",
    *(
        "/*",
        "//",
        'R"(',
        "##",
        "::",
        "...",
        "<<<",
        ">>",
        "\n#if ",
        "\n#else\n",
        "\n#define A(",
        "\n#line 9 ",
        "\n#include ",
    ),
    *(
        "template",
        "struct",
        "enum",
        "operator",
        "namespace",
        "using",
        "typedef",
        "defined",
        "sizeof",
        "_Pragma",
        "pow(",
    ),
    *("__global__", "__device__", "__host__", "__VA_OPT__", "__attribute__", "std::", "extern", "virtual", "const"),
]
KINDS = HOST_CODE | LIBRARIES
LOG = 'k(3): warning #177-D: variable "x"\n  int x;\n      ^\n\nRemark: a\nk(4): error: b\nk(4): note #1-D: c\n'


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_source_is_read_or_refused(kind):
    counts = verdicts(parsers.adapt_source, damaged_text(KINDS[kind][1], WORDS), 60, Malformed)
    assert counts["read"] > 25


@pytest.mark.filterwarnings("ignore::cuwire.CompilerWarning")
@pytest.mark.parametrize("kind", ["host members", "constants", "a macro that makes a kernel and its launcher"])
def test_damaged_source_compiles_or_gets_the_compilers_error(kind):
    def compiled(source):
        return cuwire.compile(source, arch="compute_80", no_cache=True)

    counts = verdicts(compiled, damaged_text(KINDS[kind][1], WORDS), 40, NVRTCError)
    assert counts["read"] > 3 and counts["refused"] > 3


def test_a_template_that_is_cut_short_in_a_class():
    assert parsers.adapt_source("struct A { template <")


@quickly(500)
@given(damaged_text(LOG, [*WORDS, "9" * 5000, "^"]))
def test_any_log_is_split_without_loss(log):
    assert "".join(message.text for message in messages(log)) == log


def test_damaged_ptx_is_rewritten_or_left():
    module = cuwire.compile("__constant__ int c; __device__ int* p; __global__ void k() { *p = c; }", arch="compute_80")
    ptx = cuwire.object_code(module).code.decode()
    inputs = damaged_text(ptx, [*WORDS, ".const", ".func", ".global"]).map(str.encode)
    assert verdicts(lambda each: variables.redirected(each, "_Z1kv"), inputs, 500)["read"] > 300


@pytest.mark.parametrize(
    ("make", "limit", "message"),
    [
        (lambda n: "#define F(x) x\n" + "F(" * n + "1" + ")" * n, macros.MAX_DEPTH, "macros are nested"),
        (lambda n: "namespace a {" * n + "}" * n, declarations.MAX_DEPTH, "namespaces and classes are nested"),
        (lambda n: "struct a {" * n + "};" * n + "__device__ a x;", declarations.MAX_DEPTH, "classes are nested"),
    ],
)
def test_the_limits_of_depth(make, limit, message):
    assert parsers.adapt_source(make(limit))
    with pytest.raises(ValueError, match=f"{message} more than {limit} deep"):
        parsers.adapt_source(make(limit + 1))


def test_a_header_that_includes_itself(tmp_path):
    (path := tmp_path / "self.h").write_text('#include "self.h"')
    with pytest.raises(ValueError, match=re.escape(f"{path} is included more than 100 deep")):
        parsers.adapt_source(f'#include "{path}"')


def test_the_limits_of_size(monkeypatch):
    monkeypatch.setattr(macros, "MAX_TOKENS", 10_000)
    monkeypatch.setattr(preprocessor, "MAX_SIZE", 10_000)
    with pytest.raises(ValueError, match="more than 10,000 tokens"):
        parsers.adapt_source(parsers.repeated("#define M? M` M`\n", 40) + "M40")
    with pytest.raises(ValueError, match="more than 10,000 characters"):
        parsers.adapt_source(" " * 10_000)
