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
        raise DynamicLibNotFoundError(
            f"{library.title} was not found ({error}). It comes with the display driver, not from pip: install "
            f"that, or in a container pass the GPU through (docker run --gpus all).{library.without_it}"
        ) from None
