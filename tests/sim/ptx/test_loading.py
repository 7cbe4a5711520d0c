"""What the interpreter accepts as PTX, and what it refuses."""

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.sim._errors import InvalidPTX
from cuwire.sim._ptx import Program
from cuwire.sim._ptx.reading import flow

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
simulated = pytest.mark.simulator("a GPU runs these")


def module(body, before=""):
    registers = ".reg .b32 r<9>; .reg .b64 %out; .reg .pred p; ld.param.u64 %out, [out];"
    return f"{HEADER}{before}\n.visible .entry k(.param .u64 .ptr .global .align 4 out) {{ {registers}\n{body}\n}}"


@pytest.mark.parametrize(
    ("instruction", "match"),
    [
        ("mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r0,r1}, {r2,r3};", "sparse instruction mma.sp"),
        ("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.and.popc {r0,r1}, {r2}, {r4}, {r5,r6};", "form mma.sync"),
        ("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {r0,r2}, [r1];", "form ldmatrix"),
        ("tex.a1d.v4.s32.s32 {r0,r1,r2,r3}, [%out, {r4,r5}];", "texture instruction tex.a1d"),
        ("tensormap.replace.tile.rank.global.b1024.b32 [%out], r0;", "instruction tensormap.replace"),
        ("mov.u32 r0, %current_graph_exec;", "register %current_graph_exec"),
        ("fma.approx.f32 r0, r1, r2, r3;", "modifier .approx of fma"),
        ("add.novel.s32 r0, r1, r2;", "modifier .novel of add.novel.s32, at line 6"),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(instruction, match):
    with pytest.raises(sim.NotSimulatedError, match=rf"k\(\) can't be simulated: .*{match}"):
        Program(module(instruction)).load("k")


@simulated
def test_the_refusal_comes_when_the_kernel_loads_and_spares_its_neighbours(device):
    compiled = cuwire.compile("""__device__ __noinline__ float fetch(unsigned long long texture) {
            return tex1DGrad<float>(texture, 0, 1, 1);
        }
        extern "C" __global__ void sample(long long texture, float* out) { if (texture) *out = fetch(texture); }
        extern "C" __global__ void plain(float* out) { *out = 2; }""")
    with pytest.raises(sim.NotSimulatedError, match=r"sample\(\).*tex\.grad.*default_program:2"):
        cuwire.object_code(compiled).get_kernel("sample")
    compiled.plain[1, 1](out := cuwire.zeros(1, np.float32))
    assert out.to_numpy() == 2


@pytest.mark.parametrize(
    ("body", "match"),
    [
        ("frobnicate.u32 r0;", "no such instruction"),
        ("add.s32 r0, r1;", "expected 3 operands"),
        ("add.s32 r0, r1, r9;", "r9 is not declared"),
        ("add.s64 r0, r1, r2;", "too narrow"),
        ("bra nowhere;", "no such label"),
        ("add.s32 r0 r1, r2;", "expected ','"),
        ("@r0 ret;", "predicate"),
    ],
)
def test_bad_ptx_is_explained(body, match):
    with pytest.raises(InvalidPTX, match=f"line 6 .*{match}"):
        Program(module(body)).load("k")


def test_handwritten_syntax(device):
    before = """.global .u32 grid[2][3] = {{1}, {4, 5}};
    .const .f64 half = 0.5;  /* a comment { with a brace */
    .global .u64 second = generic(grid) + 4;"""
    body = """
    { .reg .b32 r0; mov.u32 r0, 1 << 4 | 010; st.global.u32 [%out], r0; bra over; trap; over: }
    { .reg .b64 a; ld.global.u64 a, [second]; ld.u32 r1, [a+4]; bra over; trap; over: }
    st.global.u32 [%out+4], r1;
    { .reg .f64 x; ld.const.f64 x, [half]; mul.f64 x, x, -1.4e1; cvt.rzi.s32.f64 r2, x; }
    setp.lt.s32 p, r2, (WARP_SZ - 32);
    @!p mov.u32 r2, 0;
    st.global.u32 [%out+8], r2;"""
    kernel = cuwire.core.ObjectCode.from_ptx(module(body, before).encode()).get_kernel("k")
    kernel[1, 1](out := cuwire.zeros(3, np.int32))
    assert out.to_numpy().tolist() == [24, 5, -7]


def test_loop_bodies_come_before_their_exits_and_cold_blocks_before_their_joins():
    # 1 heads a loop whose exit is 2. Its inner loop is 3 and 4, and 6 is a cold path from 3 to 4.
    graph = [[1], [2, 3], [], [4, 6], [3, 5], [1], [4], [2]]
    assert flow.running_order(graph) == [0, 1, 3, 6, 4, 5, 2]


@simulated
def test_a_finding_without_a_line_says_how_to_get_one(device):
    cuwire.core.ObjectCode.from_ptx(module("st.u32 [%out], 1;").encode()).get_kernel("k")[1, 1](None)
    with pytest.raises(sim.OutOfBoundsError, match=r"at line 6 of the PTX: .*\(nvcc -ptx -lineinfo"):
        device.sync()
