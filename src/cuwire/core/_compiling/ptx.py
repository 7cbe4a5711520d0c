"""PTX, through the Linker."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

from cuwire.bindings.checked import driver as cu
from cuwire.core._caching import files
from cuwire.core._compiling.backend import Backend, Compiled, text_of
from cuwire.core._linker import Linker
from cuwire.core._linker_options import LinkerOptions
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions
from cuwire.core.typing import CompilerBackendType
from cuwire.pathfinder._libraries import library_path

LINKERS_OWN = {
    *("debug", "lineinfo", "ptxas_options", "max_register_count", "ftz", "prec_sqrt", "prec_div", "fma"),
    *("link_time_optimization", "split_compile", "no_cache", "time"),
}
# These have had their effect once there is PTX. One set of options often serves both steps, so they only warn.
ALREADY_DECIDED = {
    *("relocatable_device_code", "extensible_whole_program", "device_code_optimize", "use_fast_math", "numba_debug"),
    *("extra_device_vectorization", "use_libdevice", "std", "define_macro", "undefine_macro", "include_path"),
    *("use_bundled_headers", "pre_include", "no_source_include", "builtin_move_forward", "builtin_initializer_list"),
    *("restrict", "device_as_default_execution_space", "device_int128", "device_float128", "minimal", "frandom_seed"),
    *("disable_warnings", "no_display_error_number", "diag_error", "diag_suppress", "diag_warn", "brief_diagnostics"),
}


class Ptx(Backend):
    code_type = "ptx"
    targets = ("cubin", "ptx")

    linker: Linker | None = None

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.source = text_of(code).encode(errors="surrogateescape")
        super().__init__(options)

    @property
    def kind(self) -> CompilerBackendType:
        return Linker.which_backend()

    def check_options(self) -> None:
        asked = [name for name in self.options._asked() if name not in LINKERS_OWN]
        if refused := [name for name in asked if name not in ALREADY_DECIDED]:
            raise ValueError(f"these options can't take effect on PTX: {', '.join(refused)}")
        if asked:
            warnings.warn(f"these options are for making PTX, and do nothing to it: {', '.join(asked)}", stacklevel=3)

    def handle(self, is_closed: bool) -> Any:
        return 0 if is_closed and self.linker is None else self._linker().handle

    def close(self) -> None:
        if self.linker is not None:
            self.linker.close()

    def compile(self, target: str, names: list[str], watch: bool = False) -> Compiled:
        if target == "ptx":  # no linker makes PTX of PTX
            if asked := [name for name in self.options._asked() if name in LINKERS_OWN]:
                raise ValueError(f"these options take effect only in a cubin: {', '.join(asked)}")
            return Compiled(ObjectCode.from_ptx(self.source + b"\0", name=self.name), inputs=files.nothing())
        linker = self._linker()
        code = linker.link(target)
        return Compiled(
            code, (linker.get_error_log() + linker.get_info_log()).replace("\0", ""), inputs=files.nothing()
        )

    def _linker(self) -> Linker:
        if self.linker is None:
            self.linker = Linker(ObjectCode.from_ptx(self.source, name=self.name), options=self._linker_options)
        return self.linker

    @cached_property
    def _linker_options(self) -> LinkerOptions:
        options = {name: value for name, value in self.options._given().items() if name in LINKERS_OWN}
        if "time" in options:  # the linker puts its times in the log, not in a file
            options["time"] = True
        return LinkerOptions(name=self.name, arch=self.options._arch(), **options)

    def ingredients(self, target: str) -> list[bytes]:
        maker = b"" if self.kind == CompilerBackendType.NVJITLINK else b"driver %d" % cu.cuDriverGetVersion()
        return [self.source, maker, *self._linker_options.as_bytes()]

    def tools(self) -> list[str]:
        return [library_path("nvJitLink")] if self.kind == CompilerBackendType.NVJITLINK else []
