"""Finds a name that two inputs of a link define. nvJitLink would print that and take the first, or crash."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from cuwire._images import ptx
from cuwire._images.elf import Damaged, Elf, reader
from cuwire.bindings import nvjitlink
from cuwire.core._compiling.linkers import Input, JitLink
from cuwire.core._linker_options import LinkerOptions


def check_definitions(inputs: list[Input], options: LinkerOptions) -> None:
    """An input that is given twice does no harm. LTO refuses its own, and a library yields to what is defined."""
    units = {image: (kind, image, label) for kind, image, label in inputs if kind not in ("ltoir", "library")}
    if len(units) < 2:
        return
    labels: dict[str, str] = {}
    for unit in units.values():
        names = _strong_names(unit, options)
        if twice := min(names & labels.keys(), default=None):
            error = nvjitlink.nvJitLinkError(nvjitlink.Result.ERROR_INVALID_INPUT)
            raise error._of("add_data", f"Multiple definitions of '{twice}', in '{labels[twice]}' and '{unit[2]}'")
        labels |= dict.fromkeys(names, unit[2])


def _strong_names(unit: Input, options: LinkerOptions) -> set[str]:
    kind, image, _ = unit
    if kind == "ptx":
        return ptx.strong_names(image)
    with suppress(Damaged, nvjitlink.nvJitLinkError):  # the link itself says what is wrong with an input
        if kind == "cubin":
            return set(Elf(reader(image)).defined(only_strong=True) or ())
        if nvjitlink.version() >= (13, 2) and not options.link_time_optimization:
            return _strong_names(("cubin", _unpacked(unit, options), ""), options)
    return set()


def _unpacked(unit: Input, options: LinkerOptions) -> bytes:
    """The cubin in a fatbin or a host's object file, which is mostly compressed."""
    link = JitLink(replace(options, incremental=True))
    try:
        link.add(*unit)
        link.complete()
        return link.output("cubin")
    finally:
        link.destroy()
