"""Finds the symbol of a variable from its name in the source."""

import re
from collections.abc import Iterator

from cuwire.core._checking.demangle import demangle

_MANGLED = re.compile(rb"_Z[\w$]+")
_QUALIFIED = re.compile(r"\w+(::\w+)+", re.ASCII)


def mangled_symbols(name: str, image: bytes) -> Iterator[str]:
    """For a variable in a namespace, or an instance of a template. Those that the image shows come first."""
    name = "".join(name.split()).removeprefix("::")
    base = name.partition("<")[0].rpartition("::")[2]
    for symbol in dict.fromkeys(each.decode() for each in _MANGLED.findall(image) if base.encode() in each):
        found = demangle(symbol)
        if found and not found.params and found.name.text.replace(" ", "") == name:
            yield symbol
    if _QUALIFIED.fullmatch(name):  # a compressed fatbin shows none
        yield "_ZN{}E".format("".join(f"{len(part)}{part}" for part in name.split("::")))
