"""Makes a record class from its description: its fields and its NumPy dtype."""

from __future__ import annotations

from cuwire._engine import lists, records, structs
from cuwire._engine.values import Block, LengthError
from cuwire.bindings._records import Record, RecordArray, view_items

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np

    from cuwire.bindings._types import Types

FORMATS = {"char": "i1", "bool": "?", "handle": "i8"}


def make(types: Types, name: str) -> structs.StructType:
    size, align, fields = types.api.STRUCTS[name]
    is_array = types.api.RECORDS[name][1]
    ctype = structs.StructType(types.module, name, size, align, root=RecordArray if is_array else Record)
    ctype.cls._layout = layout = Layout(types, name, ctype)  # type: ignore[attr-defined]
    for field, offset, type_, pairs in fields:
        options = dict(pairs)
        is_counted = "count" in options and "holds" not in options  # with `holds`, Python sees only the address
        if is_counted or (type_.endswith("]") and not is_array and not type_.startswith("char")):
            descriptor: Any = Sequence(layout, field, offset, type_, options.get("count"))
        else:
            descriptor = structs.Field(field, offset, types[type_])
        if is_array and not is_counted:
            is_number = not type_.endswith("]") and type_ not in types.api.STRUCTS
            descriptor = records.Column(field, offset, size, types[type_], is_number)
        setattr(ctype.cls, field, descriptor)
    return ctype


def _split(type_: str) -> tuple[str, int | None]:
    """The element of `T[n]` or `T*`, and n."""
    element, _, room = type_.removesuffix("*").removesuffix("]").partition("[")
    return element, int(room) if room else None


class Layout:
    def __init__(self, types: Types, name: str, ctype: structs.StructType) -> None:
        self.types, self.dtype_name = types, types.api.RECORDS[name][0]
        self.size, _, self.fields = types.api.STRUCTS[name]
        self.names = [field[0] for field in self.fields]
        self.whole = structs.Field(name, 0, ctype)
        self.version: int = dict(self.fields[0][3]).get("version", 0)  # what the library expects in the first field
        described = ((field, offset, type_, dict(pairs)) for field, offset, type_, pairs in self.fields)
        self.arrays = [
            (field, offset, options.get("count"), *_split(options.get("holds", type_)))
            for field, offset, type_, options in described
            if "count" in options or type_ == "void*"
        ]
        self._dtypes: dict[bool, np.dtype[Any]] = {}

    def check(self, record: Record | RecordArray) -> None:
        """Raises if a count exceeds its array, here or in a record that this one points to."""
        if not self.arrays:
            return
        for item in record if isinstance(record, RecordArray) else [record]:
            for name, offset, counter, element, room in self.arrays:
                held = None if room else records.pointee(item, offset)
                length = held[1] // self.types[element].size if held and counter else room
                if counter and length is not None and (count := getattr(item, counter)) > length:
                    raise LengthError(f"{counter} is {count}, but {name} has {length} items")
                if held and isinstance(held[3], Record | RecordArray):
                    held[3]._layout.check(held[3])

    def _nested(self, type_: str) -> Layout | None:
        return self.types.cls(type_)._layout if type_ in self.types.api.STRUCTS else None

    def _all_nested(self) -> list[Layout]:
        return [nested for _, _, type_, _ in self.fields if (nested := self._nested(type_.partition("[")[0]))]

    def has_pointer(self) -> bool:
        return any("*" in type_ for _, _, type_, _ in self.fields) or any(map(Layout.has_pointer, self._all_nested()))

    def has_union(self) -> bool:
        overlaps = len({offset for _, offset, *_ in self.fields}) < len(self.fields)
        return overlaps or any(map(Layout.has_union, self._all_nested()))

    def dtype(self, published: bool = False) -> np.dtype[Any]:
        """The module's `*_dtype` is `published`: it is that of cuda.bindings, also where that narrows a field."""
        import numpy as np

        if published not in self._dtypes:
            names, offsets, types, options = zip(*self.fields, strict=True)
            if published:
                types = tuple(dict(pairs).get("dtype", type_) for type_, pairs in zip(types, options, strict=True))
            formats = [self.format(type_, published) for type_ in types]
            spec: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": self.size}
            self._dtypes[published] = np.dtype(spec)
        return self._dtypes[published]

    def format(self, type_: str, published: bool = False) -> Any:
        if type_.endswith("]"):
            element, length = type_[:-1].rsplit("[", 1)
            return self.format(element, published), (int(length),)
        if nested := self._nested(type_):
            return nested.dtype(published)
        if type_.endswith("*") or type_ in self.types.api.ENUMS:
            return "i8" if type_.endswith("*") else "i4"
        return FORMATS.get(type_) or f"{type_[0]}{int(type_[1:]) // 8}"


class Sequence:
    """An array in a record, or one that it points to. It reads as a live view, cut to the field `count`."""

    def __init__(self, layout: Layout, name: str, offset: int, type_: str, count: str | None) -> None:
        self.layout, self.name, self.offset, self.count = layout, name, offset, count
        self.element, self.room = _split(type_)
        self.field = structs.Field(name, offset, layout.types[type_ if self.room else "void*"])

    def __get__(self, record: Any, cls: type) -> Any:
        if record is None:
            return self
        if isinstance(record, RecordArray) and len(record) != 1:
            return [self.__get__(item, cls) for item in record]
        size = self.layout.types[self.element].size
        count: int = getattr(record, self.count) if self.count else self.room or 0
        if self.room is not None:
            address, length, readonly, owner = record.ptr + self.offset, self.room * size, False, record
        elif held := records.pointee(record, self.offset):
            address, length, readonly, owner = held
        else:
            address = self.field.__get__(record, cls)
            length, readonly, owner = count * size if address else 0, False, record
        return self.items(records.view(Block, address, max(min(count * size, length), 0), owner, readonly))

    def items(self, memory: Block) -> Any:
        types = self.layout.types
        if self.element not in types.api.STRUCTS:
            import numpy as np

            numbers = np.frombuffer(memoryview(memory), self.layout.format(self.element))
            return numbers if len(numbers) or self.room else []  # as in cuda.bindings: `if` refuses an empty array
        cls: Any = types.cls(self.element)
        return cls.from_buffer(memory) if issubclass(cls, RecordArray) else view_items(cls, memory)

    def __set__(self, record: Any, value: Any) -> None:
        if isinstance(record, RecordArray) and len(record) != 1:
            raise ValueError(f"set {type(record).__name__}.{self.name} one item at a time")
        element = self.layout.types[self.element]
        items = list(value) if hasattr(value, "__len__") else [] if value is None else [value]
        if self.count is None and len(items) != self.room:
            raise ValueError(f"{type(record).__name__}.{self.name}: expected {self.room} items, got {len(items)}")
        if self.room is not None:
            self.field.__set__(record, items)
        elif isinstance(value, Record | RecordArray) and type(value) is getattr(element, "cls", None):
            self.field.__set__(record, value)  # not a copy, so that the caller sees what the library writes
        else:
            self.field.__set__(record, lists.pack(element, items) if items else None)
        if self.count is not None:
            setattr(record, self.count, len(items))
