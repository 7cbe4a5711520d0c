"""The bound libraries: each one's description, its source of symbols and its errors."""

from cuwire.bindings import _errors
from cuwire.bindings._callbacks import CallbackRegistry
from cuwire.bindings._library import Library
from cuwire.bindings._symbols import CufileSymbols, DriverSymbols, ExportedSymbols, RuntimeSymbols


def _raising(name: str, symbols: ExportedSymbols) -> Library:
    """A library in the "raising" convention. Its errors are handwritten, and not imported before one is needed."""

    def make_error(function: str, status: object, arguments: tuple[object, ...]) -> Exception:
        module = __import__(f"cuwire.bindings._handwritten.{name}", fromlist=["failure"])
        return module.failure(function, status, arguments)  # type: ignore[no-any-return]

    return Library(f"cuwire.bindings._api.{name}", symbols, make_error)


DRIVER_SYMBOLS = DriverSymbols()
DRIVER: Library = Library(
    "cuwire.bindings._api.driver",
    DRIVER_SYMBOLS,
    lambda *failure: _errors.driver_error(DRIVER, *failure),
    methods={"CUstream": {"__cuda_stream__": lambda stream: (0, int(stream))}},
    # cuda.bindings exposes the class that holds its callback state under this name.
    extras={"cudaBindingsDriverGlobal": CallbackRegistry},
)
RUNTIME: Library = Library(
    "cuwire.bindings._api.runtime",
    RuntimeSymbols(DRIVER_SYMBOLS),
    lambda *failure: _errors.runtime_error(RUNTIME, *failure),
    extras={"cudaBindingsRuntimeGlobal": CallbackRegistry},
    base=DRIVER,
)
NVRTC: Library = Library(
    "cuwire.bindings._api.nvrtc", ExportedSymbols("nvrtc"), lambda *failure: _errors.nvrtc_error(NVRTC, *failure)
)
NVJITLINK = _raising("nvjitlink", ExportedSymbols("nvJitLink"))
NVVM = _raising("nvvm", ExportedSymbols("nvvm"))
NVFATBIN = _raising("nvfatbin", ExportedSymbols("nvfatbin"))
CUFILE = _raising("cufile", CufileSymbols(DRIVER_SYMBOLS))
NVML = _raising("nvml", ExportedSymbols("nvml", source="driver for"))
CUDLA = _raising("cudla", ExportedSymbols("cudla"))
