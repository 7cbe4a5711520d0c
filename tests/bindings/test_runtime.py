"""The runtime API on the real libcudart of both major versions. Each case runs in a process of its own."""

import json
from pathlib import Path

import pytest

from cuwire import sim
from cuwire.bindings import driver, runtime
from support.build import has_library, run_python


@pytest.fixture(params=[12, 13])
def run(request):
    if not has_library("cudart", request.param):
        pytest.skip(f"needs the runtime of CUDA {request.param}")

    def run(code, **environment):
        return run_python(code, **{"CUWIRE_CUDA_MAJOR": request.param, "CUWIRE_SIMULATE": None, **environment}).stdout

    run.major = request.param
    return run


SYMBOLS = """
    import ctypes, json
    from cuwire.bindings import _catalogue, checked
    symbols, found = _catalogue.RUNTIME.symbols, {}
    library = symbols.open()
    for name, (symbol, since, _, options, _) in _catalogue.RUNTIME.types.api.FUNCTIONS.items():
        try:
            address = symbols.find(name, symbol, since, dict(options))
        except checked.FunctionNotFoundError as error:
            found[name] = [None, since, str(error)]
            continue
        spellings = [name + v + stream for v in ("", "_v2", "_v3") for stream in ("", "_ptsz", "_ptds")]
        at = {ctypes.cast(library[s], ctypes.c_void_p).value: s for s in reversed(spellings) if hasattr(library, s)}
        found[name] = [at[address], since, ""]
    print(json.dumps([found, symbols.open().cudaRuntimeGetVersion(ctypes.byref(v := ctypes.c_int())) or v.value]))
"""


def test_every_function_has_its_symbol_or_names_the_release_that_it_needs(run):
    found, version = json.loads(run(SYMBOLS))
    assert version // 1000 == run.major
    assert {name for name, (symbol, since, _) in found.items() if (symbol is None) != (since > version)} == set()
    assert found["cudaGraphGetEdges"][0] == ("cudaGraphGetEdges_v2" if run.major == 12 else "cudaGraphGetEdges")
    if run.major == 12:
        assert "needs the library of CUDA 13.0 or later" in found["cudaMemGetMemPool"][2]


def test_the_per_thread_default_stream_has_symbols_of_its_own(run):
    found, _ = json.loads(run(SYMBOLS, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1))
    assert [found[name][0] for name in ("cudaMemcpy", "cudaStreamQuery", "cudaMalloc", "cudaStreamGetCaptureInfo")] == [
        "cudaMemcpy_ptds",
        "cudaStreamQuery_ptsz",
        "cudaMalloc",
        "cudaStreamGetCaptureInfo_v3_ptsz" if run.major == 12 else "cudaStreamGetCaptureInfo_ptsz",
    ]


def test_what_needs_no_device(run):
    code = """
        from cuwire.bindings import runtime
        from cuwire.bindings.checked import runtime as rt
        print(rt.getLocalRuntimeVersion() // 1000, runtime.sizeof(runtime.cudaDeviceProp))
        print(rt.cudaGetErrorName(2), rt.cudaCreateChannelDesc(8, 16, 32, 0, 2))
    """
    assert run(code).splitlines() == [
        "12 1032" if run.major == 12 else "13 1008",
        "b'cudaErrorMemoryAllocation' cudaChannelFormatDesc(x=8, y=16, z=32, w=0, "
        "f=<cudaChannelFormatKind.cudaChannelFormatKindFloat: 2>)",
    ]


def test_without_a_driver(run, no_driver):
    code = """
        from cuwire.bindings.checked import CUDAError, runtime
        try:
            runtime.cudaMalloc(4)
        except CUDAError as error:
            print(int(error.status), error)
    """
    assert run(code).startswith("35 cudaMalloc failed with cudaErrorInsufficientDriver")
    assert "There is no NVIDIA driver" in run(code)


def test_handles_are_the_drivers_too():
    stream = runtime.cudaStream_t(5)
    assert isinstance(stream, driver.CUstream)
    assert (stream, stream.__cuda_stream__()) == (driver.CUstream(5), (0, 5))


def test_dimensions_start_at_one_except_in_a_union():
    assert (runtime.dim3(x=4).y, runtime.cudaKernelNodeParams().blockDim.z) == (1, 1)
    assert not any(bytes(runtime.cudaGraphNodeParams()))


@pytest.mark.gpu("the simulated runtime has no arrays, textures or batches")
@pytest.mark.parametrize("per_thread", [0, 1])
def test_on_a_gpu(run, per_thread):
    code = Path(__file__).with_name("runtime_on_a_gpu.py").read_text()
    assert run(code, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread).split() == [
        *("device", "memory", "pools", "streams", "launches", "graphs", "capture", "errors")
    ]


@pytest.mark.slow
def test_the_queries_that_keep_the_gil_do_not_wait_for_a_call_that_waits_for_python(run):
    """If one did, the callback could never take the GIL back, and the process would hang."""
    code = """
        import ctypes, threading
        from cuwire.bindings.checked import runtime as r

        queries = r.cudaGetDevice, r.cudaGetDeviceCount, r.cudaGetLastError, r.cudaPeekAtLastError
        memory, gate, inside = r.cudaMalloc(256), threading.Event(), threading.Event()
        hold_up = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: (inside.set(), gate.wait()) and None)
        expected = [query() for query in queries]
        for wait in r.cudaDeviceSynchronize, lambda: r.cudaFree(memory):
            gate.clear(), inside.clear()
            r.cudaLaunchHostFunc(0, ctypes.cast(hold_up, ctypes.c_void_p).value, 0)
            inside.wait()
            waiter = threading.Thread(target=wait)
            waiter.start(), waiter.join(0.2)
            print(waiter.is_alive(), [query() for query in queries] == expected)
            gate.set(), waiter.join()
    """
    assert run(code, CUWIRE_SIMULATE=int(sim.is_enabled())).split() == ["True"] * 4
