"""The linker's options, and how each backend spells them."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from cuwire.bindings import driver
from cuwire.core._option_values import naming, number, several, text, truth
from cuwire.core._program_options import _required_arch
from cuwire.core.typing import CompilerBackendType

Texts: TypeAlias = str | Sequence[str]

# The driver's linker gives the same results without these: most act only on LTO-IR, which it can't read.
IDLE_ON_THE_DRIVER = {
    *("ftz", "prec_div", "prec_sqrt", "fma", "kernels_used", "variables_used", "optimize_unused_variables", "no_cache")
}


def _option(style: str, flag: str, jit: str | None = None) -> Any:
    """A "switch" is there or not; the other styles put a value after the flag. `jit` is the driver's name for it."""
    return field(default=None, metadata={"style": style, "flag": flag, "jit": jit})


@dataclass
class LinkerOptions:
    """nvJitLink's options. None leaves one to the linker; `arch` then comes from the current device."""

    name: str | None = "<default linker>"
    arch: str | None = None
    max_register_count: int | None = _option("number", "-maxrregcount=", "MAX_REGISTERS")
    time: bool | None = _option("switch", "-time")
    verbose: bool | None = _option("switch", "-verbose", "LOG_VERBOSE")
    link_time_optimization: bool | None = _option("switch", "-lto")
    ptx: bool | None = _option("switch", "-ptx")
    optimization_level: int | None = _option("number", "-O", "OPTIMIZATION_LEVEL")
    debug: bool | None = _option("switch", "-g", "GENERATE_DEBUG_INFO")
    lineinfo: bool | None = _option("switch", "-lineinfo", "GENERATE_LINE_INFO")
    ftz: bool | None = _option("boolean", "-ftz=")
    prec_div: bool | None = _option("boolean", "-prec-div=")
    prec_sqrt: bool | None = _option("boolean", "-prec-sqrt=")
    fma: bool | None = _option("boolean", "-fma=")
    kernels_used: Texts | None = _option("texts", "-kernels-used=")
    variables_used: Texts | None = _option("texts", "-variables-used=")
    optimize_unused_variables: bool | None = _option("switch", "-optimize-unused-variables")
    ptxas_options: Texts | None = _option("texts", "-Xptxas=")
    split_compile: int | None = _option("number", "-split-compile=")
    split_compile_extended: int | None = _option("number", "-split-compile-extended=")
    no_cache: bool | None = _option("switch", "-no-cache")
    numba_debug: bool | None = None
    incremental: bool | None = _option("switch", "-r")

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
            if how["jit"] is not None:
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
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata and value is not None:
                with naming(option.name, value):
                    values = _values(option.metadata["style"], value)
                yield from ((option.name, option.metadata, each) for each in values)


def _values(style: str, value: Any) -> list[str]:
    if style == "boolean":
        return [f"{truth(value):d}"]
    if style == "switch":
        return [""] * truth(value)
    if value is False:
        return []
    return [str(number(value))] if style == "number" else list(map(text, several(value)))
