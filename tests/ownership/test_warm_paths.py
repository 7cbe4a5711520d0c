"""A warm launch, allocation and free run no Python of cuwire's."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire.core import Buffer, LaunchConfig, launch

pytestmark = pytest.mark.slow

PACKAGE = str(Path(cuwire.__file__).parent)
SIMULATOR = str(Path(cuwire.sim.__file__).parent)
WARM = [
    "kernel[1, 1](array, 1)",
    "kernel[1, 1, stream](other, 1)",
    "launch(stream, config, kernel, buffer, one)",
    "launch(stream, config, kernel, wrapped, one)",
    "launch(stream, config, kernel, address, one)",
    "launch(stream, cooperative, kernel, buffer, one)",
    "device.allocate(64, stream=stream).close()",
    "device.allocate(64, stream=stream)",
    "pool.allocate(64, stream=stream)",
    "buffer.fill(1, stream=stream)",
    "buffer.copy_from(spare, stream=stream)",
    "graph.launch(stream)",
    "arrays.pop()",
]


@pytest.fixture
def names(device, stream):
    kernel = cuwire.compile('extern "C" __global__ void k(int*, int) {}').k
    array, other = cuwire.zeros(1, np.int32), cuwire.zeros(1, np.int32, stream=stream)
    arrays = [cuwire.empty(1) for _ in range(4)]
    buffer, spare = (device.allocate(4, stream=stream) for _ in range(2))
    wrapped, address, one = Buffer.from_handle(spare.handle, 4, owner=spare), buffer.handle, np.int32(1)
    config, cooperative = LaunchConfig(grid=1, block=1), LaunchConfig(grid=1, block=1, is_cooperative=True)
    pool, builder = cuwire.core.DeviceMemoryResource(device, {}), device.create_graph_builder().begin_building()
    kernel[1, 1, builder](other, 1)
    graph = builder.end_building().complete()
    return {**locals(), "launch": launch}


def python_calls(statement, names):
    """Those of a third run. The simulated driver is Python too, and doesn't count."""
    code, called = compile(statement, "<statement>", "exec"), []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            caller = frame
            while caller is not None and not caller.f_code.co_filename.startswith(SIMULATOR):
                caller = caller.f_back
            if caller is None:
                called.append(frame.f_code.co_qualname)

    for _ in range(2):
        exec(code, names)
    gc.collect()
    names["device"].sync()
    gc.disable()
    sys.setprofile(note)
    try:
        exec(code, names)
    finally:
        sys.setprofile(None)
        gc.enable()
    return called


@pytest.mark.parametrize("statement", WARM)
def test_a_warm_call_runs_no_python(names, statement):
    assert python_calls(statement, names) == []


def test_a_call_that_is_python_is_seen(names):
    assert "Device.context" in python_calls("device.context", names)
