"""On a GPU, memory stays flat over 100,000 cycles, or fewer where `makers` says so. `-rP` shows the figures."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from leaks import soak
from leaks.makers import MAKERS

pytestmark = [
    pytest.mark.gpu("it measures the real driver's memory"),
    pytest.mark.skipif(hasattr(ctypes.CDLL(None), "__asan_init"), reason="the sanitizer holds on to freed memory"),
    pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33"),
]
NOISE = {"resident": 1 << 20, "heap": 1 << 18, "device": 2 << 20, "pool": 0}  # in bytes, over all the cycles
GREEN = [name for name in MAKERS if "green" in name]
JOBS = {name: (make, make.cycles) for name, make in MAKERS.items()}
JOBS |= {
    f"planted in {kind}": (getattr(soak, f"leak_{kind}"), 10_000 if kind == "device" else 100_000) for kind in NOISE
}
JOBS["bare green context"] = soak.bare_green_context, MAKERS["green_context"].cycles


@pytest.fixture(scope="module")
def growth_of(request):
    """Starts the jobs of all the selected tests at once."""
    selected = {item.callspec.params["name"] for item in request.session.items if item.module is request.module}
    with ProcessPoolExecutor(8, multiprocessing.get_context("spawn")) as workers:
        wanted = [name for name in JOBS if name in selected or name == "bare green context"]
        jobs = {name: workers.submit(soak.growth, *JOBS[name]) for name in reversed(wanted)}  # slow ones first

        def growth_of(name):
            growth = jobs[name].result(600)
            print(f"{name}, {JOBS[name][1]:,} cycles: {growth}")
            return growth

        yield growth_of


def beyond_noise(growth):
    return {kind: size for kind, size in growth.items() if size > NOISE[kind]}


@pytest.mark.parametrize("name", [name for name in MAKERS if name not in GREEN])
def test_memory_stays_flat(growth_of, name):
    assert beyond_noise(growth_of(name)) == {}


@pytest.mark.parametrize("name", GREEN)
def test_a_green_context_keeps_no_more_than_the_drivers_own_calls_do(growth_of, name):
    """Driver 580 keeps 4 MiB of the device's memory and 1.6 MB of the host's for each one that it destroys."""
    ours, bare = growth_of(name), growth_of("bare green context")
    bare = bare | {"resident": max(bare["resident"], bare["heap"])}  # how much of that heap gets touched varies
    assert beyond_noise({kind: ours[kind] - 1.1 * max(bare[kind], 0) for kind in ours}) == {}


@pytest.mark.parametrize("name", [name for name in JOBS if name.startswith("planted")])
def test_a_small_planted_leak_shows(growth_of, name):
    assert name.removeprefix("planted in ") in beyond_noise(growth_of(name))
