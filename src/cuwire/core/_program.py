from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core._checking import probes, ptx
from cuwire.core._nvrtc import Unit, toolkit_flags
from cuwire.core._object_code import ObjectCode
from cuwire.core._options import as_options
from cuwire.core._program_options import ProgramOptions
from cuwire.core._resource import Resource
from cuwire.core.typing import CompilerBackendType, ObjectCodeFormatType, SourceCodeType

TARGETS = ("ptx", "cubin", "ltoir")
WRITES_FILES = (b"--time", b"--fdevice-time-trace", b"--create-pch", b"--pch")


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


class Program(Resource):
    """CUDA C++ source, to be compiled by NVRTC. That needs no driver, and the toolkit's headers are found."""

    _unit: Unit | None = None  # the last compile's, or a fresh one that `handle` gave out
    _is_fresh = False

    def __init__(
        self, code: str, code_type: SourceCodeType | str, options: ProgramOptions | Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(code_type, str) or code_type.lower() != "c++":
            raise RuntimeError(f"Unsupported code_type={code_type!r}: it must be 'c++'")
        if not isinstance(code, str):
            raise TypeError(f"code must be a str, got {type(code).__name__}")
        self._source = code.removeprefix("\ufeff").rstrip("\0")
        self._options = as_options(ProgramOptions, options)
        self._name = os.fspath(self._options.name or "default_program")

    def _free(self) -> None:
        self._unit = None

    @property
    def backend(self) -> CompilerBackendType:
        return CompilerBackendType.NVRTC

    @property
    def handle(self) -> nvrtc.nvrtcProgram:
        """Before a compile, the nvrtcProgram that it will use; after one, the one that it used."""
        if self._closed:
            return nvrtc.nvrtcProgram()
        if self._unit is None:
            self._unit, self._is_fresh = Unit(self._source, self._name), True
        return self._unit.handle

    def compile(
        self,
        target_type: ObjectCodeFormatType | str,
        name_expressions: Sequence[str] = (),
        logs: Writable | None = None,
    ) -> ObjectCode:
        """Compiles to "cubin", "ptx" or "ltoir". `name_expressions` name the C++ kernels and templates wanted."""
        self._check_open()
        if target_type not in TARGETS:
            raise ValueError(f"Unsupported target_type={target_type!r}: it must be one of {', '.join(TARGETS)}")
        target = str(target_type)
        names = [name_expressions] if isinstance(name_expressions, str) else list(name_expressions)
        flags = self._options.as_bytes("nvrtc", target)
        if not self._options.use_bundled_headers:
            flags += toolkit_flags()
        learns = target != "ltoir" and not self._options.fdevice_syntax_only

        probed = [*map(os.fsdecode, names), *probes.guess_kernels(self._source)] if learns else []
        unit, probed = self._compile(flags, names, probed)
        if logs is not None and (log := unit.log()):
            logs.write(log)
        output = unit.output(target)
        if not output and not self._options.fdevice_syntax_only:
            need = "link_time_optimization" if target == "ltoir" else "an sm_ arch and no link_time_optimization"
            raise ValueError(f"these options make no {target}: that needs {need}")

        symbols = {name: unit.lowered(name) for name in names}
        code = ObjectCode._wrap(
            probes.without_probes(output) if target == "ptx" else output, target, self._name, symbols
        )
        if learns:
            code._entries = ptx.entries(unit.output("ptx"))
            self._learn(code, unit, probed, flags)
        return code

    def _compile(self, flags: list[bytes], names: list[str], probed: list[str]) -> tuple[Unit, list[str]]:
        """Returns the kernels that it could probe, too. The errors that it raises are of the user's source alone."""
        unit, self._is_fresh = self._unit if self._is_fresh else None, False
        if unit is None and probed:
            try:
                self._unit = self._compile_with_probes(flags, names, probed)
                return self._unit, probed
            except NVRTCError:
                pass
        unit = self._unit = unit or Unit(self._source, self._name)
        unit.compile(flags, names)
        return unit, []

    def _compile_with_probes(self, flags: list[bytes], names: list[str], probed: list[str]) -> Unit:
        unit = Unit(self._source + probes.DECLARATION, self._name)
        unit.compile(flags, [*names, *map(probes.expression, probed)])
        return unit

    def _learn(self, code: ObjectCode, unit: Unit, probed: list[str], flags: list[bytes]) -> None:
        """Reads the probes, with a second pass for the extern "C" kernels that the first one missed."""

        def read(unit: Unit, kernels: list[str]) -> None:
            for kernel in kernels:
                if (symbol := code._symbol(kernel)) in code._entries:
                    code._probes[symbol] = unit.lowered(probes.expression(kernel)).decode()

        read(unit, probed)
        missed = [symbol for symbol in code._entries if not symbol.startswith("_Z") and symbol not in code._probes]
        flags = [flag.replace(b"-arch=sm_", b"-arch=compute_") for flag in flags if not flag.startswith(WRITES_FILES)]
        # A kernel in a namespace, or an overloaded name, can't be probed. PTX gives less about it, but enough.
        groups = [missed] if missed else []
        while groups:
            group = groups.pop()
            try:
                read(self._compile_with_probes(flags, [], group), group)
            except NVRTCError as error:
                blamed = [kernel for kernel in group if probes.expression(kernel) in str(error)]
                if 0 < len(blamed) < len(group):
                    groups.append([kernel for kernel in group if kernel not in blamed])
                elif not blamed and len(group) > 1:
                    groups += [group[: len(group) // 2], group[len(group) // 2 :]]
