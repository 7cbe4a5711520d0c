"""The places where a toolkit may be installed, and their layouts."""

import os
import sys
from collections.abc import Iterable, Iterator

from cuwire.pathfinder import _dl
from cuwire.pathfinder._catalogue import LIB, LIBRARIES, MAJORS, TARGETS, TRIPLET, Entry, Package
from cuwire.pathfinder._folders import names_in

WHEELS, CONDA, NAMED, SYSTEM = "site-packages", "conda", "CUDA_PATH", "system-ctk-root"
SYSTEM_PREFIXES = ("/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr", "/usr/local")
# The folders that lie between a toolkit's root and its files.
_INNER = {"bin", "include", "cccl", "lib", "lib64", "nvvm", "libdevice", "nvidia-cuda-toolkit", "extras", "CUPTI"}
_INNER |= {"targets", *TARGETS, TRIPLET}


class Root:
    def __init__(self, found_via: str, path: str) -> None:
        self.found_via, self.path = found_via, path

    def folders(self, entry: Entry, majors: Iterable[int]) -> list[str]:
        """Where below this root the entry would be: for the given major versions first, and then for the rest."""
        order = (*majors, *MAJORS)
        if self.found_via == WHEELS:
            homes = (home for major in order for home in entry.package.homes.get(major, ()))
            return [f"{home}/{folder}" for home in dict.fromkeys(homes) for folder in entry.wheel_folders]
        return list(dict.fromkeys(folder.format(major=major) for folder in entry.folders for major in order))

    def major(self, package: Package, folder: str) -> int | None:
        """The CUDA major version of what a package has put in one of those folders, if anything tells."""
        if self.found_via != WHEELS:
            is_shared = self.found_via == SYSTEM and not package.in_toolkit  # /usr takes packages for any toolkit
            return None if is_shared else _toolkit_major(self.path)
        majors = [major for major, homes in package.homes.items() if folder.startswith(tuple(f"{h}/" for h in homes))]
        if len(majors) > 1:  # their wheels share the folder, so see which is installed
            prefixes = {major: name.replace("-", "_") + "-" for major, name in package.names.items()}
            installed = names_in(self.path)
            majors = [major for major, prefix in prefixes.items() if any(n.startswith(prefix) for n in installed)]
        return majors[0] if len(majors) == 1 else None


def _toolkit_major(root: str) -> int | None:
    for folder in ("include", *(f"targets/{target}/include" for target in TARGETS)):
        try:
            with open(os.path.join(root, folder, "cuda.h"), "rb") as header:
                return next(
                    int(line.split()[2]) // 1000 for line in header if line.startswith(b"#define CUDA_VERSION ")
                )
        except (OSError, StopIteration, ValueError, IndexError):
            continue
    present = {
        major
        for name in ("cudart", "nvrtc")
        for major, (soname,) in LIBRARIES[name].sonames.items()
        if any(os.path.isfile(os.path.join(root, folder, soname)) for folder in LIB)
    }
    return present.pop() if len(present) == 1 else None


def toolkit_of(path: str) -> str:
    """The root of the toolkit that a file or folder belongs to. CUDA 12's wheels count as one: their `nvidia`."""
    folder = os.path.realpath(path if os.path.isdir(path) else os.path.dirname(path))
    while os.path.basename(folder) in _INNER:
        folder = os.path.dirname(folder)
    parent, name = os.path.split(folder)
    is_wheel = os.path.basename(parent) == "nvidia" and not os.path.exists(os.path.join(folder, "targets"))
    return parent if is_wheel and name != "cu13" else folder


def get_cuda_path_or_home() -> str | None:
    """The toolkit that the environment names. CUDA_PATH wins over CUDA_HOME, with a warning if they differ."""
    path, home = os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")
    if path and home and os.path.realpath(path) != os.path.realpath(home):
        import warnings

        warnings.warn(f"CUDA_PATH ({path}) is used, and CUDA_HOME ({home}) is not. Unset one of them.", stacklevel=1)
    return path or home or None


def roots() -> Iterator[Root]:
    """Read anew each time, so that a search can be retried after the environment was put right."""
    yield from chosen_roots()
    yield from system_roots()


def chosen_roots() -> Iterator[Root]:
    """What the user has installed or named for this program."""
    incidental = _incidental_folders()
    entries = (os.path.normpath(entry) for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
    for entry in dict.fromkeys(entries):
        if (entry not in incidental or entry.endswith((WHEELS, "dist-packages"))) and os.path.isdir(entry):
            yield Root(WHEELS, entry)
    if (conda := os.environ.get("CONDA_PREFIX")) and _names_a_place(conda):
        yield Root(CONDA, os.path.abspath(conda))
    if (named := get_cuda_path_or_home()) and _names_a_place(named):
        yield Root(NAMED, os.path.abspath(named))


def _names_a_place(setting: str) -> bool:
    """Where there is no nvcc, `$(dirname "$(which nvcc)")` gives ".", which nobody meant."""
    return os.path.isabs(setting) or bool(setting.strip("./"))


def _incidental_folders() -> set[str]:
    """Python puts the script's or the current folder on its path. A library there is not one that was installed."""
    folders = {os.environ.get("PWD", "")}  # where the program started, should it have moved since
    try:
        folders.add(os.getcwd())
        if script := getattr(sys.modules.get("__main__"), "__file__", None) or (sys.argv and sys.argv[0]):
            folders |= {os.path.dirname(os.path.abspath(script)), os.path.dirname(os.path.realpath(script))}
    except FileNotFoundError:  # the current folder was deleted
        pass
    return folders


def system_roots() -> Iterator[Root]:
    """The toolkits whose runtime the system's loader knows, and then the customary places."""
    runtimes = (_dl.likely_file(LIBRARIES["cudart"].sonames[major][0]) for major in MAJORS)
    paths = [toolkit_of(os.path.realpath(runtime)) for runtime in runtimes if runtime]
    for pattern in SYSTEM_PREFIXES:
        parent, start = os.path.split(pattern.removesuffix("*"))
        names = [name for name in names_in(parent) if name.startswith(start)] if pattern.endswith("*") else [start]
        newest_first = sorted(names, key=lambda name: [part.zfill(9) for part in name.split(".")], reverse=True)
        paths += (os.path.realpath(os.path.join(parent, name)) for name in newest_first)
    yield from (Root(SYSTEM, path) for path in dict.fromkeys(paths) if os.path.isdir(path))
