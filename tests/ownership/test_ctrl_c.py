"""Ctrl-C at each step of cuwire's own Python in turn leaves the work ordered, no lock taken and no capture open."""

import gc
import itertools
import sys
from pathlib import Path

import pytest

import cuwire
from cuwire.bindings.checked import driver as cu
from support.racing import race

PACKAGE, SIMULATOR = str(Path(cuwire.__file__).parent), str(Path(cuwire.sim.__file__).parent)

# One that strikes in a destructor goes no further than the hook, as anywhere in Python.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def is_ours(frame):
    names = []
    while frame is not None:
        names.append(frame.f_code.co_filename)
        frame = frame.f_back
    return any(name.startswith(PACKAGE) for name in names) and not any(name.startswith(SIMULATOR) for name in names)


def interrupted(job, step):
    """Signals are handled where a function starts, and after a call. False if the job has fewer such steps."""
    steps, kept = itertools.count(), []

    def strike(frame, event, _):
        if event in ("call", "c_return") and is_ours(frame) and next(steps) == step:
            raise KeyboardInterrupt

    gc.disable()
    try:
        sys.setprofile(strike)
        job()
    except KeyboardInterrupt as error:
        kept.append(error)  # as a REPL keeps the traceback
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(steps) > step and (kept or True)


@pytest.mark.parametrize("work", ["launch", "slice", "copy", "graph"])
def test_work_that_is_interrupted_stays_ordered(loaded, add, device, work):
    x, one, first, second = cuwire.zeros(1, "f4"), cuwire.zeros(1, "f4"), device.create_stream(), device.create_stream()
    one.copy_from([1.0])
    builder = device.create_graph_builder().begin_building()
    add(x, 1, builder, slow=False)
    graph, config = builder.end_building().complete(), cuwire.core.LaunchConfig(1, None, 1, priority=-1)
    job = {
        "launch": lambda stream: cuwire.core.launch(stream, config, loaded.add, x, 1, False),
        "slice": lambda stream: add(x[:], 1, stream, slow=False),
        "copy": lambda stream: x.copy_from(one, stream=stream),
        "graph": graph.launch,
    }[work]
    job(first), job(second)
    for step in itertools.count():
        traceback = interrupted(lambda: (job(first), job(second)), step)
        race(lambda _: x.copy_from([0.0]), 1)
        device.sync()
        assert x.to_numpy() == 0
        if not traceback:
            break
    assert step > 0


@pytest.mark.slow
def test_a_builders_block_that_is_interrupted_ends_its_capture(add, device, stream):
    x = cuwire.zeros(1, "f4")

    def capture():
        with stream.create_graph_builder() as builder:
            builder.begin_building()
            add(x, 1, builder)
            builder.end_building()

    def give_up():
        with stream.create_graph_builder() as builder:
            add(x, 1, builder.begin_building())

    for job in (capture, give_up):
        job()
        for step in itertools.count():
            traceback = interrupted(job, step)
            assert not cu.cuStreamIsCapturing(stream.handle)
            if not traceback:
                break
        assert step > 10
    add(x, 1)
    assert x.to_numpy() == 1
