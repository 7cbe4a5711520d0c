"""Races in global memory, and the ways in which correct code shares it."""

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.core import LaunchConfig, launch
from support.findings import finding, run, source_of

pytestmark = pytest.mark.usefixtures("device")
simulated = pytest.mark.simulator("a GPU keeps quiet")
INDEX = "const int i = 64 * b + t; int* u = (int*)in;\n"
LAST_BLOCK = """__shared__ bool is_last; if (!t) {{ out[1 + b] = b + 1; {fence} is_last = atomicAdd(out, 1) == 3; }}
    __syncthreads(); if (is_last && !t) {{
    out[8] = out[1] + out[2] + out[3] + out[4]; // !
    out[0] = 0; }}"""

RACES = {
    "a stencil in place": ("int v = u[(i + 1) % 256];\n u[i] = v * v; // !", 4, r"write .* read at default_program:5"),
    "a stencil with only its edges wrong": (
        "int v = u[(i + 1) % 256]; __syncthreads();\n u[i] = v * v; // !",
        4,
        r"block \(1, 0, 0\).* thread \(63, 0, 0\) of block \(0, 0, 0\) read at default_program:5",
    ),
    "a sum without atomics": ("out[0] += t; // !", 1, r"with no __syncthreads\(\) or __syncwarp\(\)"),
    "a sum by one thread of each block": ("if (!t) out[0] += 1; // !", 2, "nothing to order the two blocks"),
    "rows that warps share": ("out[t % 32] += in[1]; // !", 1, r"with no __syncthreads\(\) in between"),
    "rows that blocks share": ("out[t] = b + 1; // !", 2, r"write .* of block \(0, 0, 0\) wrote"),
    "a maximum without atomics": ("if (t > out[0]) out[0] = t; // !", 1, "write at offset 0"),
    "the first block clears": (
        "if (!i) out[0] = 0; __syncthreads();\n atomicAdd(out, 1); // !",
        3,
        r"block \(1, 0, 0\).* atomic update .* of block \(0, 0, 0\) wrote at default_program:5",
    ),
    "the last block clears": ("if (i == 128) out[0] = 0; __syncthreads();\n atomicAdd(out, 1); // !", 3, "wrote at"),
    "a total that is read too soon": (
        "atomicAdd(out, 1); __syncthreads();\n if (i == 128) out[1] = out[0]; // !",
        3,
        r"read at offset 0 .* updated at default_program:5",
    ),
    "a plain flag": ("if (!i) out[0] = 7; else if (i == 64 && out[0]) out[1] = 1; // !", 2, "two blocks"),
    "a flag without a fence": (LAST_BLOCK.format(fence=""), 4, "read at offset .* wrote at"),
    "a fence of the block alone": (LAST_BLOCK.format(fence="__threadfence_block();"), 4, "read at offset .* wrote at"),
    "a fence without a flag": ("out[i] = 1; __threadfence();\n u[i] = out[255 - i]; // !", 4, "two blocks"),
    "a byte of a row": (
        "out[i] = i + 1;\n if (i == 200) u[0] = ((char*)out)[4]; // !",
        4,
        r"offset 4 .* \(1, 0, 0\) of",
    ),
}


@simulated
@pytest.mark.parametrize(("body", "grid", "match"), RACES.values(), ids=RACES)
def test_a_race(body, grid, match):
    finding(sim.RaceError, f"(?=.*race on global memory.* of argument \\d).*{match}", INDEX + body, grid=grid)


@simulated
def test_the_check_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("CUWIRE_SIMULATE_CHECKS", "barriers,uninitialized")
    assert run("if (!t) out[0] += 1;", grid=5)[0] == 5


