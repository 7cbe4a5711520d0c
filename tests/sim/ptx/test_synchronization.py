"""Barriers that not all threads reach, and races in shared memory."""

import numpy as np
import pytest

from cuwire import sim
from support import build
from support.findings import finding, run

pytestmark = pytest.mark.usefixtures("device")
simulated = pytest.mark.simulator("a GPU hangs or keeps quiet")
SHARED = "__shared__ int s[128];\n"

BAD_BARRIERS = {
    "skipped": ("if (t < 16)\n __syncthreads(); // !\n out[t] = t;", "went on past it"),
    "skipped by whole warps": ("if (t < 32)\n __syncthreads(); // !\n out[t] = t;", "went on past it"),
    "skipped in one block": ("if (t < 16 || b != 2)\n __syncthreads(); // !\n out[t] = t;", "went on past it"),
    "one in each branch": (
        "if (t & 1) { out[t] = 1;\n __syncthreads(); // !\n fresh[t] = 2; } else {\n __syncthreads(); // !\n }",
        "is at another barrier",
    ),
    "a loop that some leave sooner": (
        "int v = 0;\n for (int i = t; i < in[100]; i += 64) { v += in[i];\n __syncthreads(); // !\n } out[t] = v;",
        "went on past it",
    ),
    "inside the test of a reduction": (
        """for (int d = blockDim.x / 2; d; d /= 2) if (t < d) { out[64 * b + t] += out[64 * b + t + d];
        __syncthreads(); // !
        } if (!t) fresh[b] = 1;""",
        "went on past it",
    ),
    "too few for its count": ('asm volatile("bar.sync 1, 96;"); // !', "deadlock, with 64 of the 96"),
    "different numbers": ('asm volatile("bar.sync %0;" :: "r"(t / 32)); // !', "deadlock, with 32 of the 64"),
    "a shuffle that half the warp skips": (
        "int v = t; if (t < 16)\n v = __shfl_xor_sync(~0, v, 1); // !\n __syncthreads(); out[t] = v;",
        "mask 0xffffffff reach this shfl",
    ),
    "a mask without its user": ("out[t] = __ballot_sync(0xffff, t & 1); // !", "leaves out the thread"),
}


@simulated
@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("body", "match"), BAD_BARRIERS.values(), ids=BAD_BARRIERS)
def test_a_barrier_that_not_all_reach(body, match, debug):
    finding(sim.BarrierError, match, body, grid=3, debug=debug)


@simulated
def test_the_thread_that_skips_a_barrier_in_a_function_is_named():
    before = "__device__ __noinline__ void meet() {\n __syncthreads(); // !\n}"
    error = finding(sim.BarrierError, "went on past", "if (b != 1 || t != 40) meet();\n out[t] = 1;", before, grid=3)
    assert (error.block, error.thread) == ((1, 0, 0), (40, 0, 0))


