"""Finds the headers that NVRTC compiles with."""

from cuwire.pathfinder import _files
from cuwire.pathfinder._file_catalogue import CRT_HEADERS, HEADERS
from cuwire.pathfinder._libraries import library_path


def compiler_include_dirs() -> list[str]:
    """The headers that kernels may include, from NVRTC's own toolkit wherever it has them."""
    toolkits = _files.toolkits_of(library_path("nvrtc"))
    sets = (
        (headers, _files.for_compiler(headers, toolkits))
        for headers in (HEADERS["cudart"], HEADERS["cccl"], CRT_HEADERS)
    )
    return list(dict.fromkeys(_files.folder_of(found, headers) for headers, found in sets if found))
