"""Names that the generated stubs use."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol, SupportsIndex, TypeAlias

from typing_extensions import Buffer

class _Array(Protocol):
    """NumPy's stubs declare the buffer protocol only from Python 3.12 on."""

    @property
    def __array_interface__(self) -> dict[str, Any]: ...

Address: TypeAlias = SupportsIndex | Buffer | _Array | None
KernelParams: TypeAlias = Address | tuple[Sequence[Any], Sequence[Any]]
Text: TypeAlias = bytes | bytearray | str | PathLike[str]
