"""The linker's options, and how each backend spells them."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from cuwire.bindings import driver
from cuwire.core._compiling.flags import option, values_of
from cuwire.core._program_options import _required_arch
from cuwire.core.typing import CompilerBackendType

Texts: TypeAlias = str | Sequence[str]

# The driver's linker gives the same results without these: most act only on LTO-IR, which it can't read.
IDLE_ON_THE_DRIVER = {
    *("ftz", "prec_div", "prec_sqrt", "fma", "kernels_used", "variables_used", "optimize_unused_variables", "no_cache")
}


@dataclass
class LinkerOptions:
    """nvJitLink's options. None leaves one to the linker; `arch` then comes from the current device."""

    name: str | None = "<default linker>"
    arch: str | None = None
    max_register_count: int | None = option("number", "-maxrregcount=", jit="MAX_REGISTERS")
    time: bool | None = option("switch", "-time")
    verbose: bool | None = option("switch", "-verbose", jit="LOG_VERBOSE")
    link_time_optimization: bool | None = option("switch", "-lto")
    ptx: bool | None = option("switch", "-ptx")
    optimization_level: int | None = option("number", "-O", jit="OPTIMIZATION_LEVEL")
    debug: bool | None = option("switch", "-g", jit="GENERATE_DEBUG_INFO")
    lineinfo: bool | None = option("switch", "-lineinfo", jit="GENERATE_LINE_INFO")
    ftz: bool | None = option("bit", "-ftz=")
    prec_div: bool | None = option("bit", "-prec-div=")
    prec_sqrt: bool | None = option("bit", "-prec-sqrt=")
    fma: bool | None = option("bit", "-fma=")
    kernels_used: Texts | None = option("texts", "-kernels-used=")
    variables_used: Texts | None = option("texts", "-variables-used=")
    optimize_unused_variables: bool | None = option("switch", "-optimize-unused-variables")
    ptxas_options: Texts | None = option("texts", "-Xptxas=")
    split_compile: int | None = option("number", "-split-compile=")
    split_compile_extended: int | None = option("number", "-split-compile-extended=")
    no_cache: bool | None = option("switch", "-no-cache")
    numba_debug: bool | None = None
    incremental: bool | None = option("switch", "-r")

    def __post_init__(self) -> None:
        if self.numba_debug is not None:
            message = "no linker has the option numba_debug, so it does nothing: give it to ProgramOptions"
            warnings.warn(message, DeprecationWarning, stacklevel=3)

    def as_bytes(self, backend: CompilerBackendType | str = "nvjitlink") -> list[bytes]:
        """The linker's command line."""
        if str(backend).lower() != "nvjitlink":
            raise ValueError(f"only the backend 'nvjitlink' has a command line, not {backend!r}")
        flags = [f"-arch={self._arch()}", *(f"{how['flag']}{value}" for _, how, value in self._settings())]
        return [os.fsencode(flag) for flag in flags]

    def _for_driver(self) -> dict[driver.CUjit_option, int]:
        arch = self._arch()
        target = driver.CUjit_target.__members__.get(re.sub("^(SM|COMPUTE)_", "CU_TARGET_COMPUTE_", arch.upper()))
        if target is None:
            raise ValueError(f"the driver can't link for arch={arch!r}: it takes one such as 'sm_90'")
        options = {driver.CUjit_option.CU_JIT_TARGET: int(target)}
        idle = []
        for name, how, value in self._settings():
            if "jit" in how:  # the driver's name for it
                options[driver.CUjit_option["CU_JIT_" + how["jit"]]] = 1 if how["style"] == "switch" else int(value)
            elif name in IDLE_ON_THE_DRIVER:
                idle.append(name)
            else:
                raise ValueError(
                    f"the driver's linker lacks the option {name}. That needs nvJitLink, from the cu12 or cu13 extra"
                )
        if idle:
            message = f"without nvJitLink, these options do nothing: {', '.join(dict.fromkeys(idle))}"
            warnings.warn(message, DeprecationWarning, stacklevel=4)
        return options

    def _arch(self) -> str:
        if self.arch is None:
            return _required_arch()
        if not isinstance(self.arch, str):
            raise TypeError(f"arch is a str such as 'sm_90', got {self.arch!r}")
        # nvJitLink refuses other mistakes, but for some of these it ends the process.
        if re.match(r"(sm|compute|lto)_(?![1-9]\d\d?(\D|$))", self.arch):
            raise ValueError(f"arch={self.arch!r} is not an architecture: it has two or three digits, as in 'sm_90'")
        return self.arch

    def _settings(self) -> Iterator[tuple[str, Any, str]]:
        """For each flag that the options ask for: the option's name, its description and what follows the flag."""
        if self.incremental and self.ptx:
            raise ValueError("incremental and ptx can't be used together: an incremental link makes no PTX")
        for each in fields(self):
            values = values_of(each.name, each.metadata["style"], getattr(self, each.name)) if each.metadata else []
            yield from ((each.name, each.metadata, value) for value in values)
