"""Finds a variable in loaded code, by its name in the source."""

import re
from collections.abc import Iterator
from itertools import chain

from cuwire._images.demangle import demangle
from cuwire._images.elf import is_relocatable
from cuwire._ownership.contexts import ambient_context
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._compiling.library import Library

ABSENT = driver.CUresult.CUDA_ERROR_NOT_FOUND, driver.CUresult.CUDA_ERROR_INVALID_VALUE  # the second, for a kernel

_MANGLED = re.compile(rb"_Z[\w$]+")
_QUALIFIED = re.compile(r"\w+(::\w+)+", re.ASCII)


def find_variable(library: Library, name: str, symbol: str) -> tuple[driver.CUdeviceptr, int]:
    """Its address and size in the current context, or else in device 0's. `symbol` is tried first."""
    shown, guesses = library.contents.variables, chain([symbol], _mangled_symbols(name, library.image))
    with library.calling(ambient_context()):
        for each in [symbol] if symbol in shown else sorted(guesses, key=lambda guess: guess not in shown):
            try:
                return cu.cuLibraryGetGlobal(library.handle, each)
            except CUDAError as error:
                if error.status not in ABSENT:
                    raise
    if is_relocatable(library.image):
        hint = "A relocatable cubin has none until it has been through a Linker."
    else:
        hint = "A static one that nothing uses is left out, and a template needs a name expression such as '&v<int>'."
    message = f"CUDA_ERROR_NOT_FOUND: the code has no variable {name!r}. {hint}"
    raise CUDAError(message, driver.CUresult.CUDA_ERROR_NOT_FOUND)


def _mangled_symbols(name: str, image: bytes) -> Iterator[str]:
    """For a variable in a namespace, or an instance of a template. Those that the image shows come first."""
    name = "".join(name.split()).removeprefix("::")
    base = name.partition("<")[0].rpartition("::")[2]
    for symbol in dict.fromkeys(each.decode() for each in _MANGLED.findall(image) if base.encode() in each):
        found = demangle(symbol)
        if found and not found.params and found.name.text.replace(" ", "") == name:
            yield symbol
    if _QUALIFIED.fullmatch(name):  # a compressed fatbin shows none
        yield "_ZN{}E".format("".join(f"{len(part)}{part}" for part in name.split("::")))
