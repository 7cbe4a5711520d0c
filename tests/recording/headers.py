"""A library's prototypes and layouts. Nothing of the generator's parser is used, so they can't share a mistake."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field, replace

SCALARS = {"BOOL": "bool", "FLOAT": "float", "DOUBLE": "float", "CHAR_S": "char", "CHAR_U": "char", "VOID": "void"}
SIGNED = ("SCHAR", "SHORT", "INT", "LONG", "LONGLONG")


@dataclass(eq=False, repr=False)
class CType:
    """A pointer is "text", a "pointer" to something of known size, or else an "address", as handles are."""

    kind: str  # one of those, or: int, enum, array, record, or a value of SCALARS
    size: int
    names: tuple = ()  # its typedefs, outermost first, and its tag
    signed: bool = False
    members: tuple = ()  # an enum's values
    fields: dict = field(default_factory=dict)  # name -> (offset, type). Of a union, one member only
    members_of_union: dict = field(default_factory=dict)  # all of them: name -> type
    item: "CType | None" = None
    length: int = 0
    const: bool = False  # whether what it points to is

    def is_same(self, other):
        """For enums and records, which have a tag."""
        return self.names[-1:] == other.names[-1:]


@dataclass
class Function:
    symbol: str
    result: CType
    params: dict  # name -> CType
    spellings: list  # of the result's and the parameters' types
    prototype: str  # with every typedef expanded


@dataclass
class Headers:
    version: int  # CUDA's
    includes: str
    flags: list
    functions: dict  # by symbol
    symbols: dict  # the name that a C programmer writes -> the symbol that it reaches
    versioned: dict  # NVML's structs, by typedef
    entry_points: dict  # the driver's: name -> {CUDA version: prototype}

    @property
    def status(self):
        results = {function.spellings[0]: function.result for function in self.functions.values()}
        return results[Counter(function.spellings[0] for function in self.functions.values()).most_common(1)[0][0]]

    def revisions(self, name, prototype):
        """The symbols of a function that have a prototype, newest first."""
        found = (each for each in self.functions.values() if each.prototype == prototype and stem(each.symbol) == name)
        return sorted((function.symbol for function in found), reverse=True)


def stem(symbol):
    return re.sub(r"(_v\d+)?(_ptsz|_ptds)?$", "", symbol)


def read(version, names, flags):
    from clang.cindex import CursorKind, Diagnostic, Index

    includes = "".join(f"#include <{name}>\n" for name in names)
    # libclang's wheel has no stddef.h and the like, so it borrows the compiler's.
    own = ["-isystem", _compiler("-print-file-name=include").strip(), "-w"]
    unit = Index.create().parse("unit.c", [*flags, *own], [("unit.c", includes)])
    assert not [str(found) for found in unit.diagnostics if found.severity >= Diagnostic.Error]
    records, functions, versioned, entry_points = {}, {}, {}, {}
    for cursor in unit.cursor.get_children():
        if cursor.kind == CursorKind.FUNCTION_DECL and not cursor.is_definition():
            if cursor.location.file.name.endswith(tuple(f"/{name}" for name in names if "/" not in name)):
                functions[cursor.spelling] = _function(cursor, records)
        elif cursor.kind == CursorKind.TYPEDEF_DECL and (
            found := re.fullmatch(r"PFN_(\w+)_v(\d{4,})", cursor.spelling)
        ):
            prototype = cursor.underlying_typedef_type.get_canonical().get_pointee().spelling
            entry_points.setdefault(found[1], {})[int(found[2])] = prototype
        elif cursor.kind == CursorKind.TYPEDEF_DECL and re.fullmatch(r"nvml\w+_v\d_t", cursor.spelling):
            versioned[cursor.spelling] = _type(cursor.type, records)
    return Headers(version, includes, flags, functions, _expand(includes, flags, functions), versioned, entry_points)


def _compiler(*arguments, source=None):
    command = [os.environ.get("CC", "cc"), *arguments]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def _expand(includes, flags, functions):
    macros = re.findall(r"#define ([a-z]\w+) ", _compiler("-E", "-dM", *flags, "-", source=includes))
    names = sorted({*functions, *macros})
    output = _compiler("-E", "-P", *flags, "-", source=includes + "".join(f'"{name}" @ {name}\n' for name in names))
    return {name: symbol for name, symbol in re.findall(r'"(\w+)" @ (\w+)\n', output) if symbol in functions}


def _function(cursor, records):
    declared = list(cursor.get_arguments())
    params = {param.spelling: _type(param.type, records, decays=True) for param in declared}
    spellings = [cursor.result_type.spelling, *(param.type.spelling for param in declared)]
    prototype = cursor.type.get_canonical().spelling
    return Function(cursor.spelling, _type(cursor.result_type, records), params, spellings, prototype)


def _type(type_, records, decays=False):
    names = []
    while (declaration := type_.get_declaration()).kind.name == "TYPEDEF_DECL":
        names.append(declaration.spelling)
        type_ = declaration.underlying_typedef_type
    canonical = type_.get_canonical()
    kind, size = canonical.kind.name, canonical.get_size()
    if kind == "POINTER" or (decays and kind.endswith("ARRAY")):
        target = type_.get_pointee() if kind == "POINTER" else type_.element_type
        const = target.get_canonical().is_const_qualified() or (kind != "POINTER" and canonical.is_const_qualified())
        if target.get_canonical().kind.name in ("VOID", "FUNCTIONPROTO") or target.get_size() < 0:
            return CType("address", 8, tuple(names), const=const)
        item = _type(target, records)
        return CType("text" if const and item.kind == "char" else "pointer", 8, tuple(names), item=item, const=const)
    if kind.endswith("ARRAY"):
        length = canonical.element_count if kind == "CONSTANTARRAY" else 0
        return CType("array", max(size, 0), tuple(names), item=_type(type_.element_type, records), length=length)
    if kind not in ("ENUM", "RECORD"):
        return CType(SCALARS.get(kind, "int"), max(size, 0), tuple(names), signed=kind in (*SIGNED, "CHAR_S"))
    declaration = canonical.get_declaration()
    names = (*names, declaration.spelling)
    if kind == "ENUM":
        if declaration.hash not in records:
            records[declaration.hash] = tuple(dict.fromkeys(member.enum_value for member in declaration.get_children()))
        return CType("enum", size, names, min(records[declaration.hash]) < 0, records[declaration.hash])
    if declaration.hash not in records:
        made = records[declaration.hash] = CType("record", size)  # first, since a field may point back to it
        members = [(f.spelling, f.get_field_offsetof() // 8, _type(f.type, records)) for f in canonical.get_fields()]
        if declaration.kind.name == "UNION_DECL":
            made.members_of_union.update((name, ctype) for name, _, ctype in members)
        made.fields.update(_fields(members, bool(made.members_of_union)))
    return replace(records[declaration.hash], names=names)


def _fields(members, is_union):
    if is_union:
        # The widest one that gives the bindings no pointer to follow.
        members = [max(members, key=lambda each: (not is_padding(each[0]), not has_pointers(each[2]), each[2].size))]
    names = {name for name, *_ in members}
    for name, offset, ctype in members:
        if ctype.kind == "address" and f"{name}Size" in names:
            ctype = CType("pointer", 8, item=CType("int", 1))
        if name.isidentifier():
            yield name, (offset, ctype)
        else:
            yield from ((inner, (offset + at, type_)) for inner, (at, type_) in ctype.fields.items())


def is_padding(name):
    return bool(re.match(r"_*(reserved|pad|internal|unused|rsvd|oversize)", name, re.IGNORECASE))


def has_pointers(ctype):
    inner = [ctype.item] if ctype.kind == "array" else [type_ for _, type_ in ctype.fields.values()]
    return ctype.kind in ("pointer", "text") or any(map(has_pointers, inner))
