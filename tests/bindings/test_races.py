"""Sixteen threads at once. These tests are at their hardest on a build without the GIL."""

import gc
import weakref
from itertools import count

import numpy as np
import pytest

from cuwire._engine import records
from cuwire.bindings import _catalogue, cudla
from cuwire.bindings._library import Library
from support.build import run_python
from support.racing import THREADS, race

ROUNDS = 400
pytestmark = pytest.mark.usefixtures("eager_switches")


@pytest.mark.parametrize("attempt", range(10))
def test_first_use_gives_all_threads_one_whole_object(symbols, attempt):
    fresh = Library(_catalogue.DRIVER.description, symbols, _catalogue.DRIVER.make_error)

    def use(number):
        resource = fresh.types.cls("CUdevResource_st" if number % 2 else "CUdevResource")()
        assert resource.nextResource == []  # the field that leads back to the class
        get, split = fresh.function("cuPointerGetAttribute"), fresh.function("cuDevSmResourceSplitByCount")
        assert (get(9, 0), split(1, resource, 0, 8)[0][0].sm.smCount) == (-2, 8)
        assert fresh.function("cuDeviceGetAttribute")(1, number) == number - 100
        unknown, known = (fresh.function("cuInit", False)(status)[0] for status in (4321, 1))
        return get, fresh.types.cls("CUgraphNodeParams"), type(resource.sm), unknown, known

    assert len({tuple(map(id, found)) for found in race(use)}) == 1


def test_first_use_of_every_library():
    code = """
        import importlib, sys, threading
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        barrier = threading.Barrier(16)
        NAMES = "driver runtime checked.driver checked.runtime nvrtc nvjitlink nvvm nvfatbin cufile nvml cudla".split()

        def use(number):
            barrier.wait()
            found = {}
            for library in NAMES[::1 if number % 2 else -1]:
                module = importlib.import_module(f"cuwire.bindings.{library}")
                found |= {(library, name): getattr(module, name) for name in module.__all__[::7]}
                assert set(module.__all__) <= set(dir(module))
            return found

        with ThreadPoolExecutor(16) as pool:
            first, *others = pool.map(use, range(16))
        print([name for name in first if any(other[name] is not first[name] for other in others)])
    """
    assert run_python(code).stdout == "[]\n"


def test_each_thread_gets_its_own_results_and_failures(raw):
    def call(number):
        shift, status = 10 + 3 * number, 1 + number % 4
        return {(raw.cuCtxGetLimit(shift)[1] - 2**shift, raw.cuInit(status)[0] - status) for _ in range(5 * ROUNDS)}

    assert race(call) == [{(1, 0)}] * THREADS


def test_a_struct_is_assigned_to_while_calls_read_it(cu):
    def attributes(priority):
        made = [cu.CUlaunchAttribute() for _ in range(3)]
        made[2].value.priority = priority
        return made

    config = cu.CUlaunchConfig(attrs=attributes(1))

    def use(number):
        for _ in range(ROUNDS):
            if number % 2:
                config.attrs = attributes(number)
            else:
                cu.cuLaunchKernelEx(config, 0, None, None)
                assert config.attrs[2].value.priority in range(1, THREADS, 2)
                assert config.__copy__().attrs[2].value.priority in range(1, THREADS, 2)

    race(use)


def test_a_field_keeps_alive_just_what_it_points_to(cu):
    region = cu.CUDA_MEMCPY2D()

    def assign(number):
        made = []
        for _ in range(ROUNDS):
            region.srcHost = data = np.empty(1)
            made.append(weakref.ref(data))
        return made

    made = [each for found in race(assign) for each in found]
    gc.collect()  # without the GIL, an object whose thread has ended may wait for that
    assert [each().ctypes.data for each in made if each() is not None] == [region.srcHost]


def interrupted(action, interruption, nth):
    """Python 3.11 collects garbage inside an allocation, where a finalizer may hand over to another thread."""
    starts, thresholds = count(), gc.get_threshold()

    def on_collection(phase, info):
        if phase == "start" and next(starts) == nth:
            interruption()
        ballast.extend([info, set(), set(), *({} for _ in range(100))])  # the next dict is new, and starts a collection

    ballast = [{} for _ in range(100)]
    gc.callbacks.append(on_collection)
    gc.set_threshold(1)
    try:
        return action()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(on_collection)


@pytest.mark.parametrize("state", ["new", "in use", "copied"])
def test_a_pointer_and_what_keeps_it_alive_stay_together_across_a_collection(cu, state):
    def check(nth):
        region, alive = cu.CUDA_MEMCPY2D(), weakref.WeakValueDictionary()

        def assign():
            data = np.empty(1)
            alive[data.ctypes.data] = region.srcHost = data
            return region

        if state != "new":
            assign()
        held = records.kept(region) if state == "in use" else None  # as a call does
        result = interrupted(region.__copy__ if state == "copied" else assign, assign, nth)
        del held
        assert result.srcHost in alive and gc.isenabled()

    for nth in range(30):
        check(nth)


def test_a_record_is_assigned_to_while_it_is_read():
    task = cudla.Task(input_tensor=[1] * 4)

    def use(number):
        for _ in range(ROUNDS):
            task.input_tensor = [number + 1] * 4
            assert len(set(task.input_tensor)) == 1

    race(use)


def test_a_call_sees_a_changing_list_whole_or_refuses_it(cu):
    nodes, edges, outcomes = [], [], set()

    def use(number):
        for _ in range(ROUNDS):
            if number % 2:
                nodes[:] = [cu.CUgraphNode(1), np.uint64(2), 3, 4][:: 1 if number % 4 == 1 else 3] * 2
                edges[:] = [cu.CUgraphEdgeData() for _ in range(number % 8)]
                continue
            try:
                outcomes.add(cu.cuGraphAddDependencies(0, nodes, nodes, edges, 5))
            except ValueError as error:
                outcomes.add(str(error).rpartition(", ")[2])

    race(use)
    assert {*outcomes, None} <= {None, "but the call needs 5"}


def test_each_callback_reaches_its_own_function(cu):
    def call(number):
        got = []
        for _ in range(ROUNDS // 4):
            cu.cuStreamAddCallback(0, lambda stream, status, data: got.append(data), number, 0)  # called at once
            got.append(cu.cuOccupancyMaxPotentialBlockSize(0, lambda size: number, 0, 1)[0])
        return got

    assert race(call) == [[number] * (ROUNDS // 2) for number in range(THREADS)]
