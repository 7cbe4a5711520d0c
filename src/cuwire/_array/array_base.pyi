from typing import Any, Self

import numpy as np

from cuwire._ownership.streams import Queue
from cuwire.core._memory.buffer_base import ArrayBase, BufferBase

class ShapedArray(ArrayBase):
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]
    _device: int
    @classmethod
    def _allocate(cls, shape: tuple[int, ...], dtype: np.dtype[Any], queue: Queue) -> Self: ...
    @classmethod
    def _over(cls, buffer: BufferBase, shape: tuple[int, ...], dtype: np.dtype[Any], queue: Queue) -> Self: ...
    @classmethod
    def _simple_copy_of(cls, host: object, stream: object) -> Self | None: ...
    def _view(self, pointer: int, shape: tuple[int, ...]) -> Self: ...
    def _copy_simply(self, host: object, stream: object, upward: bool) -> bool: ...
