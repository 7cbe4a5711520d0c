"""Tells whose fault an error is: the user's, or that of host code which was kept in case a kernel needed it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from cuwire._device_code.declarations import KERNEL, Declaration, Kind
from cuwire._device_code.messages import UNUSED, Message
from cuwire._device_code.outline import Outline, Role
from cuwire._device_code.selection import Selection
from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core._compiling.backend import Compiled

_UNDEFINED = re.compile(
    r'is undefined|has no member|name followed by "::"|is not a (?:class )?template|not a type name'
)
_EXTERNAL = re.compile(rb"^\.extern \.func\s*(?:\([^()]*\))?\s*([\w$]+)", re.MULTILINE)


class Blame:
    """`is_lenient` is for source with host headers, whose macros may make sense of what seems to have none."""

    def __init__(self, outline: Outline, place: Callable[[int], tuple[str, int]], is_lenient: bool) -> None:
        self.outline, self.place, self.is_lenient = outline, place, is_lenient
        self.failures: Counter[Declaration] = Counter()
        self.causes: dict[Declaration, list[Message]] = {}  # of each one's first failure

    def straddles(self, first: int, last: int) -> bool:
        """Whether an error somewhere between two words could be laid to more than one part."""
        found, other = map(self.outline.declaration_at, (first, last))
        return found is not other or bool(found and found.body and first <= found.body <= last)

    def gives_up(self, errors: list[tuple[int, Message]], selection: Selection) -> bool:
        failed: dict[Declaration, list[Message]] = {}
        for index, error in errors:
            if (each := self._dispensable(self.outline.declaration_at(index), error, selection)) is not None:
                failed.setdefault(each, []).append(error)
        self.failures.update(failed.keys())
        self.causes = failed | self.causes
        return bool(failed)

    def _dispensable(self, each: Declaration | None, error: Message, selection: Selection) -> Declaration | None:
        outline = self.outline
        if each is None or each not in selection.kept or "static assertion failed" in error.words:
            return None
        role, failures = outline.roles[each], self.failures[each]
        if role is Role.FIELD or (each.owner and outline.is_macro(each)):
            assert each.owner is not None
            is_harmless = outline.is_plain_pointer(each) or self._is_only_a_scope(each.owner, selection)
            return each if is_harmless and not failures else self._dispensable(each.owner, error, selection)
        if role is Role.DEVICE:
            return None
        if each.kind is Kind.UNKNOWN and not self.is_lenient:
            return None
        is_function = each.kind is Kind.FUNCTION
        steps = 2 if not is_function or (role is Role.SHARED and each.body is not None) else 1
        if failures >= steps:
            return None
        # Without it, another overload or the primary template would be used in silence. An incomplete class is enough
        # for that, since templates can ask whether it has a member.
        keeps_its_head = is_function and each.body is not None and not failures
        is_chosen = each.is_specialization or (is_function and role is Role.SHARED and not outline.is_macro(each))
        return each if keeps_its_head or not is_chosen or self._cannot_be_chosen(each, error, selection) else None

    def _is_only_a_scope(self, each: Declaration, selection: Selection) -> bool:
        """Whether a class is named only as in Class::member, so that there is no object to have its layout."""
        words, roles = self.outline.words, self.outline.roles
        if not each.named_at or each.owner or each.after_body < each.stop - 1 or each.names[0] in selection.wanted:
            return False
        return all(
            at == each.named_at
            or words[at + 1 : at + 2] == ["::"]
            or (user and user.owner is each and roles[user] is Role.HOST)
            for at, user in selection.uses(each.names[0])
        )

    def _cannot_be_chosen(self, each: Declaration, error: Message, selection: Selection) -> bool:
        outline, name = self.outline, "".join(each.names[:1])
        if (
            KERNEL in each.spaces
            or each.is_instantiation
            or outline.names_host_class(each.start, each.body or each.stop)
        ):
            return True
        if each.is_specialization and (each.namespace, name) not in outline.declared:  # a library's, which may use it
            is_absent = _UNDEFINED.search(error.words) and name in re.findall(r"\w+", error.words)
            return bool(is_absent)
        is_unused = all(user and user.names[:1] == [name] for _, user in selection.uses(name))
        return name not in ("operator", *selection.wanted) and is_unused and bool(_UNDEFINED.search(error.words))

    def is_our_doing(self, index: int, warning: Message, selection: Selection) -> bool:
        each = self.outline.declaration_at(index)
        if each is None:
            return False
        is_in_body = each.kind is Kind.FUNCTION and each.body is not None and index > each.body
        is_local = is_in_body and "decltype" not in warning.before_caret  # typeof repeats its operand, unevaluated
        is_altered = self.outline.roles[each] is Role.HOST or each in self.failures or index in selection.edits
        return is_altered or each.is_instantiation or (warning.number in UNUSED and not is_local)

    def check_calls(self, compiled: Compiled) -> None:
        """Only ptxas minds a call to a function that has no body, and it has no say in PTX or relocatable code."""
        ptx = compiled.ptx or (compiled.code._image() if compiled.code.code_type == "ptx" else b"")
        for symbol in map(bytes.decode, _EXTERNAL.findall(ptx)):
            if any(self.bodiless(symbol)) or symbol.startswith("_ZNSt"):
                message = f"\nerror: Unresolved extern function '{symbol}'\n"
                raise NVRTCError(message, nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION)

    def bodiless(self, symbol: str) -> Iterator[Declaration]:
        """The functions that lost their bodies, and may be the one with this symbol."""
        for each, role in self.outline.roles.items():
            is_hosts = role is Role.HOST and (each.body or symbol.startswith("_Z"))
            is_bodiless = each.kind is Kind.FUNCTION and (is_hosts or each in self.failures)
            if is_bodiless and (symbol == each.name or re.match(self._mangled(each), symbol)):
                yield each

    def _mangled(self, each: Declaration) -> str:
        """A pattern for the start of its symbol."""
        owner = each.owner.names[0] if each.owner and each.owner.names else each.qualifier
        if each.name == owner:
            own = "D[0-2]" if self.outline.words[each.named_at - 1] == "~" else "C[1-3]"
        else:
            own = "[a-z][a-zA-Z]" if each.name == "operator" else f"{len(each.name)}{re.escape(each.name)}"
        if owner and "friend" not in each.specifiers:
            return f"_Z.*{len(owner)}{re.escape(owner)}(?:I.*E)?{own}"
        return f"_Z(?:N.*|L)?{own}"
