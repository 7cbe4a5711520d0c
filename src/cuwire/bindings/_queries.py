"""The kinds of parameter that only the "raising" convention has: records with a version or a list to fill."""

from __future__ import annotations

from cuwire._engine import records
from cuwire._engine.queries import Room
from cuwire._engine.values import LengthError
from cuwire.bindings._marshal import Marshaller, word_of
from cuwire.bindings._records import Record, RecordArray
from cuwire.bindings._types import BASIC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from cuwire.bindings._marshal import Cells, Values
    from cuwire.bindings._types import Types

    R = TypeVar("R", bound=Record | RecordArray)

RECORDS = Record, RecordArray


def stamp(record: Record | RecordArray) -> None:
    """Fills in a struct's version, unless the caller has chosen one."""
    if record._layout.version and not record.version:  # type: ignore[union-attr]
        record.version = record._layout.version  # type: ignore[union-attr]


class ListedInRecord(Marshaller):
    """The result of a two-call query whose array and count are its own fields."""

    is_result = reviews = True

    def __init__(self, types: Types, name: str, field: str) -> None:
        self.types, self.cls = types, types.cls(name)
        self.sequence = getattr(self.cls, field)

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        stamp(record := self.cls())
        return record.ptr, (record, Room(0, self.types[self.sequence.element].size))

    def review(self, state: tuple[Record, Room], cells: Cells, status: int) -> int | bool | None:
        record, room = state
        again = room.review(getattr(record, self.sequence.count), status, self.types.api.LIBRARY["grows"])
        if again:
            self.sequence.field.__set__(record, room.block)
        return record.ptr if again else again

    def result(self, state: tuple[Record, Room], cells: Cells) -> Any:
        return state[0]


def writable(cls: type[R], record: object) -> R:
    """Checks a record that a call is to write to."""
    if not isinstance(record, cls):
        raise TypeError(f"expected {cls.__name__}, got {type(record).__name__}")
    if records.is_readonly(record):
        raise ValueError(f"the call writes to it, but this {cls.__name__} is read-only")
    record._layout.check(record)
    return record


class Updated(Marshaller):
    """A record that goes in and comes back. Without one, the call gets a new one."""

    is_argument = is_result = True

    def __init__(self, cls: type[Record]) -> None:
        self.cls = cls

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        record = self.cls() if values[self.index] is None else values[self.index]
        stamp(writable(self.cls, record))
        return record.ptr, (record, records.kept(record))

    def result(self, state: tuple[Record, object], cells: Cells) -> Any:
        return state[0]


def of_class(cls: type | None) -> Callable[[Any], Any]:
    """A check that lets addresses and buffers pass, but no record of another kind."""

    def check(value: Any) -> Any:
        if isinstance(value, RECORDS):
            if cls is None or not isinstance(value, cls):
                expected = f"{cls.__name__}, " if cls else ""
                raise TypeError(f"expected {expected}an address or a buffer, got {type(value).__name__}")
            value._layout.check(value)
        return value

    return check


def peek(count: Any) -> int:
    """The 32-bit count that an address or a buffer holds."""
    address, held = word_of(BASIC["void*"], count)
    return BASIC["u32"].read(address) if address and (held is None or len(held) >= 4) else 0


class Versioned(Marshaller):
    """A struct of the caller's that starts with its version."""

    is_argument = True

    def __init__(self, types: Types, name: str, written: bool) -> None:
        self.address, self.cls, self.written = types["void*"], types.cls(name), written

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        value, size = of_class(self.cls)(values[self.index]), self.cls._ctype.size
        address, held = word_of(self.address, value)
        if held is not None and len(held) < size:
            raise LengthError(f"the buffer has {len(held)} bytes, but the call needs {size}")
        if not address:
            return 0, None
        record = records.view(self.cls, address, size, held, held is not None and records.borrow(value)[2])
        stamp(writable(self.cls, record) if self.written else (record := record.__copy__()))
        return record.ptr, (record, records.kept(value) if isinstance(value, RECORDS) else None)
