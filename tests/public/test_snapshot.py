"""The public names and signatures are those on record, so that a break shows."""

import inspect
import pkgutil
from importlib import import_module

import pytest

from public.snapshot import RECORDED, RETURNED, public_modules
from support.build import run_python


def entries(folder):
    """Each line, after its file and, for a member, the name that it belongs to."""
    found = set()
    for path in folder.glob("*.txt"):
        found.add(path.stem)
        owner = ""
        for line in path.read_text().splitlines():
            if line.startswith(" "):
                found.add(f"{path.stem}: {owner} {line.strip()}")
            else:
                owner = line.partition(":")[0]
                found.add(f"{path.stem}: {line}")
    return found


def describe(folder, change=""):
    """In a process of its own, since cudaDeviceProp has the fields of the toolkit in use."""
    script = str(RECORDED.parent / "snapshot.py")
    code = f"{change}\nimport pathlib, runpy; runpy.run_path({script!r})['write'](pathlib.Path({str(folder)!r}))"
    run_python(code, CUWIRE_CUDA_MAJOR=13)
    return entries(folder)


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return describe(tmp_path_factory.mktemp("snapshot"))


def test_nothing_public_is_gone_or_changed(current):
    assert sorted(entries(RECORDED) - current) == [], "programs may rely on these"


def test_everything_public_is_on_record(current):
    assert sorted(current - entries(RECORDED)) == [], "make these private, or run: python tests/public/snapshot.py"


@pytest.mark.slow
def test_a_break_shows(current, tmp_path):
    change = """
import cuwire, cuwire.core as core, cuwire.pathfinder
cuwire.pathfinder.__all__.remove("LoadedDL")
del core.Event.is_ipc_enabled
cuwire.benchmark.__kwdefaults__["warmup"] = 4
core.Device.can_access_peer = lambda self, other: False
core.Device.memory_resource = property(core.Device.memory_resource.fget)
"""
    gone = current - describe(tmp_path, change)
    assert {entry for entry in gone if "LoadedDL ." not in entry and "LoadedDL:" not in entry} == {
        "cuwire: benchmark(callable, *, stream=None, warmup=3, repeat=None, flush_l2=False)",
        "cuwire.core: Device .can_access_peer(self, peer)",
        "cuwire.core: Device .memory_resource (settable)",
        "cuwire.core: Event .is_ipc_enabled",
    }
    assert "cuwire.pathfinder: LoadedDL .abs_path" in gone


def test_the_api_reference_has_words_for_every_class_and_function():
    """But for the bindings, which NVIDIA documents, and for properties, whose name and type may say it all."""
    modules = [import_module(name) for name in public_modules() if "bindings" not in name]
    things = [getattr(module, name) for module in modules for name in module.__all__]
    things += [pkgutil.resolve_name(f"cuwire.{path}") for path in RETURNED]
    classes = [each for each in things if inspect.isclass(each) and "bindings" not in each.__module__]
    things += [getattr(cls, name, None) for cls in classes for name in dir(cls) if not name.startswith("_")]
    functions = [each for each in things if callable(each) and inspect.isroutine(each)]
    assert [each for each in classes if not each.__doc__] == []
    assert [each for each in functions if not inspect.getdoc(each)] == []
