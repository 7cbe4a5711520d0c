"""What takes the place of each library's symbols while simulating."""

from __future__ import annotations

from collections.abc import Callable

from cuwire.bindings._symbols import DriverSymbols, ExportedSymbols, RuntimeSymbols, check_driver_version
from cuwire.sim._errors import NotSimulatedError

REFUSED = {"nvml": "NVML", "cufile": "cuFile"}  # they would talk to the real driver
NEED_NO_DRIVER = ("cudaRuntimeGetVersion", "cudaGetErrorName", "cudaGetErrorString", "cudaCreateChannelDesc")


def substitute(source: ExportedSymbols, name: str, symbol: str, since: int, find_real: Callable[[], int]) -> int:
    if isinstance(source, DriverSymbols):
        from cuwire.sim._driver import VERSION, address_of

        check_driver_version(name, since, VERSION)
        return address_of(symbol, source.stream)
    if isinstance(source, RuntimeSymbols) and symbol not in NEED_NO_DRIVER:
        from cuwire.sim import _runtime

        return _runtime.address_of(symbol, source.driver.stream)
    if source.libname in REFUSED:
        raise NotSimulatedError(
            f"{name} can't be called while devices are simulated: {REFUSED[source.libname]} is not simulated. "
            "Use cuwire.core or cuwire.bindings.driver, or run on a GPU."
        )
    if source.libname in ("nvrtc", "nvfatbin"):
        from cuwire.sim import _compiler

        return _compiler.wrapped(source, symbol) or find_real()
    if source.libname == "nvJitLink":
        from cuwire.sim import _linker

        return _linker.wrapped(source, symbol) or find_real()
    return find_real()
