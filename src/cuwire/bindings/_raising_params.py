"""The described parameters of a function in the "raising" convention, as the engine's."""

from __future__ import annotations

from cuwire._engine import array_params, queries
from cuwire._engine import params as native
from cuwire._engine.structs import StructType
from cuwire._engine.values import AdaptedType
from cuwire.bindings import _kept, _queries
from cuwire.bindings._params import ParamBuilder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cuwire.bindings._params import Made

TYPECODES = {"char": "c", "i8": "b", "u8": "B", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "handle": "q"}


def _code(element: str) -> str:
    return TYPECODES.get(element, "I")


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
            return native.StructOut(
                ctype, self._version(type_), pick, reuses=not self.types.cls(type_)._layout.has_pointer()
            )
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
        return queries.Listed(self.types[type_], _code(type_), self._count(count), self.types.api.LIBRARY["grows"])

    def kind_out_array(
        self, type_: str, count: str | int = 0, count_call: str | None = None, trim: bool = False
    ) -> Made:
        assert not trim and not count_call, "a list whose length the library gives is an out_list"
        if type_ == "char":
            return array_params.ArrayOut(self.types[type_], self._count(count), None, False, str)
        return queries.Filled(self.types[type_], _code(type_), self._count(count))

    def kind_length(self, type_: str, of: str) -> Made:
        return queries.Length(self.positions[of], self.types[self.described[self.positions[of]][2]].size)

    def kind_pointer(self, type_: str, count: str | None = None, written: bool = False) -> Made:
        if self._version(type_):
            return _queries.Versioned(self.types, type_, written)
        ctype = self.types[type_]
        address = AdaptedType(self.types["void*"], _queries.of_class(getattr(ctype, "cls", None)))
        if count is not None and self.described[at := self.positions[count]][1] == "pointer":
            return array_params.BufferIn(address, written, lambda values, _: ctype.size * _queries.peek(values[at]))
        is_implied = any(p[1] == "length" for p in self.described)
        item, rows = self._count(ctype.size), self._count(count or int(not is_implied))
        return array_params.BufferIn(address, written, size=item, pitch=item, rows=rows)
