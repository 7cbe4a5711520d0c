"""Barriers, and what the threads of a warp do together. The settings are in the order of the executor's."""

from collections.abc import Callable, Sequence

from cuwire.sim._ptx.code import NEXT, Taint, Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.symbols import ACTIVE_LANES
from cuwire.sim._ptx.reading.syntax import Literal, Operand

WARP_SYNC, SHUFFLE, VOTE, MATCH, REDUCE, ELECT = range(6)
_ACTIONS = ("sync", "arrive", "popc", "and", "or")


def _together(form: Form, kind: int, mode: int, results: Sequence[Value], sources: Sequence[Value]) -> None:
    """The mask is the instruction's last operand."""
    form.need("sync")
    mask = form.source(form.instruction.operands[-1], "u32", "is a warp's mask")
    type_ = sources[0].size * 2 + sources[0].is_signed if sources else 0
    taint = Taint.OWN if kind == SHUFFLE else Taint.ANY  # it travels with the value
    form.emit("collective", results, [mask, *sources], kind, mode, type_, taint=taint, targets=[NEXT])


def _with_predicate(form: Form, targets: Operand, type_: str) -> list[Value]:
    """The results `d|p`, where the second may be left out."""
    items = form.items(targets)
    items = form.elements(targets, 2 if len(items) > 1 else 1)
    return [form.result(item, own) for item, own in zip(items, (type_, "pred"), strict=False)]


def _shfl(form: Form) -> None:
    mode, type_ = form.index("up", "down", "bfly", "idx"), form.need("b32")
    targets, *operands, _ = form.operands(5)
    sources = [form.source(operand, type_) for operand in operands]
    _together(form, SHUFFLE, mode, _with_predicate(form, targets, type_), sources)


def _vote(form: Form) -> None:
    mode, type_ = form.index("all", "any", "uni", "ballot"), form.need("pred", "b32")
    target, truth, _ = form.operands(3)
    _together(form, VOTE, mode, [form.result(target, type_)], [form.source(truth, "pred")])


def _match(form: Form) -> None:
    mode, type_ = form.index("all", "any"), form.need("b32", "b64")
    targets, value, _ = form.operands(3)
    _together(form, MATCH, mode, _with_predicate(form, targets, "b32"), [form.source(value, type_)])


def _redux(form: Form) -> None:
    mode, type_ = form.index("add", "min", "max", "and", "or", "xor"), form.need("u32", "s32", "b32")
    target, value, _ = form.operands(3)
    _together(form, REDUCE, mode, [form.result(target, type_)], [form.source(value, type_)])


def _elect(form: Form) -> None:
    _together(form, ELECT, 0, _with_predicate(form, form.operands(2)[0], "b32"), [])


def _activemask(form: Form) -> None:
    form.emit("special", [form.result(form.operands(1)[0], form.need("b32"))], [], ACTIVE_LANES)


def _bar(form: Form) -> None:
    if form.flag("warp"):
        form.operands(1)
        _together(form, WARP_SYNC, 0, [], [])
        return
    form.ignore("cta")
    action, is_aligned = form.need("sync", "arrive", "red"), form.flag("aligned") or form.opcode == "bar"
    operands = list(form.operands(3, 4) if action == "red" else form.operands(1, 2))
    results, votes = [], []
    if action == "red":
        action, results = form.need(*_ACTIONS[2:]), [form.result(operands.pop(0), form.need("u32", "pred"))]
        votes = [form.source(operands.pop(), "pred", "is a barrier's vote")]
    names = [form.source(operand, "u32", "names a barrier") for operand in [*operands, Literal(0)][:2]]
    form.emit("barrier", results, [*names, *votes], _ACTIONS.index(action), is_aligned, targets=[NEXT])


HANDLERS: dict[str, Callable[[Form], None]] = {
    "bar": _bar,
    "barrier": _bar,
    "shfl": _shfl,
    "vote": _vote,
    "match": _match,
    "redux": _redux,
    "elect": _elect,
    "activemask": _activemask,
}
