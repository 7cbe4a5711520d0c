"""Loads the libraries that come with the display driver."""

from cuwire.pathfinder import _dl
from cuwire.pathfinder._catalogue import DRIVER_LIBRARIES
from cuwire.pathfinder._outcomes import DynamicLibNotFoundError, LoadedDL, record
from cuwire.pathfinder._search import LOADER


def load(libname: str) -> LoadedDL:
    library = DRIVER_LIBRARIES[libname]
    if handle := _dl.already_loaded(library.soname):
        return record(handle)
    try:
        return record(_dl.load(library.soname), LOADER)
    except OSError as error:
        if _dl.can_find(library.soname):
            remedy = "If it is a stray copy, take its folder off LD_LIBRARY_PATH; otherwise reinstall the driver."
            raise DynamicLibNotFoundError(f"{library.title} would not load ({error}). {remedy}") from error
        raise DynamicLibNotFoundError(
            f"{library.title} was not found ({error}). It comes with the display driver, not from pip: install "
            f"that, or in a container pass the GPU through (docker run --gpus all).{library.without_it}"
        ) from None
