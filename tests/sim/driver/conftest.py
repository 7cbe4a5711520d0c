import threading

import pytest

from cuwire.bindings.checked import driver as cu
from support.kernels import Cells, kernels


@pytest.fixture
def cells(device):
    for name in dir(kernels()):  # loading a kernel later could make a GPU wait
        cu.cuFuncLoad(cu.cuKernelGetFunction(getattr(kernels(), name).handle))
    made = Cells()
    yield made
    cu.cuCtxSynchronize()
    cu.cuMemFreeHost(made.address)


@pytest.fixture
def new_stream(device):
    """Makes raw streams, which are non-blocking unless asked otherwise."""
    made = []

    def create(blocking=False):
        made.append(cu.cuStreamCreate(0 if blocking else 1))
        return made[-1]

    yield create
    for stream in made:
        cu.cuStreamDestroy(stream)


@pytest.fixture
def hold(cells):
    """Holds a stream up, until the function that it returns is called or the test ends."""
    gate = threading.Event()

    def hold_up(stream):
        cu.cuLaunchHostFunc(stream, lambda _: gate.wait(20), None)
        return gate.set

    yield hold_up
    gate.set()
