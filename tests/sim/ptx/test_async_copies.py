"""cp.async, whose data is there only after a wait."""

import numpy as np
import pytest

from cuwire import sim
from support.findings import finding, run

pytestmark = pytest.mark.usefixtures("device")
BEFORE = """#include <cuda_pipeline.h>
#define COPY(stage) __pipeline_memcpy_async(s + 64 * (stage) + t, in + 64 * (stage) + t, 4)"""
SHARED = "__shared__ int s[256];\n"
TWO_GROUPS = "COPY(0); __pipeline_commit(); COPY({}); __pipeline_commit(); __pipeline_wait_prior(1);"
UNWAITED = r"copies to at default_program:6, and nothing has waited for that copy"

BUGS = {
    "no wait": ("COPY(0); __pipeline_commit(); __syncthreads();\n out[t] = s[63 - t]; // !", UNWAITED),
    "its own data": ("COPY(0); __pipeline_commit();\n out[t] = s[t]; // !", UNWAITED),
    "no commit": ("COPY(0); __pipeline_wait_prior(0);\n out[t] = s[t]; // !", UNWAITED),
    "one group too few": (f"{TWO_GROUPS.format(1)}\n out[t] = s[64 + t]; // !", UNWAITED),
    "a stage that is filled again too soon": (f"{TWO_GROUPS.format(0)}\n out[t] = s[t]; // !", UNWAITED),
    "only one thread waits": (
        "COPY(0); __pipeline_commit(); if (!t) __pipeline_wait_prior(0); __syncthreads();\n out[t] = s[t]; // !",
        rf"thread \(1, 0, 0\) {UNWAITED}",
    ),
    "overwritten": ("COPY(0); __pipeline_commit();\n s[t] = -1; // !\n __syncthreads(); out[t] = 1;", UNWAITED),
    "the barrier before the wait": (
        "COPY(0); __pipeline_commit(); __syncthreads(); __pipeline_wait_prior(0);\n out[t] = s[t ^ 1]; // !",
        r"wrote at default_program:6 with no __syncthreads\(\)",
    ),
}


@pytest.mark.simulator("a GPU keeps quiet")
@pytest.mark.parametrize(("body", "match"), BUGS.values(), ids=BUGS)
def test_data_that_is_used_too_soon(body, match):
    finding(sim.RaceError, match, SHARED + body, BEFORE)


@pytest.mark.slow
@pytest.mark.simulator("a GPU keeps quiet")
def test_a_copy_that_a_barrier_tracks_needs_the_wait_for_that_barrier():
    body = """__shared__ alignas(16) int s[64]; __shared__ cuda::barrier<cuda::thread_scope_block> meeting;
    if (!t) init(&meeting, 64);
    __syncthreads(); cuda::memcpy_async(s + t, in + t, cuda::aligned_size_t<4>(4), meeting); (void)meeting.arrive();
    __syncthreads(); out[t] = s[t]; // !"""
    finding(sim.RaceError, "nothing has waited for that copy", body, "#include <cuda/barrier>")


@pytest.mark.parametrize("debug", [False, True])
def test_a_pipeline_of_two_stages(debug):
    body = """COPY(0); __pipeline_commit();
    for (int stage = 0; stage < 4; stage++) {
        if (stage < 3) COPY(stage + 1);
        __pipeline_commit(); __pipeline_wait_prior(1); __syncthreads();
        out[64 * stage + t] = s[64 * stage + 63 - t];
    }
    __syncthreads(); COPY(0); // nothing needs this one, or waits for it"""
    assert (run(SHARED + body, BEFORE, grid=3, debug=debug) == np.arange(256) ^ 63).all()
