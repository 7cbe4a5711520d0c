"""Threads that wait for others, which a GPU would run at the same time."""

import pytest

from cuwire import sim
from support.findings import run

pytestmark = pytest.mark.usefixtures("device")
FLAG = "volatile int* flag = out;\n"

WAITS = {
    "an earlier block": ("if (!t && b % 50 == 0) { while (*flag != b / 50) {} atomicAdd(out, 1); }", 400, 8),
    "the last block of a large grid": (
        "if (!t && !b) { while (!*flag) {} *flag = 2; } else if (!t && b == 19999) *flag = 1;",
        20000,
        2,
    ),
    "each the next block": ("if (!t) { while (*flag != 99 - b) __nanosleep(20); atomicAdd(out, 1); }", 100, 100),
    "all blocks": ("if (!t) { atomicAdd(out, 1); while (atomicAdd(out, 0) < 120) {} }", 120, 120),
    "a later block, between barriers": (
        "if (b) *flag = 1; else while (!__syncthreads_or(!t && *flag)) {}",
        2,
        1,
    ),
    "several flags in turn": (
        """if (b) flag[b] = 1;
        else if (!t) { int n;
            do { n = 0; for (int i = 1; i < in[4]; i++) n += flag[i]; } while (n < 3); *flag = n; }""",
        4,
        3,
    ),
    "a later block, counting its laps": ("if (b) *flag = 5; else while (!*flag) atomicAdd(out + 1, 1);", 2, 5),
    "a later warp": ("if (t == 200) *flag = 1; if (!t) { while (!*flag) {} *flag = 2; }", 1, 2),
    "a later warp, in shared memory": (
        """__shared__ volatile int turn; if (!t) turn = 7; __syncthreads();
        if (t % 32 == 0) { while (turn != t / 32) {} turn = t / 32 - 1; atomicAdd(out, 1); }""",
        2,
        16,
    ),
    "a later lane": ("if (t < 32) { while (*flag != 31 - t) {} atomicAdd(out, 1); }", 1, 32),
}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(("body", "grid", "expected"), WAITS.values(), ids=WAITS)
def test_a_thread_waits_for(body, grid, expected, debug):
    assert run(FLAG + body, grid=grid, block=256, debug=debug)[0] == expected


@pytest.mark.slow
@pytest.mark.simulator("a GPU may or may not hang")
def test_a_wait_on_a_plain_flag_ends_with_its_race():
    body = 'if (b) *out = in[t / 64 + 1]; else while (!*out) asm volatile("" ::: "memory");'
    with pytest.raises(sim.RaceError, match="two blocks"):
        run(body, grid=2)
