"""The folder whose `cuda` package turns the switch on. Being on PYTHONPATH is how it reaches child processes.

A package wins over NVIDIA's `cuda`, which is a namespace, and costs nothing in a process that never imports it.
"""

import os
import sys
from importlib.machinery import PathFinder

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_path")


def for_children() -> str:
    """PYTHONPATH, with the folder first."""
    if os.pathsep in FOLDER:
        raise RuntimeError(f"PYTHONPATH can't name {FOLDER}: install cuwire in a path that has no {os.pathsep!r}")
    given = os.environ.get("PYTHONPATH")
    return (
        os.pathsep.join([FOLDER, *(entry for entry in given.split(os.pathsep) if entry != FOLDER)]) if given else FOLDER
    )


def namespace_folders() -> list[str]:
    """Where the rest of `cuda` lies, such as cuda.compute."""
    specs = (PathFinder.find_spec("cuda", [entry]) for entry in sys.path if entry != FOLDER)
    return [folder for spec in specs if spec for folder in spec.submodule_search_locations or ()]
