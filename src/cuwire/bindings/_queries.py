"""The kinds of parameter that only the "raising" convention has: two-call queries, and records with a version."""

from __future__ import annotations

from cuwire._native import records
from cuwire._native.values import Block, LengthError, scratch
from cuwire.bindings._marshal import Marshaller, checked_count, word_of
from cuwire.bindings._records import Record, RecordArray
from cuwire.bindings._types import BASIC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from cuwire.bindings._marshal import Cells, Values
    from cuwire.bindings._types import Types

    R = TypeVar("R", bound=Record | RecordArray)

TYPECODES = {"i8": "b", "u8": "B", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "handle": "q"}
ATTEMPTS = 10  # the list may grow between two calls, as when a process starts


def items(types: Types, element: str, block: Block, count: int) -> Any:
    """The first items of a block: text, a RecordArray, or a memoryview of numbers."""
    if element in types.api.STRUCTS:
        return records.view(types.cls(element), block.getPtr(), count * types[element].size, block)
    data = memoryview(block)[: count * types[element].size]
    if element == "char":
        return bytes(data).partition(b"\0")[0].decode(errors="replace")
    return data.cast(TYPECODES.get(element, "I"))  # type: ignore[call-overload]


class Room:
    """The array of one call to a query."""

    def __init__(self, count: int, size: int) -> None:
        self.size, self.attempts = size, 0
        self.resize(count)

    def resize(self, count: int) -> None:
        self.count, self.block = count, scratch(checked_count(count) * self.size + 1)  # a length may omit the NUL
        self.attempts += 1

    @property
    def address(self) -> int:
        return self.block.getPtr() if self.count else 0

    def review(self, needed: int, status: int, too_small: int) -> bool | None:
        """True if there is now more room for another call, False if there are no items, None if the status stands."""
        if status == too_small and needed == self.count == 0:
            return False
        is_short = needed > self.count and (status == too_small or (status == 0 and self.count == 0))
        if not is_short or self.attempts > ATTEMPTS:
            return None
        self.resize(needed)
        return True


class Filled(Marshaller):
    """An array that we allocate and the call fills."""

    is_result = True

    def __init__(self, types: Types, element: str, count: Callable[[Cells], int]) -> None:
        self.types, self.element, self.length = types, element, count

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        room = Room(self.length(cells), self.types[self.element].size)
        return room.block.getPtr(), room

    def result(self, state: Room, cells: Cells) -> Any:
        return items(self.types, self.element, state.block, state.count)


class Listed(Filled):
    """The array of a two-call query. The cell at `count` says how much room there is, and then how much is needed."""

    reviews = True

    def __init__(self, types: Types, element: str, count: int) -> None:
        super().__init__(types, element, lambda cells: cells[count] & 0xFFFFFFFF)

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        _, room = super().prepare(values, cells)
        return room.address, room

    def review(self, state: Room, cells: Cells, status: int) -> int | bool | None:
        again = state.review(self.length(cells), status, self.types.api.LIBRARY["grows"])
        return state.address if again else again

    def result(self, state: Room, cells: Cells) -> Any:
        used = state.count if self.element == "char" else min(self.length(cells), state.count)
        return items(self.types, self.element, state.block, used)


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
        return record.ptr, record

    def result(self, state: Record, cells: Cells) -> Any:
        return state


def of_class(cls: type | None) -> Callable[[Any], Any]:
    """A check that lets addresses and buffers pass, but no record of another kind."""

    def check(value: Any) -> Any:
        if isinstance(value, Record | RecordArray):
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
        return record.ptr, record


class Length(Marshaller):
    """The number of items in the buffer at `of`."""

    def __init__(self, of: int, size: int) -> None:
        self.of, self.size = of, size

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        value = values[self.of]
        if value is None or (hasattr(value, "__index__") and not hasattr(value, "__len__")):
            raise TypeError("an address does not say how many items there are: pass the array itself")
        size = records.extent(value) if isinstance(value, Block) else records.borrow(value)[1]
        if size % self.size:
            raise ValueError(f"expected a multiple of {self.size} bytes, got {size}")
        return size // self.size, None
