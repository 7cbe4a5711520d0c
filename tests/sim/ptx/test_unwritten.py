"""Reads of memory that nothing wrote."""

import numpy as np
import pytest

import cuwire
from cuwire import sim
from support.findings import finding, run

pytestmark = pytest.mark.usefixtures("device")
simulated = pytest.mark.simulator("a GPU keeps quiet")

READS = {
    "copied": ("out[t] = fresh[t]; // !", 0, "The value is stored in global memory"),
    "added to": ("fresh[t] += in[t]; // !", 0, "is stored in global memory"),
    "beyond the written part": ("fresh[t] = 1; __syncthreads();\n out[t] = fresh[t + 1]; // !", 63, "is stored"),
    "between written elements": ("fresh[2 * t] = 1; __syncthreads();\n out[t] = fresh[t]; // !", 1, "is stored"),
    "an element of a vector": (
        "fresh[2 * t] = 1; __syncthreads();\n int2 v = ((int2*)fresh)[63 - t]; // !\n out[t] = v.x + v.y;",
        0,
        "argument 3's",
    ),
    "vectors copied": ("((int4*)out)[t] = ((int4*)fresh)[t]; // !", 0, "is stored"),
    "branch": ("int v = fresh[t]; // !\n if (v > 0)\n out[t] = 1;", 0, "decides a branch, at default_program:5"),
    "address": ("int v = fresh[t]; // !\n out[t] = in[v & 255];", 0, "is used as an address"),
    "atomic": ("atomicAdd(fresh, 1); // !", 0, "is updated by an atomic"),
    "printed": ('printf("%d", fresh[t]); // !', 0, "is printed"),
    "shared": ("__shared__ int s[64]; if (t < 9) s[t] = t; __syncthreads();\n out[t] = s[t]; // !", 9, "variable s"),
    "local": ("int a[8]; a[in[0]] = 1;\n out[t] = a[t % 8]; // !", 1, "the local variables"),
    "through a shuffle": (
        "if (t != 5) fresh[t] = 1; __syncthreads();\n int v = fresh[t]; // !\n out[t] = __shfl_xor_sync(~0, v, 1);",
        4,
        "is stored",
    ),
    "through a loop": (
        "int v = fresh[t]; // !\n for (int i = 0; i < in[t % 3]; i++) v = v * 3 + 1;\n if (t == 8) out[t] = v;",
        8,
        "is stored",
    ),
    "or-ed in shared memory": (
        "__shared__ int s[64]; s[t] |= t; __syncthreads();\n out[t] = s[63 - t]; // !",
        0,
        "variable s",
    ),
    "or-ed in global memory": ("fresh[t] |= 1 << t % 32; // !", 0, "is stored in global memory"),
    "or-ed as bytes": ("((char*)fresh)[t] |= in[t]; // !", 0, "is stored in global memory"),
    "or-ed in a loop": ("for (int i = 0; i < in[5]; i++)\n fresh[t] |= 1 << i; // !", 0, "is stored in global memory"),
    "through shared memory": (
        "__shared__ int s[64]; s[t] = t == 3 ? fresh[0] : 1; __syncthreads();\n out[t] = s[63 - t]; // !",
        60,
        "variable s",
    ),
}


@simulated
@pytest.mark.parametrize(("body", "thread", "match"), READS.values(), ids=READS)
def test_a_read_that_matters(body, thread, match):
    assert finding(sim.UninitializedError, match, body).thread == (thread, 0, 0)


SHUFFLES = {
    "exited": ("if (t >= 20) return;\n out[t] = __shfl_down_sync(~0, t, 16); // !", 64, 4, "has exited"),
    "absent": ("out[t] = __shfl_xor_sync(~0, t, 4); // !", 20, 16, "doesn't exist"),
    "outside the mask": ("if (t < 16)\n out[t] = __shfl_down_sync(0xffff, t, 8); // !", 64, 8, "is not in the mask"),
    "in the other half's mask": ("out[t] = __shfl_sync(0xffff << (t & 16), t, 0); // !", 32, 16, "is not in the mask"),
    "summed": (
        "float v = 1; for (int d = 16; d; d /= 2)\n v += __shfl_down_sync(~0, v, d); // !\n if (!t) *out = v;",
        20,
        0,
        "doesn't exist",
    ),
    "through shared memory": (
        """__shared__ int s[2]; int v = t; for (int d = 16; d; d /= 2)
        v += __shfl_down_sync(~0, v, d); // !
        if (t % 32 == 0) s[t / 32] = v; __syncthreads(); if (!t) *out = s[0] + s[1];""",
        48,
        0,
        "doesn't exist",
    ),
    "printed": ('int v = __shfl_down_sync(~0, t, 8); // !\n if (t == 15) printf("%d", v);', 20, 15, "doesn't exist"),
}


