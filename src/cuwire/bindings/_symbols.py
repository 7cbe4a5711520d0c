"""Where functions' addresses come from. Nothing is loaded before the first call, and no failure is remembered."""

from __future__ import annotations

import os
from _thread import _local

from cuwire.bindings._errors import FunctionNotFoundError, dotted

TYPE_CHECKING = False  # importing typing would double the time to import the bindings
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from ctypes import CDLL
    from typing import Any

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # cuGetProcAddress's flags, and the two default streams' handles too

OLDER_MAJOR = 12  # what "older" means in a description
MAX_SIMULATED = 64
COMPILERS = "nvrtc", "nvJitLink", "nvfatbin"
SIMULATED_ARCHS = 75, 80, 86, 87, 89, 90

CREATED_CONTEXTS: set[int] = set()  # by cuCtxCreate, whether or not they have been destroyed since


def is_switched_on(variable: str, default: bool = False) -> bool:
    text = os.environ.get(variable, "").strip().lower()
    try:
        return int(text, 0) != 0 if text else default
    except ValueError:
        return text not in ("false", "no", "off")


def default_stream() -> int:
    """The stream that the null handle stands for."""
    return PER_THREAD_STREAM if is_switched_on("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM") else LEGACY_STREAM


def simulated_arch(name: object, source: str) -> int:
    """The number in a name such as "sm_90". A device of that architecture also runs code for sm_90a."""
    known = {f"sm_{number}": number for number in SIMULATED_ARCHS}
    if name not in (*known, "sm_90a"):
        raise ValueError(f"{source} is {name!r}; it must be one of {', '.join(known)}")
    return known[str(name).removesuffix("a")]


class HostArray:
    """An argument in ordinary host memory, for the simulated driver to use in place."""

    def __init__(self, owner: object, pointer: int, span: range, is_read_only: bool) -> None:
        self.owner, self.pointer, self.span, self.is_read_only = owner, pointer, span, is_read_only


class NextLaunch(_local):
    host_arrays: Sequence[HostArray] = ()


class Simulation:
    """The simulated devices that stand in for the driver. The environment says, until they are first used."""

    def __init__(self) -> None:
        self.fixed: int | None = None
        self.fixed_arch: int | None = None
        self.next_launch = NextLaunch()  # of each thread
        self.is_expected = False  # it is not on yet, but a pytest fixture is likely to turn it on
        self.on_switch: list[Callable[[], None]] = []  # each makes a library look its symbols up again

    def announce(self) -> None:
        for rebind in self.on_switch:
            rebind()

    @property
    def is_compiled_for(self) -> bool:
        return self.is_expected or self.devices > 0

    @property
    def arch(self) -> int:
        name = os.environ.get("CUWIRE_SIMULATE_ARCH", "").strip() or "sm_80"
        return self.fixed_arch or simulated_arch(name, "CUWIRE_SIMULATE_ARCH")

    @property
    def takes_host_arrays(self) -> bool:
        return self.devices > 0 and is_switched_on("CUWIRE_SIMULATE_HOST_ARRAYS")

    @property
    def devices(self) -> int:
        if self.fixed is not None:
            return self.fixed
        text = os.environ.get("CUWIRE_SIMULATE", "").strip() or "0"
        if not text.isdecimal() or int(text) > MAX_SIMULATED:
            raise ValueError(
                f"CUWIRE_SIMULATE is {text!r}; it must be a number of devices up to {MAX_SIMULATED}, or 0 for none"
            )
        return int(text)


SIMULATION = Simulation()


