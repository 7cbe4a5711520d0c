"""Damaged and extreme PTX, in the simulator's reader and in the scanners."""

import numpy as np
import pytest

import cuwire
from benchmarks.parsers import HEADER, kernel, load_ptx, repeated, scan_ptx
from cuwire._images import ptx
from cuwire.bindings.utils import get_ptx_ver
from cuwire.sim import NotSimulatedError
from cuwire.sim._errors import InvalidPTX
from cuwire.sim._ptx.reading import declarations, flow, parser, tokens
from support.generated import damaged_text, verdicts

pytestmark = pytest.mark.slow

WORDS = [
    *'{}[](),;:.-+!|~<>=@%_"/\n\0²é',
    *("/*", "//", "<<", ">>", "-1", "1e999", "0.5", "0f7FC00000", "0d00", "0xFF00", "08", "9" * 30, "9" * 5000),
    *(".b8", ".b128", ".f16", ".pred", ".v4", ".align", ".texref", ".loc ", ".file ", ".section ", ".extern", ".alias"),
    *("generic(", "WARP_SZ", "{}", "()", "[]", "%tid.x"),
]
SOURCE = """__device__ int table[2] = {1, 2}; __device__ int* first = table; __constant__ float scale = 3;
__device__ __noinline__ float twice(float x) { return scale * x; }
extern "C" __global__ void k(float4* p) { __shared__ float s[8]; s[threadIdx.x] = p->x; __syncthreads();
    if (*first) *p = {twice(s[1]), __shfl_sync(~0, p->y, 1), atomicAdd(&p->z, 1), 0}; }"""
HANDWRITTEN = kernel(
    """.reg .b64 a; .reg .f32 f; .reg .b16 h; .local .b8 room[8];
    T: .branchtargets A, B; brx.idx r1, T;
    A: mov.b64 a, {r1, r2}; mov.u64 a, bytes+1; add.f32 f, f, 2; setp.lt.and.s32 p|p, r1, -(1 << 2), !p;
    B: ld.local.v2.b32 {r1, r2}, [room+0]; cvt.rn.f16.f32 h, f; bar.sync 0, 32; lop3.b32 r1, r1, 1, 2, 0x80;
    prmt.b32 r1, r1, r2, 3; vote.sync.ballot.b32 r1, p, -1; tex.1d.v4.s32.s32 {r0, r1, r2, r3}, [a, {r4}];
    call g, (); @!p bra A;""",
    """.global .align 8 .u8 bytes[2][2] = {{1, 2}, {0xFF00(bytes), ~0}}; .const .f64 real = 1.5 / 2;
    .func f() { ret; } .alias g, f; .pragma "x";""",
)


@pytest.fixture(scope="module")
def compiled():
    # An absolute name keeps the text the same everywhere. For one directly under "/", NVRTC 13.5 reads freed memory.
    return cuwire.object_code(cuwire.compile(SOURCE, name="/a/k.cu", arch="compute_80", lineinfo=True)).code.decode()


@pytest.mark.parametrize("is_handwritten", [False, True])
def test_damaged_ptx_gives_only_our_errors(compiled, is_handwritten):
    texts = damaged_text(HANDWRITTEN if is_handwritten else compiled, WORDS, r"\s+|[.%]?\w+|.")
    counts = verdicts(lambda text: load_ptx(text) or True, texts, 700, (InvalidPTX, NotSimulatedError))
    assert counts["read"] > 30 and counts["refused"] > 300


def test_the_scanners_read_any_text(compiled):
    texts = damaged_text(compiled, WORDS)
    assert set(verdicts(lambda text: scan_ptx(text.encode()), texts, 500)) == {"read"}
    assert verdicts(get_ptx_ver, texts, 500, ValueError)["read"] > 400


def test_a_path_is_not_a_comment():
    assert ptx.entries(b'.file 1 "/a/*b/k.cu"\n.entry k(.param .f32 x)') == {"k": ("f32",)}


DEPTH = tokens.MAX_DEPTH


@pytest.mark.parametrize(
    ("make", "limit", "match"),
    [
        (lambda n: kernel("{" * n + "}" * n), DEPTH, "nested more than 64"),
        (lambda n: kernel(f"mov.b32 r1, {'(' * n}1{')' * n};"), DEPTH, "nested more than 64"),
        (lambda n: kernel(f"mov.b32 r1, {'~' * n}1;"), DEPTH, "nested more than 64"),
        (lambda n: kernel("", f".global .b8 x = {'{' * n}1{'}' * n};"), DEPTH, "nested more than 64"),
        (lambda n: kernel(f"mov.b32 r1, {2**n - 1};"), tokens.MAX_BITS, "more than 128 bits"),
        (lambda n: kernel(f"mov.b32 r1, {2 ** (n - 2)} * 2;"), tokens.MAX_BITS, "more than 128 bits"),
        (lambda n: kernel("", f".global .b8 x[{n}];"), declarations.MAX_GLOBAL_BYTES, "from 0 to 4,294,967,296"),
        (lambda n: kernel(f".param .b8 x[{n}];"), declarations.MAX_BYTES, "from 0 to 1,048,576"),
        (lambda n: kernel("", f".global .b8 x[{-n}];"), 0, "from 0 to 4,294,967,296"),
        (
            lambda n: kernel(repeated("L`: mov.b32 r1, 1;", n) + "".join(f"@p bra L{n - 1 - i};" for i in range(n))),
            flow.MAX_LOOP_DEPTH,
            "loops are nested more than 256",
        ),
    ],
)
def test_a_limit_at_its_edge(make, limit, match):
    load_ptx(make(limit))
    with pytest.raises((InvalidPTX, NotSimulatedError), match=match):
        load_ptx(make(limit + 1))


@pytest.mark.parametrize(
    ("body", "match"),
    [
        ("mov.b32 r1, " + "{" * 5000, "nested more than"),
        ("mov.b32 r1, " + "[r1," * 5000, "nested more than"),
        ("call " + "(r1," * 5000, "nested more than"),
        ("mov.b32 r1, " + "1|1^1&1<<1+1*(" * 5000, "nested more than"),
        ("ret" + " .uni" * parser.MAX_INSTRUCTION, "more than 256 characters"),
        ("/*" + "x" * 5000, "expected a name"),
    ],
    ids=lambda text: text[:24],
)
def test_extreme_ptx_gets_a_short_message(body, match):
    with pytest.raises(InvalidPTX, match=match) as caught:
        load_ptx(kernel(body))
    assert len(str(caught.value)) < 500


def test_the_limits_of_size(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_SIZE", len(HEADER))
    monkeypatch.setattr(ptx, "MAX_SIZE", len(HEADER))
    for read, error in (load_ptx, InvalidPTX), (lambda text: ptx.entries(text.encode()), ValueError):
        read(HEADER)
        with pytest.raises(error, match=f"the PTX has {len(HEADER) + 1} "):
            read(HEADER + " ")


def test_a_long_chain_of_pointers_in_initial_values(device):
    links = ".global .u64 v0 = 7;" + repeated(".global .u64 v? = generic(v`);", 2000)
    walk = """.visible .entry k(.param .u64 out) { .reg .b64 a, o; .reg .pred p; mov.u64 a, v2000;
        L: ld.global.u64 a, [a]; setp.ne.u64 p, a, 7; @p bra L;
        ld.param.u64 o, [out]; st.u64 [o], a; }"""
    code, out = cuwire.core.ObjectCode.from_ptx((HEADER + links + walk).encode()), cuwire.zeros(1, np.uint64)
    code.get_kernel("k")[1, 1](out)
    assert out.to_numpy() == 7
