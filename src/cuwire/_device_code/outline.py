"""What can be told of a source's declarations before any is chosen: whose they are, and for which side."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from enum import Enum, auto

from cuwire._device_code.declarations import DEVICE, HOST, KERNEL, Declaration, Kind
from cuwire._device_code.headers import is_in_std, table


class Role(Enum):
    DEVICE = auto()  # its errors are the user's
    SHARED = auto()  # either side may use it
    HOST = auto()
    FIELD = auto()  # it is part of a class's layout


class Outline:
    """`is_ours` tells the declarations of stand-ins. `is_device_default` makes unmarked code the device's."""

    def __init__(
        self, words: list[str], top: list[Declaration], is_ours: Callable[[Declaration], bool], is_device_default: bool
    ) -> None:
        self.words, self.is_device_default = words, is_device_default
        users = [each for each in top if not is_ours(each)]
        declared = {(each.namespace, name) for each in users if not each.is_specialization for name in each.names}
        self.outer_names = {name for _, name in declared}
        self.top, self.users, self.declared = top, users, declared
        self.given_way = {each for each in top if is_ours(each) and (each.namespace, each.name) in declared}
        everything = list(flattened(top))
        self.names = {name for each in everything if not each.is_specialization for name in each.names}
        functions = [each for each in everything if each.kind is Kind.FUNCTION]
        self.kernels = {each.name for each in functions if KERNEL in each.spaces}
        self.virtual = {_member_name(each, words) for each in functions if "virtual" in each.specifiers}
        # A definition may leave its annotations to a prototype, and a specialization to its template.
        for_device = [each for each in functions if each.spaces - {HOST}]
        self.prototypes = {_scoped_name(each) for each in for_device if each.body is None}
        self.templates = {_scoped_name(each) for each in for_device if each.head > each.start or each.owner}
        self.roles = {each: self._role(each) for each in everything}

    def declaration_at(self, index: int) -> Declaration | None:
        """The innermost."""
        found, candidates = None, self.top
        while (at := bisect_right(candidates, index, key=lambda each: each.start)) and index < candidates[at - 1].stop:
            found = candidates[at - 1]
            candidates = found.members
        return found

    def may_be_own(self, index: int) -> bool:
        """Whether a name that has no qualifier may mean something that the source declares."""
        name, user = self.words[index], self.declaration_at(index)
        is_in_class = user is not None and bool(user.owner or user.qualifier)
        return name in (self.names if is_in_class else self.outer_names)

    def taken_names(self) -> set[str]:
        """The user's global ones. A typedef that repeats the C library's takes nothing, and may come too late."""
        listed = table("names")["types"].items()
        meanings = {name: _type(meaning.split()) for meaning, names in listed for name in names.split()}

        def is_repeated(each: Declaration) -> bool:
            own = self.words[each.start : each.stop] if each.kind is Kind.ALIAS else []
            return _type(own) - {each.name} == meanings.get(each.name)

        return {name for each in self.users if not each.namespace and not is_repeated(each) for name in each.names}

    def _role(self, each: Declaration) -> Role:
        own = self.words[each.start : each.stop] if each.kind is not Kind.TYPE else []
        if each.owner and each.kind in (Kind.VARIABLE, Kind.UNKNOWN) and "static" not in each.specifiers:
            return Role.FIELD
        if each.owner and each.kind is Kind.TYPE and each.body and "typedef" not in each.specifiers:
            is_anonymous = not each.named_at and "enum" not in each.specifiers
            return Role.FIELD if is_anonymous or each.after_body < each.stop - 1 else Role.SHARED
        if KERNEL in own or any(KERNEL in member.spaces and member.body for member in each.members):
            # That includes host code which lacks a brace, and so has swallowed a kernel.
            return Role.DEVICE if each.body or each.kind is not Kind.FUNCTION else Role.SHARED
        if each.spaces == {DEVICE}:
            return Role.DEVICE if each.body or each.kind is not Kind.FUNCTION else Role.SHARED
        if each.kind is Kind.VARIABLE:
            return Role.SHARED if each.is_constant or self.is_device_default or DEVICE in each.spaces else Role.HOST
        if each.kind is not Kind.FUNCTION or DEVICE in each.spaces or each.specifiers & {"constexpr", "consteval"}:
            return Role.SHARED
        if each.spaces or "<<<" in own:
            return Role.HOST
        inherited = self.templates if each.is_specialization or each.is_instantiation else self.prototypes
        is_shared = (_scoped_name(each) in inherited and not each.owner) or self.is_device_default
        return Role.SHARED if (is_shared and each.name != "main") or self.is_macro(each) else Role.HOST

    @staticmethod
    def is_constructor(each: Declaration) -> bool:
        """Or a destructor."""
        return each.owner is not None and each.name in each.owner.names

    def is_macro(self, each: Declaration) -> bool:
        """NAME(...); can only be the use of a library's macro, which may declare anything."""
        is_bare = each.named_at == each.head and each.name != "operator" and not self.is_constructor(each)
        return each.kind is Kind.FUNCTION and is_bare and each.body is None

    def is_plain_pointer(self, each: Declaration) -> bool:
        """Whether a field takes the room of a void*, whatever its type."""
        own = self.words[each.start : each.stop]
        return (
            own[-3:] == ["*", each.name, ";"]
            and len(each.names) == 1
            and own[-4:-3] not in ([], ["::"], [")"])
            and "alignas" not in own
        )

    def is_virtual(self, each: Declaration) -> bool:
        is_named = _member_name(each, self.words) in self.virtual and not each.specifiers & {"static", "friend"}
        is_plain = each.owner is not None and each.head == each.start
        return is_plain and (is_named or bool(each.specifiers & {"override", "final"}))

    def names_host_class(self, start: int, stop: int, but: Collection[str] = ()) -> bool:
        words, listed = self.words, table("names")["host"].split()
        for at in range(start, min(stop, len(words) - 1)):
            if words[at] in but:
                continue
            if words[at - 2 : at] == ["std", "::"] and words[at - 4 : at - 2] != ["cuda", "::"]:
                if not is_in_std(words[at]):
                    return True
            elif words[at] in listed and words[at] not in self.names and words[at + 1] not in (",", ")", "=", "[", "("):
                return True
        return False


def flattened(declarations: list[Declaration]) -> Iterator[Declaration]:
    for each in declarations:
        yield each
        yield from flattened(each.members)


def _scoped_name(each: Declaration) -> tuple[str | None, str]:
    owner = each.owner.names[0] if each.owner and each.owner.names and "friend" not in each.specifiers else None
    return owner or each.qualifier, each.name


def _member_name(each: Declaration, words: list[str]) -> str:
    """Operators are told apart. Destructors and constructors have none: neither's layout depends on a base's."""
    if words[each.named_at - 1] == "~":
        return "~" * (
            "virtual" in each.specifiers or bool(each.owner and ":" in words[each.owner.head : each.owner.body])
        )
    return each.name + words[each.named_at + 1] * (each.name == "operator")


def _type(words: list[str]) -> set[str]:
    """Enough to tell the spellings of one integer type from those of another."""
    return {*words, f"{words.count('long')} longs"} - {"typedef", "using", "=", ";", "int"}
