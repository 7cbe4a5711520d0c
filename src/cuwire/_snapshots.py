"""Saves the arrays that a function's kernels may write, so that tuning can undo what one choice did."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cuwire._capture.recording import replay_observer
from cuwire._ownership.closing import Hold
from cuwire._ownership.contexts import ambient_context, entered
from cuwire._ownership.ordering import is_any_capture_known
from cuwire.bindings.checked import driver as cu
from cuwire.core import Device, Kernel
from cuwire.core._interop import foreign
from cuwire.core._interop.view_making import ViewMaking
from cuwire.core._launch import spans
from cuwire.core._launch.launch import observed
from cuwire.core._launch.reached import reached
from cuwire.core._memory.buffer_base import ArrayBase, BufferBase
from cuwire.core.graph import Graph
from cuwire.core.graph._ledger import all_in

Result = TypeVar("Result")


class Snapshot(NamedTuple):
    array: object  # which keeps the memory from being used for something else
    data: bytearray


class Snapshots:
    """They are in host memory, as the device's may be full."""

    def __init__(self) -> None:
        self.saved: dict[range, Snapshot] = {}  # by their addresses, oldest first
        self.unspoiled: dict[range, bytearray] = {}

    def take(self, function: Callable[[], Result]) -> Result:
        """Calls the function, and saves each array before the first launch or replay that may write to it."""
        token = replay_observer.set(self._note_replay)
        try:
            with observed(self._note_launch):
                result = function()
        finally:
            replay_observer.reset(token)
        Device().sync()
        return result

    def _note_launch(self, kernel: Kernel, args: list[Any]) -> None:
        for value, is_written in () if is_any_capture_known() else reached(kernel._parameters, args):
            if is_written:
                self._save(value)

    def _note_replay(self, graph: Graph) -> None:
        """A graph knows the memory that it keeps alive, but not which of it is only read."""
        for held in () if is_any_capture_known() else all_in(graph._needs.holds):
            self._save(held.resource if isinstance(held, Hold) else held)

    def _save(self, value: object) -> None:
        if (span := _span_of(value)) and span not in self.saved:
            self.saved[span] = Snapshot(value, data := bytearray(len(span)))
            _copy(_address_of(data), span.start, len(span))

    def undo_launches(self) -> None:
        """The oldest comes last, as views may overlap."""
        for span, (_, data) in reversed(self.saved.items()):
            _write(span, data)

    def restore(self) -> None:
        self.undo_launches()
        for span in self.unspoiled.keys() & self.saved.keys():  # any other may be someone else's memory by now
            _write(span, self.unspoiled[span])

    def has(self, result: object) -> bool:
        return bool(self._spans_in(result))

    def spoil(self, result: object) -> None:
        """Fills the saved arrays of a result with NaNs or -1, and lets go of those that nothing else holds."""
        for span in self._spans_in(result):
            self.unspoiled.setdefault(span, self.saved[span].data)
            _write(span, bytearray(b"\xff") * len(span))
        self.saved.clear()

    def _spans_in(self, result: object) -> list[range]:
        spans = map(_span_of, result if isinstance(result, tuple | list) else [result])
        return [span for span in spans if span and span in self.saved]


def _span_of(value: Any) -> range:
    """Empty for what is no array, or can't be written."""
    if isinstance(value, ArrayBase | BufferBase):
        return spans.bytes_of(value, value._pointer)
    if spans.geometry_of(value) is None:
        return range(0)
    view = value if foreign.is_view(type(value)) else ViewMaking.from_any_interface(value, foreign.UNORDERED)
    return range(0) if view.readonly else spans.bytes_of(value, view.ptr)


def _address_of(data: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(data))


def _write(span: range, data: bytearray) -> None:
    _copy(span.start, _address_of(data), len(span))


def _copy(to: int, source: int, size: int) -> None:
    """After the work of every stream, and before it."""
    with entered(ambient_context()):
        Device().sync()
        cu.cuMemcpy(to, source, size)
        Device().sync()
