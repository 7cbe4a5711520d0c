"""What is not simulated says so."""

import inspect

import pytest

import cuwire
from cuwire import sim
from cuwire.bindings import cufile, driver, nvml, runtime

pytestmark = [pytest.mark.simulator("a GPU has these"), pytest.mark.usefixtures("device")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: driver.cuGraphicsUnregisterResource(8), "cuGraphicsUnregisterResource"),
        (lambda: driver.cuTexRefSetMipmapLevelBias(0, 1.5), "cuTexRefSetMipmapLevelBias"),
        (lambda: runtime.cudaFreeArray(8), "cudaFreeArray"),
        (lambda: driver.cuGraphInstantiate(driver.cuGraphCreate(0)[1], 4), "launching a graph from a kernel"),
    ],
)
def test_even_the_raw_bindings_raise(call, message):
    with pytest.raises(sim.NotSimulatedError, match=f"{message} is not simulated") as caught:
        call()
    assert caught.value.status == driver.CUresult.CUDA_ERROR_NOT_SUPPORTED


@pytest.mark.parametrize(
    ("call", "title"),
    [
        (nvml.init_v2, "NVML"),
        (cufile.driver_open, "cuFile"),
    ],
)
def test_libraries_that_need_the_real_driver(call, title):
    with pytest.raises(sim.NotSimulatedError, match=f"{call.__name__} can't be called.*{title} is not simulated"):
        call()


def test_a_kernel_is_refused_when_it_is_looked_up_and_spares_its_neighbours():
    module = cuwire.compile("""
        __global__ void sample(int* out) { asm("vadd.u32.u32.u32 %0, 1, 2;" : "=r"(*out)); }
        __global__ void plain(float* out) { *out = 1; }""")
    with pytest.raises(sim.NotSimulatedError, match="vadd"):
        _ = module.sample.handle
    module.plain[1, 1](out := cuwire.zeros(1, "float32"))
    assert out.to_numpy() == [1]


def test_each_simulated_call_takes_the_arguments_that_its_description_gives():
    from cuwire.sim._driver import calls
    from cuwire.sim._runtime import calls as runtime_calls

    assert len(calls._implemented) > 200
    made = [calls.callable_for(symbol, 1)[0].__self__ for symbol in calls._implemented]
    for call in (*made, *(make(1) for make in runtime_calls._makers.values())):
        function = (
            call.function.args[0]
            if getattr(call.function, "func", None) is runtime_calls._in_context
            else call.function
        )
        inspect.signature(function).bind(*call.inputs)
