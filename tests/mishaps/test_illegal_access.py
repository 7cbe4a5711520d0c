"""A kernel writes through a null pointer, which ends the context for good."""

import pytest

import cuwire
from cuwire import sim
from leaks.makers import MAKERS
from mishaps.world import World, assert_all_say, message_of, run

pytestmark = pytest.mark.slow

LOST = "the context is lost: the process must restart"


def null_write_with_everything_alive():
    world = World()
    bench, stream = world.bench, world.bench.device.create_stream()
    if sim.is_enabled():  # which reports a null pointer and carries on
        cuwire.compile("__global__ void fail() { __trap(); }").fail[1, 1, stream]()
    else:
        bench.kernel[1, 1, stream](None, 1)
    assert LOST in message_of(stream.sync)
    # What never reaches the device may still work.
    messages = world.messages(stream) | {name: message_of(make, bench) for name, make in MAKERS.items()}
    failures = {name: message for name, message in messages.items() if message != "no error"}
    assert failures.keys() > {"wait for a stream", "download an array", "launch a graph", "device_buffer"}, messages
    assert_all_say(LOST, failures)
    world.look_at_everything()
    for warning in world.drop():
        print("CUDAWarning:", warning)
    return world


def test_every_later_error_says_to_restart_and_one_destructor_at_most_warns():
    done = run(null_write_with_everything_alive)
    warnings = [line for line in (done.stdout + done.stderr).splitlines() if "CUDAWarning:" in line]
    assert len(warnings) == 1
    assert LOST in warnings[0]
    assert "Traceback" not in done.stderr