ALL = np.arange(256)
CORRECT = {
    "each its own": ("out[i] = u[i]; u[i] = 0; out[i] += u[i] + in[i];", ALL),
    "a barrier": ("u[i] *= 2; __syncthreads(); out[i] = u[i ^ 63];", 2 * (ALL ^ 63)),
    "a warp's barrier": ("u[i] *= 2; __syncwarp(); out[i] = u[i ^ 1];", 2 * (ALL ^ 1)),
    "atomics": ("atomicAdd(out + i % 2, 1); atomicMax(out + 2, i); atomicExch(out + 3, 4);", [128, 128, 255, 4]),
    "the same value": ("out[t] = t; if (i % 3) out[64] = 9;", [*range(64), 9]),
    "the value that was there": ("u[i] = min(u[i], u[i / 16] + 256); out[i] = u[i];", ALL),
    "a test before a flag is raised": ("if (out[t / 2] == 0) out[t / 2] = 1;", [1] * 32),
    "an atomic that changes nothing": ("out[i] = i; atomicOr(out + (i + 1) % 256, in[0]);", ALL),
    "a test before an atomic": ("if (i > out[0]) atomicMax(out, i);", [255]),
    "the last block sums": (LAST_BLOCK.format(fence="__threadfence();"), [0, 1, 2, 3, 4, 0, 0, 0, 10]),
    "a fence by one thread after a barrier": (
        """u[i] = 1; __syncthreads(); bool is_last = false;
        if (!t) { __threadfence(); is_last = atomicInc((unsigned*)out, 3) == 3; }
        if (__syncthreads_or(is_last)) out[1 + t] = u[t] + u[64 + t] + u[128 + t] + u[192 + t];""",
        [0, *[4] * 64],
    ),
    "a lock": (
        "while (atomicCAS(out, 0, 1)) {} __threadfence(); *(volatile int*)(out + 1) += 1; out[2] += 2;"
        "__threadfence(); atomicExch(out, 0);",
        [0, 256, 512],
    ),
    "release and acquire": (
        """cuda::atomic_ref<int, cuda::thread_scope_device> turn(out[0]);
        if (!t) { while (turn.load(cuda::memory_order_acquire) != b) {}
            out[1] = out[1] * 10 + b; turn.store(b + 1, cuda::memory_order_release); }""",
        [4, 123],
    ),
    "a queue of work": ("for (int at; (at = atomicAdd(u, 1)) < 256;) out[at] = at;", ALL),
    "neighbouring bytes": ("((char*)out)[i] = 1;", [0x01010101] * 64),
    "atomics on neighbouring bytes": (
        "char* own = (char*)out + i; *own = in[1]; if (i % 4 == 1) cuda::atomic_ref<char>(*own).fetch_add(1);",
        [0x01010201] * 64,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("body", "expected"), CORRECT.values(), ids=CORRECT)
def test_correct_code_raises_nothing(body, expected, debug):
    before = "#include <cuda/atomic>" * ("cuda::" in body)
    assert run(INDEX + body, before, grid=4, debug=debug)[: len(expected)].tolist() == list(expected)


def run_in_phases(device, between):
    body = f"""const int i = 64 * b + t; auto grid = cooperative_groups::this_grid();
    out[i] = i; grid.sync();
    for (int lap = 0; lap < 3; lap++) {{ int v = out[(i + 64) % 256]; {between} out[i] = v; grid.sync(); }}"""
    kernel, out = cuwire.compile(source_of(body, "#include <cooperative_groups.h>")).probe, cuwire.zeros(256, np.int32)
    launch(device.default_stream, LaunchConfig(grid=4, block=64, is_cooperative=True), kernel, out, out, out)
    return out.to_numpy()


@pytest.mark.slow
def test_a_grid_sync_orders_the_blocks(device):
    assert (run_in_phases(device, "grid.sync();") == (ALL + 192) % 256).all()


@pytest.mark.slow
@simulated
def test_a_grid_sync_that_is_missing_between_others(device):
    with pytest.raises(sim.RaceError, match="nothing to order the two blocks"):
        run_in_phases(device, "if (lap < 2) grid.sync(); else __syncthreads();")


@simulated
def test_launches_do_not_race_with_each_other():
    kernel = cuwire.compile("__global__ void k(int* p, int by) { p[(blockIdx.x + by) % 8] += 1; }").k
    counts = cuwire.zeros(8, np.int32)
    for shift in range(3):
        kernel[8, 1](counts, shift)
    assert counts.to_numpy().tolist() == [3] * 8


@pytest.mark.parametrize("block", [1, 2, 5, 33])
def test_a_thread_does_not_race_with_itself_in_a_small_block(block):
    body = "int* own = out + 64 * b + t; for (int i = 0; i < in[40]; i++) { *own += 1; __threadfence(); }"
    assert run(body, grid=2, block=block).sum() == 80 * block
