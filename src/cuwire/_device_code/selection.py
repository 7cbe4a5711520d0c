"""Chooses what NVRTC sees of each declaration.

All device code stays, and so do the types, constants and specializations that it names. Of a host function that it
names, the declaration stays, so that overloads are chosen as nvcc would choose them.

What may be host code and fails to compile is given up. It leaves behind something that makes any use of it an error,
so giving it up can't change a kernel.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from cuwire._device_code.declarations import DEVICE, HOST, KERNEL, Declaration, Kind, is_identifier
from cuwire._device_code.headers import table
from cuwire._device_code.outline import Outline, Role

TRAP = "{ for (;;) __trap(); }"
UNNAMED_CALLS = "begin", "end", "get", "swap"


class Selection:
    """`failures` counts how often each declaration has failed to compile. `wanted` are names that are used elsewhere.

    `folds` makes constants constexpr: nvcc works out one float constant from another, and NVRTC does only for those.
    """

    def __init__(self, outline: Outline, failures: Counter[Declaration], wanted: list[str], folds: bool) -> None:
        self.outline, self.words, self.failures, self.folds = outline, outline.words, failures, folds
        self.wanted = wanted
        self.edits: dict[int, str] = {}  # what stands in place of a word
        self.kept: set[Declaration] = set()
        self.mentioned: set[str] = set()
        self._waiting: defaultdict[str, list[Declaration]] = defaultdict(list)
        self._ready: list[Declaration] = []
        self._lost = {name for each in failures if each.kind is Kind.TYPE for name in each.names[:1]}
        self._measuring = set(_measuring(self.words))
        self._measured = {self.words[at] for at in self._measuring}
        self._consider(each for each in outline.top if each not in outline.given_way)
        self._mention(wanted)
        while self._ready:
            self._keep(self._ready.pop())
        self._leave_out(outline.top)
        self._leave_out_what_is_read()
        self.kept_words = [word for at, word in enumerate(self.words) if at not in self.edits]

    def uses(self, name: str) -> Iterator[tuple[int, Declaration | None]]:
        """Each place where the name is kept, and the declaration that it is in."""
        for at, word in enumerate(self.words):
            if word == name and at not in self.edits:
                yield at, self.outline.declaration_at(at)

    def _consider(self, declarations: Iterable[Declaration]) -> None:
        for each in declarations:
            names = self._needed_by(each)
            if names is None or not self.mentioned.isdisjoint(names):
                self._ready.append(each)
            else:
                for name in names:
                    self._waiting[name].append(each)

    def _needed_by(self, each: Declaration) -> list[str] | None:
        """The names whose mention keeps it. None if it is kept in any case."""
        outline, role = self.outline, self.outline.roles[each]
        if each.qualifier in self._lost and not each.owner:
            return []
        if role is Role.HOST and each.kind is Kind.FUNCTION:
            return self._host_function_needed_by(each)
        if each.kind is Kind.DIRECTIVE and self.words[each.head] == "using":
            is_hosts = outline.names_host_class(each.head, each.stop) or "chrono" in self.words[each.head : each.stop]
            return [] if is_hosts and "cuda" not in self.words[each.head : each.stop] else None
        if role is Role.HOST or each.is_instantiation:
            return None if KERNEL in each.spaces or each.name in outline.kernels else each.names
        if role is Role.DEVICE or each.owner or not each.names or each.name == "operator":
            return None
        if each.is_specialization:  # a library may use it, if the template is the library's
            is_users = (each.namespace, each.names[0]) in outline.declared and not each.qualifier
            return each.names[:1] if is_users and each.name not in outline.kernels else None
        if each.qualifier:
            return [each.qualifier, *each.names]
        # A library may find a function by the types of its arguments.
        is_found = each.spaces or each.name in UNNAMED_CALLS or outline.is_macro(each)
        return None if each.kind is Kind.UNKNOWN or (each.kind is Kind.FUNCTION and is_found) else each.names

    def _host_function_needed_by(self, each: Declaration) -> list[str] | None:
        outline = self.outline
        if each.owner:
            is_special = outline.is_constructor(each) or each.name == "operator" or outline.is_virtual(each)
            return None if is_special else each.names
        if each.qualifier or each.is_instantiation or each.named_at == each.head or each.name in outline.kernels:
            return []
        if each.name == "operator":
            return [word for word in self.words[each.named_at + 1 : each.body or each.stop] if is_identifier(word)]
        return each.names

    def _mention(self, words: Iterable[str]) -> None:
        for word in set(words) - self.mentioned:
            self.mentioned.add(word)
            self._ready += self._waiting.pop(word, ())

    def _keep(self, each: Declaration) -> None:
        if each in self.kept:
            return
        self.kept.add(each)
        role, failures = self.outline.roles[each], self.failures[each]
        if each.kind is Kind.FUNCTION and role is not Role.DEVICE:
            self._shape_function(each, role, failures)
        elif role is Role.FIELD and failures:
            is_pointer = self.outline.is_plain_pointer(each)
            self._replace(each.start, each.stop - 3 * is_pointer, "void" * is_pointer)
        elif failures > 1:
            self._replace(each.start, each.stop)
        elif each.kind is Kind.TYPE and each.body is not None:
            self._shape_type(each, role, failures)
        elif failures or (role is Role.HOST and self._measured.isdisjoint(each.names)):
            self._replace(each.start, each.stop, self._in_place_of(each))
        elif self.folds and each.kind is Kind.VARIABLE and each.is_constant and "constexpr" not in each.specifiers:
            own = self.words[each.head : each.stop]
            if "=" in own and not {"*", "&", "extern"} & set(own[: own.index("=")]) and not each.spaces:
                self.edits[each.head + own.index("const")] = "constexpr"
        has_members = each.body is not None and each.members and each.body not in self.edits
        spans = [(each.start, each.members[0].start), (each.members[-1].stop, each.stop)] if has_members else None
        for start, stop in spans or [(each.start, each.stop)]:
            self._mention(self.words[at] for at in range(start, stop) if at not in self.edits)
        if has_members:
            self._consider(each.members)

    def _in_place_of(self, each: Declaration) -> str:
        """It must go on hiding the same name further out, and be useless as what it was."""
        if not (each.namespace or each.owner) or each.qualifier or each.kind in (Kind.DIRECTIVE, Kind.UNKNOWN):
            return ""
        form = "void {}(struct __cuwire_left_out*);" if each.kind is Kind.ALIAS else "struct {};"
        return "".join(map(form.format, each.names))

    def _shape_type(self, each: Declaration, role: Role, failures: int) -> None:
        assert each.body is not None
        if failures and "enum" in each.specifiers:
            self._replace(each.start, each.stop, self._in_place_of(each))
            return
        if failures:
            bases = (at for at in range(each.head, each.body) if self.words[at] in (":", "final"))
            self._replace(next(bases, each.body), each.after_body, "" if each.named_at else f"__cuwire_{each.start}")
        is_variable = each.after_body < each.stop - 1 and "typedef" not in each.specifiers
        if (
            is_variable
            and role is Role.SHARED
            and (failures or not (each.is_constant or self.outline.is_device_default))
        ):
            self._without(each.head, each.body, "static", "extern", "const", "constexpr", "volatile")
            self._replace(each.after_body, each.stop, ";")

    def _shape_function(self, each: Declaration, role: Role, failures: int) -> None:
        outline, end = self.outline, each.body or each.stop - 1
        is_virtual, is_settled = outline.is_virtual(each), bool(each.specifiers & {"=default", "=delete", "=0"})
        if DEVICE not in each.spaces:
            self._without(each.start, end, HOST)
        is_host = role is Role.HOST
        # A __constant__ or __shared__ variable may have a type whose constructor does nothing.
        is_empty = outline.is_constructor(each) and self.words[end : each.stop] == ["{", "}"]
        if failures > (not is_host and each.body is not None) or (
            is_host and outline.names_host_class(each.start, end, table("names")["held"])
        ):
            self._replace(each.start, each.stop, self._stub(each, is_virtual))
        elif (is_host or failures) and not is_settled and not is_empty:
            if each.qualifier and not each.owner and not each.is_specialization:
                self._replace(each.start, each.stop)
                return
            # The class's table needs a function to point to, where nvcc would put nothing.
            self._replace(end, each.stop, TRAP if is_virtual and is_host else ";")
            self._without(each.start, end, "try", "inline", "__inline__", "__forceinline__", "constexpr")
            if not each.owner:
                self._without(each.start, end, "static")

    def _stub(self, each: Declaration, is_virtual: bool) -> str:
        """In place of a member, it keeps the name there, and the class as polymorphic or as trivial as it was."""
        if is_virtual:
            return f"virtual void __cuwire_{each.start}() {TRAP}"
        if each.owner is None or each.name == "operator" or "friend" in each.specifiers:
            return ""
        return f"{'void ' * (not self.outline.is_constructor(each))}{each.name}(struct __cuwire_{each.start}&);"

    def _replace(self, start: int, stop: int, text: str = "") -> None:
        self.edits.update(dict.fromkeys(range(start, stop), ""))
        if start < stop:
            self.edits[start] = text

    def _without(self, start: int, stop: int, *words: str) -> None:
        self.edits.update({at: "" for at in range(start, stop) if self.words[at] in words})

    def _leave_out_what_is_read(self) -> None:
        """Device code may ask for a host variable's size or type, and for nothing else."""
        roles, edits = self.outline.roles, self.edits
        measured = [
            each
            for each in self.kept
            if roles[each] is Role.HOST and each.kind is Kind.VARIABLE and each.start not in edits
        ]
        own = {at for each in measured for at in range(each.start, each.stop)} | self._measuring
        read = {word for at, word in enumerate(self.words) if at not in edits and at not in own} if measured else set()
        for each in measured:
            if not read.isdisjoint(each.names):
                self._replace(each.start, each.stop, self._in_place_of(each))

    def _leave_out(self, declarations: list[Declaration]) -> None:
        for each in declarations:
            if each not in self.kept:
                self._replace(each.start, each.stop)
            elif each.body not in self.edits:
                self._leave_out(each.members)


def _measuring(words: list[str]) -> Iterator[int]:
    """Where a name is all that sizeof or decltype is given."""
    for at, word in enumerate(words[:-2]):
        if word in ("sizeof", "decltype"):
            yield at + 1 + (words[at + 1] == "(")
