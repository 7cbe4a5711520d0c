"""The kinds of parameter that are rare enough to be written in Python."""

from __future__ import annotations

from cuwire._native.structs import ArrayType, read_items
from cuwire._native.values import Block, CType, LengthError, scratch
from cuwire.bindings._callbacks import REGISTRY, Thunk, is_c_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._types import Types

    Values = tuple[Any, ...]  # the Python arguments, by position in the C prototype
    Cells = tuple[int, ...]  # the scalars as C has them, likewise


class Marshaller:
    """What the engine calls for a parameter at position `index`."""

    is_argument = is_result = has_effect = reviews = False
    index: int

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        """The word to pass, and a state that lives until the call is over."""
        raise NotImplementedError

    def review(self, state: Any, cells: Cells, status: int) -> int | bool | None:
        """A new word with which to call again, False if the status is no failure after all, or None."""
        raise NotImplementedError

    def effect(self, state: Any, cells: Cells, succeeded: bool) -> None:
        raise NotImplementedError

    def result(self, state: Any, cells: Cells) -> Any:
        raise NotImplementedError


def word_of(ctype: CType, value: object) -> tuple[int, Any]:
    """A value's bits, and what must outlive them."""
    cell = scratch(8)
    keep = ctype.write(value, cell.getPtr())
    return int.from_bytes(cell, "little"), keep


def checked_count(count: int) -> int:
    if count >= 1 << 31:
        raise OverflowError(f"can't have {count - (1 << 64) if count >> 63 else count} items")
    return count


def _dimensions(value: Any) -> dict[str, Any]:
    sizes = tuple(value) if hasattr(value, "__len__") else (value,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"expected one to three dimensions, got {len(sizes)}")
    return dict(zip("xyz", sizes, strict=False))


def _location(device: Any) -> dict[str, Any]:
    """CUDA 12 names a place by a device's number, or by -1 for the host."""
    return {"type": 2} if device == -1 else {"type": 1, "id": device}


# Each gives the fields of a struct for a simpler value that may stand in for it.
ADAPTERS = {"dimensions": _dimensions, "location": _location}


