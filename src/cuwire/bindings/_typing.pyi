"""Names that the generated stubs use."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Generic, Protocol, SupportsIndex, TypeAlias, TypeVar

from typing_extensions import Buffer

_Got = TypeVar("_Got")
_Given = TypeVar("_Given")

class Converting(Generic[_Got, _Given]):
    """A struct's field that reads as one type, and can be set from others."""

    def __get__(self, struct: object, owner: type) -> _Got: ...
    def __set__(self, struct: object, value: _Given) -> None: ...

class _Array(Protocol):
    """NumPy's stubs declare the buffer protocol only from Python 3.12 on."""

    @property
    def __array_interface__(self) -> dict[str, Any]: ...

Address: TypeAlias = SupportsIndex | Buffer | _Array | None
KernelParams: TypeAlias = Address | tuple[Sequence[Any], Sequence[Any]]
Text: TypeAlias = bytes | bytearray | str | PathLike[str]
