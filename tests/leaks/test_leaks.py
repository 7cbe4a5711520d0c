"""Every kind of resource gives back all that it took: when closed, when dropped, and when making it fails."""

import gc
import importlib
import os
import pkgutil
import threading
from contextlib import ExitStack

import pytest

from cuwire import core
from cuwire.bindings import nvjitlink
from cuwire.bindings.checked import driver as cu
from cuwire.bindings.checked import nvrtc
from cuwire.core.system._event_set import EventSet
from leaks import checker
from leaks.bench import Bench
from leaks.census import Census
from leaks.makers import MAKERS

each_kind = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@pytest.fixture(scope="module")
def bench():
    made = Bench()
    yield made
    made.close()


@pytest.fixture(scope="module")
def census(bench):
    with Census() as census:
        yield census


def resource_classes():
    modules = [importlib.import_module(each.name) for each in pkgutil.walk_packages(core.__path__, "cuwire.core.")]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    ours = {each for each in classes if each.__module__.startswith("cuwire.")}
    return {each for each in ours if issubclass(each, core.MemoryResource) or hasattr(each, "close")}


def classes_in(made):
    """Those of the objects that it holds too."""
    return {base for each in {type(made), *map(type, gc.get_objects())} for base in each.__mro__}


def test_every_class_of_resource_has_a_maker(bench):
    classes = resource_classes()
    with checker.no_collector():
        missing = classes.difference(*[classes_in(make(bench)) for make in MAKERS.values()])
    # NVML is never loaded into this process: system/test_events.py counts these on a fake one.
    assert missing - {core.GraphMemoryResource} == {EventSet, *EventSet.__subclasses__()}


@each_kind
def test_dropping_frees_all_without_the_collector(bench, census, make):
    assert checker.leaks(bench, census, make, checker.drop) == {}
    assert census.uncounted() == set()


@each_kind
def test_closing_frees_all_while_the_object_lives(bench, census, make):
    end = checker.close if hasattr(make(bench), "close") else checker.drop
    assert checker.leaks(bench, census, make, end) == {}


@each_kind
@pytest.mark.simulator("a real driver's calls are not made to fail")
@pytest.mark.filterwarnings("ignore::cuwire.core.CUDAWarning")
def test_a_failure_halfway_leaves_nothing(bench, census, make):
    assert checker.leaks_after_failures(bench, census, make) == {}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(checker, "PAUSES", (0,))


def _in_a_cycle(bench, undo):
    cycle = [bench.device.create_event()]
    cycle.append(cycle)


def _thread(bench, undo):
    released = threading.Event()
    threading.Thread(target=released.wait, daemon=True).start()
    undo(released.set)


PLANTED = {
    "stream": lambda bench, undo: undo(cu.cuStreamDestroy, cu.cuStreamCreate(0)),
    "pool memory": lambda bench, undo: undo(bench.allocate().close),
    "NVRTC program": lambda bench, undo: undo(nvrtc.nvrtcDestroyProgram, nvrtc.nvrtcCreateProgram("", "", 0, [], [])),
    "nvJitLink linker": lambda bench, undo: undo(nvjitlink.destroy, nvjitlink.create(1, ["-arch=sm_80"])),
    "event": _in_a_cycle,
    "file descriptor": lambda bench, undo: undo(os.close, os.dup(0)),
    "thread": _thread,
    "reference to kernel": lambda bench, undo: undo(id, bench.kernel),
    "Python memory": lambda bench, undo: undo(len, os.urandom(8)),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_the_checker_finds_a_planted_leak(bench, census, impatient, kind):
    with ExitStack() as stack:
        found = checker.leaks(bench, census, lambda bench: PLANTED[kind](bench, stack.callback), checker.drop)
    assert {growth for name, growth in found.items() if name.startswith(kind)} >= {checker.CYCLES}


def test_the_checker_finds_a_close_that_frees_nothing(bench, census, impatient):
    found = checker.leaks(bench, census, lambda bench: bench.device.create_event(), lambda made: made)
    assert found == {"event": checker.CYCLES}


@pytest.mark.simulator("a real driver's calls are not made to fail")
def test_the_checker_finds_a_leak_on_the_way_to_a_failure(bench, census, impatient):
    def careless(bench):
        stream = cu.cuStreamCreate(0)
        cu.cuStreamGetFlags(stream)
        cu.cuStreamDestroy(stream)

    assert checker.leaks_after_failures(bench, census, careless) == {(2, "cuStreamGetFlags"): {"stream": 1}}
