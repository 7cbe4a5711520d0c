"""Reads a library's headers with libclang. Only names, values and layouts are taken; comments never are."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from clang.cindex import CursorKind, Diagnostic, Index, TranslationUnit, TypeKind

from codegen.model import Declared, Field, GeneratorError, Headers, Prototype, Struct
from codegen.releases import SHIMS

# libclang has no type information.
Cursor: TypeAlias = Any
Type: TypeAlias = Any

SIGNED = {TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG}
UNSIGNED = {TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
PLAIN = {
    TypeKind.VOID: "void",
    TypeKind.BOOL: "bool",
    TypeKind.CHAR_S: "char",
    TypeKind.FLOAT: "f32",
    TypeKind.DOUBLE: "f64",
}
PROBE = "cuwire_probe_"


def parse(headers: Sequence[str], include_dirs: Sequence[Path], defines: Sequence[str] = ()) -> Headers:
    own = declared_in(headers, include_dirs, defines)
    result = _Reader(headers).read(own)
    macros = [cursor.spelling for cursor in own if _is_plain_macro(cursor)]
    _expand_macros(result, macros, _source(headers, defines), include_dirs)
    return result


def declared_in(headers: Sequence[str], include_dirs: Sequence[Path], defines: Sequence[str] = ()) -> list[Cursor]:
    unit = _translate(_source(headers, defines), include_dirs)
    errors = [str(found) for found in unit.diagnostics if found.severity >= Diagnostic.Error]
    if errors:
        raise GeneratorError("\n".join(errors))
    return [cursor for cursor in unit.cursor.get_children() if _is_in(cursor, headers)]


def symbol_of(function: Cursor) -> str:
    """nvJitLink.h declares __name_12_9, and its library exports the plain name too."""
    return re.sub(r"__(\w+)_\d+_\d+", r"\1", function.spelling)


def _source(headers: Sequence[str], defines: Sequence[str]) -> str:
    return "".join(f"#define {name}\n" for name in defines) + "".join(f"#include <{name}>\n" for name in headers)


def _translate(source: str, include_dirs: Sequence[Path]) -> Any:
    # x86-64 and AArch64 Linux lay these types out alike; the tests check the machine they run on.
    flags = ["-std=c11", "--target=x86_64-linux-gnu", "-nostdinc", "-ferror-limit=0", "-w"]
    flags += [f"-I{folder}" for folder in (*include_dirs, SHIMS)]
    detailed = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
    return Index.create().parse("unit.c", flags, [("unit.c", source)], detailed)


def _is_in(cursor: Cursor, headers: Sequence[str]) -> bool:
    file = cursor.location.file
    return file is not None and file.name.endswith(tuple(f"/{header}" for header in headers))


def _is_borrowed_typedef(type_: Type) -> bool:
    """Whether a type is another CUDA library's, as CUresult is in cufile.h. The C library's are the shims."""
    declaration = type_.get_declaration()
    file = declaration.location.file if declaration.kind == CursorKind.TYPEDEF_DECL else None
    return file is not None and not Path(file.name).is_relative_to(SHIMS)


def _is_plain_macro(cursor: Cursor) -> bool:
    if cursor.kind != CursorKind.MACRO_DEFINITION or cursor.spelling.startswith(("_", "PFN_")):
        return False
    tokens = list(cursor.get_tokens())
    if len(tokens) < 2:
        return False
    return not (tokens[1].spelling == "(" and tokens[1].extent.start == tokens[0].extent.end)


def _expand_macros(result: Headers, macros: list[str], source: str, include_dirs: Sequence[Path]) -> None:
    """Lets the compiler say which macros are integers, and which rename a function."""
    first_line = source.count("\n") + 1
    for macro in macros:
        source += f"enum {{ {PROBE}{macro} = (long long)({macro}) }};\n"
        source += f"void *{PROBE}address_{macro} = (void *)&{macro};\n"
    unit = _translate(source, include_dirs)
    failed = {found.location.line for found in unit.diagnostics if found.severity >= Diagnostic.Error}
    for cursor in unit.cursor.get_children():
        line = cursor.location.line
        if not _is_main(cursor) or line < first_line or line in failed:
            continue
        macro = macros[(line - first_line) // 2]
        if cursor.kind == CursorKind.ENUM_DECL:
            result.constants[macro] = next(cursor.get_children()).enum_value
        elif cursor.kind == CursorKind.VAR_DECL:
            names = [node.spelling for node in cursor.walk_preorder() if node.kind == CursorKind.DECL_REF_EXPR]
            if names and names[0] in result.functions and names[0] != macro:
                result.renames[macro] = names[0]


def _is_main(cursor: Cursor) -> bool:
    return cursor.location.file is not None and cursor.location.file.name == "unit.c"


class _Reader:
    def __init__(self, headers: Sequence[str]) -> None:
        self.headers = headers
        self.result = Headers()
        self.names: dict[int, str] = {}  # declaration of an enum or struct -> its name
        self.unnamed: Counter[str] = Counter()

    def read(self, cursors: list[Cursor]) -> Headers:
        typedefs = [cursor for cursor in cursors if cursor.kind == CursorKind.TYPEDEF_DECL]
        for cursor in reversed(typedefs):  # an enum goes by its first typedef, not by its tag
            canonical = cursor.underlying_typedef_type.get_canonical()
            if canonical.kind == TypeKind.ENUM:
                self.names[canonical.get_declaration().hash] = cursor.spelling
        for cursor in cursors:
            if cursor.kind == CursorKind.FUNCTION_DECL and not cursor.is_definition():
                self.result.functions[symbol_of(cursor)] = self.prototype(cursor.type, list(cursor.get_arguments()))
            elif cursor.kind == CursorKind.ENUM_DECL:
                members = {member.spelling: member.enum_value for member in cursor.get_children()}
                self.result.enums[self.names.setdefault(cursor.hash, cursor.spelling)] = members
            elif cursor.kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL) and cursor.is_definition():
                self.record(cursor)
            elif cursor.kind == CursorKind.TYPEDEF_DECL:
                self.typedef(cursor)
        return self.result

    def typedef(self, cursor: Cursor) -> None:
        name, target = cursor.spelling, cursor.underlying_typedef_type
        canonical = target.get_canonical()
        pointee = target.get_pointee() if target.kind == TypeKind.POINTER else target
        if name.startswith("PFN_"):
            self.result.entry_points[name] = canonical.get_pointee().spelling
        elif self.is_own_typedef(target) or canonical.kind in (TypeKind.ENUM, TypeKind.RECORD):
            if self.spell(target) != name:
                self.result.aliases[name] = self.spell(target)
        elif pointee.get_canonical().kind == TypeKind.FUNCTIONPROTO:
            params = [child for child in cursor.get_children() if child.kind == CursorKind.PARM_DECL]
            self.result.callbacks[name] = self.prototype(pointee, params)
        else:
            self.result.handles[name] = "void*" if canonical.kind == TypeKind.POINTER else self.spell(canonical)

    def prototype(self, function: Type, params: list[Cursor]) -> Prototype:
        declared = tuple(
            Declared(param.spelling, self.spell(param.type, param), param.type.get_pointee().is_const_qualified())
            for param in params
        )
        return Prototype(self.spell(function.get_result()), declared, function.get_canonical().spelling)

    def record(self, cursor: Cursor) -> str:
        if cursor.hash not in self.names:
            unnamed = cursor.is_anonymous()
            if not unnamed:
                self.names[cursor.hash] = cursor.spelling  # before the fields, which may point back to it
            fields = tuple(self.fields(cursor.type, 0))
            name = self.names.setdefault(cursor.hash, self.number(cursor) if unnamed else "")
            self.result.structs[name] = Struct(cursor.type.get_size(), cursor.type.get_align(), fields)
        return self.names[cursor.hash]

    def number(self, cursor: Cursor) -> str:
        """Unnamed types are numbered in the order in which they end, as in cuda.bindings."""
        kind = "union" if cursor.kind == CursorKind.UNION_DECL else "struct"
        self.unnamed[kind] += 1
        return f"anon_{kind}{self.unnamed[kind] - 1}"

    def fields(self, record: Type, base: int) -> Iterator[Field]:
        for member in record.get_fields():
            offset = base + member.get_field_offsetof() // 8
            if member.is_bitfield():
                raise GeneratorError(f"{record.spelling}.{member.spelling} is a bit field")
            if member.spelling.isidentifier():
                yield Field(member.spelling, offset, self.spell(member.type))
            else:  # an unnamed member lends its fields to its parent, and still uses up a number
                yield from self.fields(member.type.get_canonical(), offset)
                self.number(member.type.get_declaration())

    def is_own_typedef(self, type_: Type) -> bool:
        declaration = type_.get_declaration()
        return declaration.kind == CursorKind.TYPEDEF_DECL and _is_in(declaration, self.headers)

    def spell(self, type_: Type, param: Cursor = None) -> str:
        if self.is_own_typedef(type_) or _is_borrowed_typedef(type_):
            return str(type_.get_declaration().spelling)
        if type_.kind == TypeKind.POINTER:
            return self.spell_pointer(type_.get_pointee(), param)
        if type_.kind == TypeKind.CONSTANTARRAY:
            return f"{self.spell(type_.element_type)}[{type_.element_count}]"
        canonical = type_.get_canonical()
        if canonical.kind == TypeKind.RECORD:
            definition = canonical.get_declaration().get_definition()
            return "void" if definition is None else self.record(definition)
        if canonical.kind == TypeKind.ENUM:
            return self.names[canonical.get_declaration().hash]
        if canonical.kind in SIGNED | UNSIGNED:
            return f"{'i' if canonical.kind in SIGNED else 'u'}{8 * canonical.get_size()}"
        if canonical.kind in PLAIN:
            return PLAIN[canonical.kind]
        raise GeneratorError(f"no notation for the type {type_.spelling}")

    def spell_pointer(self, pointee: Type, param: Cursor) -> str:
        if pointee.get_canonical().kind != TypeKind.FUNCTIONPROTO:
            return self.spell(pointee) + "*"
        if self.is_own_typedef(pointee):
            return self.spell(pointee)
        if param is None:  # a field, as in a table of operations
            return "void*"
        # A function pointer written out in a prototype gets a private name.
        name = f"_{param.semantic_parent.spelling}_{param.spelling}"
        params = [child for child in param.get_children() if child.kind == CursorKind.PARM_DECL]
        self.result.callbacks[name] = self.prototype(pointee, params)
        return name