@simulated
@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("body", "block", "thread", "why"), SHUFFLES.values(), ids=SHUFFLES)
def test_a_shuffle_from_a_lane_that_is_not_there(body, block, thread, why, debug):
    match = rf"shuffle from a lane that {why}.* The value is \w+.*, at default_program:\d"
    assert finding(sim.UninitializedError, match, body, block=block, debug=debug).thread == (thread, 0, 0)


@pytest.mark.parametrize("debug", [False, True])
def test_a_partial_warp_may_ignore_what_it_shuffles_from_absent_lanes(debug):
    body = """int v = t;
    for (int d = 16; d; d /= 2) { int other = __shfl_down_sync(0xfffff, v, d); if (t + d < 20) v += other; }
    if (!t) *out = v;"""
    assert run(body, block=20, debug=debug)[0] == sum(range(20))


@pytest.mark.slow
@simulated
def test_cub_passes_it_on():
    body = """using Reduce = cub::BlockReduce<int, 64>; __shared__ Reduce::TempStorage scratch;
    int v = fresh[t]; // !
    v = Reduce(scratch).Sum(v); if (!t) out[0] = v;"""
    finding(sim.UninitializedError, "is stored", body, "#include <cub/block/block_reduce.cuh>")


@simulated
def test_writes_count_across_launches_and_copies():
    module = cuwire.compile("""__global__ void set(int* p) { p[threadIdx.x] = 1; }
        __global__ void sum(int* p, int* total) { atomicAdd(total, p[threadIdx.x]); }""")
    values, total = cuwire.empty(8, np.int32), cuwire.zeros(1, np.int32)
    module.set[1, 4](values)
    values[4:6].copy_from(np.ones(2, np.int32))
    module.sum[1, 6](values, total)
    assert total.to_numpy() == 6
    module.sum[1, 8](values, total)
    with pytest.raises(sim.UninitializedError) as caught:
        total.to_numpy()
    assert caught.value.thread == (6, 0, 0)


HARMLESS = {
    "loaded and not chosen": "int v = ((volatile int*)fresh)[t]; out[t] = in[t] < 0 ? v : 1;",
    "overwritten on every path": """int v = ((volatile int*)fresh)[t];
        for (int i = 0; i <= t % 3; i++) v = in[1];
        out[t] = v;""",
    "shuffled to lanes that ignore it": """if (t % 32 == 0) fresh[t] = 1; __syncthreads();
        out[t] = __shfl_sync(~0, ((volatile int*)fresh)[t], 0);""",
    "a struct's padding": """struct Pair { double value; int key; };
        Pair* pairs = (Pair*)fresh;
        if (t < 32) pairs[t].value = 1, pairs[t].key = t;
        __syncthreads();
        if (t < 32) pairs[32 + t] = pairs[31 - t];
        __syncthreads();
        out[t] = pairs[t].value;""",
    "wide padding": """struct alignas(32) Wide { double value; int key; };
        Wide* all = (Wide*)fresh;
        if (t < 16) all[t].value = 1, all[t].key = t;
        __syncthreads();
        if (t < 16) all[16 + t] = all[15 - t];
        __syncthreads();
        out[t] = all[t % 32].value;""",
    "unused members": """struct List { int count, items[3]; } list; list.count = 0;
        for (int i = 0; i <= t % 2; i++) list.items[list.count++] = 1;
        ((List*)fresh)[t] = list; __syncthreads(); out[t] = ((List*)fresh)[63 - t].items[0];""",
    "a bit field that gets a variable": """struct Flags { unsigned a : 2, b : 3; }; Flags* flags = (Flags*)fresh;
        flags[t].b = in[1]; __syncthreads(); out[t] = flags[63 - t].b;""",
    "bit fields": """struct Flags { unsigned a : 1, b : 3; }; Flags* flags = (Flags*)fresh;
        flags[t].a = 1; __syncthreads(); out[t] = flags[63 - t].a;""",
}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_a_read_that_does_not_matter(body, debug):
    assert run(body, debug=debug)[:64].tolist() == [1] * 64


@pytest.mark.slow
@pytest.mark.parametrize("debug", [False, True])
def test_cub_may_give_unused_scratch_to_an_operator_that_branches(debug):
    before = """#include <cub/block/block_scan.cuh>
    struct Gcd { __device__ int operator()(int a, int b) const {
        for (int i = 0; i < 20 && b > 0; i++) { int rest = a % b; a = b, b = rest; }
        return a;
    } };"""
    body = """using Scan = cub::BlockScan<int, 95, cub::BLOCK_SCAN_RAKING>; __shared__ Scan::TempStorage scratch;
    int v = 4096 >> in[t] / 8; Scan(scratch).InclusiveScan(v, v, Gcd()); out[t] = v;"""
    assert (run(body, before, block=95, debug=debug)[:95] == 4096 >> np.arange(95) // 8).all()
