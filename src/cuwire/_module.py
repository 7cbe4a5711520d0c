"""cuwire.compile() and what it returns."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cuwire._building import Recipe, build, plain
from cuwire._images.demangle import demangle
from cuwire._reporting import Reporter
from cuwire.core import Kernel, NVRTCError, ObjectCode, ProgramOptions
from cuwire.core._compiling.cxx import Cxx
from cuwire.core._compiling.source import read_source
from cuwire.core._program import Writable

PICKLE_FORMAT = 1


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
    directory, reporter = _working_directory(), Reporter(logs)
    compiled = build(Recipe(source, options, []))
    reporter.report(compiled.log, stacklevel=3)
    return Module(source, options, compiled.code, {}, directory, reporter)


def object_code(module: Module) -> ObjectCode:
    """A module's compiled code."""
    if not isinstance(module, Module):
        raise TypeError(f"expected what cuwire.compile() returns, got {type(module).__name__}")
    return module._Module__code  # type: ignore[return-value]


def _absolute(path: str) -> str:
    """os.path.abspath() would drop a "..", which after a link leads somewhere else."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _working_directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def _as_seen_from(directory: str, options: ProgramOptions) -> ProgramOptions:
    """The options that find the headers which were found in an earlier working directory."""
    if directory == _working_directory() or not os.path.isdir(directory):
        return options
    name = os.path.join(directory, options.name or "")
    folders = [directory, os.path.dirname(name), *options._values("include_path")]

    def found(header: str) -> str:
        return next(filter(os.path.isfile, (os.path.join(folder, header) for folder in folders)), header)

    return replace(options, name=name, pre_include=list(map(found, options._values("pre_include"))) or None)


class Module:
    """Compiled kernels: module.name, or module["reduce<float>"], which instantiates a template on demand.

    Every public attribute is a kernel, so that no kernel's name can collide with ours.
    """

    def __init__(
        self,
        source: str,
        options: ProgramOptions,
        code: ObjectCode,
        instances: dict[str, Kernel],
        directory: str,
        reporter: Reporter,
    ) -> None:
        self.__source, self.__options, self.__code, self.__instances = source, options, code, instances
        self.__directory, self.__reporter = directory, reporter
        self.__symbols: dict[str, list[str]] = {}  # by full and by short name
        for symbol in code._entries:
            found = demangle(symbol)
            for name in {symbol, *([found.name.text, found.name.base] if found and not found.name.inner else [])}:
                self.__symbols.setdefault(name, []).append(symbol)

    def __find(self, name: str) -> Kernel | None:
        symbols = self.__symbols.get(name, [])
        # A name in the global namespace hides the same one in others.
        symbols = [symbol for symbol in symbols if self.__code._kernel(symbol)._name == name] or symbols
        if len(symbols) > 1:
            raise LookupError(f"several kernels are called {name}; choose with module[symbol]: {', '.join(symbols)}")
        return self.__code._kernel(symbols[0]) if symbols else None

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_Module__") or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        try:
            kernel = self.__find(name)
        except LookupError as error:
            raise AttributeError(str(error)) from None
        if kernel is None:
            known = ", ".join(dir(self)) or "none"
            raise AttributeError(f"no kernel {name!r}; the module has {known}. For a template, use module['{name}<T>']")
        return self.__dict__.setdefault(name, kernel)  # type: ignore[no-any-return]

    def __getitem__(self, expression: str) -> Kernel:
        if not isinstance(expression, str):
            raise TypeError(f"a module is indexed by a kernel's name, got {type(expression).__name__}")
        if expression not in self.__instances:
            if kernel := self.__find(expression):
                self.__instances.setdefault(expression, kernel)
            else:
                self.__instantiate(expression)
        return self.__instances[expression]

    def __instantiate(self, expression: str) -> None:
        from cuwire import _instances
        from cuwire._device_code.variables import Unshareable

        try:
            code, log, *_ = build(Recipe(self.__source, _as_seen_from(self.__directory, self.__options), [expression]))
        except NVRTCError as error:
            error.args = (f"can't make the kernel {expression!r}: {error}",)
            raise
        except Unshareable as error:
            raise _instances.unshareable(expression, str(error)) from None
        symbol = code._symbol(expression)
        if symbol not in code._entries:
            raise KeyError(f"{expression!r} is not a kernel")
        self.__reporter.report(log, stacklevel=4)
        _instances.add(self.__instances, expression, code, self.__code)

    __iter__ = None

    def __dir__(self) -> list[str]:
        return sorted(name for name in self.__symbols if name.isidentifier() and not name.startswith("_Z"))

    def __reduce__(self) -> tuple[Any, ...]:
        options = plain(self.__options)
        self.__code._is_pickled_with_a_kernel = True
        return _restore_module, (PICKLE_FORMAT, self.__source, options, self.__code, self.__instances, self.__directory)

    def __repr__(self) -> str:
        return f"<cuwire module with kernels: {', '.join(dir(self)) or 'none'}>"


def _restore_module(version: int, *state: Any) -> Module:
    """Pickles name this function, so it must stay where it is and go on reading every format."""
    if version != PICKLE_FORMAT:
        raise ValueError(f"this module was pickled in format {version}, by a newer cuwire")
    source, options, code, instances, *directory = state
    if not directory:  # it is from 0.1
        from cuwire._instances import with_shared_variables

        instances = with_shared_variables(instances, code)
    return Module(source, ProgramOptions(**options), code, instances, "".join(directory), Reporter(None))
