from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

from cuwire import core
from cuwire._ownership.devices import device_number, is_available
from cuwire._patterns import pattern
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import CUDAError
from cuwire.core._compiling.flags import LISTS, option, truth, values_of
from cuwire.core._upward import device_object
from cuwire.pathfinder import DynamicLibNotFoundError

Text: TypeAlias = str | os.PathLike[str]
Texts: TypeAlias = Text | Sequence[Text]
Numbers: TypeAlias = int | Sequence[int]
Macro: TypeAlias = str | tuple[str, Any]

FLAGLESS = ("modules", "implied")  # the styles of NVVM's own options; NVRTC always links libdevice
OPTIONS_FILE = pattern(r"-optf|--options-file")
SHORT_FLAGS = {
    "arch": "arch",
    "gpu-architecture": "arch",
    "default-device": "device_as_default_execution_space=True",
    "dlto": "link_time_optimization=True",
    "rdc": "relocatable_device_code",
}
NVVM_BOOLEANS = {"ftz": "-ftz", "prec_sqrt": "-prec-sqrt", "prec_div": "-prec-div", "fma": "-fma"}
NVVM_OPTIONS = {
    *NVVM_BOOLEANS,
    *("debug", "numba_debug", "device_code_optimize", "link_time_optimization", "extra_sources", "use_libdevice"),
}


