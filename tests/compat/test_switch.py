"""cuwire.compat.install(): what each name gives, and whom it reaches."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import cuwire
from support.build import run_command, run_python
from support.reference import needs_reference

LIBRARIES = "driver runtime nvrtc nvjitlink nvvm nvfatbin cufile nvml cudla utils".split()  # noqa: SIM905
MODULES = [
    *("bindings", "core", "pathfinder"),
    *(f"bindings.{name}" for name in LIBRARIES),
    *(f"core.{name}" for name in ("graph", "system", "system.typing", "texture", "utils", "typing", "checkpoint")),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "import cuda.{name}",
        "from cuda{parent} import {last}",
        "import cuwire.{name}, cuda.{package}",
        "import cuda.{package}, cuwire.{name}",
    ],
)
def test_both_names_are_one_module(switched, reference, statement):
    code = f"""
        import importlib.util, sys
        for name in {MODULES}:
            parent, _, last = f".{{name}}".rpartition(".")
            exec({statement!r}.format(name=name, parent=parent, last=last, package=name.partition(".")[0]))
            module = sys.modules["cuda." + name]
            assert module is sys.modules["cuwire." + name] is eval("cuda." + name, {{"cuda": sys.modules["cuda"]}})
            assert module.__name__ == module.__spec__.name == "cuwire." + name
            assert importlib.util.find_spec("cuda." + name).origin == module.__file__
    """
    assert switched(code, reference) == ""


def test_specs_are_found_before_any_import(switched, reference):
    code = """
        import sys
        from importlib.util import find_spec
        assert find_spec("cuda").submodule_search_locations is not None
        assert find_spec("cuda.core").origin == find_spec("cuwire.core").origin
        assert "cuwire.core" not in sys.modules
        print(find_spec("cuda.bindings._v2"), find_spec("cuda.nothing"))
    """
    assert switched(code, reference) == "None None\n"


def test_no_file_is_run_a_second_time_under_the_other_name(switched):
    assert switched("import cuda.core._stream as s, cuwire.core; print(s.Stream is cuwire.core.Stream)") == "True\n"


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "import cuda"])
def test_the_rest_of_the_namespace_stays(switched, reference, tmp_path, before):
    for folder, name in ("early", "compute"), ("late", "tile"):
        (tmp_path / folder / "cuda" / name).mkdir(parents=True)
        (tmp_path / folder / "cuda" / name / "__init__.py").write_text("from cuda.core import Device")
    code = f"""
        import cuda.compute, cuwire.core
        sys.path.append({str(tmp_path / "late")!r})
        from cuda import tile
        print(cuda.compute.Device is tile.Device is cuwire.core.Device)
    """
    assert (
        switched(code, f"{reference}\nimport sys; sys.path.append({str(tmp_path / 'early')!r})\n{before}") == "True\n"
    )


def test_the_namespace_grows_where_it_began_empty(switched, reference, tmp_path):
    (tmp_path / "cuda/tile").mkdir(parents=True)
    code = f"import cuda, sys; sys.path.append({str(tmp_path)!r}); from cuda import tile; print(*tile.__path__)"
    assert switched(code, reference) == f"{tmp_path / 'cuda/tile'}\n"


def test_it_wins_over_a_cuda_that_is_no_namespace_and_leaves_the_rest_of_it(tmp_path):
    (tmp_path / "cuda/bindings").mkdir(parents=True)
    (tmp_path / "cuda/__init__.py").write_text("own = 'kept'")
    (tmp_path / "cuda/bindings/__init__.py").write_text("raise SystemExit('the other one')")
    code = "import cuda.bindings; print(cuda.own, cuda.bindings.__name__)"
    assert run_command("run", "-c", code, cwd=tmp_path).stdout == "kept cuwire.bindings\n"


def test_core_brings_the_other_two_with_it(switched):
    code = "import cuda.core; print(cuda.bindings.driver.__name__, cuda.pathfinder.__name__)"
    assert switched(code) == "cuwire.bindings.driver cuwire.pathfinder\n"


@pytest.mark.slow
@needs_reference
@pytest.mark.parametrize("package", ["bindings", "core", "pathfinder"])
def test_after_the_reference_it_raises_and_changes_nothing(package):
    code = f"""
        import os, sys, cuda.{package}, cuwire.compat
        state = lambda: (dict(os.environ), sys.path[:], sys.meta_path[:])
        before = state()
        try: cuwire.compat.install()
        except RuntimeError as error: print(error)
        assert state() == before
    """
    assert "has already been imported" in run_python(code).stdout


def test_a_second_call_changes_nothing(switched):
    code = """
        import os, sys, cuda.core
        state = lambda: (dict(os.environ), sys.path[:], sys.meta_path[:])
        before = state()
        cuwire.compat.install()
        print(state() == before, os.environ["PYTHONPATH"].split(":")[1])
    """
    assert (
        switched(code, "import os; os.environ['PYTHONPATH'] = '/mine:' + os.getenv('PYTHONPATH', '/')")
        == "True /mine\n"
    )


def test_threads_that_import_at_once_all_get_the_modules():
    code = """if True:
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        names = ["core", "pathfinder", "bindings.driver", "bindings.nvrtc"] * 2
        barrier = threading.Barrier(len(names))
        def load(name):
            barrier.wait()
            __import__("cuda." + name)
            return sys.modules["cuda." + name]
        with ThreadPoolExecutor(len(names)) as pool:
            modules = list(pool.map(load, names))
        print([module.__spec__.name for module in modules] == ["cuwire." + name for name in names])
    """
    assert run_command("run", "-c", code).stdout == "True\n"


def test_a_module_that_another_thread_is_importing_is_waited_for():
    code = """if True:
        import sys, threading, time
        import cuwire.bindings
        begun = threading.Event()
        def hold(frame, event, argument):
            if frame.f_globals.get("__name__") == "cuwire.bindings.driver" and not begun.is_set():
                begun.set()
                time.sleep(0.5)
        threading.settrace(hold)
        threading.Thread(target=__import__, args=["cuwire.bindings.driver"]).start()
        begun.wait()
        from cuda.bindings.driver import CUtensorMap
        print(CUtensorMap.__module__)
    """
    assert run_command("run", "-c", code).stdout == "cuda.bindings.driver\n"


CHILDREN = """
import multiprocessing, subprocess, sys

