"""PTX, through the Linker."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from os import fspath
from typing import Any

from cuwire.bindings.checked import driver as cu
from cuwire.core._caching import files
from cuwire.core._compiling.backend import Backend, Compiled
from cuwire.core._compiling.source import text_of
from cuwire.core._linker import Linker
from cuwire.core._linker_options import LinkerOptions
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions
from cuwire.core.typing import CompilerBackendType
from cuwire.pathfinder._libraries import library_path

LINKERS_OWN = {
    *("debug", "lineinfo", "ptxas_options", "max_register_count", "ftz", "prec_sqrt", "prec_div", "fma"),
    *("link_time_optimization", "split_compile", "no_cache"),
}


def linker_options(options: ProgramOptions) -> LinkerOptions:
    given = {name: value for name, value in options._given().items() if name in LINKERS_OWN}
    return LinkerOptions(name=fspath(options.name or ""), arch=options._arch(), **given)


class Ptx(Backend):
    code_type = "ptx"
    targets = ("cubin", "ptx")

    linker: Linker | None = None
    was_given_out = False  # so the user may have added inputs

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.source = text_of(code).encode(errors="surrogateescape")
        self.is_timed = bool(options.time)  # the linker puts its times in the log, so any value will do
        super().__init__(replace(options, time=None)._snapshot())

    @property
    def kind(self) -> CompilerBackendType:
        return Linker.which_backend()

    def check_options(self) -> None:
        """One set of options often serves to make PTX and to compile it, so those of the first step only warn."""
        if idle := [name for name in self.options._asked() if name not in LINKERS_OWN]:
            warnings.warn(f"these options are for making PTX, and do nothing to it: {', '.join(idle)}", stacklevel=3)

    def handle(self, is_closed: bool) -> Any:
        self.was_given_out = True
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
        is_known = not self.was_given_out and not self.options._has_options_file()
        return Compiled(
            code, linker.get_error_log() + linker.get_info_log(), inputs=files.nothing() if is_known else None
        )

    def _linker(self) -> Linker:
        if self.linker is None:
            self.linker = Linker(ObjectCode.from_ptx(self.source, name=self.name), options=self._linker_options)
        return self.linker

    @cached_property
    def _linker_options(self) -> LinkerOptions:
        return replace(linker_options(self.options), time=self.is_timed)

    def ingredients(self, target: str) -> list[bytes]:
        maker = b"" if self.kind == CompilerBackendType.NVJITLINK else b"driver %d" % cu.cuDriverGetVersion()
        return [self.source, maker, *self._linker_options.as_bytes()]

    def tools(self) -> list[str]:
        return [library_path("nvJitLink")] if self.kind == CompilerBackendType.NVJITLINK else []
