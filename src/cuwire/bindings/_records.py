"""The structs of the libraries in the "raising" convention. NumPy is imported only where an array is asked for."""

from __future__ import annotations

from _operator import index

from cuwire._engine import records
from cuwire._engine.structs import Struct
from cuwire._engine.values import Block, truncated

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, ClassVar, Self, SupportsIndex, TypeVar

    import numpy as np
    from numpy.typing import NDArray

    from cuwire.bindings._record_types import Layout

    R = TypeVar("R", bound="Record")


class _Base(Struct):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    _layout: ClassVar[Layout]

    def _assign(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            if name not in self._layout.names:
                raise TypeError(f"{type(self).__name__} has no field {name!r}; it has {', '.join(self._layout.names)}")
            setattr(self, name, value)

    if TYPE_CHECKING:

        @property
        def ptr(self) -> int: ...
    else:
        ptr = property(Block.getPtr, doc="The address of the first byte. It is valid for as long as this object lives.")
    __int__ = Block.getPtr

    def _bytes(self) -> memoryview:
        return memoryview(records.view(Block, self.getPtr(), records.extent(self), self))

    @property
    def _data(self) -> NDArray[Any]:
        import numpy as np

        return np.frombuffer(self._bytes(), self._layout.dtype())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._bytes() == other._bytes()

    def _shown(self) -> str:
        names = (name for name in self._layout.names if not name.startswith("reserved"))
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @classmethod
    def from_buffer(cls, buffer: object) -> Self:
        """A view of a contiguous buffer, read-only if that is."""
        address, size, readonly, owner = records.borrow(buffer)
        one, is_array = cls._ctype.size, issubclass(cls, RecordArray)
        if size % one if is_array else size != one:
            raise ValueError(f"{cls.__name__} needs {'a multiple of ' * is_array}{one} bytes, got {size}")
        return records.view(cls, address, size, owner, readonly)

    @classmethod
    def from_data(cls, data: NDArray[Any]) -> Self:
        """A view of a NumPy array that has this class's dtype."""
        import numpy as np

        if not isinstance(data, np.ndarray):
            raise TypeError(f"expected a NumPy array, got {type(data).__name__}")
        if data.dtype not in (cls._layout.dtype(), cls._layout.dtype(published=True)):
            raise ValueError(f"expected an array of {cls._layout.dtype_name}, got one of {data.dtype}")
        if data.size != 1 and (data.ndim != 1 or not issubclass(cls, RecordArray)):
            raise ValueError(f"a {cls.__name__} can't be a view of an array of shape {data.shape}")
        if not data.flags.c_contiguous:
            raise ValueError("expected a contiguous array, got a strided one")
        return records.view(cls, data.ctypes.data, data.nbytes, data, not data.flags.writeable)

    @classmethod
    def _at(cls, ptr: SupportsIndex, count: int, readonly: bool, owner: object) -> Self:
        address = index(ptr)
        if address <= 0:
            raise ValueError(f"expected an address, got {address}")
        return records.view(cls, address, records.checked_count(count) * cls._ctype.size, owner, readonly)


class Record(records.Single, _Base):
    """One C struct or union. It starts zeroed, and takes its fields as keywords."""

    __slots__ = ()

    @classmethod
    def from_ptr(cls, ptr: SupportsIndex, readonly: bool = False, owner: object = None) -> Self:
        """A view of the memory that `owner` keeps alive or, with no owner, a copy."""
        if owner is None:
            owner = cls._at(ptr, 1, readonly, None).__copy__()
            ptr = owner.ptr
        return cls._at(ptr, 1, readonly, owner)

    def __setitem__(self, key: int | str, value: Any) -> None:
        """Sets a field by name, or with the key 0 the whole record from a NumPy array."""
        if isinstance(key, str):
            self._assign({key: value})
        elif key == 0 and isinstance(value, _Base):
            self._layout.whole.__set__(self, value)
        elif key == 0:
            self._data[:] = value
        else:
            raise IndexError(f"there is no item {key} in a {type(self).__name__}")

    def __repr__(self) -> str:
        return self._shown()


def view_items(cls: type[R], buffer: object) -> list[R]:
    """Views of the records that lie in a row in a buffer."""
    address, size, readonly, owner = records.borrow(buffer)
    return [records.view(cls, address + at, cls._ctype.size, owner, readonly) for at in range(0, size, cls._ctype.size)]


def _has_records(value: object) -> bool:
    return isinstance(value, _Base) or (isinstance(value, list | tuple) and any(isinstance(i, _Base) for i in value))


def _without_loss(value: Any, dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    """As an array of a column's type: structs of that very type, or integers that fit."""
    import numpy as np

    given = np.asarray(value, None if hasattr(value, "dtype") else object)
    if given.dtype == dtype or (dtype.names and given.dtype.names == dtype.names):
        return given
    if dtype.names:
        raise TypeError(f"{where}: expected records, or a NumPy array of their dtype, got {type(value).__name__}")
    if given.dtype == np.uint8 and dtype == np.int8:  # text
        return given.view(dtype)
    limits = np.iinfo(dtype)
    for number in given.flat:
        if not limits.min <= truncated(f"{where}: each value", number) <= limits.max:
            raise OverflowError(f"{where}: {number} is out of range ({limits.min} to {limits.max})")
    return given.astype(dtype)


class RecordArray(records.Several, _Base):
    """`size` C structs in a row. With one item a number field is a number; otherwise it is a NumPy array.

    Types describe one item, as indexing and iterating give. For a typed column, use `array["name"]`.
    """

    __slots__ = ()

    @classmethod
    def from_ptr(cls, ptr: SupportsIndex, size: int = 1, readonly: bool = False, owner: object = None) -> Self:
        """A view of `size` items. `owner` is kept alive with it."""
        return cls._at(ptr, size, readonly, owner)

    def _exported(self) -> NDArray[Any] | None:
        """The buffer protocol can't describe a union, so an array with one is plain bytes."""
        return None if self._layout.has_union() else self._data

    def _column(self, name: str) -> NDArray[Any]:
        import numpy as np

        column = self._data[name]
        return column.view(np.recarray) if column.dtype.names else column

    def _set_column(self, column: records.Column, value: Any) -> None:
        if records.is_readonly(self):
            raise ValueError(f"this {type(self).__name__} is read-only")
        # NumPy's own assignment would cut a float short, wrap an integer, and fill a struct from a number.
        if not column.is_number and not isinstance(value, str | bytes) and not _has_records(value):
            target = self._data[column.name]
            target[...] = _without_loss(value, target.dtype, f"{type(self).__name__}.{column.name}")
            return
        is_column = hasattr(value, "__len__") and not isinstance(value, str | bytes | bytearray | memoryview)
        if column.is_number:
            is_column &= not isinstance(value, Block)
        elif is_column:  # one item's value may be a list of records too
            is_column = self._data[column.name].ndim == 1
        values = list(value) if is_column else [value]
        if len(values) not in (1, len(self)):
            raise ValueError(f"{type(self).__name__}.{column.name}: expected {len(self)} values, got {len(values)}")
        for value in values if len(self) > 1 else ():  # so that a bad value changes nothing
            column.field.__set__(type(self)(), value)
        for position, item in enumerate(self):
            column.field.__set__(item, values[position % len(values)])

    def _items(self, start: int, count: int) -> Self:
        size = self._ctype.size
        return records.view(type(self), self.getPtr() + start * size, count * size, self)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def _select(self, key: Any) -> Any:
        """self[key], for any key but an int."""
        if isinstance(key, str):
            return self._column(key)
        key = slice(None) if key is ... else key
        if isinstance(key, slice) and key.step in (None, 1):
            chosen = range(len(self))[key]
            return self._items(chosen.start, len(chosen))
        if isinstance(key, slice) or hasattr(key, "__len__"):
            copy = self._data[key].copy()
            copy.flags.writeable = False  # a change to it would be lost
            return self.from_data(copy)
        return self[int(index(key))]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str) and isinstance(column := getattr(type(self), key, None), records.Column):
            self._set_column(column, value)
            return
        if isinstance(key, str) or not isinstance(value, type(self)):
            self._data[key] = value._data if isinstance(value, _Base) else value
            return
        import numpy as np

        positions, sources = np.arange(len(self))[key].reshape(-1), list(value.__copy__())
        if len(sources) not in (1, len(positions)):
            raise ValueError(f"expected {len(positions)} items, got {len(sources)}")
        for number, position in enumerate(positions):  # unlike NumPy, this keeps alive what the items point to
            self._layout.whole.__set__(self._items(position, 1), sources[number % len(sources)])

    def __copy__(self) -> Self:
        result = type(self)(len(self))
        for item, source in zip(result, self, strict=True):
            self._layout.whole.__set__(item, source)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (len(self),), super().__reduce__()[2]

    def __repr__(self) -> str:
        return self._shown() if len(self) == 1 else f"<{type(self).__name__} of {len(self)} items>"
