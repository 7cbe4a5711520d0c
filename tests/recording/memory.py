"""C values as trees: numbers, bytes for text, lists for arrays and dicts for records, laid out as the headers say."""

import ctypes
import random
import re
import struct
import sys
from contextlib import contextmanager

from recording.headers import is_padding

ITEMS = 3  # in an array whose length is the library's to choose
_LENGTH = re.compile(r"count(?!er)|cnt$|size|length|^len$|^num|^total", re.IGNORECASE)
_allocated = []


def key(name):
    """What a C name and its Python spelling have in common."""
    return name.replace("_", "").lower()


def is_memory(address):
    """Sampled addresses lie beyond what a process can map, so that the library knows not to follow them."""
    return 0 < address < 1 << 56


def allocate(size):
    _allocated.append(ctypes.create_string_buffer(size + 8))
    return ctypes.addressof(_allocated[-1])


@contextmanager
def temporary():
    """Frees what is allocated inside."""
    count = len(_allocated)
    try:
        yield
    finally:
        del _allocated[count:]


def names_a_length(name):
    return bool(_LENGTH.search(name))


def is_length(name, ctype):
    """Going by its name, whether an integer counts the items of an array beside it."""
    return ctype.kind == "int" and names_a_length(name)


def lengths_in(record):
    types = {name: ctype for name, (_, ctype) in record.fields.items() if not is_padding(name)}
    arrays = {name: ctype for name, ctype in types.items() if ctype.kind in ("pointer", "array")}
    has_items = any(ctype.item.kind != "char" or name == "opaqueData" for name, ctype in arrays.items())
    return [name for name, ctype in types.items() if has_items and is_length(name, ctype)]


def version_in(record):
    """The field that says which of a struct's forms the caller has, if there is one."""
    name, (_, ctype) = next(iter(record.fields.items()))
    return name if name == "version" and ctype.kind == "int" else None


def _code(ctype):
    if ctype.kind == "float":
        return {4: "f", 8: "d"}[ctype.size]
    letter = {1: "B", 2: "H", 4: "I", 8: "Q"}[ctype.size]
    return letter.lower() if ctype.signed else letter


def cell(ctype, address):
    """A scalar, or a pointer as a number."""
    return struct.unpack(_code(ctype), ctypes.string_at(address, ctype.size))[0]


def read(ctype, address, follow=True):
    """Text is followed, but never from inside a record, which may be an output that nothing has set."""
    if ctype.kind == "record":
        return {name: read(type_, address + offset, False) for name, (offset, type_) in ctype.fields.items()}
    if ctype.kind == "array":
        return read_items(ctype.item, address, ctype.length, follow)
    value = cell(ctype, address)
    return ctypes.string_at(value) if ctype.kind == "text" and follow and is_memory(value) else value


def read_items(ctype, address, count, follow=True):
    if ctype.kind == "char":
        return ctypes.string_at(address, count).partition(b"\0")[0]
    if ctype.kind in ("record", "array", "text"):
        return [read(ctype, address + index * ctype.size, follow) for index in range(count)]
    return list(struct.unpack(f"{count}{_code(ctype)}", ctypes.string_at(address, count * ctype.size)))


def write(ctype, address, tree):
    """Text or a list in a pointer's place is put in new memory. Fields that a dict lacks are left alone."""
    if ctype.kind == "record":
        for name, value in tree.items():
            offset, type_ = ctype.fields[name]
            write(type_, address + offset, value)
    elif ctype.kind == "array":
        write_items(ctype.item, address, tree)
    else:
        if isinstance(tree, bytes | list):
            items, tree = tree, allocate(len(tree) * ctype.item.size)
            write_items(ctype.item, tree, items)
        ctypes.memmove(address, struct.pack(_code(ctype), tree), ctype.size)


def write_items(ctype, address, items):
    if isinstance(items, bytes):
        ctypes.memmove(address, items + b"\0", len(items) + 1)
    elif ctype.kind in ("int", "enum", "float"):
        ctypes.memmove(address, struct.pack(f"{len(items)}{_code(ctype)}", *items), len(items) * ctype.size)
    else:
        for index, item in enumerate(items):
            write(ctype, address + index * ctype.size, item)


def settle(ctype, tree):
    """The tree with each pointer as a number, as C will see it."""
    write(ctype, address := allocate(ctype.size), tree)
    return read(ctype, address)


class Sampler:
    """Makes values that differ from each other and need all of their type's width. A seed gives the same again."""

    def __init__(self, seed):
        self.random, self.members = random.Random(seed), set()

    def __call__(self, ctype):
        return getattr(self, sys.intern("_" + ctype.kind))(ctype)  # or the cache of look-ups fills

    def items(self, ctype, count):
        return self.text(count - 1) if ctype.kind == "char" else [self(ctype) for _ in range(count)]

    def text(self, length=12):
        return bytes(self.random.choices(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", k=length))

    def address(self):
        return 0x7 << 60 | self.random.getrandbits(60)

    def result(self, ctype):
        """A signed result would be an error if it were negative."""
        return -self(ctype) if ctype.kind == "int" and ctype.signed else self(ctype)

    def _int(self, ctype):
        """With the top bit set, which also shows a wrong sign."""
        bits = 8 * ctype.size
        return (1 << bits - 1 | self.random.getrandbits(bits - 2) | 1) - (ctype.signed << bits)

    _char = _int

    def _bool(self, ctype):
        return 1

    def _float(self, ctype):
        return -self.random.getrandbits(20 if ctype.size == 4 else 50) / 64

    def _enum(self, ctype):
        fresh = [member for member in ctype.members if member and member not in self.members]
        self.members.add(chosen := self.random.choice(fresh or ctype.members))
        return chosen

    def _address(self, ctype):
        return self.address()

    def _text(self, ctype):
        return self.text()

    def _pointer(self, ctype):
        return 0

    def _array(self, ctype):
        """A few records show the stride as well as all of them would."""
        return self.items(ctype.item, min(ctype.length, ITEMS + 1) if ctype.item.kind == "record" else ctype.length)

    def _record(self, ctype):
        used = [name for name in ctype.fields if not is_padding(name)] or ctype.fields  # some are nothing else
        tree = {name: self(ctype.fields[name][1]) for name in used}
        if {"type", "reserved0", "reserved2"} <= ctype.fields.keys() and ctype.fields["type"][1].kind == "enum":
            tree["type"] = 1  # a graph node's parameters: with some types, arrays in the union would be read
        if lengths := lengths_in(ctype):
            tree |= dict.fromkeys(lengths, ITEMS)
            for name, (_, type_) in ctype.fields.items():
                if type_.kind == "pointer" and type_.item.fields is not ctype.fields:
                    tree[name] = self.items(type_.item, ITEMS)
        return tree