RACES = {
    "read after write": ("s[t] = t;\n out[t] = s[63 - t]; // !", r"read at offset 128 .* thread \(32, 0, 0\) wrote"),
    "within a warp": ("s[t] = t;\n out[t] = s[t ^ 1]; // !", r"or __syncwarp\(\)"),
    "write after read": (
        "s[t] = t; __syncthreads(); int v = s[(t + 1) % 64];\n s[t] += v; // !\n __syncthreads(); out[t] = s[63 - t];",
        r"write at offset 4 .* thread \(0, 0, 0\) read",
    ),
    "the last of many readers writes": (
        "s[t] = t; __syncthreads(); out[t] = s[in[0]];\n if (t == 63) s[0] = 0; // !\n",
        r"thread \(0, 0, 0\) read",
    ),
    "write after write": ("s[t / 2] = t; // !\n __syncthreads(); out[t] = s[t / 2];", "write at offset 0 .* wrote"),
    "a byte of a word": ("s[t] = t;\n out[t] = ((char*)s)[255 - 4 * t]; // !", "read at offset 131"),
    "a word of a vector": ("s[t] = t; if (t == 4)\n *(int4*)out = ((int4*)s)[1]; // !\n", r"thread \(5, 0, 0\) wrote"),
    "atomics after clearing": ("s[t] = 0;\n atomicAdd(s + in[63 - t], 1); // !", "atomic update at offset 124"),
    "a read after atomics": ("s[t] = 0; __syncthreads(); atomicAdd(s + t % 4, 1);\n out[t] = s[t]; // !", "read at"),
    "__syncwarp between warps": ("s[t] = t; __syncwarp();\n out[t] = s[t ^ 32]; // !", r"__syncthreads\(\) in between"),
    "a fence for a barrier": ("s[t] = t; __threadfence_block();\n out[t] = s[63 - t]; // !", "read at offset 128"),
    "a loop without its second barrier, on equal values": (
        "for (int i = 0; i < in[3]; i++) {\n s[t] = in[1];\n __syncthreads(); out[t] += s[63 - t]; } // !",
        "read at offset 124 .* wrote at default_program:6",
    ),
    "a barrier of other blocks": ("s[t] = t; if (b != 1) __syncthreads();\n out[t] = s[63 - t]; // !", r"block \(1,"),
}


@simulated
@pytest.mark.parametrize(("body", "match"), RACES.values(), ids=RACES)
def test_a_race(body, match):
    finding(sim.RaceError, f"(?=.*the shared variable s).*{match}", SHARED + body, grid=3)


