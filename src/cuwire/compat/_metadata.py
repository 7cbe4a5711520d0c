"""Answers importlib.metadata about NVIDIA's distributions, for clients that check a version that way."""

import os
import re
from importlib import import_module, metadata
from pathlib import Path

MODULES = {
    "cuda-bindings": "cuwire.bindings",
    "cuda-core": "cuwire.core",
    "cuda-pathfinder": "cuwire.pathfinder",
    "cuda-python": "cuwire.bindings",
}


class Offered(metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._name = name

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        version = import_module(MODULES[self._name]).__version__
        return f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {version}\nSummary: Offered by cuwire\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[2] / path


def distributions_named(name: str) -> list[metadata.Distribution]:
    name = re.sub(r"[-_.]+", "-", name).lower()
    return [Offered(name)] if name in MODULES else []
