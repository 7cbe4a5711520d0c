"""Tells whose fault an error is: the user's, or that of host code which was kept in case a kernel needed it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator

from cuwire._device_code.declarations import KERNEL, Declaration, Kind
from cuwire._device_code.messages import UNUSED, Message, joined
from cuwire._device_code.outline import Outline, Role, flattened
from cuwire._device_code.selection import Selection
from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core._compiling.backend import Compiled

MAX_HINTS = 5

_UNDEFINED = re.compile(
    r'is undefined|has no member|name followed by "::"|is not a (?:class )?template|not a type name'
)
_UNRESOLVED = re.compile(r"Unresolved extern function '([^']+)'")
_EXTERNAL = re.compile(rb"^\.extern \.func\s*(?:\([^()]*\))?\s*([\w$]+)", re.MULTILINE)


class Blame:
    """`is_lenient` is for source with host headers, whose macros may make sense of what seems to have none."""

    def __init__(self, outline: Outline, place: Callable[[int], tuple[str, int]], is_lenient: bool) -> None:
        self.outline, self.place, self.is_lenient = outline, place, is_lenient
        self.failures: Counter[Declaration] = Counter()
        self.causes: dict[Declaration, list[Message]] = {}  # of each one's first failure

    def declaration_at(self, index: int) -> Declaration | None:
        """The innermost."""
        found, candidates = None, self.outline.top
        while (at := bisect_right(candidates, index, key=lambda each: each.start)) and index < candidates[at - 1].stop:
            found = candidates[at - 1]
            candidates = found.members
        return found

    def straddles(self, first: int, last: int) -> bool:
        """Whether an error somewhere between two words could be laid to more than one part."""
        found = self.declaration_at(first)
        return found is not self.declaration_at(last) or bool(found and found.body and first <= found.body <= last)

    def gives_up(self, errors: list[tuple[int, Message]], selection: Selection) -> bool:
        failed: dict[Declaration, list[Message]] = {}
        for index, error in errors:
            if (each := self._dispensable(self.declaration_at(index), error, selection)) is not None:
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
        # With nothing of it left, another overload or the primary template would be used in silence.
        has_rest = each.kind in (Kind.FUNCTION, Kind.TYPE) and each.body is not None and not failures
        is_chosen = each.is_specialization or (is_function and role is Role.SHARED and not outline.is_macro(each))
        return each if has_rest or not is_chosen or self._cannot_be_chosen(each, error, selection) else None

    def _is_only_a_scope(self, each: Declaration, selection: Selection) -> bool:
        """Whether a class is named only as in Class::member, so that there is no object to have its layout."""
        words, roles = self.outline.words, self.outline.roles
        if not each.named_at or each.owner or each.after_body < each.stop - 1 or each.names[0] in selection.wanted:
            return False
        uses = (at for at, word in enumerate(words) if word == each.names[0] and at not in selection.edits)
        users = (self.declaration_at(at) for at in uses if at != each.named_at and words[at + 1 : at + 2] != ["::"])
        return all(user and user.owner is each and roles[user] is Role.HOST for user in users)

    def _cannot_be_chosen(self, each: Declaration, error: Message, selection: Selection) -> bool:
        words, names = self.outline.words, {*each.namespace, each.qualifier}
        if KERNEL in each.spaces or self.outline.names_host_class(each.start, each.body or each.stop):
            return True
        if each.names and each.names[0] != "operator" and (_UNDEFINED.search(error.words) or each.is_instantiation):
            uses = (at for at, word in enumerate(words) if word == each.names[0] and at not in selection.edits)
            others = map(self.declaration_at, uses)
            return each.is_instantiation or all(other and other.names[:1] == each.names[:1] for other in others)
        return "std" in names and each.name == "hash"

    def is_our_doing(self, index: int, warning: Message, selection: Selection) -> bool:
        each = self.declaration_at(index)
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
            if any(self._bodiless(symbol)) or symbol.startswith("_ZNSt"):
                message = f"\nerror: Unresolved extern function '{symbol}'\n"
                raise NVRTCError(message, nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION)

    def _bodiless(self, symbol: str) -> Iterator[Declaration]:
        """The functions that lost their bodies, and may be the one with this symbol."""
        for each in flattened(self.outline.top):
            is_hosts = self.outline.roles[each] is Role.HOST and (each.body or symbol.startswith("_Z"))
            if each.kind is Kind.FUNCTION and (is_hosts or each in self.failures):
                owner = each.owner.names[0] if each.owner and each.owner.names else each.qualifier or ""
                if each.name == owner:
                    sign = r"(?:I.*E)?" + ("D[0-2]" if self.outline.words[each.named_at - 1] == "~" else "C[1-3]")
                else:
                    sign = (
                        r"(?:[a-z][a-zA-Z])" if each.name == "operator" else f"{len(each.name)}{re.escape(each.name)}"
                    )
                    sign = f".*{sign}" if owner and each.name != "operator" else sign
                scope = f"{len(owner)}{re.escape(owner)}" if owner else "^_Z" if each.name == "operator" else ""
                if symbol == each.name or re.search(scope + sign, symbol):
                    yield each

    def _first_use(self, name: str, selection: Selection) -> str:
        for at, word in enumerate(self.outline.words):
            user = self.declaration_at(at) if word == name and at not in selection.edits else None
            if user and user.kind is Kind.FUNCTION and user.body and at > user.body:
                return " at {}({})".format(*self.place(at))
        return ""

    def explained(self, found: list[Message], selection: Selection) -> str:
        """The log. Before it go the errors of what it misses and was given up; after it, a word on host code."""
        errors = [each for each in found if each.kind == "error"]
        quoted = {
            name
            for each in errors
            for text in re.findall(r'"([^"]*)"', each.words)
            for name in re.findall(r"\w+", text)
        }
        shown = {name for each in errors for name in re.findall(r"\w+", each.text.partition("\n")[2])}
        called = [each for symbol in _UNRESOLVED.findall(joined(found))[:1] for each in self._bodiless(symbol)]
        causes: dict[Message, None] = {}
        for each in reversed(self.causes):  # one failure leads to the next
            if each in called or not (quoted | shown).isdisjoint(each.names):
                causes = dict.fromkeys(self.causes[each]) | causes
                shown |= {
                    name for cause in self.causes[each] for name in re.findall(r"\w+", cause.text.partition("\n")[2])
                }
        hints = []
        for each in flattened(self.outline.top):
            if self.outline.roles[each] is not Role.HOST:
                continue
            where = "{}({})".format(*self.place(each.named_at))
            if each in called:
                advice = "Mark it __device__, or pass device_as_default_execution_space=True"
                at = self._first_use(each.name, selection)
                hints.append(
                    f"Device code{at} calls {each.name}, which {where} declares as a host function. {advice}.\n"
                )
            elif each.kind is Kind.VARIABLE and (names := quoted.intersection(each.names)):
                advice = "Pass it as an argument, or make it const, __constant__ or __device__"
                hints.append(f"Device code uses {min(names)}, which {where} declares as a host variable. {advice}.\n")
        return joined([*causes, *found]).rstrip("\n") + "\n" + "".join(hints[:MAX_HINTS])
