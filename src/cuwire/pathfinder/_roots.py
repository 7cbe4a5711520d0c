"""The places where a toolkit may be installed, and their layouts."""

import contextlib
import glob
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from cuwire.pathfinder._catalogue import HeaderSet, Library

WHEELS, SYSTEM = "site-packages", "system-search"
SYSTEM_PREFIXES = ("/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr")


class Root(NamedTuple):
    found_via: str
    path: str

    def library_dirs(self, library: Library, major: int) -> list[str]:
        if self.found_via == WHEELS:
            return [os.path.join(self.path, library.wheel_dirs[major])]
        return self._below("lib64", "lib", f"lib/{os.uname().machine}-linux-gnu", "targets/*-linux/lib")

    def header_dirs(self, headers: HeaderSet, major: int) -> list[str]:
        if self.found_via == WHEELS:
            return [os.path.join(self.path, headers.wheel_dirs[major])]
        includes = [folder for folder in self._below("include", "targets/*-linux/include") if _is_for(folder, major)]
        return [os.path.normpath(os.path.join(folder, subdir)) for folder in includes for subdir in headers.subdirs]

    def _below(self, *patterns: str) -> list[str]:
        base = glob.escape(self.path)
        return [folder for pattern in patterns for folder in sorted(glob.glob(os.path.join(base, pattern)))]


def _is_for(include_dir: str, major: int) -> bool:
    """Whether a folder's cuda.h is of this major version. Without one there is nothing to tell by."""
    try:
        with open(os.path.join(include_dir, "cuda.h"), "rb") as header:
            line = next((line for line in header if line.startswith(b"#define CUDA_VERSION ")), None)
    except OSError:
        return True
    return line is None or int(line.split()[2]) // 1000 == major


def get_cuda_path_or_home() -> str | None:
    """The toolkit that the environment names. CUDA_PATH wins over CUDA_HOME."""
    return os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or None


def roots() -> Iterator[Root]:
    """Read anew each time, so that a search can be retried after the environment was put right."""
    # Python puts the script's or the current folder first. A library there is not one that the user installed.
    skipped = {os.path.dirname(os.path.abspath(sys.argv[0]))} if sys.argv and sys.argv[0] else set()
    with contextlib.suppress(FileNotFoundError):
        skipped.add(os.getcwd())
    for entry in dict.fromkeys(sys.path):
        if os.path.isabs(entry) and (entry not in skipped or entry.endswith(WHEELS)):
            yield Root(WHEELS, entry)
    if conda := os.environ.get("CONDA_PREFIX"):
        yield Root("conda", os.path.abspath(conda))
    if named := get_cuda_path_or_home():
        yield Root("CUDA_PATH", os.path.abspath(named))
    for pattern in SYSTEM_PREFIXES:
        yield from (Root(SYSTEM, path) for path in sorted(glob.glob(pattern), reverse=True))
