"""The errors, and the record of a loaded library."""

from ctypes import CDLL

from cuwire.pathfinder import _dl

ELSEWHERE = "was-already-loaded-from-elsewhere"


class DynamicLibNotFoundError(RuntimeError):
    """A library is not installed, or would not load."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The name is not that of a library which pathfinder knows."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """A library is not made for this operating system. Every one in the catalogue is made for Linux."""


class StaticLibNotFoundError(RuntimeError):
    """A static library is not installed."""


class BitcodeLibNotFoundError(RuntimeError):
    """A bitcode library is not installed."""


class UnsupportedArchError(RuntimeError):
    """For programs that also run on Windows, where it means an unknown processor. Nothing raises it on Linux."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag

    def __str__(self) -> str:
        return f"there are no CUDA libraries for the platform {self.platform_tag!r}"


class _AsOfDataclass:
    """An attribute that the dataclasses module looks for. It is made when asked for, as that module is slow to load."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> object:
        from dataclasses import make_dataclass

        return getattr(make_dataclass("LoadedDL", LoadedDL.__annotations__.items()), self.name)


class LoadedDL:
    """A loaded library, and where it came from. It behaves as a dataclass."""

    abs_path: str | None
    was_already_loaded_from_elsewhere: bool
    _handle_uint: int  # as dlopen gave it
    found_via: str

    __match_args__ = ("abs_path", "was_already_loaded_from_elsewhere", "_handle_uint", "found_via")
    __dataclass_fields__ = _AsOfDataclass()
    __dataclass_params__ = _AsOfDataclass()

    def __init__(
        self, abs_path: str | None, was_already_loaded_from_elsewhere: bool, _handle_uint: int, found_via: str
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in self.__match_args__)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__match_args__)
        return f"{type(self).__qualname__}({fields})"


_records: dict[int, LoadedDL] = {}  # by handle


def record(library: CDLL, found_via: str = ELSEWHERE) -> LoadedDL:
    """A library has one record, so what was loaded for the sake of another still tells how it was found."""
    made = LoadedDL(_dl.path_of(library), found_via == ELSEWHERE, library._handle, found_via)
    return _records.setdefault(library._handle, made)
