"""Builds the code of a module: through the cache, and again for a device of another architecture."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from cuwire._device_code.compiler import Compiler
from cuwire._ownership.devices import is_available
from cuwire.bindings import nvrtc
from cuwire.bindings._symbols import SIMULATION
from cuwire.core import NVRTCError, ObjectCode, ProgramOptions
from cuwire.core._caching.default import compile_cached
from cuwire.core._compiling import architectures
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.cxx import Cxx
from cuwire.core._compiling.library import Library
from cuwire.core._program_options import device_arch
from cuwire.pathfinder import DynamicLibNotFoundError
from cuwire.pathfinder._libraries import major_in_use

PICKLE_FORMAT = 1


class Recipe(NamedTuple):
    source: str
    options: ProgramOptions
    expressions: list[str]
    describes_types: bool = False  # it then makes PTX that is only to be read

    def compile(self, arch: str) -> Compiled:
        """An arch that is not in the options is a device's, which may be newer than NVRTC."""
        is_chosen = self.options.arch is not None
        if architectures.needs_toolkit_12(arch):
            from cuwire._older_toolkit import with_cuda_12

            return with_cuda_12(partial(self._compile, arch), may_choose=not is_chosen)
        try:
            return self._compile(arch)
        except NVRTCError as error:
            is_refused = error.status == nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_OPTION and not is_chosen
            if not (is_refused and (older := architectures.nearest(arch))):
                raise
        return self._compile(older)

    def _compile(self, arch: str) -> Compiled:
        compiler: Cxx = Compiler(self.source, replace(self.options, arch=arch))
        if self.describes_types:
            compiler = compiler.for_types()
        target = "ptx" if compiler.options._arch().startswith("compute_") else "cubin"
        return compile_cached(compiler, target, self.expressions)


def build(recipe: Recipe) -> Compiled:
    if recipe.options.arch is not None:
        arch = recipe.options._arch()
    elif SIMULATION.is_expected or is_available():
        arch = device_arch()
    else:
        arch = f"compute_{architectures.OLDEST[major_in_use()]}"
    compiled = recipe.compile(arch)
    code = compiled.with_origin(recipe.options)
    code._declarations = partial(_declarations, recipe.source, replace(recipe.options, arch=arch))
    if recipe.options.arch is not None:
        return compiled
    return compiled._replace(code=PortableCode._of(code, recipe, _machine(arch), compiled.ptx))


def _declarations(source: str, options: ProgramOptions, kernel: str) -> list[str]:
    from cuwire._device_code.templates import declarations_of

    return declarations_of(Cxx(source, options), kernel)


def plain(options: ProgramOptions) -> dict[str, Any]:
    """For a pickle, which must not depend on the class's fields."""
    return {name: value for name, value in vars(options).items() if value is not None}


class PortableCode(ObjectCode):
    """Code for which nobody chose an architecture. Once unpickled, it fits itself to the device that first uses it.

    That waits for the load, since a scheduler with no device may unpickle it, or a thread that has yet to choose one.
    """

    _recipe: Recipe
    _made_for: str
    _has_travelled = False

    @classmethod
    def _of(cls, code: ObjectCode, recipe: Recipe, made_for: str, ptx: bytes) -> PortableCode:
        self = cls.__new__(cls)
        vars(self).update(vars(code))
        self._recipe, self._made_for, self._ptx = recipe, made_for, ptx
        return self

    def _load(self) -> Library:
        if self._has_travelled and self._made_for != _machine(arch := device_arch()):
            self._refit(arch)
        return super()._load()

    def _refit(self, arch: str) -> None:
        try:
            code, _, self._ptx, _ = self._recipe.compile(arch)
        except (NVRTCError, DynamicLibNotFoundError) as error:  # this machine may lack the headers, or NVRTC
            if architectures.number(self._made_for) > architectures.number(arch):
                error.args = (f"the code is for {self._made_for}, and can't be compiled again for {arch}: {error}",)
                raise
            if self._type == "cubin":
                self._code, self._contents, self._type = self._ptx, None, "ptx"
            return
        self._code, self._type, self._made_for = code._code, code._type, _machine(arch)
        self._learn(code._learned())

    def __reduce__(self) -> tuple[Any, ...]:
        source, options, expressions, _ = self._recipe
        state = super().__reduce__(), source, plain(options), expressions, self._made_for, self._ptx
        return _restore_portable_code, (PICKLE_FORMAT, *state)


def _restore_portable_code(version: int, *state: Any) -> PortableCode:
    """Pickles name this function, so it must stay where it is and go on reading every format."""
    if version != PICKLE_FORMAT:
        raise ValueError(f"this code was pickled in format {version}, by a newer cuwire")
    (restore, arguments), source, options, expressions, made_for, ptx = state
    code = PortableCode._of(restore(*arguments), Recipe(source, ProgramOptions(**options), expressions), made_for, ptx)
    code._has_travelled = True
    return code


def _machine(arch: str) -> str:
    """A simulated device needs the PTX that only a cubin made for one has in it."""
    return f"{arch} (simulated)" if SIMULATION.is_compiled_for else arch
