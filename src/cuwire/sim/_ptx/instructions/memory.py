"""Loads, stores and fences."""

from collections.abc import Callable

from cuwire.sim._ptx.addresses import WINDOWS
from cuwire.sim._ptx.code import Flag, Taint, Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Address, Literal, Operand, Register, Symbol
from cuwire.sim._ptx.types import SIZES

SCOPES = ("cta", "cluster", "gpu", "sys")
ORDERS = ("relaxed", "acquire", "release", "acq_rel", "sc")
SPACE_NUMBERS = {None: 0, "global": 1, "const": 1, "shared": 2, "local": 3, "param": 4}  # as in native/code.h
_CACHING = ("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak", "mmio")
_PAST_THE_CACHE = ("cg", "cv", "wt")  # older code uses these for flags, where newer code has an order
_TYPES = [type_ for type_, size in SIZES.items() if size]


def ignore_hints(form: Form) -> bool:
    """Returns whether the instruction has a last operand that is a cache policy."""
    has_policy = "L2::cache_hint" in form.modifiers
    form.ignore(*SCOPES, *_CACHING, *(name for name in form.modifiers if name.startswith(("L1::", "L2::"))))
    return has_policy


def _narrowness(form: Form) -> int:
    return Flag.NARROW * ("cta" in form.modifiers or "cluster" in form.modifiers)


def read_order(form: Form) -> int:
    """The flags of an access."""
    order = form.choice("volatile", *ORDERS)
    is_strong = order is not None or any(modifier in _PAST_THE_CACHE for modifier in form.modifiers)
    releases = order in ("release", "acq_rel")
    return Flag.STRONG * is_strong | Flag.RELEASES * releases | _narrowness(form)


def _bracketed(form: Form, operand: Operand) -> Address:
    if not isinstance(operand, Address):
        raise form.invalid("expected an address in brackets")
    return operand


def read_address(form: Form, operand: Operand, space: str | None) -> tuple[Value, int]:
    """A value, and what is added to it."""
    base, offset, _ = _bracketed(form, operand)
    if isinstance(base, Symbol) and base.variable is not None and space is None:
        offset += WINDOWS.get("local" if base.variable.space == "param" else base.variable.space, 0)
    is_narrow = isinstance(base, Register) and SIZES.get(base.type) == 4
    return form.source(base or Literal(0), "u32" if is_narrow else "u64", "is used as an address"), offset


def whole_address(form: Form, operand: Operand, space: str | None) -> Value:
    """For a step that has several addresses, and so no room for what is added to each."""
    base, offset = read_address(form, operand, space)
    type_ = f"u{8 * base.size}"
    total = form.derive(f"add_{type_[1:]}", type_, [base, form.constant(offset, type_)]) if offset else base
    return total._replace(decides=base.decides)


def _by_name(form: Form, operand: Operand, size: int, length: int) -> tuple[str, int] | None:
    """For an access to a parameter by its name: whose it is, and its offset among them all."""
    base, offset, _ = _bracketed(form, operand)
    if not isinstance(base, Symbol) or base.variable is None or base.variable.space not in ("param", "kernel"):
        return None
    variable = base.variable
    is_inside = not offset % size and 0 <= offset <= variable.size - size * length
    if variable.space == "kernel":  # a fault in such an access is a finding, if it is ever made
        return ("parameter", variable.offset + offset) if is_inside and form.opcode != "st" else None
    if not is_inside:
        raise form.invalid(f"the access is misaligned or outside {variable.name}")
    return "argument", form.tables.locals.span_of(variable, base.scope).offset + offset


def _access(form: Form) -> None:
    flags, is_store = read_order(form), form.opcode == "st"
    first, second = form.operands(2 + ignore_hints(form))[:2]
    address, data = (first, second) if is_store else (second, first)
    type_, space, length = form.need(*_TYPES), read_space(form), form.vector_length(2, 4, 8)
    operation, items = "store" if is_store else "load", form.elements(data, length)
    sources: list[Value] = []
    if named := _by_name(form, address, SIZES[type_], length):
        operation, offset, flags = f"{operation}_{named[0]}", named[1], 0
    else:
        base, offset = read_address(form, address, space)
        sources.append(base)
    sources += [form.source(item, type_) for item in items if is_store]
    results = [form.result(item, type_) for item in items if not is_store]
    if flags & Flag.STRONG and not is_store:
        flags |= Flag.ACQUIRES
    taint = Taint.ANY if operation == "load_parameter" else Taint.OWN
    settings = SPACE_NUMBERS[space], SIZES[type_], length, 0
    form.emit(operation, results, sources, *settings, constant=offset, flags=flags, taint=taint)


def _fence(form: Form) -> None:
    if form.choice("proxy", "mbarrier_init"):  # these order nothing between threads
        no_effect(form)
        return
    form.emit("fence", [], [], flags=_narrowness(form))
    form.ignore(*SCOPES, *ORDERS, "gl", "sync_restrict::shared::cta", "sync_restrict::shared::cluster")


def no_effect(form: Form) -> None:
    form.modifiers.clear()


def _nanosleep(form: Form) -> None:
    form.need("u32")
    form.emit("nap", [], [])


def _createpolicy(form: Form) -> None:
    form.modifiers.clear()
    form.move(form.result(form.operands(1, 4)[0], "b64"), form.constant(0, "b64"))


HANDLERS: dict[str, Callable[[Form], None]] = {
    **dict.fromkeys(("ld", "ldu", "st"), _access),
    "createpolicy": _createpolicy,
    "nanosleep": _nanosleep,
    **dict.fromkeys(("fence", "membar"), _fence),
    **dict.fromkeys(("prefetch", "applypriority", "discard", "pmevent", "prefetchu"), no_effect),
    "griddepcontrol": no_effect,  # one kernel runs at a time
}
