from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeAlias

from cuwire.bindings.checked import CUDAError
from cuwire.core import _lookup
from cuwire.core.typing import CompilerBackendType, ObjectCodeFormatType
from cuwire.pathfinder import DynamicLibNotFoundError

Text: TypeAlias = str | os.PathLike[str]
Texts: TypeAlias = Text | Sequence[Text]
Numbers: TypeAlias = int | Sequence[int]
Macro: TypeAlias = str | tuple[str, Any]


def _option(style: str, flag: str) -> Any:
    """Styles: a "switch" is there or not; a "boolean" says true or false; the others carry one value or several."""
    return field(default=None, metadata={"style": style, "flag": flag})


@dataclass
class ProgramOptions:
    """NVRTC's options. None leaves one to the compiler; `arch` then comes from the current device."""

    name: str | None = "default_program"
    arch: str | None = None
    relocatable_device_code: bool | None = _option("boolean", "--relocatable-device-code")
    extensible_whole_program: bool | None = _option("switch", "--extensible-whole-program")
    debug: bool | None = _option("switch", "--device-debug")
    lineinfo: bool | None = _option("switch", "--generate-line-info")
    device_code_optimize: bool | None = _option("switch", "--dopt=on")
    ptxas_options: Texts | None = _option("texts", "--ptxas-options")
    max_register_count: int | None = _option("number", "--maxrregcount")
    ftz: bool | None = _option("boolean", "--ftz")
    prec_sqrt: bool | None = _option("boolean", "--prec-sqrt")
    prec_div: bool | None = _option("boolean", "--prec-div")
    fma: bool | None = _option("boolean", "--fmad")
    use_fast_math: bool | None = _option("switch", "--use_fast_math")
    extra_device_vectorization: bool | None = _option("switch", "--extra-device-vectorization")
    link_time_optimization: bool | None = _option("switch", "--dlink-time-opt")
    gen_opt_lto: bool | None = _option("switch", "--gen-opt-lto")
    define_macro: Macro | Sequence[Macro] | Mapping[str, Any] | None = _option("macros", "--define-macro")
    undefine_macro: Texts | None = _option("texts", "--undefine-macro")
    include_path: Texts | None = _option("texts", "--include-path")
    use_bundled_headers: bool | None = _option("bundle", "--use-bundled-headers")
    pre_include: Texts | None = _option("texts", "--pre-include")
    no_source_include: bool | None = _option("switch", "--no-source-include")
    std: str | None = _option("text", "--std")
    builtin_move_forward: bool | None = _option("boolean", "--builtin-move-forward")
    builtin_initializer_list: bool | None = _option("boolean", "--builtin-initializer-list")
    disable_warnings: bool | None = _option("switch", "--disable-warnings")
    restrict: bool | None = _option("switch", "--restrict")
    device_as_default_execution_space: bool | None = _option("switch", "--device-as-default-execution-space")
    device_int128: bool | None = _option("switch", "--device-int128")
    optimization_info: str | None = _option("text", "--optimization-info")
    no_display_error_number: bool | None = _option("switch", "--no-display-error-number")
    diag_error: Numbers | None = _option("numbers", "--diag-error")
    diag_suppress: Numbers | None = _option("numbers", "--diag-suppress")
    diag_warn: Numbers | None = _option("numbers", "--diag-warn")
    brief_diagnostics: bool | None = _option("boolean", "--brief-diagnostics")
    time: Text | None = _option("text", "--time")
    split_compile: int | None = _option("number", "--split-compile")
    fdevice_syntax_only: bool | None = _option("switch", "--fdevice-syntax-only")
    minimal: bool | None = _option("switch", "--minimal")
    no_cache: bool | None = _option("switch", "--no-cache")
    fdevice_time_trace: Text | None = _option("text", "--fdevice-time-trace")
    device_float128: bool | None = _option("switch", "--device-float128")
    frandom_seed: str | int | None = _option("text", "--frandom-seed")
    ofast_compile: str | int | None = _option("text", "--Ofast-compile")
    pch: bool | None = _option("switch", "--pch")
    create_pch: Text | None = _option("text", "--create-pch")
    use_pch: Text | None = _option("text", "--use-pch")
    pch_dir: Text | None = _option("text", "--pch-dir")
    pch_verbose: bool | None = _option("boolean", "--pch-verbose")
    pch_messages: bool | None = _option("boolean", "--pch-messages")
    instantiate_templates_in_pch: bool | None = _option("boolean", "--instantiate-templates-in-pch")
    extra_sources: Sequence[tuple[str, str | bytes | bytearray]] | None = _option("nvvm", "")
    use_libdevice: bool | None = _option("nvvm", "")
    numba_debug: bool | None = _option("switch", "--numba-debug")

    def as_bytes(
        self, backend: CompilerBackendType | str, target_type: ObjectCodeFormatType | str | None = None
    ) -> list[bytes]:
        """The compiler's command line."""
        if backend.lower() != "nvrtc":
            raise ValueError(f"options can be given for the backend 'nvrtc' only, not {backend!r}")
        if self.device_code_optimize is False and not self.debug:
            raise ValueError("device_code_optimize=False needs debug=True: without it NVRTC always optimizes")
        if self.arch is not None and not isinstance(self.arch, str):
            raise TypeError(f"arch is a str such as 'sm_90', got {self.arch!r}")
        flags = [f"-arch={self.arch or _required_arch()}"]
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata and value is not None:
                try:
                    flags += _flags(option.metadata["style"], option.metadata["flag"], value)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"the option {option.name}: {error}, got {value!r}") from None
        if target_type == "ltoir" and self.link_time_optimization is None:
            flags.append("--dlink-time-opt")
        return [os.fsencode(flag) for flag in flags]


