"""The dynamic loader."""

import ctypes
import os

RTLD_DI_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


def load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(name, mode=os.RTLD_NOW | os.RTLD_LOCAL)


def already_loaded(soname: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, mode=os.RTLD_NOW | os.RTLD_NOLOAD)
    except OSError:
        return None


def unload(library: ctypes.CDLL) -> None:
    ctypes.CDLL("libdl.so.2").dlclose(ctypes.c_void_p(library._handle))


def path_of(library: ctypes.CDLL) -> str:
    link_map = ctypes.POINTER(_LinkMap)()
    if ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), RTLD_DI_LINKMAP, ctypes.byref(link_map)):
        raise OSError(f"dlinfo failed for {library._name}")
    return os.path.abspath(os.fsdecode(link_map.contents.name))
