from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias

from cuwire.core._interop.arrays import Use

class ShapeError(ValueError, TypeError): ...

def dimensions(value: object, what: str) -> tuple[int, int, int]: ...

class Accepted:
    def __init__(self, config: object, extras: object, cluster: tuple[int, int, int], context: int) -> None: ...

class LaunchConfigBase:
    _accepted: Accepted | None
    _extras: dict[str, Any] | None
    shmem_size: int
    @classmethod
    def _construct_natively(cls) -> None: ...
    def _set_shape(self, grid: object, block: object, shmem_size: object) -> None: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @grid.setter
    def grid(self, value: _Dimensions) -> None: ...
    @property
    def block(self) -> tuple[int, int, int]: ...
    @block.setter
    def block(self, value: _Dimensions) -> None: ...

class Scalar:
    def __init__(self, element: int) -> None: ...

class Plan:
    def __init__(
        self, slots: list[dict[str, Any]], count: int, names: list[Any], fallback: object, syncs_grid: bool
    ) -> None: ...

UNUSED: object

class Clue(IntEnum):
    PYTHON_NUMBER = 0x10000
    TYPED_NUMBER = 0x20000
    ARRAY = 0x30000

class _Stream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...

_Dimensions: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_MaybeStream: TypeAlias = _Stream | Literal[0] | None
_Brackets: TypeAlias = (
    tuple[_Dimensions, _Dimensions]
    | tuple[_Dimensions, _Dimensions, _MaybeStream]
    | tuple[_Dimensions, _Dimensions, _MaybeStream, SupportsIndex]
    | LaunchConfigBase
    | tuple[LaunchConfigBase, _MaybeStream]
)

class KernelBase:
    _handle: int
    _ready_in: int
    _shared_allowed: int
    _shared_device: int
    def __getitem__(self, key: _Brackets) -> Launcher: ...

class TemplateBase:
    _positions: tuple[tuple[int, ...], ...]
    _pack_start: int
    def _instance_for(self, args: tuple[object, ...]) -> Any: ...
    def __getitem__(self, key: _Brackets) -> Launcher: ...

class Launcher:
    def __call__(self, *args: object) -> None: ...

class observed:
    def __init__(self, observer: Callable[[Any, list[Any]], object]) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

def pack(kernel: KernelBase, args: tuple[object, ...]) -> tuple[bytearray, list[Use], list[object]]: ...
def launch(stream: _Stream, config: LaunchConfigBase, kernel: KernelBase, *kernel_args: object) -> None: ...
