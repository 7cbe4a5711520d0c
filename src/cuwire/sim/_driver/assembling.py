"""What ptxas makes of PTX, which a real driver would compile on loading. Only its kernels' resources are wanted."""

from __future__ import annotations

from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import lru_cache

from cuwire._images import elf
from cuwire._images.resources import Resources
from cuwire.bindings._symbols import ExportedSymbols
from cuwire.pathfinder import DynamicLibNotFoundError
from cuwire.sim import _images
from cuwire.sim._compiler import fetch
from cuwire.sim._driver.hardware import ARCH

PTX_INPUT = 2


@lru_cache(maxsize=16)
def resources_of(units: tuple[bytes, ...], max_registers: int) -> dict[str, Resources]:
    """Empty if there is no nvJitLink, or it doesn't take the code."""
    try:
        linker = ExportedSymbols("nvJitLink").open()
    except DynamicLibNotFoundError:
        return {}
    is_specific = any(b"sm_%da" % ARCH in unit for unit in units)
    flags = [b"-arch=sm_%d%s" % (ARCH, b"a" * is_specific), b"-no-cache"]
    flags += [b"-maxrregcount=%d" % max_registers] * bool(max_registers)
    link = c_void_p()
    try:
        failed = (
            linker.nvJitLinkCreate(byref(link), len(flags), (c_char_p * len(flags))(*flags))
            or any(linker.nvJitLinkAddData(link, PTX_INPUT, unit, c_size_t(len(unit) + 1), b"") for unit in units)
            or linker.nvJitLinkComplete(link)
        )
        image = b"" if failed else fetch(linker, "nvJitLinkGetLinkedCubin", link.value)
    finally:
        linker.nvJitLinkDestroy(byref(link))
    return dict(_images.Cubin(elf.reader(image)).code().resources) if image else {}
