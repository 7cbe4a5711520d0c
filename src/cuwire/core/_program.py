from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from cuwire.core._compiling.backend import Backend, backend_for
from cuwire.core._object_code import ObjectCode
from cuwire.core._options import as_options
from cuwire.core._program_options import ProgramOptions
from cuwire.core._resource import Resource
from cuwire.core.typing import CompilerBackendType, ObjectCodeFormatType, PCHStatusType, SourceCodeType

if TYPE_CHECKING:
    from cuwire.bindings import driver, nvrtc
    from cuwire.core._caching.stores import ProgramCacheResource


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


class Program(Resource):
    """Source to compile: "c++" for NVRTC, "ptx" for the Linker, or "nvvm" IR. With an `arch` it needs no driver."""

    _backend: Backend

    def __init__(
        self,
        code: str | bytes | bytearray,
        code_type: SourceCodeType | str,
        options: ProgramOptions | Mapping[str, Any] | None = None,
    ) -> None:
        try:
            self._backend = backend_for(code, code_type, as_options(ProgramOptions, options))
        except BaseException:
            self._claim()
            raise
        self._backend.check_options()

    def _free(self) -> None:
        self._backend.close()

    @property
    def backend(self) -> CompilerBackendType:
        return self._backend.kind

    @property
    def handle(self) -> nvrtc.nvrtcProgram | driver.CUlinkState | int:
        """Before a compile, the backend's handle that it will use; after one, the one that it used."""
        return self._backend.handle(self._closed)  # type: ignore[no-any-return]

    @property
    def pch_status(self) -> PCHStatusType | None:
        """Whether the last compile made a precompiled header. None unless `pch` or `create_pch` asked for one."""
        return self._backend.pch_status

    def compile(
        self,
        target_type: ObjectCodeFormatType | str,
        name_expressions: Sequence[str] = (),
        logs: Writable | None = None,
        *,
        cache: ProgramCacheResource | None = None,
    ) -> ObjectCode:
        """Compiles to "cubin", "ptx" or "ltoir". `name_expressions` name the C++ kernels and templates wanted.

        `cache` gives earlier code only while every header that went into it is unchanged.
        """
        self._check_open()
        target, names = self._backend.target(target_type), self._backend.names(name_expressions)
        if cache is None:
            compiled = self._backend.compile(target, names)
        else:
            from cuwire.core._caching.compiling import compile_with

            compiled = compile_with(cache, self._backend, target, names)
        if logs is not None and compiled.log:
            logs.write(compiled.log)
        return compiled.code

    def __repr__(self) -> str:
        return f"<Program backend={str(self.backend)!r}>"