@dataclass(repr=False)
class ProgramOptions:
    """The compilers' options. None leaves one to the compiler; `arch` then comes from the current device."""

    name: str | None = "default_program"
    arch: str | None = None
    relocatable_device_code: bool | None = option("boolean", "--relocatable-device-code=")
    extensible_whole_program: bool | None = option("switch", "--extensible-whole-program")
    debug: bool | None = option("switch", "--device-debug")
    lineinfo: bool | None = option("switch", "--generate-line-info")
    device_code_optimize: bool | None = option("switch", "--dopt=on")
    ptxas_options: Texts | None = option("texts", "--ptxas-options=")
    max_register_count: int | None = option("number", "--maxrregcount=")
    ftz: bool | None = option("boolean", "--ftz=")
    prec_sqrt: bool | None = option("boolean", "--prec-sqrt=")
    prec_div: bool | None = option("boolean", "--prec-div=")
    fma: bool | None = option("boolean", "--fmad=")
    use_fast_math: bool | None = option("switch", "--use_fast_math")
    extra_device_vectorization: bool | None = option("switch", "--extra-device-vectorization")
    link_time_optimization: bool | None = option("switch", "--dlink-time-opt")
    gen_opt_lto: bool | None = option("switch", "--gen-opt-lto")
    define_macro: Macro | Sequence[Macro] | Mapping[str, Any] | None = option("macros", "--define-macro=")
    undefine_macro: Texts | None = option("texts", "--undefine-macro=")
    include_path: Texts | None = option("texts", "--include-path=")
    use_bundled_headers: bool | None = option("bundle", "--use-bundled-headers=")
    pre_include: Texts | None = option("texts", "--pre-include=")
    no_source_include: bool | None = option("switch", "--no-source-include")
    std: str | None = option("text", "--std=")
    builtin_move_forward: bool | None = option("boolean", "--builtin-move-forward=")
    builtin_initializer_list: bool | None = option("boolean", "--builtin-initializer-list=")
    disable_warnings: bool | None = option("switch", "--disable-warnings")
    restrict: bool | None = option("switch", "--restrict")
    device_as_default_execution_space: bool | None = option("switch", "--device-as-default-execution-space")
    device_int128: bool | None = option("switch", "--device-int128")
    optimization_info: str | None = option("text", "--optimization-info=")
    no_display_error_number: bool | None = option("switch", "--no-display-error-number")
    diag_error: Numbers | None = option("numbers", "--diag-error=")
    diag_suppress: Numbers | None = option("numbers", "--diag-suppress=")
    diag_warn: Numbers | None = option("numbers", "--diag-warn=")
    brief_diagnostics: bool | None = option("boolean", "--brief-diagnostics=")
    time: Text | None = option("text", "--time=")
    split_compile: int | None = option("number", "--split-compile=")
    fdevice_syntax_only: bool | None = option("switch", "--fdevice-syntax-only")
    minimal: bool | None = option("switch", "--minimal")
    no_cache: bool | None = option("switch", "--no-cache")
    fdevice_time_trace: Text | None = option("text", "--fdevice-time-trace=")
    device_float128: bool | None = option("switch", "--device-float128")
    frandom_seed: str | int | None = option("text", "--frandom-seed=")
    ofast_compile: str | int | None = option("text", "--Ofast-compile=")
    pch: bool | None = option("switch", "--pch")
    create_pch: Text | None = option("text", "--create-pch=")
    use_pch: Text | None = option("text", "--use-pch=")
    pch_dir: Text | None = option("text", "--pch-dir=")
    pch_verbose: bool | None = option("boolean", "--pch-verbose=")
    pch_messages: bool | None = option("boolean", "--pch-messages=")
    instantiate_templates_in_pch: bool | None = option("boolean", "--instantiate-templates-in-pch=")
    extra_sources: Sequence[tuple[str, str | bytes | bytearray]] | None = option("modules")
    use_libdevice: bool | None = option("implied")
    numba_debug: bool | None = option("switch", "--numba-debug")

    def __post_init__(self) -> None:
        if self.name is None:
            self.name = ProgramOptions.name
        self._extra_modules()

    def __repr__(self) -> str:
        given = {"name": self.name, "arch": self.arch, **self._given()}
        return f"ProgramOptions({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    def as_bytes(
        self,
        backend: core.typing.CompilerBackendType | str,
        target_type: core.typing.ObjectCodeFormatType | str | None = None,
    ) -> list[bytes]:
        """The command line of "nvrtc" or "nvvm"."""
        if str(backend).lower() == "nvrtc":
            flags = self._for_nvrtc()
        elif str(backend).lower() == "nvvm":
            flags = self._for_nvvm(str(target_type).lower())
        else:
            raise ValueError(f"only the backends 'nvrtc' and 'nvvm' take these options, not {backend!r}")
        return [os.fsencode(flag) for flag in flags]

    def _for_nvrtc(self) -> list[str]:
        return [f"-arch={self._arch()}", *(flag for name in self._given() for flag in self._spelled(name))]

    def _for_nvvm(self, target: str) -> list[str]:
        if refused := [name for name in self._asked() if name not in NVVM_OPTIONS]:
            raise CUDAError(f"these options are not supported by the NVVM backend: {', '.join(refused)}")
        flags = [f"-arch={self._arch().replace('sm_', 'compute_')}"]
        flags += ["-g"] * bool(self.debug) + ["-numba-debug"] * bool(self.numba_debug)
        if self.device_code_optimize is not None:
            flags.append("-opt=3" if self.device_code_optimize else "-opt=0")
        flags += [
            f"{flag}={truth(on):d}" for name, flag in NVVM_BOOLEANS.items() if (on := getattr(self, name)) is not None
        ]
        return flags + ["-gen-lto"] * (target == "ltoir")

    def _arch(self) -> str:
        if self.arch is not None and not isinstance(self.arch, str):
            raise TypeError(f"arch is a str such as 'sm_90', got {self.arch!r}")
        return self.arch or _required_arch()

    def _given(self) -> dict[str, Any]:
        """All but the name and the architecture, where they are not None."""
        return {name: value for name in _STYLES if (value := getattr(self, name)) is not None}

    def _asked(self) -> list[str]:
        """The options that ask for something, as False and [] do not. Each given value is checked."""
        return [
            name
            for name, value in self._given().items()
            if (self._spelled(name) and (value or _STYLES[name]["style"] != "boolean"))
            or (value and _STYLES[name]["style"] in FLAGLESS)
        ]

    def _spelled(self, name: str) -> list[str]:
        """NVRTC's flags for one option."""
        flag = _STYLES[name]["flag"]
        return [flag + value for value in self._values(name) if flag]

    def _values(self, name: str) -> list[str]:
        return values_of(name, _STYLES[name]["style"], getattr(self, name))

    def _snapshot(self) -> ProgramOptions:
        """A copy that shares no list or dict with the caller, and needs none of the caller's classes to unpickle."""
        lists: dict[str, Any] = {name: self._values(name) for name in self._given() if _STYLES[name]["style"] in LISTS}
        return replace(self, **lists)

    def _has_options_file(self) -> bool:
        return any(map(OPTIONS_FILE.search, self._values("ptxas_options")))

    def _extra_modules(self) -> list[tuple[str, bytes]]:
        if self.extra_sources is None:
            return []
        if not isinstance(self.extra_sources, Sequence):
            raise TypeError(
                f"extra_sources is a list of (name, source) tuples, got {type(self.extra_sources).__name__}"
            )
        modules = []
        for index, item in enumerate(self.extra_sources):
            match item:
                case tuple([str(name), str() | bytes() | bytearray() as source]):
                    if not source:
                        raise ValueError(f"extra_sources[{index}], {name!r}, is empty")
                    modules.append((name, source.encode() if isinstance(source, str) else bytes(source)))
                case _:
                    raise TypeError(f"extra_sources[{index}] must be a tuple of a name and IR, as a str or bytes")
        return modules


_STYLES = {each.name: each.metadata for each in fields(ProgramOptions) if each.metadata}


def option_for(flag: str) -> str | None:
    """What stands here for one of NVRTC's flags, in its long or its short form."""
    if flag.lstrip("-") in SHORT_FLAGS:
        return SHORT_FLAGS[flag.lstrip("-")]
    names = (name for name, how in _STYLES.items() if how["flag"].lstrip("-").removesuffix("=") == flag.lstrip("-"))
    name = next(names, None)
    return f"{name}=True" if name and _STYLES[name]["style"] == "switch" else name


def device_arch() -> str:
    if SIMULATION.is_expected and not is_available():
        return f"sm_{SIMULATION.arch}"
    return f"sm_{device_object(device_number(None)).arch}"


def _required_arch() -> str:
    try:
        return device_arch()
    except (DynamicLibNotFoundError, CUDAError) as error:
        raise ValueError(f"there is no device to compile for, so pass an arch, such as arch='sm_80'. {error}") from None
