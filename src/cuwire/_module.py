"""cuwire.compile() and what it returns."""

from __future__ import annotations

import os
from typing import Any, cast

from cuwire._building import Recipe, build
from cuwire._images.demangle import by_plain_name
from cuwire._reporting import Reporter
from cuwire._translation_unit import TranslationUnit, working_directory
from cuwire.core import Kernel, ObjectCode, ProgramOptions
from cuwire.core._compiling.cxx import Cxx
from cuwire.core._compiling.source import read_source
from cuwire.core._program import Writable


def compile(source: str | os.PathLike[str], *, logs: Writable | None = None, **program_options: Any) -> Module:
    """Compiles CUDA C++, given as text or as the Path of a file. Host code in it is passed over.

    The options are those of core.ProgramOptions.

    Without `arch` it makes a cubin for the current device or, if there is none, PTX that suits any. The result is
    kept on disk for next time, unless `no_cache` is given. The compiler's warnings are CompilerWarnings, unless `logs`,
    such as sys.stderr, is there to take its log.
    """
    if isinstance(source, os.PathLike):
        program_options.setdefault("name", os.path.abspath(source))  # errors show it, and includes start from it
        source = read_source(source)
    elif not isinstance(source, str):
        raise TypeError(f"source must be CUDA C++ as a str, or a pathlib.Path, got {type(source).__name__}")
    elif source.endswith((".cu", ".cuh", ".cpp")) and not set(source) & set("\n;{"):
        raise ValueError(f"{source!r} looks like a file's name, but a str is source code: pass Path({source!r})")
    # Templates are instantiated later, by when the caller's lists and the working directory may have changed.
    options = ProgramOptions(**program_options)._snapshot()
    if options.include_path is not None:
        options.include_path = list(map(_absolute, options._values("include_path")))
    Cxx(source, options).check_options()
    directory, reporter = working_directory(), Reporter(logs)
    compiled = build(Recipe(source, options, []))
    reporter.report(compiled.log, stacklevel=3)
    return Module(TranslationUnit(source, options, compiled.code, directory, reporter))


def object_code(module: Module) -> ObjectCode:
    """A module's compiled code."""
    return unit_of(module).code


def unit_of(module: Module) -> TranslationUnit:
    if not isinstance(module, Module):
        raise TypeError(f"expected what cuwire.compile() returns, got {type(module).__name__}")
    return module._Module__unit  # type: ignore[return-value]


def _absolute(path: str) -> str:
    """os.path.abspath() would drop a "..", which after a link leads somewhere else."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


class Module:
    """Compiled kernels: module.name, whose types come from a launch's arguments if it is a template.

    module["reduce<float, 256>"] and module["reduce", np.float32, 256] spell an instance out. Every public attribute
    is a kernel, so that no kernel's name can collide with ours.
    """

    def __init__(self, unit: TranslationUnit) -> None:
        self.__unit, self.__symbols = unit, by_plain_name(unit.code._entries)
        self.__known: dict[object, Kernel] = {}  # by what was between the brackets

    def __find(self, name: str) -> Kernel | None:
        symbols = self.__symbols.get(name, [])
        if len(symbols) > 1:
            raise LookupError(f"several kernels are called {name}; choose with module[symbol]: {', '.join(symbols)}")
        return self.__unit.code._kernel(symbols[0]) if symbols else None

    def __template(self, name: str, given: list[str]) -> Kernel | None:
        """To a user and a type checker, it is a kernel."""
        from cuwire._templates import Template

        overloads = self.__unit.templates(name)
        return cast(Kernel, Template(self.__unit, overloads, given)) if overloads else None

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_Module__") or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        try:
            kernel = self.__find(name) or self.__template(name, [])
        except LookupError as error:
            raise AttributeError(str(error)) from None
        if kernel is None:
            known = ", ".join(dir(self)) or "none"
            hint = f"For a template in a library's header, use module['{name}<T>']"
            raise AttributeError(f"no kernel {name!r}; the module has {known}. {hint}")
        return self.__dict__.setdefault(name, kernel)  # type: ignore[no-any-return]

    def __getitem__(self, key: str | tuple[object, ...]) -> Kernel:
        typed = (key, *map(type, key)) if isinstance(key, tuple) else key  # 1.0 and True are equal to 1
        try:
            return self.__known[typed]
        except (KeyError, TypeError):
            pass
        name, *arguments = key if isinstance(key, tuple) and key else (key,)
        if not isinstance(name, str):
            raise TypeError(f"a module is indexed by a kernel's name, got {type(name).__name__}")
        return self.__known.setdefault(typed, self.__look_up(name, arguments))

    def __look_up(self, name: str, arguments: list[object]) -> Kernel:
        unit = self.__unit
        if not arguments and (kernel := unit.instances.get(name) or self.__find(name)):
            return kernel
        if not arguments and "<" in name:
            return unit.instance(name)
        from cuwire import _templates

        given, overloads = list(map(_templates.spelled, arguments)), unit.templates(name)
        if overloads and all(_templates.is_open(each, len(given)) for each in overloads):
            return cast(Kernel, self.__template(name, given))
        if not arguments:
            return unit.instance(name)
        is_ours = not any(isinstance(each, str) and "long" in each for each in arguments)
        return _templates.instance(unit, overloads[0].name if overloads else name, given, is_ours)

    __iter__ = None

    def __dir__(self) -> list[str]:
        names = {*self.__symbols, *(each.name.rpartition("::")[2] for each in self.__unit.declared)}
        return sorted(name for name in names if name.isidentifier() and not name.startswith("_Z"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_module, self.__unit.state()

    def __repr__(self) -> str:
        templates = {
            each.name.rpartition("::")[2]: f"<{', '.join(parameter.name for parameter in each.parameters)}>"
            for each in self.__unit.declared
        }
        kernels = ", ".join(name + templates.get(name, "") for name in dir(self))
        return f"<cuwire module with kernels: {kernels or 'none'}>"


def _restore_module(*state: Any) -> Module:
    """Pickles name this function, so it must stay where it is."""
    return Module(TranslationUnit.restored(*state))
