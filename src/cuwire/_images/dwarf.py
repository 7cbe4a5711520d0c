"""Reads the types of kernels' parameters from the debugging information in PTX.

A type comes out as plain data, which caches and pickles keep. It has a "kind", a "name" and, unless void, a "size":

    scalar
    enum     "is_signed", if it has a negative value
    pointer  "is_const"; and "to", a type, unless the pointer is itself behind one
    array    "of", a type
    struct   "fields", each [name, offset in bits, type, width of a bit-field or 0]; or none, if they are unknown.
             Those of bases and of anonymous members are among them. In a union they overlap.
             An mdspan has "symbol", its own or a method's, which spells its template arguments without typedefs.

A name has no namespace. Where that is known, a struct or an enum has a "full_name" too.
"""

from __future__ import annotations

import inspect
import io
import re
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from cuwire._images.demangle import demangle_type

Description = dict[str, Any]

MAX_FIELDS = 50_000  # in one parameter: each level of nesting can double them
ALIASES = {f"DW_TAG_{each}" for each in ("typedef", "const_type", "volatile_type", "restrict_type")}
POINTERS = {"DW_TAG_pointer_type": "*", "DW_TAG_reference_type": "&", "DW_TAG_rvalue_reference_type": "&&"}
STRUCTS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}

_DATA = re.compile(rb"^\s*\.b(8|16|32|64)\s+([^\n/]+)", re.MULTILINE)


class DebugInfo:
    def __init__(self, ptx: bytes) -> None:
        self.functions: dict[str, DIE] = {}  # by symbol
        self.methods: dict[int, str] = {}  # by the offset of their class
        self.count = 0
        for unit in _opened(ptx).iter_CUs():
            self.expressions = DWARFExprParser(unit.structs)
            for entry in unit.iter_DIEs():
                if entry.tag == "DW_TAG_subprogram" and (symbol := _text(entry, "MIPS_linkage_name")):
                    self.functions[symbol] = entry
        for symbol, entry in self.functions.items():
            first = next(_children(entry, "formal_parameter"), None) if "6mdspanI" in symbol else None
            if first and _text(first, "name") == "this" and (owner := _resolved(_resolved(first)[0])[0]):
                self.methods[owner.offset] = symbol

    def parameters(self, symbol: str) -> list[Description]:
        found = []
        for each in _children(self.functions[symbol], "formal_parameter"):
            self.count = 0
            found.append(self.type_of(each, True))
        return found

    def type_of(self, typed: DIE, follows: bool) -> Description:
        """`follows` says whether to describe what a pointer points to."""
        entry = _resolved(typed)[0]
        if entry is None:
            return {"kind": "void", "name": "void"}
        name, size, names = _text(entry, "name"), _value(entry, "byte_size", 0), {}
        if node := demangle_type(name):  # as older compilers have it
            names = {"full_name": node.text}
            name = node.base + f"<{', '.join(each.text for each in node.inner)}>" * bool(node.inner)
        if entry.tag in POINTERS:
            return self.pointer(entry, follows)
        if entry.tag == "DW_TAG_array_type":
            array = self.type_of(entry, follows)
            lengths, base = [_value(each, "count", 0) for each in _children(entry, "subrange_type")], array["name"]
            for axis in reversed(range(len(lengths))):
                name = base + "".join(f"[{length}]" for length in lengths[axis:])
                array = {"kind": "array", "name": name, "size": array.get("size", 0) * lengths[axis], "of": array}
            return array
        if entry.tag == "DW_TAG_enumeration_type":
            is_signed = any(_value(each, "const_value", 0) < 0 for each in _children(entry, "enumerator"))
            return {"kind": "enum", "name": name, "size": size, "is_signed": is_signed, **names}
        if entry.tag in STRUCTS:
            struct: Description = {"kind": "struct", "name": name, "size": size}
            fields = list(self.fields(entry, follows))
            if size and self.count <= MAX_FIELDS:
                struct["fields"] = fields
            return struct | names | self.symbol_of(entry)
        if entry.tag == "DW_TAG_base_type":
            return {"kind": "scalar", "name": name, "size": size}
        if entry.tag == "DW_TAG_ptr_to_member_type":
            return {"kind": "scalar", "name": "long", "size": 8}
        return {"kind": "void", "name": "function" if entry.tag == "DW_TAG_subroutine_type" else name}

    def pointer(self, entry: DIE, follows: bool) -> Description:
        target, is_const = _resolved(entry)
        while target is not None and target.tag == "DW_TAG_array_type" and not is_const:
            target, is_const = _resolved(target)
        pointer = {"kind": "pointer", "name": "pointer", "size": 8, "is_const": is_const}
        if not follows:
            return pointer
        to = self.type_of(entry, False)
        return pointer | {"name": "const " * is_const + to["name"] + POINTERS[str(entry.tag)], "to": to}

    def symbol_of(self, entry: DIE) -> Description:
        """A class that is derived from an mdspan counts as one."""
        if "6mdspanI" in (name := _text(entry, "name")).partition("I")[0] + "I":
            return {"symbol": name}
        if entry.offset in self.methods:
            return {"symbol": self.methods[entry.offset]}
        base = next(filter(_is_base, entry.iter_children()), None)
        return self.symbol_of(found) if base and (found := _resolved(base)[0]) else {}

    def fields(self, entry: DIE, follows: bool) -> Iterator[list[Any]]:
        for member in entry.iter_children():
            location = _value(member, "data_member_location", None)
            if location is None or self.count > MAX_FIELDS:  # a method, a type or a static member
                continue
            self.count += 1
            steps = self.expressions.parse_expr(location) if isinstance(location, list) else None
            bit = 8 * (location if steps is None else sum(step.args[0] for step in steps if step.args))
            name, type_, width = _text(member, "name"), self.type_of(member, follows), _value(member, "bit_size", 0)
            if "DW_AT_data_bit_offset" in member.attributes:
                bit = _value(member, "data_bit_offset", 0)
            elif width:  # DWARF 2 counts from the top of the storage unit, and a packed field may start above that
                above = (_value(member, "bit_offset", 0) + 2**63) % 2**64 - 2**63
                bit += 8 * _value(member, "byte_size", type_["size"]) - above - width
            if name and not _is_base(member):
                yield [name, bit, type_, width]
            else:
                yield from ([inner, bit + at, *rest] for inner, at, *rest in type_.get("fields", ()))


