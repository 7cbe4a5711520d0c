"""Turns a function's described parameters into the engine's."""

from __future__ import annotations

from cuwire._engine import array_params
from cuwire._engine import params as native
from cuwire._engine.structs import StructType
from cuwire._engine.values import CType, IntegerType
from cuwire.bindings import _marshal
from cuwire.bindings._abi import Placement
from cuwire.bindings._symbols import OLDER_MAJOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._types import Types

    Described = tuple[str, str, str, tuple[tuple[str, Any], ...]]  # name, kind, type, options
    Made = native.Param | _marshal.Marshaller


class ParamBuilder:
    """Each kind of parameter has a method here, which takes its type and its options."""

    def __init__(
        self,
        types: Types,
        described: tuple[Described, ...],
        result: str,
        function: Callable[[str, bool], Any],
        is_strict: bool = False,
    ) -> None:
        described = tuple(p for p in described if ("older", True) not in p[3] or types.major() == OLDER_MAJOR)
        self.types, self.described, self.function, self.is_strict = types, described, function, is_strict
        self.positions = {param[0]: index for index, param in enumerate(described)}
        self.placement = Placement(returns_struct=result != "void" and types[result].size > 16)

    def build(self) -> tuple[native.Param, ...]:
        return tuple(self._param(index, *param) for index, param in enumerate(self.described))

    def _param(self, index: int, name: str, kind: str, type_: str, pairs: tuple[tuple[str, Any], ...]) -> native.Param:
        options = dict(pairs)
        default = options.pop("default", ...)
        param = getattr(self, f"kind_{kind}")(type_, **options)
        if isinstance(param, _marshal.Marshaller):
            param.index = index
            param = native.Custom(param)
        assert isinstance(param, native.Param)
        if kind == "field":
            param.place(name, index, 0, 0)
        elif kind == "in" and type_ in ("f32", "f64"):
            param.place(name, index, self.placement.float_word())
        else:
            param.place(name, index, *self.placement.words(self.types[type_].size if kind == "in" else 8))
        if default is not ...:
            param.set_default(default)
        return param

    def _input(self, type_: str) -> CType:
        return self.types[type_].strict() if self.is_strict else self.types[type_]

    def _value_inputs(self, table: str) -> _marshal.ValueTypes:
        return _marshal.ValueTypes(self.types, table, self._input)

    def _position(self, name: str | None) -> int | None:
        return None if name is None else self.positions[name]

    def _count(self, given: str | int) -> tuple[int, int]:
        """A parameter's position, or -1 and a constant."""
        return (self.positions[given], 0) if isinstance(given, str) else (-1, given)

    def kind_constant(self, type_: str, value: int) -> Made:
        return native.Constant(value)

    def kind_ignored(self, type_: str, older: bool = False) -> Made:
        return native.Constant(0, by_address=True)

    def kind_in(self, type_: str, adapt: str | None = None) -> Made:
        ctype = self._input(type_)
        if isinstance(ctype, StructType):
            fields = _marshal.adapter(adapt, self.is_strict) if adapt else None
            return native.StructIn(ctype, self.placement.by_address(ctype.size), fields)
        return native.IntegerIn(ctype) if isinstance(ctype, IntegerType) else native.In(ctype)

    def kind_ref(self, type_: str, optional: bool = False) -> Made:
        return native.Ref(self._input(type_), optional)

    def kind_inout(self, type_: str, optional: bool = False) -> Made:
        return native.Ref(self._input(type_), optional, is_result=True)

    def kind_out(self, type_: str) -> Made:
        ctype = self.types[type_]
        return native.StructOut(ctype) if isinstance(ctype, StructType) else native.ScalarOut(ctype)

    def kind_out_context(self, type_: str) -> Made:
        return _marshal.ContextOut(self.types[type_])

    def kind_buffer(self, type_: str, written: bool = False, size_call: str = "", **extent: str | int) -> Made:
        ctype = self._input("image" if type_ == "image" else "void*")
        if size_call:
            ask = self._size_query(size_call)
            return array_params.BufferIn(ctype, written, lambda _, cells: ask(cells[0]))
        return array_params.BufferIn(ctype, written, None, **{key: self._count(of) for key, of in extent.items()})

    def _size_query(self, name: str) -> Callable[..., int]:
        """A failure gives 0: the call itself will fail in the same way, and report that in its own form."""
        query = self.function(name, False)
        return lambda *arguments: query(*arguments)[1] or 0

    def kind_array(
        self,
        type_: str,
        count: str | int = 0,
        less: int = 0,
        size: str | None = None,
        per: str | None = None,
        optional: bool = False,
        update: bool = False,
        address: bool = False,
    ) -> Made:
        counter = size or (count if isinstance(count, str) else None)
        offset = (count if isinstance(count, int) else 0) - less
        at, divisor = self.positions.get(counter or "", -1), self.positions.get(per or "", -1)
        return array_params.ArrayIn(self._input(type_), at, divisor, offset, optional, update, address)

    def kind_out_array(
        self, type_: str, count: str | int = 0, count_call: str | None = None, trim: bool = False
    ) -> Made:
        ask = self._size_query(count_call) if count_call else None
        return array_params.ArrayOut(
            self.types[type_], self._count(count), ask, trim, bytes if type_ == "char" else None
        )

    def kind_out_borrowed(self, type_: str, count: str) -> Made:
        return array_params.BorrowedOut(self.types[type_], self.positions[count])

    def kind_value(self, type_: str, tag: str, table: str) -> Made:
        return native.TaggedIn(self._value_inputs(table), self.positions[tag])

    def kind_value_size(self, type_: str, of: str) -> Made:
        options = dict(self.described[self.positions[of]][3])
        types = _marshal.ValueTypes(self.types, options["table"])
        return _marshal.ValueSize(types, self.positions[options["tag"]], self.positions[of])

    def kind_out_value(self, type_: str, tag: str, table: str, size: str | None = None) -> Made:
        if size is None:
            return native.TaggedOut(_marshal.ValueTypes(self.types, table), self.positions[tag])
        return self.kind_out_values(type_, tag, table, None, size)

    def kind_out_values(self, type_: str, tag: str, table: str, count: str | None, size: str | None = None) -> Made:
        types = _marshal.ValueTypes(self.types, table)
        return array_params.ValuesOut(types, *(self.positions.get(name or "", -1) for name in (tag, count, size)))

    def kind_options(self, type_: str, tag: str, table: str, count: str, owner: str | None = None) -> Made:
        types = self._value_inputs(table)
        return _marshal.Options(types, self.positions[tag], self.positions[count], self._position(owner))

    def kind_owner(self, type_: str, release: bool = False) -> Made:
        return _marshal.Owner(self._input(type_), release)

    def kind_callback(self, type_: str, lifetime: str, stream: str | None = None) -> Made:
        def is_captured(cells: tuple[int, ...]) -> bool:
            if stream is None:
                return False
            is_capturing = self.function(self.types.api.LIBRARY["is_capturing"], False)
            return bool(is_capturing(cells[self.positions[stream]])[1])

        return _marshal.Callback(self.types, type_, lifetime, is_captured)
