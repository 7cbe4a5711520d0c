from collections.abc import Sequence
from typing import Literal, Protocol, SupportsIndex, TypeAlias

from cuwire.core._interop.arrays import Use
from cuwire.core._launch.config import LaunchConfigBase

class _Stream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...

_Dimensions: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_MaybeStream: TypeAlias = _Stream | Literal[0] | None

class KernelBase:
    _handle: int
    _ready_in: int
    _shared_allowed: int
    _shared_device: int
    def __getitem__(
        self,
        key: tuple[_Dimensions, _Dimensions]
        | tuple[_Dimensions, _Dimensions, _MaybeStream]
        | tuple[_Dimensions, _Dimensions, _MaybeStream, SupportsIndex],
    ) -> Launcher: ...

class Launcher:
    def __call__(self, *args: object) -> None: ...

def pack(kernel: KernelBase, args: tuple[object, ...]) -> tuple[bytearray, list[Use], list[object]]: ...
def launch(stream: _Stream, config: LaunchConfigBase, kernel: KernelBase, *kernel_args: object) -> None: ...
