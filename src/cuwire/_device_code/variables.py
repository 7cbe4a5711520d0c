"""Lets a template's instance use its module's variables, though the driver loads the two apart.

The instance's PTX is rewritten to read each variable's address from a slot in its own constant memory, which is filled
before its first launch in a context. A bank of constants can't be shared, so __constant__ data is read as global data.
"""

from __future__ import annotations

import re

from cuwire._patterns import pattern

SLOT = "__cuwire_slot_"  # and the variable's symbol
# A slot's name may also say that the variable must be the instance's own, or must not be.
OWN, FOREIGN = "own_", "foreign_"
ANY = "any_"

_NAME = pattern(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
_VARIABLE = pattern(
    r"(?m)^(?:\.(?:visible|weak|common) )?(\.global|\.const) ([^=;\n]*?)\b([\w$]++)(?:\[\d*\])*+(?: = ([^;]*))?;"
)
_FUNCTION = pattern(
    r"(?m)^(?:\.(?:visible|weak) )?\.(?:entry|func)\b\s*(?:\.attribute\([^{};]*?\)\)\s*)?(?:\([^()]*\))?\s*([\w$]+)"
    r'(?:\.pragma "[^"]*";|[^{};])*+\{'
)
# A variable's name stands only in an address, or as what is moved into a register. Elsewhere it is an instruction's.
_OPERAND = pattern(r"(\[\s*|\b(?:mov|cvta)\.[\w.:]+\s+[\w$%]+\s*,\s*)([A-Za-z_$][\w$]*)")
_BRACE = pattern(r'[{}]|//[^\n]*|"[^"\n]*"')
_CONSTANT = pattern(r"\b(ld|cvta|cvta\.to)\.const\b")
_INDIRECT_CALL = pattern(r"\.callprototype\b|\.calltargets\b")
# The compiler's own tables and texts, which nothing can change.
_IMMUTABLE = pattern(r"\$str|__const_|__cudart_|__unnamed_|__T\d|_ZT[VTIS]|__cuwire_|switch_\$")
_SLOTS = pattern(rb"(__cuwire_slot_(own_|foreign_|any_)([\w$]+))")


class Unshareable(ValueError):
    """Its argument says why."""


def redirected(ptx: bytes, kernel: str) -> bytes | None:
    """None if the kernel uses no variable."""
    text = ptx.decode("latin-1")
    variables = {found[3]: found for found in _VARIABLE.finditer(text)}
    if all(map(_IMMUTABLE.match, variables)):
        return None
    bodies = {found[1]: (found.end(), _end_of_block(text, found.end())) for found in _FUNCTION.finditer(text)}
    if kernel not in bodies:
        return None  # the expression is no kernel's
    uses = {
        name: {*(bodies.keys() & _NAME.findall(text, *span)), *(each for _, each in _OPERAND.findall(text, *span))}
        for name, span in bodies.items()
    }
    uses |= {name: set(_NAME.findall(found[4] or "")) for name, found in variables.items()}
    reached, pending = set(), [kernel]
    while pending:
        if (name := pending.pop()) in uses and name not in reached:
            reached.add(name)
            pending += uses[name]
    shared = sorted(name for name in reached & variables.keys() if not _IMMUTABLE.match(name))
    if not shared:
        return None
    calls = any(_INDIRECT_CALL.search(text, *bodies[name]) for name in reached & bodies.keys())
    slots = {}
    for name in shared:
        # A function's address is good only in the code that it came from. Our copy of a pointer points to our copy.
        may_hold_code = calls and bool(re.search(r"\.align (?!1 |2 |4 |8 \.f64)", variables[name][2]))
        slots[name] = f"{SLOT}{OWN if may_hold_code else FOREIGN if uses[name].intersection(shared) else ANY}{name}"
    has_constants = any(variables[name][1] == ".const" for name in shared)
    edits = [(*bodies[name], _body(text[slice(*bodies[name])], slots, has_constants)) for name in bodies]
    for name, found in variables.items():
        linkage = text[found.start() : found.start(1)] or ".visible " * (name in slots)
        space = ".global" if has_constants else found[1]
        slot = f".visible .const .align 8 .u64 {slots[name]};\n" if name in slots else ""
        edits.append((found.start(), found.end(1), slot + linkage + space))
    parts, copied = [], 0
    for start, end, new in sorted(edits):
        if start >= copied:
            parts += [text[copied:start], new]
            copied = end
    return "".join([*parts, text[copied:]]).encode("latin-1")


def slots_in(image: bytes) -> list[tuple[str, str, str]]:
    """Each one's symbol, its kind, and its variable's symbol."""
    return sorted({(slot.decode(), kind.decode(), name.decode()) for slot, kind, name in _SLOTS.findall(image)})


def _body(text: str, slots: dict[str, str], has_constants: bool) -> str:
    registers: dict[str, str] = {}

    def through_register(found: re.Match[str]) -> str:
        return found[1] + registers.setdefault(found[2], f"%cuwire{len(registers)}") if found[2] in slots else found[0]

    if has_constants:
        text = _CONSTANT.sub(lambda found: f"{found[1]}.global{'.nc' * (found[1] == 'ld')}", text)
    text = _OPERAND.sub(through_register, text)
    loads = (f"\n\t.reg .b64 {each};\n\tld.const.u64 {each}, [{slots[name]}];" for name, each in registers.items())
    return "".join([*loads, text])


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for found in _BRACE.finditer(text, start):
        depth += (found[0] == "{") - (found[0] == "}")
        if not depth:
            return found.start()
    return len(text)
