"""Finds libdevice, the mathematical functions that NVVM IR calls."""

from cuwire.pathfinder import _files
from cuwire.pathfinder._file_catalogue import BITCODE_LIBRARIES
from cuwire.pathfinder._libraries import library_path


def libdevice_path() -> str:
    """The copy that came with NVVM, or else another of its major version."""
    libdevice = BITCODE_LIBRARIES["device"]
    if found := _files.for_compiler(libdevice, _files.toolkits_of(library_path("nvvm"))):
        return found.path
    raise FileNotFoundError(_files.why_missing(libdevice))
