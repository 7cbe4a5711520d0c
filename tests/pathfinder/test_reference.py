"""Comparisons with cuda.pathfinder."""

import dataclasses
import os
import pickle
import pprint
import re
import subprocess
import sys
import sysconfig
import venv
import warnings
from importlib import metadata
from pathlib import Path

import pytest

import cuwire
from cuwire import pathfinder
from cuwire.pathfinder._catalogue import DRIVER_LIBRARIES, LIBRARIES, TARGETS
from cuwire.pathfinder._file_catalogue import BITCODE_LIBRARIES, HEADERS, STATIC_LIBRARIES, TOOLS

pytestmark = pytest.mark.slow

reference = pytest.importorskip("cuda.pathfinder")

COMPARE = Path(__file__).with_name("compare.py")
FILES = [*HEADERS.values(), *STATIC_LIBRARIES.values(), *BITCODE_LIBRARIES.values(), *TOOLS.values()]
RECORDS = {
    "LoadedDL": ("/a/b", True, 5, "conda"),
    "LocatedHeaderDir": ("a/../b/", "conda"),
    "LocatedStaticLib": ("a", "/b", "c", "conda"),
    "LocatedBitcodeLib": ("a", "/b", "c", "conda"),
}
NEEDS = """
import importlib
import cuda.pathfinder
from compare import isolated
from cuwire.pathfinder._catalogue import LIBRARIES
def mapped(package, name):
    importlib.import_module(package + ".pathfinder").load_nvidia_dynamic_lib(name)
    files = {line.rpartition("/")[2] for line in open("/proc/self/maps")}
    return {file for file in files if ".so" in file and not file.startswith("sem.")}  # semaphores have random names
for name in LIBRARIES:
    print(name, *isolated(mapped, "cuda", name) - isolated(mapped, "cuwire", name))
"""


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return [kind.__name__ for kind in type(error).__mro__], vars(error)


@pytest.mark.parametrize("name", [name for name in pathfinder.__all__ if name.startswith("SUPPORTED")])
def test_constants(name):
    assert repr(getattr(pathfinder, name)) == repr(getattr(reference, name))


@pytest.mark.parametrize("name", [name for name in pathfinder.__all__ if name.endswith("Error")])
def test_errors(name):
    def describe(package):
        error = getattr(package, name)("text")
        return [kind.__name__ for kind in type(error).__mro__], vars(error), "text" in str(error)

    assert describe(pathfinder) == describe(reference)


@pytest.mark.parametrize(("name", "values"), RECORDS.items())
def test_records(name, values):
    def describe(package):
        kind = getattr(package, name)
        record = kind(*values)
        return [
            (repr(record), pprint.pformat([record], width=999), dataclasses.asdict(record), kind.__match_args__),
            (record == kind(*values), record == values, record == dataclasses.replace(record, found_via="other")),
            (pickle.loads(pickle.dumps(record)) == record, outcome(hash, record), outcome(list, record)),
            (outcome(setattr, record, "found_via", "other"), record.found_via),
        ]

    assert describe(pathfinder) == describe(reference)


@pytest.mark.parametrize("name", [name for name in pathfinder.__all__ if name.startswith(("find", "lo"))])
@pytest.mark.parametrize("argument", ["nvrtx", None, []])
def test_unknown_names(name, argument):
    (ours, our_fields), (theirs, their_fields) = (outcome(getattr(p, name), argument) for p in (pathfinder, reference))
    assert (ours[0], our_fields) == (theirs[0], their_fields)
    assert set(ours) >= set(theirs)


def test_the_same_libraries_are_known():
    def known(package):
        with pytest.raises(package.DynamicLibUnknownError, match="'nvrtx'") as caught:
            package.load_nvidia_dynamic_lib("nvrtx")
        return set(re.findall(r"\w+", re.split("known ones are|names:", str(caught.value))[-1]))

    assert known(pathfinder) == known(reference) == {*LIBRARIES, *DRIVER_LIBRARIES}


@pytest.mark.parametrize(("path", "home"), [("a", "b"), ("", "b"), ("a", "a/"), ("", "")])
def test_the_named_toolkit(monkeypatch, path, home):
    def describe(package):
        with warnings.catch_warnings(record=True, action="always") as caught:
            return package.get_cuda_path_or_home(), [warning.category for warning in caught]

    monkeypatch.setenv("CUDA_PATH", path)
    monkeypatch.setenv("CUDA_HOME", home)
    reference.get_cuda_path_or_home.cache_clear()
    try:
        assert describe(pathfinder) == describe(reference)
    finally:
        reference.get_cuda_path_or_home.cache_clear()


