"""Loads, stores and fences. Memory is sequentially consistent, so scopes and cache hints change nothing."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Address, Literal, Operand, Register, Symbol
from cuwire.sim._ptx.running import access, unwritten
from cuwire.sim._ptx.running.access import Access, Piece
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.running.regions import WINDOWS
from cuwire.sim._ptx.values import DTYPES, spread, uniform

SCOPES = ("cta", "gpu", "sys")
ORDERS = ("relaxed", "acquire", "release", "acq_rel", "sc")
_CACHING = ("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak", "mmio")

Locator = Callable[[Cohort], list[Piece]]


def ignore_hints(form: Form) -> bool:
    """Returns whether the instruction has a last operand that is a cache policy."""
    has_policy = "L2::cache_hint" in form.modifiers
    form.ignore(*SCOPES, *_CACHING, *(name for name in form.modifiers if name.startswith(("L1::", "L2::"))))
    return has_policy


def release(cohort: Cohort) -> None:
    if cohort.machine.clock is not None:
        cohort.machine.clock.release(cohort.lanes)


def locator(form: Form, operand: Operand, how: Access) -> Locator:
    if not isinstance(operand, Address):
        raise form.invalid("expected an address in brackets")
    base, offset = operand.base, operand.offset
    variable = base.variable if isinstance(base, Symbol) else None
    if variable is not None and variable.space == "param":
        if offset % how.size or not 0 <= offset <= variable.size - how.size * how.length:
            raise form.invalid(f"the access is misaligned or outside {variable.name}")
        return lambda c: access.in_variable(c, how, c.machine.regions.local(c.frame, variable), offset)
    if variable is not None and how.space is None:
        offset += WINDOWS.get(variable.space, 0)
    if isinstance(base, Register):
        read = form.raw(base)
        form.step.decides.append((base.number, "is used as an address"))
    else:
        read = form.reader(base or Literal(0), "u64")
    return lambda cohort: access.locate(cohort, how, read(cohort), offset)


def _describe(form: Form, verb: str) -> tuple[Access, str, bool]:
    """The access, its type, and whether it releases."""
    order, type_ = form.choice("volatile", *ORDERS), form.need(*DTYPES)
    count = int((form.choice("v2", "v4", "v8") or "v1")[1])
    return Access(verb, read_space(form), DTYPES[type_].itemsize, count, order is not None), type_, order == "release"


def _elements(form: Form, operand: Operand, how: Access) -> list[Operand]:
    items = list(form.items(operand))
    if len(items) != how.length:
        raise form.invalid(f"expected {how.length} elements, found {len(items)}")
    return items


def _ld(form: Form) -> Run:
    form.step.polls = any(modifier in form.modifiers for modifier in ("volatile", "cg", "cv", *ORDERS))
    target, address = form.operands(2 + ignore_hints(form))[:2]
    how, type_, _ = _describe(form, "read")
    find, writers = locator(form, address, how), [form.writer(item, type_) for item in _elements(form, target, how)]
    registers = [item.number if isinstance(item, Register) else None for item in form.items(target)]

    def run(cohort: Cohort) -> None:
        values, taints = access.load(cohort, how, find(cohort))
        for write, value in zip(writers, values, strict=True):
            write(cohort, value)
        if cohort.machine.is_tainted:
            pairs = zip(registers, taints, strict=True)
            cohort.update((~register, taint) for register, taint in pairs if register is not None)

    return run


def _st(form: Form) -> Run:
    address, source = form.operands(2 + ignore_hints(form))[:2]
    how, type_, releases = _describe(form, "write")
    find, items = locator(form, address, how), _elements(form, source, how)
    readers, taints = [form.reader(item, type_) for item in items], [form.taint_reader(item) for item in items]

    def run(cohort: Cohort) -> None:
        given = [taint(cohort) for taint in taints] if cohort.machine.is_tainted else []
        access.store(cohort, how, find(cohort), [read(cohort) for read in readers], given)
        if releases:
            release(cohort)

    return run


def copy_async(form: Form) -> Run:
    """cp.async, which completes at once. The bytes beyond a given source size are zeros."""
    has_policy = ignore_hints(form)
    target, source, size, *rest = form.operands(3 + has_policy, 4 + has_policy)
    if (read_space(form), read_space(form)) != ("shared", "global") or not isinstance(size, Literal):
        raise form.refuse("form")
    total, limit = int(size.value), rest[0] if len(rest) > has_policy else size
    is_skip = isinstance(limit, Register) and limit.type == "pred"
    read_limit = form.reader(limit, "pred" if is_skip else "u32", "is the size of a copy")
    writing = Access("write", "shared", 4, total // 4)
    find_target = locator(form, target, writing)
    readings = {count: Access("read", "global", 1, count, alignment=total) for count in range(1, total + 1)}
    finders = {count: locator(form, source, how) for count, how in readings.items()}
    needed = sum(1 << register for register in set(form.step.reads))

    def run(cohort: Cohort) -> None:
        limits = read_limit(cohort)
        counts = spread(~limits * total if is_skip else np.minimum(limits, total), cohort.count)
        data, taint = np.zeros((cohort.count, total), np.uint8), np.zeros(cohort.count, np.int32)
        for count in set(counts.tolist()) - {0}:
            positions = np.flatnonzero(counts == count)
            part = cohort.part(positions, needed, changed_only=False)
            columns, taints = access.load(part, readings[count], finders[count](part))
            taint[positions] = reduce(np.minimum, taints)
            data[positions, :count] = np.stack(columns, axis=1)
        words = list(data.view(np.uint32).T)
        access.store(cohort, writing, find_target(cohort), words, [unwritten.simplified(taint)] * len(words))

    return run


def _fence(form: Form) -> Run:
    form.ignore(*SCOPES, *ORDERS, "gl")
    form.step.polls = True
    return release


def no_effect(form: Form) -> Run:
    form.modifiers.clear()
    form.step.polls = form.opcode == "nanosleep"
    return lambda cohort: None


def _createpolicy(form: Form) -> Run:
    form.modifiers.clear()
    write = form.writer(form.operands(1, 4)[0], "b64")
    return lambda cohort: write(cohort, uniform(0))


HANDLERS: dict[str, Callable[[Form], Run]] = {
    "ld": _ld,
    "ldu": _ld,
    "st": _st,
    "createpolicy": _createpolicy,
    **dict.fromkeys(("fence", "membar"), _fence),
    **dict.fromkeys(("prefetch", "applypriority", "discard", "nanosleep", "pmevent"), no_effect),
}