def _opened(ptx: bytes) -> DWARFInfo:
    sections = {f"{name}_sec": _assembled(ptx, name) for name in ("debug_info", "debug_abbrev")}
    absent = dict.fromkeys(inspect.signature(DWARFInfo).parameters)  # each release knows more sections
    arguments: dict[str, Any] = absent | sections | {"config": DwarfConfig(True, "x64", 8)}
    return DWARFInfo(**arguments)


def _assembled(ptx: bytes, name: str) -> DebugSectionDescriptor:
    """Labels become 0: they stand for addresses, which say nothing of types."""
    found = re.search(rb"\.section\s+\." + name.encode() + rb"\s*\{([^}]*)\}", ptx)
    data = bytearray()
    for bits, items in _DATA.findall(found[1] if found else b""):
        size = int(bits) // 8
        for item in items.split(b","):
            number = int(item, 0) if item.strip().lstrip(b"-")[:1].isdigit() else 0
            data += (number % 256**size).to_bytes(size, "little")
    return DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)


def _resolved(typed: DIE | None) -> tuple[DIE | None, bool]:
    """The type of an entry, without typedefs and qualifiers, and whether it is const."""
    is_const = False
    while typed is not None and "DW_AT_type" in typed.attributes:
        typed = typed.get_DIE_from_attribute("DW_AT_type")
        if typed.tag not in ALIASES:
            return typed, is_const
        is_const |= typed.tag == "DW_TAG_const_type"
    return None, is_const


def _is_base(member: DIE) -> bool:
    """Older compilers make a member of it."""
    return member.tag == "DW_TAG_inheritance" or (member.tag == "DW_TAG_member" and _text(member, "name")[:4] == "__b_")


def _children(entry: DIE, tag: str) -> Iterator[DIE]:
    return (child for child in entry.iter_children() if child.tag == f"DW_TAG_{tag}")


def _value(entry: DIE, name: str, default: Any) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return default if found is None else found.value


def _text(entry: DIE, name: str) -> str:
    return str(_value(entry, name, b""), errors="replace")
