from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from cuwire import core
from cuwire._ownership.closing import Hold, Resource
from cuwire.core._options import as_options

if TYPE_CHECKING:
    from cuwire.bindings import driver, nvrtc
    from cuwire.core._caching.stores import ProgramCacheResource
    from cuwire.core._compiling.backend import Backend


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


class Program(Resource):
    """Source to compile: "c++" for NVRTC, "ptx" for the Linker, or "nvvm" IR. With an `arch` it needs no driver."""

    _backend: Backend

    def __init__(
        self,
        code: str | bytes | bytearray,
        code_type: core.typing.SourceCodeType | str,
        options: core.ProgramOptions | Mapping[str, Any] | None = None,
    ) -> None:
        try:
            from cuwire.core._compiling.backend import backend_for
            from cuwire.core._program_options import ProgramOptions

            self._backend = backend_for(code, code_type, as_options(ProgramOptions, options))
        except BaseException:
            self._claim()
            raise
        self._backend.check_options()

    def _free(self) -> None:
        self._backend.close()

    @property
    def backend(self) -> core.typing.CompilerBackendType:
        from cuwire.core.typing import CompilerBackendType

        return CompilerBackendType(self._backend.kind)

    @property
    def handle(self) -> nvrtc.nvrtcProgram | driver.CUlinkState | int:
        """Before a compile, the backend's handle that it will use; after one, the one that it used."""
        return self._backend.handle(self._closed)  # type: ignore[no-any-return]

    @property
    def pch_status(self) -> core.typing.PCHStatusType | None:
        """Whether the last compile made a precompiled header. None unless `pch` or `create_pch` asked for one."""
        from cuwire.core.typing import PCHStatusType

        status = self._backend.pch_status
        return None if status is None else PCHStatusType(status)

    def compile(
        self,
        target_type: core.typing.ObjectCodeFormatType | str,
        name_expressions: Sequence[str] = (),
        logs: Writable | None = None,
        *,
        cache: ProgramCacheResource | None = None,
    ) -> core.ObjectCode:
        """Compiles to "cubin", "ptx" or "ltoir". `name_expressions` name the C++ kernels and templates wanted.

        `cache` gives earlier code only while every header that went into it is unchanged.
        """
        with Hold(self):
            target, names = self._backend.target(target_type), self._backend.names(name_expressions)
            if cache is None:
                compiled = self._backend.compile(target, names)
            else:
                from cuwire.core._caching.stores import compile_with

                compiled = compile_with(cache, self._backend, target, names)
        if logs is not None and compiled.log:
            logs.write(compiled.log)
        return compiled.with_origin(self._backend.options)

    def __repr__(self) -> str:
        return f"<Program backend={str(self.backend)!r}>"
