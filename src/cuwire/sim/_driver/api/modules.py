"""Modules and libraries, and their kernels and variables."""

from __future__ import annotations

import ctypes

from cuwire.sim._driver import queues
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.code import Function, Kernel, Library, Module
from cuwire.sim._driver.loading import JitOptions, Loaded, load_file, load_image
from cuwire.sim._driver.places import Context, current
from cuwire.sim._driver.state import need, refuse

BINARY_IS_PRESERVED = 1
LAZY_LOADING = 2

Values = ctypes.Array[ctypes.c_uint64]


def _as_module(context: Context, loaded: Loaded) -> int:
    library = Library(loaded)
    library.forget()
    module = library.module(context)
    module.owns_library = True
    return module.handle


def _module_at(handle: int) -> Module:
    module = Module.find(handle)
    module.context.check()
    return module


@api
def cuModuleLoad(path: str) -> int:
    return _as_module(current(), load_file(path, JitOptions()))


@api
def cuModuleLoadData(image: int) -> int:
    return _as_module(current(), load_image(image, JitOptions()))


@api
def cuModuleLoadFatBinary(image: int) -> int:
    return cuModuleLoadData(image)


@api
def cuModuleLoadDataEx(image: int, count: int, options: list[int], values: Values) -> int:
    return _as_module(current(), load_image(image, JitOptions(options, values)))


@api
def cuModuleUnload(handle: int) -> None:
    module = _module_at(handle)
    queues.check_safe()
    need(module.owns_library, "NOT_PERMITTED")
    module.library.unload()


@api
def cuModuleGetLoadingMode() -> int:
    return LAZY_LOADING


@api
def cuModuleGetFunction(handle: int, name: str) -> int:
    module = _module_at(handle)
    need(name)
    return module.function(name).handle


@api
def cuModuleGetFunctionCount(handle: int) -> int:
    return len(_module_at(handle).library.program.kernels)


@api
def cuModuleEnumerateFunctions(count: int, handle: int) -> list[int]:
    module = _module_at(handle)
    return [module.function(name).handle for name in list(module.library.program.kernels)[:count]]


@api
def cuModuleGetGlobal(handle: int, name: str) -> tuple[int, int]:
    variable = _module_at(handle).variable(name)
    return variable.base, variable.size


@api
def cuFuncGetModule(handle: int) -> int:
    return Function.find(handle).module.handle


def _check_library_options(options: list[int]) -> None:
    if any(option != BINARY_IS_PRESERVED for option in options):
        refuse("a library option other than CU_LIBRARY_BINARY_IS_PRESERVED")


@api
def cuLibraryLoadData(image: int, jit: list[int], values: Values, count: int, options: list[int], *rest: object) -> int:
    _check_library_options(options)
    return Library(load_image(image, JitOptions(jit, values))).handle


@api
def cuLibraryLoadFromFile(
    path: str, jit: list[int], values: Values, count: int, options: list[int], *rest: object
) -> int:
    _check_library_options(options)
    return Library(load_file(path, JitOptions(jit, values))).handle


@api
def cuLibraryUnload(handle: int) -> None:
    queues.check_safe()
    Library.find(handle).unload()


@api
def cuLibraryGetKernel(handle: int, name: str) -> int:
    return Library.find(handle).kernel(name).handle


@api
def cuLibraryGetKernelCount(handle: int) -> int:
    return len(Library.find(handle).program.kernels)


@api
def cuLibraryEnumerateKernels(count: int, handle: int) -> list[int]:
    library = Library.find(handle)
    return [library.kernel(name).handle for name in list(library.program.kernels)[:count]]


@api
def cuLibraryGetModule(handle: int) -> int:
    return Library.find(handle).module(current()).handle


@api
def cuLibraryGetGlobal(handle: int, name: str) -> tuple[int, int]:
    need(name)
    return cuModuleGetGlobal(cuLibraryGetModule(handle), name)


@api
def cuLibraryGetManaged(handle: int, name: str) -> tuple[int, int]:
    library = Library.find(handle)
    need(name)
    if name not in library.managed:
        library.module(current())
    need(name in library.managed, "NOT_FOUND")
    return library.managed[name].base, library.managed[name].size


@api
def cuKernelGetLibrary(handle: int) -> int:
    return Kernel.find(handle).library.handle


@api
def cuKernelGetFunction(handle: int) -> int:
    kernel = Kernel.find(handle)
    return kernel.library.module(current()).function(kernel.name).handle
