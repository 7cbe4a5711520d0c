"""One run of a linker: nvJitLink, or the driver's own."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from sys import intern

from cuwire._ownership.contexts import ambient_context, relaxed_capture_mode
from cuwire.bindings import driver, nvjitlink
from cuwire.bindings._errors import FunctionNotFoundError
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._linker_options import LinkerOptions
from cuwire.pathfinder import DynamicLibNotFoundError

LOG_BYTES = 1 << 18
Input = tuple[str, bytes, str]  # its kind, its image and its name


def has_nvjitlink() -> bool:
    try:
        nvjitlink.version()
    except (DynamicLibNotFoundError, FunctionNotFoundError):
        return False
    return True


def _text(log: bytearray) -> str:
    return log.partition(b"\0")[0].decode(errors="replace")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.abandoned: list[int] = []  # linkers that began on this thread, and that another was finished with


_thread = _Thread()


class JitLink:
    """nvJitLink corrupts memory if a link is completed, or destroyed unfinished, on another thread than it began on.

    So another thread starts the link afresh, and leaves the first for its own thread to destroy.
    """

    context = None  # it needs none

    def __init__(self, options: LinkerOptions) -> None:
        self._flags = options.as_bytes()
        if options.incremental and nvjitlink.version() < (13, 2):
            raise RuntimeError("incremental=True needs nvJitLink 13.2, and this is {}.{}".format(*nvjitlink.version()))
        self._inputs: list[Input] = []
        self._is_complete = False
        self.handle, self._home = self._create(), _thread.abandoned

    def add(self, kind: str, image: bytes, name: str) -> None:
        nvjitlink.add_data(self.handle, nvjitlink.InputType[kind.upper()], image, len(image), name)
        self._inputs.append((kind, image, name))

    def complete(self) -> None:
        if self._home is not _thread.abandoned:
            handle = self._create()
            self.destroy()
            self.handle, self._home, self._inputs, inputs = handle, _thread.abandoned, [], self._inputs
            for each in inputs:
                self.add(*each)
        nvjitlink.complete(self.handle)
        self._is_complete = True

    def output(self, kind: str) -> bytes:
        return bytes(self._fetch(f"linked_{kind}"))

    def log(self, kind: str) -> str:
        return _text(self._fetch(f"{kind}_log"))

    def destroy(self) -> None:
        if self._is_complete or self._home is _thread.abandoned:
            nvjitlink.destroy(self.handle)
        else:
            self._home.append(self.handle)

    def _create(self) -> int:
        while _thread.abandoned:
            nvjitlink.destroy(_thread.abandoned.pop())
        return nvjitlink.create(len(self._flags), self._flags)

    def _fetch(self, what: str) -> bytearray:
        buffer = bytearray(getattr(nvjitlink, intern(f"get_{what}_size"))(self.handle))
        if buffer:
            getattr(nvjitlink, intern(f"get_{what}"))(self.handle, buffer)
        return buffer


class DriverLink:
    """It makes only cubins, needs a context, and writes its logs into buffers that it is given at the start."""

    def __init__(self, options: LinkerOptions) -> None:
        self._logs = {"info": bytearray(LOG_BYTES), "error": bytearray(LOG_BYTES)}
        settings: dict[driver.CUjit_option, object] = {**options._for_driver()}
        for kind, log in self._logs.items():
            name = f"CU_JIT_{kind.upper()}_LOG_BUFFER"
            settings |= {driver.CUjit_option[name]: log, driver.CUjit_option[name + "_SIZE_BYTES"]: len(log)}
        self.context, self._cubin = ambient_context(), b""
        with self._calling():
            self.handle = cu.cuLinkCreate(len(settings), list(settings), list(settings.values()))

    def add(self, kind: str, image: bytes, name: str) -> None:
        if kind == "ltoir":
            raise ValueError(f"the driver's linker can't read LTO-IR, which {name} is. That needs nvJitLink")
        input_type = driver.CUjitInputType["CU_JIT_INPUT_" + ("FATBINARY" if kind == "fatbin" else kind.upper())]
        with self._calling():
            cu.cuLinkAddData(self.handle, input_type, image, len(image), name, 0, None, None)

    def complete(self) -> None:
        with self._calling():
            self._cubin = ctypes.string_at(*cu.cuLinkComplete(self.handle))
            if self.log("error"):  # driver 580 lets undefined names pass, once it has refused PTX that is too new
                raise CUDAError("cuLinkComplete left errors in its log:", driver.CUresult.CUDA_ERROR_INVALID_SOURCE)

    def output(self, kind: str) -> bytes:
        if kind != "cubin":
            raise ValueError(f"the driver's linker makes only a cubin; for {kind} it takes nvJitLink")
        return self._cubin

    def log(self, kind: str) -> str:
        return _text(self._logs[kind])

    def destroy(self) -> None:
        with relaxed_capture_mode(self.context):
            cu.cuLinkDestroy(self.handle)
        del self.context  # which may be a green one

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with relaxed_capture_mode(self.context):
                yield
        except CUDAError as error:
            error.args = (f"{error}\n{self.log('error')}".rstrip(),)
            raise
