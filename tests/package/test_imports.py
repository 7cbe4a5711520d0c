"""What a new process imports. The benchmark has the times."""

import inspect
import typing

import pytest

from cuwire import core
from support.build import run_python

SLOW = {"ctypes", "dataclasses", "glob", "inspect", "json", "numpy", "pathlib", "tempfile", "uuid"}


def imported_by(statements):
    """The slow modules are first forgotten, as a .pth file may have loaded them."""
    code = f"""
        import sys
        for name in {SLOW}:
            sys.modules.pop(name, None)
        {statements}
        print(*sys.modules)
    """
    return set(run_python(code).stdout.split())


def test_importing_core_leaves_the_slow_modules_alone():
    modules = imported_by("from cuwire.core import Buffer, Device, LaunchConfig, Program, Stream, launch")
    assert "cuwire.core._program" in modules
    assert not modules & {
        *SLOW,
        "cuwire.pathfinder",
        "cuwire.core.typing",
        "cuwire.core._kernel",
        "cuwire.core._memory.pools",
    }


def test_a_hit_imports_only_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CUWIRE_SIMULATE", raising=False)
    source = "#include <cuda/std/cstdint>\n__global__ void k(cuda::std::int32_t* x) {}"
    statements = f"import cuwire; cuwire.compile({source!r}, arch='sm_80').k"
    assert "cuwire.core._caching.headers" in imported_by(statements)
    modules = imported_by(statements + "; assert 'libnvrtc' not in open('/proc/self/maps').read()")
    slow = modules & {*SLOW, "cuwire.core.typing"}
    assert slow - {"inspect"} == {"ctypes", "dataclasses", "json"}  # dataclasses imports inspect before Python 3.15


def test_threads_may_race_to_each_name():
    """At the usual switch interval: with a tiny one, importlib now and then gives out a half-made module."""
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from cuwire import core
        names = dir(core)
        barrier = threading.Barrier(len(names))
        def fetch(name):
            barrier.wait()
            return getattr(core, name)
        with ThreadPoolExecutor(len(names)) as pool:
            print(list(pool.map(fetch, names)) == [getattr(core, name) for name in names])
    """
    assert run_python(code).stdout == "True\n"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (core.Program.__init__, core.ProgramOptions),
        (core.Device.create_context, core.ContextOptions),
        (core.DeviceMemoryResource.__init__, core.DeviceMemoryResourceOptions),
    ],
)
def test_annotations_that_name_late_classes_can_be_evaluated(function, expected):
    assert expected in typing.get_args(inspect.get_annotations(function, eval_str=True)["options"])
