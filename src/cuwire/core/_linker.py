from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from copy import copy
from typing import Any

from cuwire._ownership.closing import Resource
from cuwire.bindings import driver, nvjitlink
from cuwire.bindings.checked import CUDAError
from cuwire.core._compiling.definitions import check_definitions
from cuwire.core._compiling.forking import no_fork
from cuwire.core._compiling.linkers import DriverLink, Input, JitLink, has_nvjitlink
from cuwire.core._compiling.probes import without_probes
from cuwire.core._linker_options import LinkerOptions
from cuwire.core._object_code import ObjectCode
from cuwire.core._options import as_options
from cuwire.core.typing import CompilerBackendType, ObjectCodeFormatType

TARGETS = ("cubin", "ptx", "ltoir")


def _as_input(code: ObjectCode, position: int) -> Input:
    image = code._image()
    if code.code_type == "ptx" and not image.endswith(b"\0"):
        image += b"\0"
    return code.code_type, image, code._label() or f"input {position}"


class Linker(Resource):
    """Links units of device code into one. With nvJitLink and an `arch` that needs no driver."""

    _backend: JitLink | DriverLink | None = None

    def __init__(self, *object_codes: ObjectCode, options: LinkerOptions | Mapping[str, Any] | None = None) -> None:
        if not object_codes:
            raise ValueError("a Linker needs at least one ObjectCode")
        for code in object_codes:
            if not isinstance(code, ObjectCode):
                raise TypeError(f"a Linker takes each ObjectCode as an argument, got {type(code).__name__}")
        self._options, self._inputs = copy(as_options(LinkerOptions, options)), object_codes
        self._name = os.fspath(self._options.name or "")
        self._lock = threading.Lock()
        self._logs: dict[str, str] = {}  # they outlast the linker, once it has run
        self._failure: Exception | None = None
        try:
            self._backend = backend = (JitLink if has_nvjitlink() else DriverLink)(self._options)
            self._context = backend.context  # type: ignore[assignment]
            inputs = [_as_input(code, position) for position, code in enumerate(object_codes, 1)]
            with no_fork():
                if isinstance(backend, JitLink):
                    check_definitions(inputs, self._options)
                for each in inputs:
                    backend.add(*each)
        except BaseException as error:
            self._advise(error, None)
            self.close()
            raise

    @classmethod
    def which_backend(cls) -> CompilerBackendType:
        """nvJitLink if it is installed, and otherwise the driver."""
        return CompilerBackendType.NVJITLINK if has_nvjitlink() else CompilerBackendType.DRIVER

    @property
    def handle(self) -> int | driver.CUlinkState:
        """nvJitLink's handle or the driver's. It is null once the linker is closed."""
        assert self._backend is not None
        return type(self._backend.handle)(0) if self._closed else self._backend.handle

    def link(self, target_type: ObjectCodeFormatType | str) -> ObjectCode:
        """Gives a "cubin" or, with link-time optimization, "ltoir" or "ptx". Another call reuses the same link."""
        with no_fork(), self._lock:
            self._check_open()
            assert self._backend is not None
            target = self._checked(target_type)
            try:
                self._complete(self._backend)
                output = self._backend.output(target)
            except nvjitlink.nvJitLinkError as error:
                self._advise(error, target)
                raise
        return ObjectCode._linked(
            without_probes(output) if target == "ptx" else output, target, self._name, self._inputs
        )

    def get_error_log(self) -> str:
        """What the linker has said of errors."""
        return self._log("error")

    def get_info_log(self) -> str:
        """What else the linker has said."""
        return self._log("info")

    def _checked(self, target: ObjectCodeFormatType | str) -> str:
        if target not in TARGETS:
            raise ValueError(f"Unsupported target_type={target!r}: it must be one of {', '.join(TARGETS)}")
        if target == "ptx" and self._options.incremental:
            raise ValueError("an incremental link makes a cubin or LTO-IR, not PTX")
        if target == "ltoir" and not self._options.link_time_optimization:
            raise ValueError("linking to LTO-IR needs link_time_optimization=True")
        if target == "ltoir" and any(code.code_type in ("ptx", "cubin") for code in self._inputs):
            raise ValueError("linking to LTO-IR would leave out the inputs that are PTX or cubins")
        return str(target)

    def _complete(self, backend: JitLink | DriverLink) -> None:
        """A linker can run only once, so its outcome is kept."""
        if not self._logs:
            try:
                backend.complete()
            except (nvjitlink.nvJitLinkError, CUDAError) as error:
                self._failure = error.with_traceback(None)  # whose frames would hold this linker in a cycle
            self._logs = {kind: backend.log(kind) for kind in ("error", "info")}
        if self._failure is not None:
            raise copy(self._failure)

    def _log(self, kind: str) -> str:
        with self._lock:
            if self._logs:
                return self._logs[kind]
            self._check_open()
            assert self._backend is not None
            return self._backend.log(kind)

    def _advise(self, error: BaseException, target: str | None) -> None:
        """Names the option to change, where nvJitLink gives only a status or its own flags."""
        if not isinstance(error, nvjitlink.nvJitLinkError):
            return
        options, kinds = self._options, {code.code_type for code in self._inputs}
        if "ltoir" in kinds and not options.link_time_optimization:
            advice = "LTO-IR needs link_time_optimization=True."
        elif options.ptx and not options.link_time_optimization:
            advice = "ptx=True needs link_time_optimization=True."
        elif options.link_time_optimization and kinds <= {"ptx", "cubin"}:
            advice = "link_time_optimization=True needs an input that is LTO-IR."
        elif target == "ptx" and not options.ptx:
            advice = "Linking to PTX needs ptx=True and link_time_optimization=True, and every input must be LTO-IR."
        elif target == "cubin" and options.ptx:
            advice = "With ptx=True the linker makes no cubin."
        else:
            return
        error.args = (f"{error}\n{advice}",)

    def _free(self) -> None:
        if self._backend is not None:
            with self._lock:
                self._backend.destroy()