def device_arch() -> str:
    return f"sm_{_lookup.device_object(_lookup.device_number(None)).arch}"


def _required_arch() -> str:
    try:
        return device_arch()
    except (DynamicLibNotFoundError, CUDAError) as error:
        raise ValueError(f"there is no device to compile for, so pass an arch, such as arch='sm_80'. {error}") from None


def _flags(style: str, flag: str, value: Any) -> Iterator[str]:
    if style == "nvvm":
        if value:
            raise ValueError("it is for NVVM IR, not for C++")
    elif style in ("switch", "boolean", "bundle"):
        if value not in (True, False):
            raise TypeError("expected True or False")
        if style == "boolean":
            yield f"{flag}={'true' if value else 'false'}"
        elif value and style == "bundle":
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            yield f"{flag}={cache / 'cuwire' / 'nvrtc-headers'}"
        elif value:
            yield flag
    elif style == "macros":
        yield from (f"{flag}={macro}" for macro in _macros(value))
    else:
        several = style.endswith("s") and isinstance(value, list | tuple)
        for item in value if several else [value]:
            yield f"{flag}={_number(item) if style.startswith('number') else _text(item)}"


def _number(value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError("expected an integer")
    return operator.index(value)


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise TypeError("expected text or a path")
    return str(value) if isinstance(value, int) else os.fsdecode(value)


def _macros(value: Any) -> Iterator[str]:
    """A name; a (name, value) tuple; a list of those; or a dict."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple) and len(item) == 2 and not any(isinstance(part, tuple) for part in item)

    if isinstance(value, Mapping):
        value = list(value.items())
    for item in [value] if is_pair(value) or not isinstance(value, list | tuple) else value:
        if isinstance(item, str):
            yield item
        elif is_pair(item) and isinstance(item[0], str):
            yield item[0] if item[1] is None else f"{item[0]}={int(item[1]) if type(item[1]) is bool else item[1]}"
        else:
            raise TypeError("expected a name, a (name, value) tuple, a list of those or a dict")
