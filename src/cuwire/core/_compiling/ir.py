"""NVVM IR, as text or bitcode, through libNVVM."""

from __future__ import annotations

import threading
from pathlib import Path

from cuwire._ownership.closing import Resource
from cuwire.bindings import nvvm
from cuwire.core._caching import files
from cuwire.core._compiling.backend import Backend, Compiled
from cuwire.core._compiling.forking import no_fork
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions
from cuwire.core.typing import CompilerBackendType
from cuwire.pathfinder._bitcode import libdevice_path
from cuwire.pathfinder._libraries import library_path


class _Modules(Resource):
    """An nvvmProgram."""

    __slots__ = ("handle",)

    def __init__(self, modules: list[tuple[str, bytes]]) -> None:
        try:
            self.handle = nvvm.create_program()
        except BaseException:
            self._claim()
            raise
        # NVVM can add only bitcode lazily, and would then drop what this program doesn't call.
        for name, source in modules:
            nvvm.add_module_to_program(self.handle, source, len(source), name)

    def _free(self) -> None:
        nvvm.destroy_program(self.handle)

    def compile(self, flags: list[str], library: bytes) -> bytes:
        try:
            nvvm.verify_program(self.handle, len(flags), flags)
            if library:
                nvvm.lazy_add_module_to_program(self.handle, library, len(library), "libdevice")
            nvvm.compile_program(self.handle, len(flags), flags)
        except nvvm.nvvmError as error:
            if (log := self.log().strip()) not in str(error):
                error.args = (f"{error}\n{log}",)
            raise
        nvvm.get_compiled_result(self.handle, output := bytearray(nvvm.get_compiled_result_size(self.handle)))
        return bytes(output)

    def log(self) -> str:
        nvvm.get_program_log(self.handle, log := bytearray(nvvm.get_program_log_size(self.handle) or 1))
        return log.rstrip(b"\0").decode(errors="replace")


class Ir(Backend):
    code_type = "nvvm"
    targets = ("ptx", "ltoir")
    kind = CompilerBackendType.NVVM

    modules: _Modules | None = None  # the last compile's, or fresh ones that `handle` gave out
    is_fresh = False

    def __init__(self, code: object, options: ProgramOptions) -> None:
        if not isinstance(code, str | bytes | bytearray):
            raise TypeError(f"NVVM IR is a str, bytes or a bytearray, got {type(code).__name__}")
        super().__init__(options)
        source = code.encode() if isinstance(code, str) else bytes(code)
        self.sources = [(self.name, source), *options._extra_modules()]
        self.lock = threading.Lock()

    def handle(self, is_closed: bool) -> int:
        if is_closed:
            return 0
        if self.modules is None:
            self.modules, self.is_fresh = _Modules(self.sources), True
        return self.modules.handle

    def close(self) -> None:
        self.modules = None

    def compile(self, target: str, names: list[str], watch: bool = False) -> Compiled:
        flags = [flag.decode() for flag in self.options.as_bytes("nvvm", target)]
        library = Path(libdevice_path()).read_bytes() if self.options.use_libdevice else b""
        with no_fork(), self.lock:
            was_given_out, self.is_fresh = self.is_fresh, False  # so the user may have added modules
            modules = self.modules = self.modules if self.modules and was_given_out else _Modules(self.sources)
            code = ObjectCode._wrap(modules.compile(flags, library), target, self.name, None)
            return Compiled(code, modules.log(), inputs=None if was_given_out else files.nothing())

    def ingredients(self, target: str) -> list[bytes]:
        parts = [part for name, source in self.sources for part in (name.encode(), source)]
        return [b" ".join(self.options.as_bytes("nvvm", target)), *parts]

    def tools(self) -> list[str]:
        return [library_path("nvvm"), *([libdevice_path()] if self.options.use_libdevice else [])]
