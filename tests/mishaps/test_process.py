"""What needs a process of its own: no driver, forking, exiting and the per-thread default stream."""

import pytest

from support import build
from support.build import run_python

pytestmark = pytest.mark.slow


def test_without_a_driver_compiling_works_and_a_device_says_what_is_missing(no_driver):
    code = """
        import cuwire
        from cuwire import core
        from cuwire.bindings import driver
        print(cuwire.is_available())
        module = cuwire.compile('extern "C" __global__ void k() {}')
        print(cuwire.object_code(module).code_type, dir(module))
        print(core.Program("", "c++", {"arch": "sm_80"}).compile("cubin").code[:4])
        for use in (core.Device, lambda: cuwire.zeros(1), module.k[1, 1], lambda: driver.cuInit(0)):
            try: use()
            except cuwire.pathfinder.DynamicLibNotFoundError as error: print(str(error)[:31])
        try: core.Program("", "c++").compile("cubin")
        except ValueError as error: print(str(error)[:75])
    """
    assert run_python(code, **no_driver).stdout.splitlines() == [
        "False",
        "ptx ['k']",
        r"b'\x7fELF'",
        *["The NVIDIA driver was not found"] * 4,
        "there is no device to compile for, so pass an arch, such as arch='sm_80'. T",
    ]


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("*v = 11080; return 0;", "needs a driver for CUDA 12.0, and this one is for CUDA 11.8"),
        ("return 34;", "is a stub for linking"),
    ],
)
def test_a_driver_that_cannot_work(tmp_path, version, message):
    (tmp_path / "driver.c").write_text(f"int cuDriverGetVersion(int *v) {{ {version} }}")
    build.shared_library(tmp_path / "driver.c", tmp_path / "libcuda.so.1")
    code = "import cuwire; print(cuwire.is_available()); cuwire.core.Device()"
    done = run_python(code, returncode=1, LD_LIBRARY_PATH=tmp_path, CUWIRE_SIMULATE=None)
    assert done.stdout == "False\n"
    assert message in done.stderr


def test_a_mask_that_hides_every_device():
    done = run_python(
        "import cuwire; print(cuwire.is_available()); cuwire.zeros(1)", returncode=1, CUDA_VISIBLE_DEVICES=""
    )
    assert done.stdout == "False\n"
    assert "CUDA_ERROR_NO_DEVICE" in done.stderr
    assert "check CUDA_VISIBLE_DEVICES" in done.stderr


@pytest.mark.quick
def test_a_forked_child_frees_nothing_and_is_told_to_spawn():
    code = """
        import os, sys, warnings, cuwire
        warnings.simplefilter("error", cuwire.core.CUDAWarning)
        array, event = cuwire.to_device([1, 2]), cuwire.core.Device().create_event()
        if (child := os.fork()) == 0:
            del array, event
            try: cuwire.zeros(1)
            except cuwire.core.CUDAError as error: print(error)
            sys.exit()
        print(os.waitpid(child, 0)[1], array.to_numpy())
    """
    done = run_python(code)
    assert "made by fork" in done.stdout
    assert "spawn" in done.stdout
    assert done.stdout.endswith("0 [1 2]\n")
    assert "CUDAWarning" not in done.stderr


def test_exit_with_everything_alive_is_quiet():
    code = """
        import cuwire
        from cuwire import core
        stream = core.Device().create_stream()
        array = cuwire.zeros(1 << 20, stream=stream)
        kernel = cuwire.compile('extern "C" __global__ void k(double* x) { x[blockIdx.x] += 1; }').k
        kernel[1024, 1, stream](array)
        cycle = [stream.record(), array.__dlpack__(), core.LegacyPinnedMemoryResource().allocate(8)]
        cycle.append(cycle)
    """
    assert [line for line in run_python(code).stderr.splitlines() if "simulated launch" not in line] == []


def test_first_uses_do_not_invalidate_a_capture():
    code = """
        import ctypes, cuwire
        from cuwire.bindings.checked import driver as cu
        stream = cuwire.core.Device().create_stream()
        out = cuwire.core.LegacyPinnedMemoryResource().allocate(4)
        cu.cuStreamBeginCapture(stream.handle, 0)
        kernel = cuwire.compile('extern "C" __global__ void k(const int* x, int* out) { *out = *x + 7; }').k
        kernel[1, 1, stream, 60_000](cuwire.zeros(1, "int32", stream=stream), out)
        cuwire.core.Device().set_current()
        cu.cuGraphLaunch(cu.cuGraphInstantiate(cu.cuStreamEndCapture(stream.handle), 0), stream.handle)
        stream.sync()
        print(ctypes.c_int.from_address(out.handle).value)
    """
    done = run_python(code)
    assert (done.stdout, done.stderr) == ("7\n", "")


def test_a_kernel_works_in_each_context_and_after_one_is_made_again():
    code = """
        import numpy, cuwire
        from cuwire.bindings.checked import driver as cu
        kernel = cuwire.compile('extern "C" __global__ void echo(int* out, int value) { *out = value; }').echo
        def launch_thrice():
            out, host = cu.cuMemAlloc(4), numpy.zeros(1, "int32")
            for value in (1, 2, 3):
                kernel[1, 1](out, value)
            cu.cuMemcpyAsync(host.ctypes.data, out, 4, 0), cu.cuCtxSynchronize(), cu.cuMemFree(out)
            print(host[0], end="")
        for _ in range(2):
            cuwire.core.Device(0).set_current()
            launch_thrice()
            context = cu.cuCtxCreate(None, 0, 0)
            launch_thrice()
            cu.cuCtxDestroy(context)
            launch_thrice()
            cu.cuCtxSetCurrent(None), cu.cuDevicePrimaryCtxRelease(0)
    """
    assert run_python(code).stdout == "333333"


@pytest.mark.quick
def test_the_per_thread_default_stream():
    code = """
        import threading, cuwire
        from cuwire import core
        print(int(core.Device().default_stream.handle))
        kernel = cuwire.compile('extern "C" __global__ void echo(int* out, int value) { *out = value; }').echo
        array = cuwire.zeros(1, "int32")
        thread = threading.Thread(target=lambda: kernel[1, 1](array, 5))
        thread.start(), thread.join()
        print(array.to_numpy())
    """
    assert run_python(code, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1).stdout == "2\n[5]\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    "work", ["slow[1, 1, stream](array)", "slow[1, 1, stream](cuwire.zeros(1, 'i', stream=stream))"]
)
def test_a_thread_may_end_with_work_on_its_default_stream(work):
    code = f"""
        import faulthandler, threading, cuwire
        from cuwire.core import PER_THREAD_DEFAULT_STREAM as stream
        source = "__global__ void slow(int* out) {{ for (int i = 0; i < 20; i++) __nanosleep(1000000); ++*out; }}"
        slow, array = cuwire.compile(source).slow, cuwire.zeros(1, "i")
        slow[1, 1](array)
        faulthandler.dump_traceback_later(15, exit=True)
        for _ in range(5):
            thread = threading.Thread(target=lambda: {work})
            thread.start(), thread.join()
        print(array.to_numpy()[0])
    """
    assert int(run_python(code).stdout) == (6 if "array" in work else 1)
