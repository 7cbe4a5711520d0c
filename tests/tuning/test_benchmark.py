"""cuwire.benchmark(). What it times here is a wait of known length, which bounds a time from below only."""

import time

import numpy as np
import pytest

import cuwire
from cuwire._benchmark import FEWEST, MOST, SLEEP, Timing
from cuwire.bindings.checked import driver as cu
from cuwire.core.graph import GraphDefinition
from support.graphs import HOST_FUNCTION, smallest_context
from support.kernels import kernels


def test_the_median_and_the_spread():
    timing = Timing((0.005, 0.001, 0.9, 0.002, 0.003))
    assert (timing.median, timing.spread) == (0.003, pytest.approx(0.003))
    assert repr(timing) == "<Timing median=3 ms spread=3 ms samples=5>"
    assert Timing((2e-6,)).spread == 0


def test_warm_up_calls_run_and_do_not_count(device):
    count = cuwire.zeros(1, np.int32)
    timing = cuwire.benchmark(lambda: kernels().add[1, 1](count, 1), warmup=2, repeat=4)
    assert (len(timing.times), count.to_numpy()[0]) == (4, 6) and min(timing.times) > 0


def test_it_chooses_the_number_of_samples(device):
    assert FEWEST <= len(cuwire.benchmark(lambda: None).times) <= MOST


@pytest.mark.parametrize("named", [True, False])
def test_the_time_is_the_devices_in_seconds_on_any_stream(stream, named):
    """The call itself returns at once."""
    timing = cuwire.benchmark(
        lambda: cu.cuLaunchHostFunc(stream.handle, SLEEP, 20_000), stream=stream if named else None, warmup=0, repeat=3
    )
    assert 0.019 <= timing.median < 19  # and so not in milliseconds


def test_a_graph_on_a_green_contexts_stream_is_timed(device):
    stream, definition = smallest_context(device).create_stream(), GraphDefinition()
    definition.callback(HOST_FUNCTION(SLEEP), user_data=20_000)
    graph = definition.instantiate()
    assert cuwire.benchmark(lambda: graph.launch(stream), warmup=1, repeat=1).median >= 0.019


@pytest.mark.parametrize("flush_l2", [False, True])
def test_a_call_that_waits_for_the_device_ends_and_is_marked(device, flush_l2):
    count = cuwire.zeros(1, np.int32)
    timing = cuwire.benchmark(lambda: (kernels().add[1, 1](count, 1), device.sync()), repeat=7, flush_l2=flush_l2)
    assert count.item() == 10 and timing.includes_host != cuwire.sim.is_enabled()


@pytest.mark.gpu("the simulator has no time of its own")
def test_the_hosts_time_is_left_out(device, stream):
    count = cuwire.zeros(1, np.int32)

    def call():
        kernels().add[1, 1, stream](count, 1)
        time.sleep(0.02)
        kernels().add[1, 1](count, 1)

    timing = cuwire.benchmark(call)
    assert timing.median < 0.01 and not timing.includes_host


def test_bad_arguments_and_a_failing_call(stream):
    with pytest.raises(TypeError, match="NoneType"):
        cuwire.benchmark(None)
    with pytest.raises(ValueError, match="repeat at least 1"):
        cuwire.benchmark(print, repeat=0)
    with pytest.raises(ZeroDivisionError):
        cuwire.benchmark(lambda: 1 / 0)
    cu.cuStreamBeginCapture(stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    with pytest.raises(RuntimeError, match="captured"):
        cuwire.benchmark(print, stream=stream)
    cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.handle))
