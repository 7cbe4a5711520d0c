"""Code that the driver has loaded."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cuwire._images import ptx
from cuwire._images.contents import Contents
from cuwire._ownership.closing import Resource
from cuwire._ownership.contexts import ContextRef, ambient_context, relaxed_capture_mode
from cuwire._ownership.devices import has_driver
from cuwire._ownership.driver import initialize
from cuwire.bindings import driver
from cuwire.bindings._errors import dotted
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu


class Library(Resource):
    """A CUlibrary. The driver may compile its PTX at any call, so each of them can fail for that."""

    __slots__ = ("_symbols", "contents", "handle", "image")

    def __init__(self, image: bytes) -> None:
        self.image = image
        try:
            self.contents = Contents(image)
            self._symbols = self.contents.kernels
            initialize()
            with self.calling(None):
                self.handle = int(cu.cuLibraryLoadData(image, None, None, 0, None, None, 0))
        except BaseException:
            self._claim()
            raise

    def _free(self) -> None:
        with relaxed_capture_mode():
            cu.cuLibraryUnload(self.handle)

    def give_out(self) -> int:
        """Whoever has a handle may unload it or go on using it, and the driver crashes on one that is unloaded."""
        self._claim()
        return self.handle

    def kernel(self, symbol: str, known: Collection[str]) -> int:
        try:
            with self.calling(None):
                return int(cu.cuLibraryGetKernel(self.handle, symbol))
        except CUDAError as error:
            if error.status == driver.CUresult.CUDA_ERROR_NOT_FOUND:
                others = f" It has {', '.join(known)}." if known else ""
                hint = "An instance of a template needs a name expression."
                error.args = (f"{error} The code has no kernel {symbol!r}.{others} {hint}",)
            raise

    def symbols(self) -> Collection[str]:
        """Of its kernels."""
        if not self._symbols and has_driver(12040):
            with self.calling(None):
                count = cu.cuLibraryGetKernelCount(self.handle)
                kernels = cu.cuLibraryEnumerateKernels(count, self.handle) if count else []
                self._symbols = dict.fromkeys(cu.cuKernelGetName(kernel).decode() for kernel in kernels)
        return self._symbols

    def module(self) -> driver.CUmodule:
        with self.calling(ambient_context()):
            return cu.cuLibraryGetModule(self.give_out())

    @contextmanager
    def calling(self, context: ContextRef | None) -> Iterator[None]:
        try:
            with relaxed_capture_mode(context):
                yield
        except CUDAError as error:
            raise explained(error, self.image) from None


def explained(error: CUDAError, image: bytes) -> CUDAError:
    """Adds what the driver's status leaves out, for PTX that it refused."""
    if error.status == driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        version = ptx.version(image)  # a compressed fatbin doesn't show it
        ptx_part = f"The PTX has version {version}, and the" if version else "The"
        error.args = (f"{error} {ptx_part} driver is for CUDA {dotted(cu.cuDriverGetVersion())}.",)
    elif error.status == driver.CUresult.CUDA_ERROR_INVALID_PTX and (log := _jit_log(image)) not in str(error):
        error.args = (f"{error}\n{log}",)
    return error


def _jit_log(image: bytes) -> str:
    """Loads the PTX again, this time asking for the log."""
    log, option = bytearray(1 << 14), driver.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with relaxed_capture_mode(ambient_context()):
        failed, module = driver.cuModuleLoadDataEx(image, 2, options, [log, len(log)])
        if not failed:
            driver.cuModuleUnload(module)
    return log.partition(b"\0")[0].decode(errors="replace")
