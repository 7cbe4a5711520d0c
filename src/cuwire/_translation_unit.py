"""A module's source and its code, from which more is compiled later: instances, and descriptions of types."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cuwire._building import PortableCode, Recipe, build, plain
from cuwire._reporting import Reporter
from cuwire.core import Kernel, NVRTCError, ObjectCode, ProgramOptions
from cuwire.core._compiling.cxx import Cxx

if TYPE_CHECKING:
    from cuwire._device_code.templates import Declared

PICKLE_FORMAT = 1
# A template that suits any type has no reason to include these.
HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "cuda::std::complex": "cuda/std/complex",
}


@dataclass(eq=False)
class TranslationUnit:
    source: str
    options: ProgramOptions
    code: ObjectCode
    directory: str  # the working directory that it was compiled in
    reporter: Reporter
    instances: dict[str, Kernel] = field(default_factory=dict)
    types: dict[str, Any] = field(default_factory=dict)  # their descriptions, by their names

    def instance(self, expression: str) -> Kernel:
        if expression in self.instances:
            return self.instances[expression]
        from cuwire import _instances
        from cuwire._device_code.variables import Unshareable

        try:
            code, log, *_ = build(Recipe(self._source_for(expression), self._options_here(), [expression]))
        except NVRTCError as error:
            error.args = (f"can't make the kernel {expression!r}: {error}",)
            raise
        except Unshareable as error:
            raise _instances.unshareable(expression, str(error)) from None
        if code._symbol(expression) not in code._entries:
            raise KeyError(f"{expression!r} is not a kernel")
        self.reporter.report(log, stacklevel=5)
        _instances.add(self.instances, expression, code, self.code)
        return self.instances[expression]

    def templates(self, name: str) -> list[Declared]:
        """A name in the global namespace hides the same one in others."""
        exact = [each for each in self.declared if each.name == name]
        return exact or [each for each in self.declared if each.name.rpartition("::")[2] == name]

    @cached_property
    def declared(self) -> list[Declared]:
        from cuwire._device_code.templates import kernel_templates

        return kernel_templates(Cxx(self.source, self._options_as_compiled()))

    def described(self, type_: str) -> Any:
        """As _images/dwarf.py gives it."""
        if type_ not in self.types:
            from cuwire._images.dwarf import DebugInfo
            from cuwire.core._compiling import probes

            expression, options = probes.layout_expression(type_), self._options_as_compiled()
            code = (
                Recipe(self._source_for(type_), options, [expression], describes_types=True)
                .compile(options._arch())
                .code
            )
            self.types[type_] = DebugInfo(code._image()).parameters(code._symbol(expression))[0]["to"]
        return self.types[type_]

    def _source_for(self, expression: str) -> str:
        needed = (header for name, header in HEADERS.items() if name in expression and header not in self.source)
        return self.source + "".join(f"\n\n#include <{header}>\n" for header in needed)

    def _options_here(self) -> ProgramOptions:
        return _as_seen_from(self.directory, self.options)

    def _options_as_compiled(self) -> ProgramOptions:
        """A layout may depend on the architecture."""
        arch = self.code._made_for.split()[0] if isinstance(self.code, PortableCode) else self.options.arch
        return replace(self._options_here(), arch=arch)

    def state(self) -> tuple[Any, ...]:
        """For a pickle."""
        self.code._is_pickled_with_a_kernel = True
        return PICKLE_FORMAT, self.source, plain(self.options), self.code, self.instances, self.directory

    @classmethod
    def restored(cls, version: int, *state: Any) -> TranslationUnit:
        """It must go on reading every format."""
        if version != PICKLE_FORMAT:
            raise ValueError(f"this module was pickled in format {version}, by a newer cuwire")
        source, options, code, instances, *directory = state
        if not directory:  # it is from 0.1
            from cuwire._instances import with_shared_variables

            instances = with_shared_variables(instances, code)
        return cls(source, ProgramOptions(**options), code, "".join(directory), Reporter(None), instances)


def working_directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def _as_seen_from(directory: str, options: ProgramOptions) -> ProgramOptions:
    """The options that find the headers which were found in an earlier working directory."""
    if directory == working_directory() or not os.path.isdir(directory):
        return options
    name = os.path.join(directory, options.name or "")
    folders = [directory, os.path.dirname(name), *options._values("include_path")]

    def found(header: str) -> str:
        return next(filter(os.path.isfile, (os.path.join(folder, header) for folder in folders)), header)

    return replace(options, name=name, pre_include=list(map(found, options._values("pre_include"))) or None)
