"""The described parameters of a function in the "raising" convention, as the engine's."""

from __future__ import annotations

from cuwire._native import params as native
from cuwire._native.structs import StructType
from cuwire._native.values import AdaptedType
from cuwire.bindings import _kept, _queries
from cuwire.bindings._params import ParamBuilder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._params import Made


class RaisingParamBuilder(ParamBuilder):
    def _size_query(self, name: str) -> Callable[..., int]:
        return self.function(name, False)  # type: ignore[no-any-return]

    def _version(self, type_: str) -> int:
        return int(self.types.cls(type_)._layout.version) if type_ in self.types.api.STRUCTS else 0

    def kind_out(self, type_: str, pick: str | None = None, fills: str | None = None) -> Made:
        ctype = self.types[type_]
        if fills is not None:
            return _queries.ListedInRecord(self.types, type_, fills)
        if isinstance(ctype, StructType):
            return native.StructOut(ctype, self._version(type_), pick)
        return native.ScalarOut(ctype)

    def kind_request(self, type_: str) -> Made:
        ctype = self.types[type_]
        assert isinstance(ctype, StructType)
        return native.StructOut(ctype, self._version(type_), is_result=False)

    def kind_field(self, type_: str, of: str, field: str) -> Made:
        return native.FieldIn(self.positions[of], field)

    def kind_update(self, type_: str) -> Made:
        return _queries.Updated(self.types.cls(type_))

    def kind_kept(self, type_: str, owner: str) -> Made:
        return _kept.Kept(self.types[type_], self.positions[owner])

    def kind_destroyed(self, type_: str) -> Made:
        return _kept.Destroyed(self.types[type_])

    def kind_count(self, type_: str, initial: int = 0) -> Made:
        return native.Constant(initial, by_address=True)

    def kind_out_list(self, type_: str, count: str) -> Made:
        return _queries.Listed(self.types, type_, self.positions[count])

    def _out_array(self, type_: str, length: Callable[[tuple[int, ...]], int], trim: bool) -> Made:
        assert not trim, "a list whose length the call sets is an out_list"
        return _queries.Filled(self.types, type_, length)

    def kind_length(self, type_: str, of: str) -> Made:
        return _queries.Length(self.positions[of], self.types[self.described[self.positions[of]][2]].size)

    def kind_pointer(self, type_: str, count: str | None = None, written: bool = False) -> Made:
        if self._version(type_):
            return _queries.Versioned(self.types, type_, written)
        ctype, at = self.types[type_], self._position(count)
        is_implied = any(p[1] == "length" for p in self.described)

        def size(values: tuple[Any, ...], cells: tuple[int, ...]) -> int:
            if at is None:
                return 0 if is_implied else ctype.size
            return ctype.size * (_queries.peek(values[at]) if self.described[at][1] == "pointer" else cells[at])

        address = AdaptedType(self.types["void*"], _queries.of_class(getattr(ctype, "cls", None)))
        return native.BufferIn(address, -1, size, written)
