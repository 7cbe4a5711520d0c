"""The program ends with work in flight."""

import sys
import threading

import pytest

import cuwire
from leaks.makers import MAKERS
from mishaps.world import World, run

SLOW = "__global__ void slow() { for (int i = 0; i < 300; i++) __nanosleep(1000000); }"
BUSY = ["stream", "event", "device_buffer", "copied_array", "virtual_buffer", "executable", "host_functions", "program"]


def keep_doing(action, *arguments):
    started = threading.Event()

    def repeat():
        while True:
            action(*arguments)
            started.set()

    threading.Thread(target=repeat, daemon=True).start()
    started.wait()


def leave(how):
    world = world.cycle = World()
    bench = world.bench
    if how == "with a host function that never returns":
        world.hold_up()
        return world
    for name in BUSY:
        keep_doing(MAKERS[name], bench)
    keep_doing(bench.stream.sync)
    keep_doing(world.large.to_numpy)
    cuwire.compile(SLOW).slow[1, 1, bench.stream]()
    sys.exit(3)


@pytest.mark.parametrize(("how", "status"), [("with a host function that never returns", 0), ("with busy threads", 3)])
def test_the_exit_is_quiet_and_keeps_its_status(how, status):
    stderr = run(leave, how, returncode=status).stderr
    assert [line for line in stderr.splitlines() if "simulated launch" not in line] == []
