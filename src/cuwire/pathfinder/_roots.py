"""The places where a toolkit may be installed, and their layouts."""

import contextlib
import glob
import mmap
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
            majors = [major] if library.has_major else library.wheel_dirs
            return [os.path.join(self.path, library.wheel_dirs[each]) for each in majors]
        usual = ("lib64", "lib", f"lib/{os.uname().machine}-linux-gnu", "targets/*-linux/lib")
        return self._below(*library.toolkit_dirs, *usual)

    def library_files(self, library: Library, major: int) -> list[str]:
        """Where the library would be. A file that is there may still be another major version's: see `holds`."""
        names = (library.soname.format(major=major), *library.other_names)
        return [os.path.join(folder, name) for folder in self.library_dirs(library, major) for name in names]

    def holds(self, path: str, library: Library, major: int) -> bool:
        # A wheel's folder tells the version, which saves reading the file.
        return os.path.isfile(path) and (self.found_via == WHEELS or serves(path, library, major))

    def header_dirs(self, headers: HeaderSet, major: int) -> list[str]:
        if self.found_via == WHEELS:
            return [os.path.join(self.path, headers.wheel_dirs[major])]
        includes = [folder for folder in self._below("include", "targets/*-linux/include") if _is_for(folder, major)]
        return [os.path.normpath(os.path.join(folder, subdir)) for folder in includes for subdir in headers.subdirs]

    def _below(self, *patterns: str) -> list[str]:
        base = glob.escape(self.path)
        return [folder for pattern in patterns for folder in sorted(glob.glob(os.path.join(base, pattern)))]


def serves(path: str, library: Library, major: int) -> bool:
    """Whether a file that has the library's name is of this major version. It is read, as loading is for good."""
    if not library.signs:
        return True
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return next((each for each, sign in library.signs if content.rfind(sign) >= 0), None) == major
    except (OSError, ValueError):  # mmap refuses an empty file with the latter
        return False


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
