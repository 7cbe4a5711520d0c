"""Arguments that a library does not copy, and goes on reading until a handle is destroyed."""

from __future__ import annotations

from cuwire._engine.values import CType
from cuwire.bindings._marshal import Marshaller, word_of, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cuwire.bindings._marshal import Cells, Values

_by_handle: dict[int, list[object]] = {}


class Kept(Marshaller):
    """Text that lives as long as the handle at `owner`."""

    is_argument = is_last = True

    def __init__(self, ctype: CType, owner: int) -> None:
        self.ctype, self.owner = ctype, owner

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        word, held = word_of(self.ctype, values[self.index])
        if held is not None and cells[self.owner]:
            _by_handle.setdefault(cells[self.owner], []).append(held)
        return word, held


class Destroyed(Marshaller):
    """The address of a handle that the call destroys."""

    is_argument = True

    def __init__(self, ctype: CType) -> None:
        self.ctype = ctype

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        handle, _ = word_of(self.ctype, values[self.index])
        cell = words([handle])
        # Before the call, as afterwards another thread may be given the same handle.
        return cell.getPtr(), (cell, _by_handle.pop(handle, None))