def name():
    import cuda.bindings
    return cuda.bindings.__name__

if __name__ == "__main__":
    if sys.argv[1:]:
        import cuwire
        cuwire.compat.install()
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(name), flush=True)
    subprocess.run(["sh", "-c", '"$0" -c "import cuda.bindings as b; print(b.__name__)"', sys.executable])
"""


@pytest.mark.parametrize("command", [["parent.py", "install"], ["-m", "cuwire", "run", "parent.py"]])
def test_it_reaches_children(tmp_path, command):
    (tmp_path / "parent.py").write_text(CHILDREN)
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["cuwire.bindings"] * 4, "")


def test_a_child_starts_as_it_would_have_but_for_the_switch(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("own = 'ran'")
    path = f"{tmp_path}:{os.environ.get('PYTHONPATH', '/')}"
    code = "import sys; print(sys.modules['sitecustomize'].own, sys.path, {'cuwire.bindings', 'cuda'} & {*sys.modules})"
    assert run_command("run", "-c", code, PYTHONPATH=path).stdout == run_python(code, PYTHONPATH=path).stdout


def test_a_version_can_be_asked_for_before_any_import():
    code = "from importlib import metadata; print(metadata.version('cuda-bindings'))"
    assert run_command("run", "-c", code, CUWIRE_CUDA_MAJOR=12).stdout == "12.9.1\n"


def test_a_child_that_finds_cuwire_late_is_switched_then(switched, tmp_path):
    venv.create(tmp_path, symlinks=True)
    home = str(Path(cuwire.__file__).parents[1])
    child = f"import sys; sys.path.append({home!r}); import cuda.pathfinder as p; print(p)"
    code = f"""
        import os, subprocess
        only_ours = {{"PYTHONPATH": os.environ["PYTHONPATH"].split(":")[0]}}
        subprocess.run([{str(tmp_path / "bin/python")!r}, "-c", {child!r}], env=only_ours, check=True)
    """
    assert switched(code).startswith("<module 'cuwire.pathfinder'")


def test_a_python_without_cuwire_keeps_its_own_packages_and_says_so(switched, tmp_path):
    venv.create(tmp_path, symlinks=True)
    theirs = next(tmp_path.glob("lib/*/site-packages")) / "cuda/core"
    theirs.mkdir(parents=True)
    (theirs / "__init__.py").write_text("print('their own')")
    code = f"""
        import os, subprocess
        only_ours = {{"PYTHONPATH": os.environ["PYTHONPATH"].split(":")[0]}}
        command = [{str(tmp_path / "bin/python")!r}, "-c", "import cuda.core"]
        subprocess.run(command, env=only_ours, stderr=subprocess.STDOUT, check=True)
    """
    warning, *_, output = switched(code).splitlines()
    assert warning.startswith("<string>:1: RuntimeWarning") and "can't import cuwire" in warning
    assert output == "their own"


def test_versions_are_those_of_the_api(switched, reference):
    code = """
        from importlib import metadata
        from cuda import bindings, core, pathfinder
        print(bindings.__version__, core.__version__, pathfinder.__version__)
        print(*map(metadata.version, ["cuda_bindings", "cuda.core", "CUDA-pathfinder", "cuda-python"]))
        print([each.name for each in metadata.distributions() if "cuwire" in each.metadata.get("Summary", "")])
    """
    assert switched(code, reference, CUWIRE_CUDA_MAJOR=12) == "12.9.1 1.3.1 1.10.2\n12.9.1 1.3.1 1.10.2 12.9.1\n[]\n"


def test_there_is_no_libcuda_unless_devices_are_simulated(switched, no_driver):
    code = """
        import ctypes, cuda.bindings
        try: ctypes.CDLL("libcuda.so.1")
        except OSError: print("none")
    """
    assert switched(code, **no_driver) == "none\n"


def test_a_library_that_opens_libcuda_gets_the_simulated_driver(switched):
    code = """
        import io, sys, cuda.bindings, cuwire
        from ctypes import *
        sys.stderr = io.StringIO()
        library, name, found = CDLL("libcuda.so.1"), create_string_buffer(64), c_void_p()
        print(library.cuInit(0), library.cuDeviceGetName(name, 64, 0), name.value.decode())
        library.cuGetProcAddress_v2(b"cuCtxSynchronize", byref(found), 12000, c_uint64(0), None)
        cuwire.compile("__global__ void k(int* x) { *x = 1; }").k[1, 1](None)
        print(CFUNCTYPE(c_int)(found.value)(), library.cuCtxSynchronize(), library.cuGraphicsMapResources())
        print(library.cuCtxPopCurrent(byref(found)), library.cuMemAlloc(byref(found), 4))
        said = sys.stderr.getvalue().splitlines()
        print(*(line.partition(" is not")[0].partition("(")[0] for line in said), sep="; ")
    """
    statuses, said = switched(code, CUWIRE_SIMULATE=1).strip().rsplit("\n", 1)
    assert statuses == "0 0 cuwire simulated GPU 0\n700 0 801\n0 801"
    assert said.startswith("cuwire: OutOfBoundsError: k;")
    assert said.endswith("cuwire: NotSimulatedError: cuGraphicsMapResources; cuwire: NotSimulatedError: cuMemAlloc")