class Environment:
    """A Python with both packages and no wheels, reached through a symbolic link."""

    def __init__(self, tree):
        self.tree, self.link = tree, tree.root.with_name("link")
        venv.create(tree.root / "env", symlinks=True)
        self.link.symlink_to(tree.root)
        self.site = sysconfig.get_path("purelib", vars={"base": "env"})
        (tree.root / self.site / "cuwire").symlink_to(cuwire.__path__[0])
        (tree.root / self.site / "cuda").mkdir()
        (tree.root / self.site / "cuda/pathfinder").symlink_to(reference.__path__[0])

    def install(self, major, folder_for):
        """Makes up everything in the catalogue that `folder_for` has a place for."""
        for library in LIBRARIES.values():
            if folder := folder_for(library):
                sign = dict(library.signs).get(major, b"")
                self.tree.library(f"{folder}/{library.sonames[major][0]}", sign)
        for file in FILES:
            if folder := folder_for(file):
                self.tree.file(f"{folder}/{file.name}")

    def install_wheels(self, major):
        def folder_for(entry):
            if major not in entry.package.homes:
                return None
            # Where the layouts differ, the catalogue has CUDA 13's first.
            return f"{self.site}/{entry.package.homes[major][-1]}/{entry.wheel_folders[0 if major == 13 else -1]}"

        self.install(major, folder_for)

    def run(self, *arguments, **settings):
        command = [self.link / "env/bin/python", *arguments]
        done = subprocess.run(command, env={"PYTHONUTF8": "1", **settings}, capture_output=True, timeout=120)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()


def differing(report):
    return set(re.findall(r"^\w+\('(.*)'\): ", report, re.MULTILINE))


def agreed(report):
    return int(re.search(r"the same: (\d+)", report)[1])


@pytest.mark.parametrize("major", [12, 13])
def test_made_up_wheels(tree, major):
    environment = Environment(tree)
    environment.install_wheels(major)
    report = environment.run(COMPARE)
    # The machine's toolkit may have what no wheel does. The reference looks for these tools in CUDA 12's folder only.
    only_old = {"nvprune", "cuda-gdb", "cuda-gdbserver", "nvprof"}
    assert differing(report) <= {"cufft_static", *(only_old if major == 13 else {"cudla"})}, report
    assert agreed(report) >= 95


def test_made_up_conda(tree):
    def folder_for(entry):
        if entry in HEADERS.values():
            return f"conda/{entry.folders[0]}" if entry.package.in_toolkit else "conda/include"
        if entry is STATIC_LIBRARIES["cufft_static"]:
            return f"conda/targets/{TARGETS[0]}/lib"
        return "conda/" + ("lib" if entry.folders[0] == "lib64" else entry.folders[0])

    environment = Environment(tree)
    environment.install(13, folder_for)
    (tree.root / f"conda/targets/{TARGETS[0]}/nvvm").symlink_to("../../nvvm")
    report = environment.run(COMPARE, CONDA_PREFIX=environment.link / "conda")
    assert not differing(report), report
    assert agreed(report) >= 100


def test_every_dependency_that_the_reference_loads_is_loaded(tree):
    environment = Environment(tree)
    environment.install_wheels(13)
    assert environment.run("-c", NEEDS, PYTHONPATH=COMPARE.parent).splitlines() == list(LIBRARIES)


def test_the_installed_wheels():
    if not any(metadata.distributions(name="nvidia-nvfatbin")):
        pytest.skip("needs the wheels of the cu13 extra: a system's toolkit is searched in another order")
    names = ["cudart", "nvrtc", "nvvm", "nvJitLink", "nvjitlink", "nvfatbin", "cufile", "cccl", "cudadevrt", "device"]
    settings = {**os.environ, "CUWIRE_CUDA_MAJOR": "13"}  # the reference takes the newest, whatever the driver can run
    done = subprocess.run([sys.executable, COMPARE, *names], env=settings, capture_output=True, text=True, timeout=120)
    assert not differing(done.stdout), done.stdout
    assert agreed(done.stdout) >= len(names), done.stderr
