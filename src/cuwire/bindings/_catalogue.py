"""The bound libraries: each one's description, its source of symbols and its errors."""

from cuwire.bindings import _errors
from cuwire.bindings._callbacks import CallbackRegistry
from cuwire.bindings._library import Library
from cuwire.bindings._symbols import DriverSymbols, ExportedSymbols, RuntimeSymbols

DRIVER_SYMBOLS = DriverSymbols()
DRIVER = Library(
    "cuwire.bindings._api.driver",
    DRIVER_SYMBOLS,
    _errors.driver_error,
    methods={"CUstream": {"__cuda_stream__": lambda stream: (0, int(stream))}},
    # cuda.bindings exposes the class that holds its callback state under this name.
    extras={"cudaBindingsDriverGlobal": CallbackRegistry},
)
RUNTIME = Library(
    "cuwire.bindings._api.runtime",
    RuntimeSymbols(DRIVER_SYMBOLS),
    _errors.runtime_error,
    extras={"cudaBindingsRuntimeGlobal": CallbackRegistry},
    base=DRIVER,
)
NVRTC = Library("cuwire.bindings._api.nvrtc", ExportedSymbols("nvrtc"), _errors.nvrtc_error)
