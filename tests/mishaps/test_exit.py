"""The program ends with work in flight."""

import os
import sys
import threading

import pytest

import cuwire
from cuwire._ownership import exit
from leaks.makers import MAKERS
from mishaps.world import World, run
from support.build import run_python

pytestmark = pytest.mark.slow

SLOW = "__global__ void slow() { for (int i = 0; i < 300; i++) __nanosleep(1000000); }"
LATE = '__global__ void late() { for (int i = 0; i < 200; i++) __nanosleep(1000000); printf("kernel\\n"); }'
GIVEN_UP = "that work was given up"
BUSY = ["stream", "event", "device_buffer", "copied_array", "virtual_buffer", "executable", "host_functions", "program"]


def keep_doing(action, *arguments):
    started = threading.Event()

    def repeat():
        while True:
            action(*arguments)
            started.set()

    threading.Thread(target=repeat, daemon=True).start()
    started.wait()


def leave(how):
    world = world.cycle = World()
    bench = world.bench
    if how == "with a host function that never returns":
        world.hold_up()
        return world
    exit.PATIENCE = 60  # the threads queue work faster than two cores can simulate it
    for name in BUSY:
        keep_doing(MAKERS[name], bench)
    keep_doing(bench.stream.sync)
    keep_doing(world.large.to_numpy)
    cuwire.compile(SLOW).slow[1, 1, bench.stream]()
    sys.exit(3)


@pytest.mark.quick
def test_the_exit_is_quiet_and_keeps_its_status():
    assert run(leave, "with busy threads", returncode=3).stderr == ""


def test_work_that_never_ends_is_given_up_with_a_word():
    assert GIVEN_UP in run(leave, "with a host function that never returns").stderr


def test_ctrl_c_ends_the_wait():
    code = """
        import atexit, signal, threading
        import cuwire
        from cuwire._ownership import exit

        exit.PATIENCE = 1e6
        cuwire.core.host_launch(cuwire.core.Device().create_stream(), threading.Event().wait)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 1)
    """
    assert GIVEN_UP in run_python(code).stderr


@pytest.mark.parametrize("stream", ["None", "device.create_stream()", "green.create_stream()"])
def test_printf_and_host_functions_outlast_the_programs_end(stream):
    code = f"""
        import cuwire
        from support.graphs import smallest_context
        device = cuwire.core.Device()
        device.set_current()
        green = smallest_context(device)
        module = cuwire.compile({LATE!r})
        unfinished = device.create_graph_builder().begin_building()
        module.late[1, 1, {stream}]()
        cuwire.core.host_launch({stream} or device.default_stream, lambda: print(end="function\\n", flush=True))
    """
    done = run_python(code, PYTHONPATH=os.pathsep.join(sys.path))
    assert (sorted(done.stdout.split()), done.stderr) == (["function", "kernel"], "")


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0))", ""),
        ("cu.cuCtxCreate(None, 0, 0)", ""),
        ("cu.cuCtxCreate(None, 0, 0)", "cu.cuCtxPopCurrent(); cu.cuCtxDestroy(cu.cuCtxCreate(None, 0, 0))"),
    ],
    ids=["primary", "own", "own but not current"],
)
def test_the_same_holds_for_a_program_that_uses_only_the_bindings(start, end, tmp_path, device):
    (tmp_path / "image").write_bytes(cuwire.object_code(cuwire.compile(f'extern "C" {LATE}')).code)
    code = f"""
        import ctypes, pathlib
        from cuwire.bindings.checked import driver as cu
        cu.cuInit(0)
        {start}
        module = cu.cuModuleLoadData(pathlib.Path({str(tmp_path / "image")!r}).read_bytes())
        cu.cuLaunchKernel(cu.cuModuleGetFunction(module, b"late"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: print("function", flush=True))
        cu.cuLaunchHostFunc(0, ctypes.cast(function, ctypes.c_void_p).value, 0)
        {end}
    """
    done = run_python(code)
    assert (sorted(done.stdout.split()), done.stderr) == (["function", "kernel"], "")


@pytest.mark.simulator("only it has findings")
@pytest.mark.parametrize(("ending", "status"), [("", 1), ("raise SystemExit(7)", 7)])
def test_a_finding_that_was_never_raised_fails_the_program(ending, status):
    code = f"""
        import cuwire
        cuwire.compile('__global__ void k(int* x) {{ x[99] = 1; }}').k[1, 1](cuwire.zeros(1, 'i4'))
        print('end')
        {ending}
    """
    done = run_python(code, returncode=status)
    assert (done.stdout, "OutOfBoundsError" in done.stderr) == ("end\n", True)
