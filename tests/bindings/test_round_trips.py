"""Every struct and record class, given random values for every field, beside a model of its bytes."""

import copy
import pickle
import random
import struct
from importlib import import_module

import numpy as np
import pytest

from cuwire.bindings import _catalogue
from cuwire.bindings._records import RecordArray
from support.references import leaks

pytestmark = pytest.mark.slow

LIBRARIES = ["driver", "runtime", "nvrtc", "cufile", "nvml", "cudla"]  # the others have no structs
CODES = {"i8": "b", "u8": "B", "i16": "h", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f"}
CODES |= {"f64": "d", "void*": "Q", "void**": "Q", "handle": "Q"}
JUNK = [object(), 1j, [object()]]


class Model:
    """Each method takes a type as a description spells it."""

    def __init__(self, library, seed):
        self.types, self.random = getattr(_catalogue, library.upper()).types, random.Random(seed)

    def home(self, type_):
        api, root = self.types.api, self.types.root(type_)
        is_own = any(root in table for table in (api.STRUCTS, api.ENUMS, api.HANDLES, api.CALLBACKS))
        return api if is_own or root in CODES or self.types.base is None else self.types.base().api

    def fields(self, type_):
        """In the layout that the class has, which may be an older one."""
        api, root = self.home(type_), self.types.root(type_)
        described = api.STRUCTS.get(root)
        return described and api.OLDER_STRUCTS.get((self.types.major(), root), described)[2]

    def code(self, type_):
        api, root = self.home(type_), self.types.root(type_)
        if root in api.ENUMS:
            return "i" if any(value < 0 for _, value in api.ENUMS[root]) else "I"
        return "Q" if root in api.CALLBACKS else CODES[api.HANDLES.get(root, root)]

    def is_text(self, element):
        return element in ("char", "string") or (element == "u8" and not self.types.plain)

    def sample(self, type_):
        element, length = split(type_)
        if type_ == "char*" or (length and self.is_text(element)):
            text = "".join(self.random.choices("abcxyz", k=self.random.randrange(length or 20)))
            return text if self.types.plain else text.encode()
        if length:
            return [self.sample(element)] * (length - length // 2) + [self.sample(element)] * (length // 2)
        if fields := self.fields(type_):
            made = self.types.cls(type_)()
            for name, _, inner, options in self.random.sample(fields, min(len(fields), 3)):
                if not options and inner != "char*":
                    setattr(made, name, self.sample(inner))
            return made
        if (code := self.code(type_)) in "fd":
            return self.random.randint(-(2**20), 2**20) / 64
        low, high = limits(code)
        return self.random.choice((low, high, self.random.randint(low, high)))

    def encode(self, type_, value):
        """The bytes of a value that goes in, or of one that comes back."""
        element, length = split(type_)
        if isinstance(value, np.ndarray | RecordArray):
            return value.tobytes() if isinstance(value, np.ndarray) else bytes(value._bytes())
        if length and isinstance(value, str | bytes):
            return (value.encode() if isinstance(value, str) else value).ljust(length, b"\0")
        if length:
            return b"".join(self.encode(element, item) for item in value)
        return memory_of(value) if self.fields(type_) else struct.pack(self.code(type_), value)

    def wrong(self, type_):
        element, length = split(type_)
        if type_ == "char*":
            return [1.5, "a\0b"]
        if length and self.is_text(element):
            return [1j, "x" * (length + 1)]
        if length:
            right = self.sample(type_)
            return [[*right, right[0]], *([*right[1:], last] for last in self.wrong(element))]
        if self.fields(type_):
            return [1.5, "1", None, _catalogue.NVRTC.types.cls("nvrtcProgram")()]
        if (code := self.code(type_)) in "fd":
            return ["1", None, 10**400]
        return [1j, "1", -(2**63) - 1, 2**64, *([limits(code)[1] + 1, limits(code)[0] - 1] * (type_ in CODES))]


def split(type_):
    element, _, length = type_.removesuffix("]").rpartition("[")
    return (element, int(length)) if element else (type_, None)


def limits(code):
    return int(np.iinfo(code).min), int(np.iinfo(code).max)


def memory_of(value):
    return bytes(value._bytes() if isinstance(value, RecordArray) else value)


def is_list(options):
    return "count" in options and "holds" not in options


def check_field(model, value, name, offset, type_, options):
    if is_list(options) and type_.endswith("*"):
        type_ = f"{type_[:-1]}[{options['count'] if isinstance(options['count'], int) else 2}]"
    given, before = model.sample(type_), memory_of(value)
    for wrong in [*JUNK, *model.wrong(type_)[is_list(options) :]]:
        try:
            setattr(value, name, wrong)
        except (TypeError, ValueError, OverflowError):
            assert memory_of(value) == before, f"{name} is changed by {wrong!r:.100}"
        else:
            pytest.fail(f"{type(value).__name__}.{name} takes {wrong!r:.100}")
    setattr(value, name, given)
    if type_ == "char*":
        assert getattr(value, name) == given
        return
    expected = model.encode(type_, given)
    assert model.encode(type_, getattr(value, name)) == expected, name
    if not is_list(options):
        assert memory_of(value) == before[:offset] + expected + before[offset + len(expected) :], name


def check_class(model, name):
    value, fields = model.types.cls(name)(), model.fields(name)
    for field, offset, type_, options in model.random.sample(fields, len(fields)):
        check_field(model, value, field, offset, type_, dict(options))
    assert repr(value).startswith(type(value).__name__)
    copies = [copy.copy(value)]
    if any(type_ == "char*" or (type_.endswith("*") and is_list(dict(pairs))) for *_, type_, pairs in fields):
        with pytest.raises(TypeError, match="points to memory of this process"):
            pickle.dumps(value)
    else:
        copies.append(copy.deepcopy(value))
        copies += [pickle.loads(pickle.dumps(value))] * (not name.startswith("_"))
    for each in copies:
        assert (type(each), memory_of(each)) == (type(value), memory_of(value))
        assert each.getPtr() != value.getPtr()


@pytest.mark.parametrize("library", LIBRARIES)
def test_fields_give_back_what_they_take_and_refuse_the_rest_unchanged(library):
    def check_all():
        model = Model(library, seed=0)
        for name in names:
            check_class(model, name)

    names = import_module(f"cuwire.bindings._api.{library}").STRUCTS
    check_all()
    assert leaks(check_all, [*JUNK, *map(Model(library, seed=0).types.cls, names)]) == []
