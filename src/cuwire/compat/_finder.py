"""The import hook: which of our modules stands for each of NVIDIA's."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False  # redirection must not slow the imports that it serves
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

PACKAGES = ("cuda.bindings", "cuda.core", "cuda.pathfinder")
# Private modules that clients import. The longest matching name counts.
ELSEWHERE = {
    "cuda.bindings._internal": "cuwire.compat._internal",
    "cuda.core._dlpack": "cuwire.compat._dlpack",
    "cuda.core._memoryview": "cuwire.compat._memoryview",
    "cuda.core._module": "cuwire.compat._module",
    "cuda.core._utils": "cuwire.compat._utils",
}


def ours(name: str) -> str:
    return "cuwire" + name.removeprefix("cuda")


def theirs(name: str) -> str:
    return "cuda" + name.removeprefix("cuwire")


def target_of(name: str) -> str | None:
    """The module that stands for one below `cuda`, or None if that is not ours to answer for."""
    head = name
    while head and head not in ELSEWHERE and head not in PACKAGES:
        head = head.rpartition(".")[0]
    return ELSEWHERE.get(head, ours(head)) + name.removeprefix(head) if head else None


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith("cuda."):
            if stand_in := target_of(name):
                return alias_spec(name, stand_in)
            if path is NAMESPACE.folders:
                NAMESPACE.refresh()
        elif name.startswith("cuwire.") and (stand_in := target_of(theirs(name))):
            # `from cuda.core import x` asks for cuwire.core.x, after the package's own name.
            return mirrored_spec(name, path) if stand_in == name else alias_spec(name, stand_in)
        return None

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> Iterable[Distribution]:
        if context is None or not context.name:
            return ()  # a list of what is installed, such as pip's, stays true
        from cuwire.compat._metadata import distributions_named

        return distributions_named(context.name)


class Namespace:
    """Asked last: gives a `cuda` where nothing else does."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "cuda":
            return None
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = self.folders
        return spec

    def refresh(self) -> None:
        """A real namespace follows changes to sys.path too."""
        spec = PathFinder.find_spec("cuda")
        self.folders[:] = (spec and spec.submodule_search_locations) or ()


FINDER, NAMESPACE = Finder(), Namespace()


def put_in_place() -> None:
    others = [finder for finder in sys.meta_path if finder not in (FINDER, NAMESPACE)]
    sys.meta_path = [FINDER, *others, NAMESPACE]  # a new list, as an import may be going through the old one


def refuse_if_too_late() -> None:
    for name in PACKAGES:
        if (module := sys.modules.get(name)) and module is not sys.modules.get(ours(name)):
            raise RuntimeError(
                f"NVIDIA's {name} has already been imported, so it is too late to switch. Call "
                "cuwire.compat.install() before importing anything that uses CUDA, PyTorch and CuPy included, or "
                "start the program with `cuwire run`."
            )


def alias_spec(name: str, stand_in: str) -> ModuleSpec | None:
    from importlib.util import find_spec

    real = find_spec(stand_in)
    if real is None:
        return None
    spec = ModuleSpec(name, AliasLoader(stand_in), origin=real.origin)  # type: ignore[arg-type]
    spec.submodule_search_locations = real.submodule_search_locations
    return spec


class AliasLoader:
    """Gives a module a second name. No placeholder ever stands in sys.modules, where another thread could take it."""

    def __init__(self, stand_in: str) -> None:
        self.stand_in = stand_in

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self.name = theirs(spec.name) if spec.name.startswith("cuwire.") else spec.name
        module = import_module(self.stand_in)
        self.own_spec = module.__spec__
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self.own_spec  # the import system has just replaced it
        sys.modules.setdefault(self.name, module)
        if self.name in PACKAGES:
            for name in sys.modules.copy():
                if name.startswith(f"{self.stand_in}.") and is_public(name):
                    import_module(name)  # waits for a thread that is still importing it
                    mirror(name)
            adapt(self.name, module)


def adapt(package: str, module: ModuleType) -> None:
    """What clients need of a package besides its names."""
    if package == "cuda.bindings":
        from cuwire.compat import _simulated

        _simulated.stand_in_for_driver()
    elif package == "cuda.core":
        from cuwire.compat import _pickles

        _pickles.write_as_nvidia_does()
        import_module("cuda.bindings")  # NVIDIA's imports both, so programs use them without doing so
        import_module("cuda.pathfinder")
    else:
        module.DynamicLibNotFoundError.__module__ = package  # nvmath knows the error by this


def mirrored_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, path) if is_public(name) else None
    if spec is None or type(spec.loader) is not SourceFileLoader:
        return None
    spec.loader = MirroringLoader(name, spec.loader.path)
    return spec


class MirroringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        mirror(self.name)


def mirror(name: str) -> None:
    """Clients such as cuda-tile look in sys.modules for a module, whichever way it was imported."""
    package = ".".join(theirs(name).split(".")[:2])
    if package in sys.modules and name != ours(package):
        sys.modules.setdefault(theirs(name), sys.modules[name])
        if name == "cuwire.bindings.driver":  # numba-cuda-mlir's native code knows a tensor map by its class's name
            sys.modules[name].CUtensorMap._ctype.move_to(theirs(name))


def is_public(name: str) -> bool:
    return "._" not in name
