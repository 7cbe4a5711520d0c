"""Moves between registers, and between spaces of addresses."""

from collections.abc import Callable

from cuwire.sim._ptx.addresses import FUNCTIONS, PARAMETERS, SHARED, WINDOW_SIZE, WINDOWS
from cuwire.sim._ptx.code import Taint, Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Group
from cuwire.sim._ptx.types import SIZES, width

SPACES = (
    "global",
    "const",
    "shared",
    "shared::cta",
    "shared::cluster",
    "local",
    "param",
    "param::entry",
    "param::func",
)


def read_space(form: Form) -> str | None:
    found = form.choice(*SPACES)
    return found and found.partition("::")[0]


def split(form: Form, whole: Value, parts: list[Value]) -> None:
    """Into equal parts, lowest first."""
    form.move(parts[0], whole._replace(is_signed=False))
    for position, part in enumerate(parts[1:], 1):
        is_common = len(parts) == 2 and whole.size > 2
        form.emit(f"upper_{8 * whole.size}" if is_common else "part", [part], [whole], 8 * part.size * position)


def join(form: Form, whole: Value, parts: list[Value]) -> None:
    is_common = len(parts) == 2 and whole.size > 2
    form.emit(f"join_{8 * whole.size}" if is_common else "join", [whole], parts, taint=Taint.ALL)


def _mov(form: Form) -> None:
    type_, (target, source) = form.need(*SIZES), form.operands(2)
    group = next((operand for operand in (target, source) if isinstance(operand, Group)), None)
    if group is None:
        result, (value,) = form.values(type_, type_)
        if form.steps:  # they made the value, and can put it in its place
            form.steps[-1].results = [result]
        else:
            form.move(result, value)
        return
    part = f"b{width(type_) // max(1, len(group.items))}"
    if part not in SIZES or len(group.items) * width(part) != width(type_) or len(group.items) > 4:
        raise form.invalid(f".{type_} has no {len(group.items)} equal parts")
    if group is source:
        join(form, form.result(target, type_), [form.source(item, part) for item in group.items])
    else:
        split(form, form.source(source, type_), [form.result(item, part) for item in group.items])


def _cvta(form: Form) -> None:
    """Global, constant and parameter addresses are generic as they are."""
    to_space, window, type_ = form.flag("to"), WINDOWS.get(read_space(form) or ""), form.need("u64")
    result, (address,) = form.values(type_, type_)
    if window is None:
        form.move(result, address)
    else:
        form.emit("sub_64" if to_space else "add_64", [result], [address, form.constant(window, type_)])


def _isspacep(form: Form) -> None:
    space = read_space(form)
    result, (address,) = form.values("pred", "u64")

    def lies_in(start: Value, size: int) -> Value:
        return form.derive(
            "lt_u64", "pred", [form.derive("sub_64", "u64", [address, start]), form.constant(size, "u64")]
        )

    if space not in ("global", "const"):
        form.move(result, lies_in(form.constant(WINDOWS.get(space or "", PARAMETERS), "u64"), WINDOW_SIZE))
        return
    found = lies_in(form.constant(SHARED, "u64"), (FUNCTIONS - SHARED) * (space == "global"))
    for variable in form.program.variables.values():
        if variable.space == "const":
            start = form.derive("symbol", "u64", [], form.program.number_of(variable))
            found = form.derive("or_pred", "pred", [found, lies_in(start, variable.size)])
    form.move(result, found if space == "const" else form.inverted(found))


HANDLERS: dict[str, Callable[[Form], None]] = {"mov": _mov, "cvta": _cvta, "isspacep": _isspacep}
