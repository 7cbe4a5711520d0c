"""CUDA C++, through NVRTC."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

from cuwire import __version__
from cuwire._images import ptx
from cuwire.bindings import nvrtc
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import NVRTCError
from cuwire.core._caching import directives, files
from cuwire.core._caching.home import make_private
from cuwire.core._compiling import probes
from cuwire.core._compiling.backend import Backend, Compiled
from cuwire.core._compiling.forking import no_fork
from cuwire.core._compiling.nvrtc_unit import UNRESTRICT, Unit, toolkit_dirs
from cuwire.core._compiling.source import for_debugger, text_of
from cuwire.core._launch.signature import needs_layouts
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions
from cuwire.pathfinder._folders import names_in
from cuwire.pathfinder._libraries import library_path

WRITING = ("time", "fdevice_time_trace", "create_pch")
PRECOMPILED = ("pch", "use_pch", "pch_dir")  # NVRTC does not say which headers are in a precompiled one
OF_CODE = (  # they would get in the way of debugging information, or only cost time
    *("debug", "lineinfo", "device_code_optimize", "link_time_optimization", "gen_opt_lto", "ofast_compile"),
    *("ptxas_options", "split_compile", "optimization_info", "restrict", "diag_error"),
)
LEARNED = "layouts"  # changes whenever a compile learns more, so that a cache gives no code that knows less
VERSION_HEADERS = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h")


class Cxx(Backend):
    code_type = "c++"
    targets = ("ptx", "cubin", "ltoir")
    kind = "NVRTC"

    unit: Unit | None = None  # the last compile's, or a fresh one that `handle` gave out
    is_fresh = False
    takes_host_code = False
    describes_types = False  # see for_types()
    inputs: files.Inputs | None = None  # of the last compile that was watched, even if it failed

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.source = text_of(code)
        super().__init__(options)
        self.lock = threading.Lock()
        self.headers: dict[str, str] = {}  # that are in no file, by name
        self.folders: list[str] = []  # searched after the toolkit's
        self.file = for_debugger(self.source, self.name) if options.debug else self.name  # what the code names

    def variant(
        self, source: str, options: ProgramOptions, headers: dict[str, str] | None = None, folders: Iterable[str] = ()
    ) -> Cxx:
        """A plain compile of other text, under the same names."""
        other = Cxx(source, replace(options, debug=None))
        other.options, other.file, other.describes_types = options, self.file, self.describes_types
        other.headers, other.folders = headers or self.headers, [*self.folders, *folders]
        return other

    def for_types(self) -> Cxx:
        """A compile to PTX with debugging information, which alone gives the fields of structs. Nothing runs it."""
        options = self.options
        changes: dict[str, Any] = dict.fromkeys(WRITING + PRECOMPILED + OF_CODE)
        if not options.debug:  # a struct may have fields that only a debug build has
            changes["undefine_macro"] = [*options._values("undefine_macro"), "__CUDACC_DEBUG__"]
        if options.link_time_optimization:
            changes["relocatable_device_code"] = True
        arch = options._arch().replace("sm_", "compute_").replace("lto_", "compute_")
        other = type(self)(self.source + probes.LAYOUT_DECLARATION, replace(options, arch=arch, **changes))
        other.headers, other.folders, other.describes_types = self.headers, self.folders, True
        return other

    def check_options(self) -> None:
        if self.options.device_code_optimize is False and not self.options.debug:
            warnings.warn(
                "device_code_optimize=False needs debug=True: without it NVRTC always optimizes", stacklevel=3
            )

    def handle(self, is_closed: bool) -> nvrtc.nvrtcProgram:
        if is_closed:
            return nvrtc.nvrtcProgram()
        if self.unit is None:
            self.unit, self.is_fresh = self._unit(), True
        return self.unit.handle

    def close(self) -> None:
        self.unit = None

    def names(self, expressions: Iterable[Any]) -> list[str]:
        names = [expressions] if isinstance(expressions, str | bytes) else list(expressions or ())
        for name in names:
            if not isinstance(name, str | bytes):
                raise TypeError(f"a name expression is a str or bytes, got {type(name).__name__}")
        return names  # type: ignore[return-value]

    def compile(self, target: str, names: list[str], watch: bool = False) -> Compiled:
        try:
            with no_fork():
                compiled = self.build(target, names, watch)
                if not (self.describes_types or self.options.fdevice_syntax_only):
                    self._learn_layouts(compiled.code, names)
        except NVRTCError as error:
            from cuwire.core._compiling.hints import explained

            error.args = (explained(str(error).replace(self.file, self.name), self),)
            raise
        return compiled._replace(log=compiled.log.replace(self.file, self.name))

    def _learn_layouts(self, code: ObjectCode, names: list[str]) -> None:
        """Compiles once more, if a kernel has a parameter of which its name doesn't tell all."""
        # LTO-IR comes without PTX, which alone lists the kernels.
        may_have_more = code.code_type == "ltoir" and bool(names or "__global__" in self.source)
        if may_have_more or any(needs_layouts(symbol, code._probes.get(symbol)) for symbol in code._entries):
            from cuwire.core._compiling import layouts

            describer = self.for_types()
            layouts.learn(code, lambda more: describer.build("ptx", [*names, *more], False).code)

    def build(self, target: str, names: list[str], watch: bool) -> Compiled:
        """Its errors have the compiler's words alone."""
        if self.options.use_bundled_headers and (version := nvrtc.nvrtcVersion()[1:]) < (13, 3):
            raise RuntimeError("use_bundled_headers needs NVRTC 13.3, and this is {}.{}".format(*version))
        for home in self.options._values("use_bundled_headers"):
            make_private(home)
        flags = self._flags(target) + [
            b"--include-path=" + os.fsencode(each) for each in (*self.toolkit_dirs(), *self.folders)
        ]
        if nvrtc.nvrtcVersion()[1:] < (12, 8):  # it would drop a struct's unnamed structs, with only a warning
            flags.append(b"-Xcudafe=--nonstd_anonymous_unions")
        with self.lock:
            # No key covers what is in an options file, or the name expressions that were added through a handle.
            if not watch or self.is_fresh or self.options._has_options_file():
                return self._compile(target, names, flags, [])
            if self.is_self_contained():
                return self._compile(target, names, flags, [])._replace(inputs=files.nothing())
            return self._compile_watched(target, names, flags)

    def _compile_watched(self, target: str, names: list[str], flags: list[bytes]) -> Compiled:
        from cuwire.core._caching.headers import Search, Watch  # tempfile takes long to import, and a hit needs none

        path = [*self.options._values("include_path"), *self.library_dirs()]
        search = Search(os.path.dirname(self.name), path, self.options._values("pre_include"), self.headers)
        with Watch(search, [*self.texts(), *map(os.fsencode, [*names, *self.headers.values()])]) as watch:
            try:
                compiled = self._compile(target, names, flags, watch.flags)
            except NVRTCError as error:
                if error.status != nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_OPTION:
                    self.inputs = watch.inputs() if self.pch_status == "created" else None
                    raise
            else:
                self.inputs = watch.inputs()
                return compiled._replace(inputs=self.inputs)
        return self._compile(target, names, flags, [])  # this NVRTC may not know the watch's flags

    def _compile(self, target: str, names: list[str], flags: list[bytes], watching: list[bytes]) -> Compiled:
        makes_code = not self.options.fdevice_syntax_only
        # Debugging information would describe the probes.
        takes_probes = makes_code and not (self.options.debug or self.describes_types)
        wanted = [*map(os.fsdecode, names), *probes.guess_kernels(self.source)] if takes_probes else []
        self.pch_status = None
        unit, probed = self._run(flags + watching, names, wanted)
        output = unit.output(target)
        if makes_code and not output.rstrip(b"\0"):
            raise ValueError(f"these options make no {target}{': that needs an sm_ arch' * (target == 'cubin')}")

        symbols = {name: unit.lowered(name) for name in names}
        code = ObjectCode._wrap(
            probes.without_probes(output) if target == "ptx" else output, target, self.name, symbols
        )
        assembly = unit.output("ptx") if makes_code and target != "ltoir" else b""
        code._entries, code._grid_syncing = ptx.entries(assembly), ptx.grid_syncing(assembly)
        for kernel in probed:
            if (symbol := code._symbol(kernel)) in code._entries or target == "ltoir":
                code._probes[symbol] = unit.lowered(probes.expression(kernel)).decode()
        return Compiled(code, unit.log(), probes.without_probes(assembly) if target == "cubin" else b"")

    def _run(self, flags: list[bytes], names: list[str], wanted: list[str]) -> tuple[Unit, list[str]]:
        """Returns the kernels that it could probe, too. The errors that it raises are of the user's source alone."""
        fresh, self.is_fresh = self.unit if self.is_fresh else None, False
        if fresh is None and wanted:
            with suppress(NVRTCError):
                expressions = [*names, *map(probes.expression, wanted)]
                return self._attempt(self._unit(probes.DECLARATION), flags, expressions), wanted
        return self._attempt(fresh or self._unit(), flags, names), []

    def _unit(self, ending: str = "") -> Unit:
        start = "" if self.file == self.name else f'#line 1 "{self.file}"\n'
        return Unit(start + self.source + ending, self.name, self.headers)

    def _attempt(self, unit: Unit, flags: list[bytes], expressions: list[str]) -> Unit:
        """Compiles, and again if that lets a precompiled header be made."""
        self.unit = unit
        try:
            unit.compile(flags, expressions)
        finally:
            self._note_pch(unit)
        if self.pch_status == "failed" and unit.grow_pch_heap():
            self.unit = unit = Unit(unit.source, self.name, self.headers)
            unit.compile(flags, expressions)
            self._note_pch(unit)
        return unit

    def _note_pch(self, unit: Unit) -> None:
        """An attempt whose probes failed may have made the header, which the next then only uses."""
        if (self.options.pch or self.options.create_pch) and self.pch_status != "created":
            self.pch_status = unit.pch_status()

    def _flags(self, target: str) -> list[bytes]:
        """With link-time optimization NVRTC makes LTO-IR alone, so the target has the last word on that."""
        options = copy(self.options)
        options.link_time_optimization = target == "ltoir"
        return options.as_bytes("nvrtc") + [b"-G"] * self.describes_types

    def toolkit_dirs(self) -> list[str]:
        return [] if self.options.use_bundled_headers else toolkit_dirs()

    def library_dirs(self) -> list[str]:
        """Where NVRTC looks after `include_path`. It unpacks its bundled headers when it first needs them."""
        homes = self.options._values("use_bundled_headers")
        return [
            *self.toolkit_dirs(),
            *self.folders,
            *(os.path.join(home, each) for home in homes for each in ("", "cccl")),
        ]

    def texts(self) -> list[bytes]:
        """The source, and the macros of the options as if they were source."""
        macros = (f"#define {macro.replace('=', ' ', 1)}\n" for macro in self.options._values("define_macro"))
        return [text.encode(errors="surrogateescape") for text in (self.source, "".join(macros))]

    def ingredients(self, target: str) -> list[bytes]:
        return [self.texts()[0], *self._flags(target)]

    def tools(self) -> list[str]:
        library = library_path("nvrtc")
        home = os.path.dirname(library)
        builtins = [os.path.join(home, name) for name in names_in(home) if name.startswith("libnvrtc-builtins.so.")]
        versions = [os.path.join(folder, name) for folder in self.toolkit_dirs() for name in VERSION_HEADERS]
        return [library, *sorted(builtins), *versions]

    def setting(self) -> list[str]:
        setting = [
            __version__,
            LEARNED,
            *map(os.fsdecode, UNRESTRICT),
            *self.toolkit_dirs(),
            *{self.file} - {self.name},
        ]
        paths = [self.name, *self.options._values("include_path"), *self.options._values("pre_include")]
        has_lines = self.options.debug or self.options.lineinfo or SIMULATION.is_compiled_for
        if has_lines and not all(map(os.path.isabs, paths)):  # line information names files in full
            with suppress(FileNotFoundError):
                setting.append(os.getcwd())
        return setting

    def nearby_texts(self) -> list[bytes]:
        texts = self.texts()
        return texts + directives.nearby(texts[0], os.path.dirname(self.name))

    def is_self_contained(self) -> bool:
        texts = self.texts()
        has_files = self.options.pre_include or any(map(directives.may_include, texts))
        return not (has_files or directives.may_paste_a_builtin(texts)) and all(map(directives.is_repeatable, texts))

    def options_that_write(self) -> list[str]:
        return [name for name in self.options._asked() if name in WRITING]

    def options_that_read(self) -> list[str]:
        reading = [name for name in self.options._asked() if name in ("include_path", "pre_include", *PRECOMPILED)]
        return reading + ["a name with a folder"] * bool(os.path.dirname(self.name)) + super().options_that_read()

    def options_that_defy_caching(self) -> list[str]:
        return [name for name in self.options._asked() if name in WRITING + PRECOMPILED]
