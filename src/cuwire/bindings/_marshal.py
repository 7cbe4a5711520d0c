"""The kinds of parameter that are rare enough to be written in Python."""

from __future__ import annotations

from operator import index

from cuwire._engine.array_params import first_items
from cuwire._engine.lists import read_items
from cuwire._engine.values import Block, CType, IntegerType, LengthError, scratch
from cuwire.bindings._callbacks import REGISTRY, Thunk, is_c_function
from cuwire.bindings._symbols import CREATED_CONTEXTS
from cuwire.bindings._types import BASIC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._types import Types

    Values = tuple[Any, ...]  # the Python arguments, by position in the C prototype
    Cells = tuple[int, ...]  # the scalars and the lists' addresses as C has them, likewise


class Marshaller:
    """What the engine calls for a parameter at position `index`."""

    is_argument = is_result = has_effect = reviews = False
    is_last = False  # set if it reads a list as C has it, or must not be prepared for a call that is then refused
    direct_in: IntegerType | None = None  # set if an int or a handle of this type needs no marshalling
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


def _dimensions(value: Any) -> dict[str, Any]:
    sizes = tuple(value) if hasattr(value, "__len__") else (value,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"expected one to three dimensions, got {len(sizes)}")
    return dict(zip("xyz", sizes, strict=False))


def _location(device: Any) -> dict[str, Any]:
    """CUDA 12 names a place by a device's number, or by -1 for the host."""
    return {"type": 2} if device == -1 else {"type": 1, "id": device}


def adapter(name: str, is_strict: bool) -> Callable[[Any], dict[str, Any]]:
    """What gives the fields of a struct for a simpler value that may stand in for it."""
    fields = {"dimensions": _dimensions, "location": _location}[name]
    return (lambda value: {field: index(number) for field, number in fields(value).items()}) if is_strict else fields


class ValueTypes(dict[int, CType]):
    """The type that each member of an enum selects."""

    def __init__(self, types: Types, enum: str, type_named: Callable[[str], CType] | None = None) -> None:
        self.types, self.enum, self.type_named = types, enum, type_named or types.__getitem__
        self.names: dict[int, str] = dict(types.api.VALUE_TYPES[enum])

    def name(self, tag: int) -> str:
        if tag not in self.names:
            raise ValueError(f"{tag:d} is not a member of {self.enum} that has a value")
        return self.names[tag]

    def __missing__(self, tag: int) -> CType:
        return self.setdefault(tag, self.type_named(self.name(tag).partition(":")[0]))

    def arrays(self) -> dict[int, CType]:
        """The element, for each member that selects as many as the caller gives room for."""
        return {tag: self.types[name[:-2]] for tag, name in self.names.items() if name.endswith("[]")}


class ValueSize(Marshaller):
    """The address of the size of a value that a tag types. That of a string going in counts its NUL."""

    def __init__(self, types: ValueTypes, tag: int, value: int) -> None:
        self.types, self.tag, self.value = types, tag, value

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        text = values[self.value].encode() if isinstance(values[self.value], str) else values[self.value]
        room = self.types[cells[self.tag]].size
        cell = words([min(len(text) + 1, room) if isinstance(text, bytes | bytearray) else room])
        return cell.getPtr(), cell


def words(numbers: list[int]) -> Block:
    block = scratch(8 * len(numbers))
    memoryview(block)[:] = b"".join(number.to_bytes(8, "little") for number in numbers)
    return block


def _check_log(log: Any, length: int, size: int) -> None:
    if size > length:
        raise LengthError(f"a log buffer has {length} bytes, but its size is given as {size}")
    if type(log) is not bytes and memoryview(log).readonly:
        raise ValueError(f"the call writes to a log buffer, but this {type(log).__name__} is read-only")


class OptionValues:
    """Option values as the driver takes them, each in a pointer's place. It writes some back."""

    def __init__(self, types: ValueTypes, tags: list[int], given: Any) -> None:
        self.given, self.types = given, [types[tag] for tag in tags]
        items = first_items(given, len(tags))
        packed = list(map(word_of, self.types, items))
        for position, (tag, item) in enumerate(zip(tags, items, strict=True)):
            if (size_tag := types.name(tag).partition(":")[2]) and (log := packed[position][1]) is not None:
                sizes = (word for other, (word, _) in zip(tags, packed, strict=True) if other == int(size_tag))
                _check_log(item, len(log), max(sizes, default=0))
                if type(item) is bytes and len(item) <= 1:  # CPython shares these
                    packed[position] = word_of(self.types[position], bytearray(item))
        self.before, self.kept = [word for word, _ in packed], [keep for _, keep in packed]
        self.block = words(self.before)

    def write_back(self) -> None:
        if not isinstance(self.given, list):
            return
        for position, word in enumerate(memoryview(self.block).cast("Q")):
            if word != self.before[position]:
                try:
                    self.given[position] = self.types[position].read(self.block.getPtr() + 8 * position)
                except IndexError:  # the caller has shortened the list since
                    return


# The options of each live linker state: the driver goes on writing to them until it is destroyed.
_owned_options: dict[int, OptionValues] = {}


class Options(Marshaller):
    """Values for the options at `tag`. They belong to the handle that comes out at `owner`, if there is one."""

    is_argument = has_effect = is_last = True

    def __init__(self, types: ValueTypes, tag: int, count: int, owner: int | None) -> None:
        self.types, self.tag, self.count, self.owner = types, tag, count, owner

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        tags = read_items(BASIC["i32"], cells[self.tag], cells[self.count])
        options = OptionValues(self.types, tags, values[self.index])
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


class ContextOut(Marshaller):
    """The driver can't list its contexts, and the program's end must wait for each."""

    is_result = True

    def __init__(self, ctype: CType) -> None:
        self.ctype = ctype

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        cell = words([0])
        return cell.getPtr(), cell

    def result(self, state: Block, cells: Cells) -> Any:
        context = self.ctype.read(state.getPtr())
        CREATED_CONTEXTS.add(int(context))
        return context


class Callback(Marshaller):
    """An address or a callable. `lifetime` says how long the library may call it: "call", "once" or "process".

    Work on the stream at `stream` runs once, unless the stream is being captured into a graph.
    """

    is_argument = has_effect = is_last = True

    def __init__(self, types: Types, name: str, lifetime: str, is_captured: Callable[[Cells], bool]) -> None:
        self.types, self.name, self.lifetime, self.is_captured = types, name, lifetime, is_captured
        self.direct_in = self.ctype = types[name].strict()  # type: ignore[assignment]

    def prepare(self, values: Values, cells: Cells) -> tuple[int, Any]:
        value = values[self.index]
        if not callable(value) or is_c_function(value) or self.lifetime == "process" or self.is_captured(cells):
            return word_of(self.ctype, REGISTRY.address(self.types, self.name, value))[0], None
        thunk = REGISTRY.lend(self.types, self.name, value, once=self.lifetime == "once")
        return thunk.address, thunk

    def effect(self, state: Thunk | None, cells: Cells, succeeded: bool) -> None:
        if state is not None and (self.lifetime == "call" or not succeeded):
            state.release()