LANES = np.arange(64)
CORRECT = {
    "an early return": ("if (t >= 40) return; s[t] = t; __syncthreads(); out[t] = s[39 - t];", (39 - LANES).clip(0)),
    "an early return after a store": (
        "if (t >= 40) { out[t] = -1; return; } s[t] = t; __syncthreads(); out[t] = s[39 - t];",
        (39 - LANES).clip(-1),
    ),
    "an early return from a loop": (
        "for (int i = 0; i < in[70]; i++) { if (i == t) { out[t] = i; return; } __syncthreads(); } fresh[t] = 0;",
        LANES,
    ),
    "a barrier that whole blocks skip": ("if (b == 1) __syncthreads(); if (!b) out[t] = t;", LANES),
    "__syncwarp": ("s[t] = t; __syncwarp(); out[t] = s[t ^ 1];", LANES ^ 1),
    "a flag that many raise": (
        """if (!t) s[0] = 0; __syncthreads();
        if (t & 1) s[0] = 7; if (t & 2) s[in[0]] = 7;
        __syncthreads(); out[t] = s[0];""",
        [7] * 64,
    ),
    "neighbouring bytes": ("((char*)s)[t] = t; __syncthreads(); out[t] = ((char*)s)[63 - t];", 63 - LANES),
    "a value that all write and then read": (
        's[in[0]] = in[7]; asm volatile("" ::: "memory"); out[t] = s[in[0]];',
        [7] * 64,
    ),
    "a test before an atomic": (
        "if (!t) s[0] = 0; __syncthreads(); if (t > s[0]) atomicMax(s, t); __syncthreads(); out[t] = s[0];",
        [63] * 64,
    ),
    "atomics on neighbouring bytes": (
        """unsigned char* bytes = (unsigned char*)s; bytes[t] = t;
        if (t & 1) cuda::atomic_ref<unsigned char, cuda::thread_scope_block>(bytes[t]).fetch_add(1);
        else bytes[t] += in[1];
        __syncthreads(); out[t] = bytes[63 - t];""",
        64 - LANES,
    ),
    "a producer and a consumer at named barriers": (
        """for (int i = 0; i < 3; i++) {
            if (t >= 32) { if (i) asm volatile("bar.sync 2, 64;" ::: "memory");
                s[t] = t + i; asm volatile("bar.arrive 1, 64;" ::: "memory");
            } else { asm volatile("bar.sync 1, 64;" ::: "memory");
                if (!b) out[t] = s[63 - t]; if (i < 2) asm volatile("bar.arrive 2, 64;" ::: "memory"); }
        }""",
        [*range(65, 33, -1), *[0] * 32],
    ),
    "a compare-and-swap loop": (
        """if (!t) s[0] = 0; __syncthreads();
        for (int old = s[0], seen; (seen = atomicCAS(s, old, old + 2)) != old;) old = seen;
        __syncthreads(); out[t] = s[0];""",
        [128] * 64,
    ),
    "a tile of two warps": (
        "s[t] = t; cg::tiled_partition<64>(cg::this_thread_block()).sync(); out[t] = s[63 - t];",
        63 - LANES,
    ),
    "a flag that a warp's leader raises": (
        """volatile int* flag = s + 64; if (!t) *flag = 0; __syncthreads();
        if (t < 32) { s[t] = t; __syncwarp(); if (!t) { __threadfence_block(); *flag = 1; } }
        while (!*flag) {}
        __threadfence_block(); out[t] = s[31 - t % 32];""",
        31 - LANES % 32,
    ),
    "a lock": (
        """if (t < 2) s[t] = 0; __syncthreads();
        while (atomicCAS(s, 0, 1)) {}
        __threadfence_block(); s[1] += t; __threadfence_block(); atomicExch(s, 0);
        __syncthreads(); out[t] = s[1];""",
        [LANES.sum()] * 64,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("body", "expected"), CORRECT.values(), ids=CORRECT)
def test_correct_code_raises_nothing(body, expected, debug):
    before = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;" * ("cg::" in body)
    before += "#include <cuda/atomic>" * ("cuda::" in body)
    assert run(SHARED + body, before, grid=3, debug=debug)[:64].tolist() == list(expected)


@pytest.mark.slow
@simulated
def test_a_grid_sync_without_a_cooperative_launch_says_so():
    code = """import cuwire
    source = "#include <cooperative_groups.h>\\n__global__ void k() { cooperative_groups::this_grid().sync(); }"
    kernel, config = cuwire.compile(source).k, cuwire.core.LaunchConfig(grid=2, block=32)
    cuwire.core.launch(cuwire.core.Device().create_stream(), config, kernel), cuwire.core.Device().sync()"""
    errors = build.run_python("    " + code, returncode=1).stderr
    assert "k(), block (0, 0, 0), thread (0, 0, 0), at default_program:2: the kernel trapped" in errors
    assert "is_cooperative=True" in errors and "CUDA_ERROR_LAUNCH_FAILED" in errors


@pytest.mark.slow
@pytest.mark.parametrize("action", ["mbarrier", "pipeline"])
def test_barriers_in_shared_memory(action):
    before = "#include <cooperative_groups.h>\n#include <cuda/barrier>\n#include <cuda/pipeline>"
    start = "__shared__ alignas(16) int s[64]; auto all = cooperative_groups::this_thread_block();"
    body = {
        "mbarrier": """__shared__ cuda::barrier<cuda::thread_scope_block> meeting;
            if (!t) init(&meeting, 64);
            all.sync();
            for (int k = 0; k < 4; k++) {
                cuda::memcpy_async(all, s, in + 64 * k, cuda::aligned_size_t<16>(256), meeting);
                meeting.arrive_and_wait();
                out[64 * k + t] = s[63 - t];
                meeting.wait(meeting.arrive());
            }""",
        "pipeline": """__shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
            auto pipe = cuda::make_pipeline(all, &state);
            for (int k = 0; k < 4; k++) {
                pipe.producer_acquire();
                cuda::memcpy_async(all, s, in + 64 * k, 256, pipe);
                pipe.producer_commit();
                pipe.consumer_wait();
                out[64 * k + t] = s[63 - t];
                pipe.consumer_release();
            }""",
    }[action]
    assert (run(start + body, before) == np.arange(256).reshape(4, 64)[:, ::-1].ravel()).all()