class ValueTypes(dict[int, CType]):
    """The type that each member of an enum selects."""

    def __init__(self, types: Types, enum: str) -> None:
        self.types, self.enum = types, enum
        self.names: dict[int, str] = dict(types.api.VALUE_TYPES[enum])

    def name(self, tag: int) -> str:
        if tag not in self.names:
            raise ValueError(f"{tag:d} is not a member of {self.enum} that has a value")
        return self.names[tag]

    def __missing__(self, tag: int) -> CType:
        ctype = self[tag] = self.types[self.name(tag).partition(":")[0]]
        return ctype

    def sized(self, tag: int, size: int | None) -> CType:
        """The type for a value of `size` bytes, where the caller says how much room to give."""
        name = self.name(tag)
        if size is None or not name.endswith("[]"):
            return self[tag]
        element = self.types[name[:-2]]
        return ArrayType(element, checked_count(size) // element.size)


class OutArray(Marshaller):
    """An array that we allocate and the call fills. An array of char comes back as bytes.

    With `trim`, the result is only as long as the count is after the call.
    """

    is_result = True

    def __init__(self, element: CType, is_text: bool, count: Callable[[Cells], int], trim: bool) -> None:
        self.element, self.is_text, self.count, self.trim = element, is_text, count, trim

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        count = checked_count(self.count(cells))
        block = scratch(count * self.element.size)
        if self.is_text:
            memoryview(block)[:] = b" " * count  # what cuda.bindings leaves after the NUL
        # With a null array, a two-call query gives the count.
        return block.getPtr() if count else 0, (block, count)

    def result(self, state: tuple[Block, int], cells: Cells) -> Any:
        block, count = state
        count = min(count, self.count(cells)) if self.trim else count
        return bytes(block) if self.is_text else read_items(self.element, block.getPtr(), count)


class OutBorrowed(Marshaller):
    """An array that the library owns. It is copied at once, as the next call may free it."""

    is_result = True

    def __init__(self, element: CType, count: int) -> None:
        self.element, self.count = element, count

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        cell = scratch(8)
        return cell.getPtr(), cell

    def result(self, state: Block, cells: Cells) -> Any:
        address = int.from_bytes(state, "little")
        return read_items(self.element, address, cells[self.count]) if address else []


class Value(Marshaller):
    """The address of a value whose type the parameter at `tag` selects."""

    is_argument = True

    def __init__(self, types: ValueTypes, tag: int) -> None:
        self.types, self.tag = types, tag

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        ctype = self.types[cells[self.tag]]
        block = scratch(max(ctype.size, 8))
        return block.getPtr(), (block, ctype.write(values[self.index], block.getPtr()))


class ValueSize(Marshaller):
    """The address of the size of such a value. That of a string going in is its length with the NUL."""

    def __init__(self, types: ValueTypes, tag: int, value: int) -> None:
        self.types, self.tag, self.value = types, tag, value

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        text = values[self.value].encode() if isinstance(values[self.value], str) else values[self.value]
        size = len(text) + 1 if isinstance(text, bytes | bytearray) else self.types[cells[self.tag]].size
        cell = scratch(8)
        memoryview(cell)[:] = size.to_bytes(8, "little")
        return cell.getPtr(), cell


class OutValues(Marshaller):
    """Outputs typed by an enum, where `size` gives their room. With a `count`, an array of pointers to them."""

    is_result = True

    def __init__(self, types: ValueTypes, tag: int, count: int | None, size: int | None) -> None:
        self.types, self.tag, self.count, self.size = types, tag, count, size

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        count = 1 if self.count is None else cells[self.count]
        tags = first(values[self.tag], count, "attributes")
        sizes = [None] * count if self.size is None else first(values[self.size], count, "sizes")
        ctypes = [self.types.sized(tag, size) for tag, size in zip(tags, sizes, strict=True)]
        blocks = [scratch(max(ctype.size, size or 0, 8)) for ctype, size in zip(ctypes, sizes, strict=True)]
        pointers = words([block.getPtr() for block in blocks])
        return (blocks[0] if self.count is None else pointers).getPtr(), (ctypes, blocks, pointers)

    def result(self, state: tuple[list[CType], list[Block], Block], cells: Cells) -> Any:
        results = [ctype.read(block.getPtr()) for ctype, block in zip(*state[:2], strict=True)]
        return results[0] if self.count is None else results


def first(items: Any, count: int, what: str) -> list[Any]:
    """The items that a count covers. As elsewhere, None is no items and a single value is one."""
    given = [] if items is None else list(items) if hasattr(items, "__len__") else [items]
    if len(given) < count:
        raise LengthError(f"the list of {what} has {len(given)} items, but the call needs {count}")
    return given[:count]


def words(numbers: list[int]) -> Block:
    block = scratch(8 * len(numbers))
    memoryview(block)[:] = b"".join(number.to_bytes(8, "little") for number in numbers)
    return block


class OptionValues:
    """Option values as the driver takes them, each in a pointer's place. It writes some back."""

    def __init__(self, types: ValueTypes, tags: list[int], given: Any) -> None:
        self.given, self.types = given, [types[tag] for tag in tags]
        items = first(given, len(tags), "values")
        self.before, self.kept = [], []
        for tag, ctype, item in zip(tags, self.types, items, strict=True):
            word, keep = word_of(ctype, item)
            size_tag = types.name(tag).partition(":")[2]
            if size_tag and keep is not None and int(size_tag) in tags:
                size = items[tags.index(int(size_tag))]
                if size > len(keep):
                    raise LengthError(f"a log buffer has {len(keep)} bytes, but its size is given as {size}")
                if type(item) is bytes and len(item) <= 1:  # CPython shares these
                    word, keep = word_of(ctype, bytearray(item))
            self.before.append(word)
            self.kept.append(keep)
        self.block = words(self.before)

    def write_back(self) -> None:
        if isinstance(self.given, list) and len(self.given) >= len(self.before):
            for position, word in enumerate(memoryview(self.block).cast("Q")):
                if word != self.before[position]:
                    self.given[position] = self.types[position].read(self.block.getPtr() + 8 * position)


# The options of each live linker state: the driver goes on writing to them until it is destroyed.
_owned_options: dict[int, OptionValues] = {}


class Options(Marshaller):
    """Values for the options at `tag`. They belong to the handle that comes out at `owner`, if there is one."""

    is_argument = has_effect = True

    def __init__(self, types: ValueTypes, tag: int, count: int, owner: int | None) -> None:
        self.types, self.tag, self.count, self.owner = types, tag, count, owner

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        options = OptionValues(self.types, first(values[self.tag], cells[self.count], "options"), values[self.index])
        return options.block.getPtr() if options.types else 0, options

    def effect(self, state: OptionValues, cells: Cells, succeeded: bool) -> None:
        state.write_back()
        if succeeded and self.owner is not None:
            _owned_options[cells[self.owner]] = state


class Owner(Marshaller):
    """A handle that owns options."""

    is_argument = has_effect = True

    def __init__(self, ctype: CType, release: bool) -> None:
        self.ctype, self.release = ctype, release

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        handle, _ = word_of(self.ctype, values[self.index])
        return handle, (handle, _owned_options.get(handle))

    def effect(self, state: tuple[int, OptionValues | None], cells: Cells, succeeded: bool) -> None:
        handle, options = state
        if options is not None:
            options.write_back()
            # Another thread may have been given the same handle since.
            if self.release and succeeded and _owned_options.get(handle) is options:
                del _owned_options[handle]


class Callback(Marshaller):
    """An address or a callable. `lifetime` says how long the library may call it: "call", "once" or "process".

    Work on the stream at `stream` runs once, unless the stream is being captured into a graph.
    """

    is_argument = has_effect = True

    def __init__(self, types: Types, name: str, lifetime: str, is_captured: Callable[[Cells], bool]) -> None:
        self.types, self.name, self.lifetime, self.is_captured = types, name, lifetime, is_captured

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        value = values[self.index]
        if not callable(value) or is_c_function(value) or self.lifetime == "process" or self.is_captured(cells):
            return word_of(self.types[self.name], REGISTRY.address(self.types, self.name, value))[0], None
        thunk = REGISTRY.lend(self.types, self.name, value, once=self.lifetime == "once")
        return thunk.address, thunk

    def effect(self, state: Thunk | None, cells: Cells, succeeded: bool) -> None:
        if state is not None and (self.lifetime == "call" or not succeeded):
            state.release()
