"""Libraries that the loader would take by accident: to it, an empty entry in LD_LIBRARY_PATH is the current folder.

`LD_LIBRARY_PATH=/some/lib:$LD_LIBRARY_PATH` leaves such an entry wherever the variable was not set.
"""

import os
from contextlib import suppress

from cuwire.pathfinder._folders import names_in

VARIABLE = "LD_LIBRARY_PATH"
SUBFOLDERS = (
    "glibc-hwcaps",
    "tls",
    "haswell",
    "avx512_1",
    "x86_64",
    "aarch64",
    "atomics",
)  # the loader tries these too


def are_searched() -> bool:
    """The loader read the variable at the start. The program may since have changed it, or wiped that record."""
    values = [os.environ.get(VARIABLE, "")]
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        values.append(os.fsdecode(b"\0" + file.read()).partition(f"\0{VARIABLE}=")[2].partition("\0")[0])
    lists = (value.replace(";", ":").split(":") for value in values if value)
    return any("" in entries and "." not in entries for entries in lists)


def has(name: str) -> bool:
    """Whether the loader might find one by this name."""
    return "/" not in name and any(os.path.exists(f"{folder}/{name}") for folder in _folders()) and are_searched()


def named_in(path: str) -> list[str]:
    """Those whose names a library holds, as it does to need them or to open them later."""
    import mmap

    names = {name for folder in _folders() for name in names_in(folder) if name.startswith("lib") and ".so" in name}
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return [name for name in sorted(names) if content.find(os.fsencode(name) + b"\0") >= 0]
    except (OSError, ValueError):  # loading it will say what is wrong
        return []


def _folders() -> list[str]:
    folders = ["."]
    for name in SUBFOLDERS:  # they nest in this order
        folders += [path for folder in folders if os.path.isdir(path := f"{folder}/{name}")]
    return folders + [f"./glibc-hwcaps/{level}" for level in names_in("glibc-hwcaps")]
