"""A fork after CUDA has started."""

import multiprocessing
import warnings

import pytest

from leaks.makers import MAKERS
from mishaps.world import World, assert_all_say, assert_work_runs, message_of, run

pytestmark = pytest.mark.slow


def in_the_child(world):
    bench = world.bench
    made = {name: message_of(make, bench) for name, make in MAKERS.items()}
    assert_all_say("made by fork", {name: message for name, message in made.items() if message != "no error"})
    assert_all_say("spawn", world.messages(bench.stream))
    world.look_at_everything()
    assert world.drop() == []


def fork_with_everything_alive():
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    world = World()
    world.hold_up()
    child = multiprocessing.get_context("fork").Process(target=in_the_child, args=[world], daemon=True)
    child.start()
    child.join(60)
    world.gate.set()
    assert child.exitcode == 0, child
    assert_all_say("no error", world.messages(world.bench.stream))
    assert_work_runs(world.bench.stream)
    return world


def test_the_child_is_told_to_spawn_and_the_parent_loses_nothing():
    assert "Warning" not in run(fork_with_everything_alive).stderr
