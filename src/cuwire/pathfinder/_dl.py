"""The dynamic loader."""

import ctypes
import os
import sys
from _ctypes import dlclose, dlopen

from cuwire.pathfinder import _strays

RTLD_DI_LINKMAP = 2
CACHE = "/etc/ld.so.cache"


class _LinkMap(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


def load(name: str, needed_by: tuple[str, ...] = ()) -> ctypes.CDLL:
    if _strays.has(name):
        name = _elsewhere(name)
    # The loader finds dependencies itself, unless they are loaded already.
    if _strays.are_searched() and (path := name if "/" in name else likely_file(name)):
        for needed in _strays.named_in(path):
            if needed not in (os.path.basename(path), *needed_by) and not already_loaded(needed):
                load(_elsewhere(needed, os.path.dirname(path)), (os.path.basename(path), *needed_by))
    return ctypes.CDLL(name, mode=os.RTLD_NOW | os.RTLD_LOCAL)


def _elsewhere(name: str, *folders: str) -> str:
    """The copy that the loader would take if it kept out of the current folder."""
    beside = (os.path.join(folder, name) for folder in folders)
    if path := next(filter(os.path.isfile, beside), None) or likely_file(name):
        return path
    raise OSError(f"{name} is in the current folder, which only a stray colon in LD_LIBRARY_PATH leads to")


def share(path: str) -> None:
    """Lets dlsym(RTLD_DEFAULT), and the libraries that are loaded later, see a loaded library's symbols."""
    dlopen(path, os.RTLD_NOLOAD | os.RTLD_GLOBAL)


def already_loaded(soname: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, handle=dlopen(soname, os.RTLD_NOLOAD))  # a CDLL is slow to make, even in vain
    except OSError:
        return None


def unload(library: ctypes.CDLL) -> None:
    dlclose(library._handle)


def path_of(library: ctypes.CDLL) -> str:
    link_map = ctypes.POINTER(_LinkMap)()
    if ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), RTLD_DI_LINKMAP, ctypes.byref(link_map)):
        raise OSError(f"dlinfo failed for {library._name}")
    folder, name = os.path.split(os.fsdecode(link_map.contents.name))
    climbs = ".." in folder.split("/")  # out of a link, perhaps, which abspath would get wrong
    return os.path.join(os.path.realpath(folder) if climbs else os.path.abspath(folder), name)


def can_find(soname: str) -> bool:
    """Whether the loader has a file for this name. Nothing is loaded."""
    if _strays.has(soname):
        return likely_file(soname) is not None
    try:
        dlopen(soname, os.RTLD_NOLOAD)
    except OSError as error:
        # The loader looks for the file even so. It gives the bare name if there is none, and the path of a damaged one.
        return not str(error).startswith(f"{soname}:")
    return True


def likely_file(soname: str) -> str | None:
    """The file that the loader can be expected to take. Only loading it would tell for sure."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").replace(";", ":").split(":")
    if os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")):
        folders.insert(0, os.path.join(sys.base_prefix, "lib"))  # the RPATH of conda's Python
    listed = (os.path.join(folder, soname) for folder in folders if os.path.isabs(folder))
    return next(filter(os.path.isfile, listed), None) or _cached(soname)


def _cached(soname: str) -> str | None:
    """Every version of ldconfig's cache holds the paths as C strings."""
    try:
        with open(CACHE, "rb") as file:
            before, name, _ = file.read().partition(os.fsencode(f"/{soname}\0"))
    except OSError:
        return None
    path = os.fsdecode(before.rpartition(b"\0")[2] + name[:-1])
    return path if name and os.path.isabs(path) and os.path.isfile(path) else None
