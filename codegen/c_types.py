"""A library's declarations as C spells them. The descriptions keep only sizes, but Cython knows a type by its name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clang.cindex import CursorKind, TypeKind

from codegen.parse import Cursor, Type, symbol_of

RECORDS = {CursorKind.STRUCT_DECL: "struct", CursorKind.UNION_DECL: "union"}
TAGS = {**RECORDS, CursorKind.ENUM_DECL: "enum"}


@dataclass(frozen=True)
class CType:
    """`const char *const name[3]` has the base "char", is constant, and has one constant pointer and one length."""

    base: str
    is_const: bool = False
    pointers: tuple[bool, ...] = ()  # whether each is constant, from the base outwards
    lengths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Signature:
    result: CType
    params: tuple[tuple[str, CType], ...]


@dataclass
class Named:
    """A struct, a union, an enum, a typedef, or the typedef of a function ("callback")."""

    kind: str
    header: str
    has_tag: bool = False  # whether C writes the kind before the name
    fields: list[tuple[str, CType]] | None = None  # None while it is incomplete
    members: dict[str, int] = field(default_factory=dict)
    target: CType | None = None
    signature: Signature | None = None


class Declarations:
    """`types` is in an order in which each follows those that it holds."""

    def __init__(self, cursors: Sequence[Cursor]) -> None:
        self.types: dict[str, Named] = {}
        self.functions: dict[str, Signature] = {}
        self.macros: dict[str, str] = {}  # and the header of each
        self._names: dict[int, str] = {}
        self._unnamed: Counter[str] = Counter()
        for cursor in cursors:
            if cursor.kind == CursorKind.FUNCTION_DECL:
                self.functions[symbol_of(cursor)] = self._signature(cursor.type, list(cursor.get_arguments()))
            elif cursor.kind == CursorKind.TYPEDEF_DECL and not cursor.spelling.startswith("PFN_"):
                self._typedef(cursor)
            elif cursor.kind in TAGS:
                self._tagged(cursor)
            elif cursor.kind == CursorKind.MACRO_DEFINITION:
                self.macros[cursor.spelling] = _header(cursor)

    def _signature(self, function: Type, params: list[Cursor]) -> Signature:
        typed = tuple((param.spelling, self._type(param.type, param)) for param in params)
        return Signature(self._type(function.get_result()), typed)

    def _type(self, type_: Type, declarer: Cursor = None) -> CType:
        if type_.kind == TypeKind.CONSTANTARRAY:
            element = self._type(type_.element_type)
            return replace(element, lengths=(type_.element_count, *element.lengths))
        if type_.kind == TypeKind.POINTER:
            pointee = self._type(type_.get_pointee(), declarer)
            return replace(pointee, pointers=(*pointee.pointers, type_.is_const_qualified()))
        declaration = type_.get_declaration()
        if declaration.kind == CursorKind.TYPEDEF_DECL:
            base = self._typedef(declaration)
        elif declaration.kind in TAGS:
            base = self._tagged(declaration)
        elif type_.get_canonical().kind == TypeKind.FUNCTIONPROTO:  # written out, so it has no name of its own
            base = self._callback(f"_{declarer.semantic_parent.spelling}_{declarer.spelling}", type_, declarer)
        else:
            base = type_.spelling.removeprefix("const ").removeprefix("volatile ")
        return CType(base, type_.is_const_qualified())

    def _callback(self, name: str, function: Type, declarer: Cursor, pointers: tuple[bool, ...] = ()) -> str:
        params = [child for child in declarer.get_children() if child.kind == CursorKind.PARM_DECL]
        signature = self._signature(function, params)
        self.types[name] = Named("callback", _header(declarer), signature=signature, target=CType("", False, pointers))
        return name

    def _typedef(self, cursor: Cursor) -> str:
        name, target = str(cursor.spelling), cursor.underlying_typedef_type
        if name in self.types:
            self.types[name].has_tag = False  # as in `typedef struct dim3 dim3`
            return name
        pointee = target.get_pointee() if target.kind == TypeKind.POINTER else target
        if pointee.get_canonical().kind == TypeKind.FUNCTIONPROTO and not pointee.get_declaration().spelling:
            return self._callback(name, pointee, cursor, (False,) * (target.kind == TypeKind.POINTER))
        renamed = self._type(target)
        if renamed == CType(name):
            self.types[name].has_tag = False
        else:
            self.types[name] = Named("typedef", _header(cursor), target=renamed)
        return name

    def _tagged(self, cursor: Cursor) -> str:
        cursor = cursor.get_definition() or cursor.canonical
        if cursor.hash not in self._names:
            kind = TAGS[cursor.kind]
            name = self._names[cursor.hash] = cursor.spelling
            named = Named(kind, _header(cursor), has_tag=cursor.type.spelling.startswith(f"{kind} "))
            if kind == "enum":
                named.members = {member.spelling: member.enum_value for member in cursor.get_children()}
            elif cursor.is_definition():
                named.fields = list(self._fields(cursor.type))
            if cursor.is_anonymous():
                name = self._names[cursor.hash] = f"anon_{kind}{self._unnamed[kind]}"
                self._unnamed[kind] += 1
            self.types[name] = named
        return self._names[cursor.hash]

    def _fields(self, record: Type) -> Iterator[tuple[str, CType]]:
        for member in record.get_fields():
            yield member.spelling if member.spelling.isidentifier() else "", self._type(member.type, member)


def _header(cursor: Cursor) -> str:
    return Path(cursor.location.file.name).name
