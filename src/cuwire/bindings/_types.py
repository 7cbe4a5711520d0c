"""Makes a library's C types and their Python classes from its description, each on first use."""

from __future__ import annotations

from _thread import RLock

from cuwire._engine import lists, structs, values
from cuwire._engine.kernel_params import KernelParamsType
from cuwire.bindings._callbacks import REGISTRY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _integer(name: str, cls: type[values.IntegerType] = values.IntegerType) -> values.IntegerType:
    signed, bits = name[0] == "i", int(name[1:])
    return cls(f"{'a signed' if signed else 'an unsigned'} {bits}-bit integer", bits // 8, signed)


def _from_ctypes(ctype: Any, is_strict: bool) -> values.CType:
    import ctypes

    code = getattr(ctype, "_type_", None)
    if code in ("P", "z") or (isinstance(ctype, type) and issubclass(ctype, ctypes._Pointer)):
        return values.ADDRESS.strict()
    if code in ("f", "d"):
        return values.FloatType(ctypes.sizeof(ctype), is_strict)
    if code == "?":
        return BASIC["bool"] if is_strict else values.AdaptedType(BASIC["bool"], bool)
    if isinstance(code, str) and code in "bhilqBHILQ":
        name = f"{'i' if code.islower() else 'u'}{8 * ctypes.sizeof(ctype)}"
        return (BASIC[name] if is_strict or code.islower() else _integer(name, values.WrappingType)).strict()
    if code in ("c", "u"):
        character = BASIC[f"u{8 * ctypes.sizeof(ctype)}"]
        return values.AdaptedType(character, lambda value: ord(value) if isinstance(value, bytes | str) else value)
    raise TypeError(f"expected a ctypes scalar type, or a value of the type {ctype!r}")


BASIC: dict[str, values.CType] = {
    **{sign + bits: _integer(sign + bits) for sign in "iu" for bits in ("8", "16", "32", "64")},
    "char": _integer("i8"),
    "bool": values.BoolType(),
    "f32": values.FloatType(4),
    "f64": values.FloatType(8),
    "void*": values.AddressType(),
    "image": values.AddressType(takes_text=True),
    "void**": KernelParamsType(_from_ctypes),
    "char*": values.TextType(),
    "char*?": values.TextType(nullable=True),
}
PLAIN: dict[str, values.CType] = {
    "void*": BASIC["void*"].strict(),  # these bindings read through some addresses themselves
    "image": BASIC["image"].strict(),
    "char*": values.TextType(decodes=True),
    "handle": values.PlainHandleType("a handle"),
    "address": values.PlainHandleType("an address"),
    "text": values.TextType(takes_address=True),
}


class Types:
    def __init__(
        self,
        api: Any,
        module: str,
        major: Callable[[], int | None],
        methods: dict[str, dict[str, Any]],
        base: Callable[[], Types] | None,
    ) -> None:
        self.api, self.module, self.major, self.methods, self.base = api, module, major, methods, base
        # Under the "raising" convention Python sees handles and enums as ints, text as str and structs as records.
        self.plain = api.LIBRARY["convention"] == "raising"
        self._made = dict(BASIC)
        if self.plain:
            self._made |= PLAIN
        self._unfinished: dict[str, values.CType] = {}
        self._classes: dict[str, type] = {}
        self._lock = RLock()  # a class must be made once only

    def names(self) -> set[str]:
        api = self.api
        names = (*api.ENUMS, *api.STRUCTS, *api.HANDLES, *api.CALLBACKS, *api.ALIASES)
        return {name for name in names if not name.startswith("_")}

    def root(self, name: str) -> str:
        while name in self.api.ALIASES:
            name = self.api.ALIASES[name]
        return name

    def cls(self, name: str) -> Any:
        if self.root(name) not in self.api.ENUMS:
            return self[name].cls  # type: ignore[attr-defined]
        from cuwire.bindings import _enums

        name = self.root(name)
        with self._lock:
            if name not in self._classes:
                self._classes[name] = _enums.make(self.module, name, self.api.ENUMS[name])
            return self._classes[name]

    def __getitem__(self, name: str) -> values.CType:
        if name in self._made:
            return self._made[name]
        with self._lock:
            if made := self._made.get(name) or self._unfinished.get(name):  # a struct may point to its own kind
                return made
            if self._unfinished:  # it may refer to one of those, so other threads must not see it yet
                return self._unfinished.setdefault(name, self._make(name))
            try:
                made = self._unfinished[name] = self._make(name)
                self._made.update(self._unfinished)
            finally:
                self._unfinished.clear()
            return made

    def _make(self, name: str) -> values.CType:
        api, root = self.api, self.root(name)
        if name.endswith("]"):
            element, length = name[:-1].rsplit("[", 1)
            if self.plain and element == "char":
                return lists.BytesType(int(length), string=True, decodes=True)
            if not self.plain and element in ("char", "u8", "string"):
                return lists.BytesType(int(length), string=element == "string")
            return lists.ArrayType(self[element], int(length))
        if root in api.STRUCTS and self.plain:
            from cuwire.bindings import _record_types

            return _record_types.make(self, name)
        if root in api.ENUMS:
            signed = any(value < 0 for _, value in api.ENUMS[root])
            return values.EnumType(name, signed, int if self.plain else lambda value: self._member(root, value))
        if root in api.STRUCTS:
            return self._struct(name)
        if self.base is not None and root not in api.CALLBACKS and root not in api.HANDLES:
            return self.base()[root]
        return self._handle(name, "void*" if root in api.CALLBACKS else api.HANDLES[root])

    def _member(self, enum: str, value: int) -> Any:
        from cuwire.bindings import _enums

        return _enums.member(self.cls(enum), value)

    def _handle(self, name: str, storage: str) -> values.CType:
        is_pointer = storage == "void*"
        base = self.cls(self.api.ALIASES[name]) if name in self.api.ALIASES else values.Handle
        if name in self.api.LIBRARY.get("subclasses", ()) and self.base is not None:
            base = self.base().cls(self.api.LIBRARY["subclasses"][name])
        ctype = values.HandleType(self.module, name, BASIC[storage].size, storage[0] == "i", is_pointer, base)
        for method, function in self.methods.get(name, {}).items():
            setattr(ctype.cls, method, function)
        return ctype

    def _struct(self, name: str) -> structs.StructType:
        if name in self.api.ALIASES:
            base = self[self.api.ALIASES[name]]
            assert isinstance(base, structs.StructType)
            return structs.StructType(self.module, name, base.size, base.align, base)
        size, align, fields = self.api.STRUCTS[name]
        if any(name == older for _, older in self.api.OLDER_STRUCTS):
            size, align, fields = self.api.OLDER_STRUCTS.get((self.major(), name), (size, align, fields))
        ctype = self._unfinished[name] = structs.StructType(self.module, name, size, align)
        layout = {field: (offset, type_) for field, offset, type_, _ in fields}
        for field, offset, type_, options in fields:
            ctype.add_field(field, offset, self._list(field, layout, dict(options)) if options else self._slot(type_))
        if ones := self.api.LIBRARY.get("starts_at_one"):
            starts = [0] if name == ones else [offset for _, offset, type_, _ in fields if type_ == ones]
            ctype.start_at_one(start + offset for start in starts for _, offset, *_ in self.api.STRUCTS[ones][2])
        ctype.choose_by_type({tag: member for member, tag in self.api.LIBRARY.get("unions", {}).get(name, {}).items()})
        counts = {field: dict(options).get("count") for field, _, _, options in fields}
        for setter, names in self.api.JOINT_SETTERS.get(name, {}).items():
            setattr(ctype.cls, setter, _joint_setter(names, counts[names[0]]))  # type: ignore[arg-type]
        return ctype

    def _slot(self, type_: str) -> values.CType:
        if type_ not in self.api.CALLBACKS:
            return self[type_]
        # The library copies the pointer out of the struct and may call it at any later time.
        return values.AdaptedType(self[type_], lambda value: REGISTRY.address(self, type_, value))

    def _list(self, name: str, layout: dict[str, tuple[int, str]], options: dict[str, Any]) -> lists.ListType:
        offset, type_ = layout[name]
        count, count_type, delta = options["count"], None, 0
        if isinstance(count, str):
            count_type, delta = self[layout[count][1]], layout[count][0] - offset
        return lists.ListType(name, self[type_[:-1]], count, count_type, delta, options.get("output", False))


def _joint_setter(names: tuple[str, ...], count: str) -> Callable[..., None]:
    from inspect import Parameter, Signature

    signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *names)])

    def setter(*args: Any, **kwargs: Any) -> None:
        """Sets these lists, which must have one length, and the count that they share."""
        given = signature.bind(*args, **kwargs).arguments
        lengths = {len(given[name]) for name in names}
        if len(lengths) != 1:
            raise ValueError(f"{' and '.join(names)} must have the same length")
        values = {name: given[name] for name in names} | {count: lengths.pop()}
        for struct in (given["self"].__copy__(), given["self"]):  # so that a bad item changes nothing
            for name, value in values.items():
                setattr(struct, name, value)

    setter.__signature__ = signature  # type: ignore[attr-defined]
    return setter
