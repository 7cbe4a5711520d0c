"""What Program and the caches ask of a compiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib import import_module
from os import fspath
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import ProgramOptions

if TYPE_CHECKING:
    from cuwire.core._caching.files import Inputs

BACKENDS = {"c++": ("cxx", "Cxx"), "ptx": ("ptx", "Ptx"), "nvvm": ("ir", "Ir")}  # each is imported on first use


class Compiled(NamedTuple):
    code: ObjectCode
    log: str = ""
    ptx: bytes = b""  # that a cubin was made from
    inputs: Inputs | None = None  # if the compile was watched, and they could be learned

    def with_origin(self, options: ProgramOptions) -> ObjectCode:
        """The code, with what its kernels need to show their PTX and their spills."""
        code, given = self.code, options._given()
        code._ptx = self.ptx
        if not str(options.arch).startswith("compute_"):  # the driver assembles that, with none of the options
            code._ptxas_settings = {name: given[name] for name in ("debug", "max_register_count") if name in given}
            code._ptxas_settings |= {"ptxas_options": options._values("ptxas_options")}
        return code


class Backend(ABC):
    """A source and its options. Making one loads no library."""

    code_type: ClassVar[str]
    targets: ClassVar[tuple[str, ...]]
    pch_status: str | None = None  # the value of a PCHStatusType

    def __init__(self, options: ProgramOptions) -> None:
        if options.extra_sources and self.code_type != "nvvm":
            raise ValueError(f"the option extra_sources is for NVVM IR, not for code_type={self.code_type!r}")
        self.options, self.name = options, fspath(options.name or "default_program")

    @property
    @abstractmethod
    def kind(self) -> str:
        """The value of a CompilerBackendType. Most compiles need none of the enums, which are slow to make."""

    @abstractmethod
    def handle(self, is_closed: bool) -> Any: ...

    @abstractmethod
    def compile(self, target: str, names: list[str], watch: bool = False) -> Compiled:
        """`watch` asks for the inputs."""

    @abstractmethod
    def close(self) -> None: ...

    def check_options(self) -> None:  # noqa: B027
        """Reports options that won't reach the compiler. Those that do are checked on their way."""

    def target(self, given: object) -> str:
        target = str(given).lower()
        if target not in self.targets:
            raise ValueError(
                f"Unsupported target_type={given!r} for code_type={self.code_type!r}: "
                f"it must be one of {', '.join(self.targets)}"
            )
        return target

    def names(self, expressions: Iterable[object]) -> list[str]:
        """Name expressions are C++'s. In other code, a kernel's name is its symbol."""
        return []

    # The rest is for the caches.

    @abstractmethod
    def ingredients(self, target: str) -> Sequence[bytes]:
        """The source and the flags."""

    @abstractmethod
    def tools(self) -> list[str]:
        """The files that tell which compiler this is."""

    def setting(self) -> list[str]:
        """What the result depends on that is particular to this installation or working directory."""
        return []

    def nearby_texts(self) -> list[bytes]:
        """C++ source, and the headers that it names which are beside it."""
        return []

    def is_self_contained(self) -> bool:
        """Whether the key alone decides the result."""
        return True

    def options_that_write(self) -> list[str]:
        return []

    def options_that_read(self) -> list[str]:
        return ["ptxas_options"] * self.options._has_options_file()

    def options_that_defy_caching(self) -> list[str]:
        return []


def backend_for(code: object, code_type: object, options: ProgramOptions) -> Backend:
    if str(code_type).lower() not in BACKENDS:
        raise RuntimeError(f"Unsupported code_type={code_type!r}: it must be one of {', '.join(BACKENDS)}")
    module, name = BACKENDS[str(code_type).lower()]
    backend: Backend = getattr(import_module(f"cuwire.core._compiling.{module}"), name)(code, options)
    return backend