class ExportedSymbols:
    """The symbols that a shared library exports or, while simulating, what the simulator puts in their place."""

    def __init__(self, libname: str, source: str = "library of") -> None:
        self.libname, self.source = libname, source

    def open(self) -> CDLL:
        import ctypes

        from cuwire.pathfinder import load_nvidia_dynamic_lib

        loaded = load_nvidia_dynamic_lib(self.libname)
        return ctypes.CDLL(loaded.abs_path, handle=loaded._handle_uint)

    def major(self) -> int | None:
        """The CUDA major version whose struct layouts the library has, where that varies."""
        from cuwire.pathfinder._libraries import major_in_use

        return major_in_use()

    def find(self, name: str, symbol: str, since: int, options: dict[str, Any]) -> int:
        if (devices := SIMULATION.devices) or (SIMULATION.is_expected and self.libname in COMPILERS):
            substitute = __import__("cuwire.sim._symbols", fromlist=["substitute"]).substitute
            address: int = substitute(self, name, symbol, since, lambda: self.find_real(name, symbol, since, options))
        else:
            address = self.find_real(name, symbol, since, options)
        SIMULATION.fixed = SIMULATION.fixed or devices
        return address

    def find_real(self, name: str, symbol: str, since: int, options: dict[str, Any]) -> int:
        import ctypes

        library = self.open()
        if "older_symbol" in options and self.major() == OLDER_MAJOR:
            symbol = options["older_symbol"]
        for spelling in self.spellings(symbol):
            if hasattr(library, spelling):
                return ctypes.cast(library[spelling], ctypes.c_void_p).value or 0
        raise FunctionNotFoundError(
            f"{name} is not in {library._name}. It needs the {self.source} CUDA {dotted(since)} or later."
        )

    def spellings(self, symbol: str) -> tuple[str, ...]:
        return (symbol,)


class DriverSymbols(ExportedSymbols):
    """The driver's entry points, each in the ABI that the description states."""

    def __init__(self) -> None:
        super().__init__("cuda")
        self._stream: int | None = None
        self._is_bound = False  # to the real driver
        self._version = 0

    def major(self) -> None:
        return None

    @property
    def stream(self) -> int:
        """Fixed at first use, so that all functions agree on the default stream."""
        if self._stream is None:
            self._stream = default_stream()
        return self._stream

    def is_using_a_gpu(self) -> bool:
        """Whether a function is bound to a real driver that has started, so that its handles may be about."""
        import ctypes

        return self._is_bound and self.open().cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0

    def find_real(self, name: str, symbol: str, since: int, options: dict[str, Any]) -> int:
        import ctypes

        library, address, installed = self.open(), ctypes.c_void_p(), ctypes.c_int()
        if not self._version and library.cuDriverGetVersion(ctypes.byref(installed)) == 0:
            self._version = installed.value
        if self._version:  # asking for what is too new would be a call that fails
            check_driver_version(name, since, self._version)
        if hasattr(library, "cuGetProcAddress_v2"):
            base, _, revision = symbol.rpartition("_v")
            wanted = (base if revision.isdigit() else symbol).encode()
            version = options.get("per_thread_since", since) if self.stream == PER_THREAD_STREAM else since
            library.cuGetProcAddress_v2(wanted, ctypes.byref(address), version, ctypes.c_uint64(self.stream), None)
        if address.value:
            self._is_bound = True
            return address.value
        problem = f"this driver (for CUDA {dotted(self._version)}) does not offer it"
        if not self._version:
            problem = f"{library._name} is a stub for linking, not the NVIDIA driver. Take it off LD_LIBRARY_PATH"
        raise FunctionNotFoundError(f"{name} is not available: {problem}.")


def check_driver_version(name: str, since: int, installed: int) -> None:
    if installed < (needed := max(since, 12000)):
        raise FunctionNotFoundError(
            f"{name} is not available: it needs a driver for CUDA {dotted(needed)}, and this one is for CUDA "
            f"{dotted(installed)}. Update the NVIDIA driver."
        )


class RuntimeSymbols(ExportedSymbols):
    """libcudart exports a second symbol for each function that can mean the per-thread default stream."""

    def __init__(self, driver: DriverSymbols) -> None:
        super().__init__("cudart")
        self.driver = driver

    def spellings(self, symbol: str) -> tuple[str, ...]:
        return (symbol + "_ptsz", symbol + "_ptds", symbol) if self.driver.stream == PER_THREAD_STREAM else (symbol,)


class CufileSymbols(ExportedSymbols):
    """cuFile starts itself at the first call that needs a device, and without a driver that call never returns."""

    NEED_NO_DRIVER = ("Parameter", "Stats", "GetVersion", "UseCount")

    def __init__(self, driver: DriverSymbols) -> None:
        super().__init__("cufile")
        self.driver = driver

    def find_real(self, name: str, symbol: str, since: int, options: dict[str, Any]) -> int:
        address = super().find_real(name, symbol, since, options)
        if not any(word in symbol for word in self.NEED_NO_DRIVER):
            self.driver.open()
        return address
