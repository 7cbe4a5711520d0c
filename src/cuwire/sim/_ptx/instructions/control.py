"""Branches, calls and exits."""

from collections.abc import Callable, Sequence

from cuwire.sim._errors import InvalidPTX, NotSimulatedError
from cuwire.sim._ptx.addresses import Span
from cuwire.sim._ptx.code import NEXT, Step
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Function, Group, Operand, Register, Symbol, Variable
from cuwire.sim._ptx.running.builtins import is_builtin


def _branch(form: Form, guard: Register, if_true: int, if_false: int) -> None:
    truth = form.source(guard._replace(negated=False), "pred", "decides a branch")
    form.emit("branch", [], [truth], targets=[if_false, if_true] if guard.negated else [if_true, if_false])


def skip_unless(form: Form, following: int) -> list[Step]:
    """A guarded instruction becomes a branch around it."""
    assert form.instruction.guard is not None
    _branch(form, form.instruction.guard, NEXT, following)
    return form.steps


def _label(form: Form, operand: Operand, name: str | None = None) -> int:
    found = operand.scope.label(name or operand.name) if isinstance(operand, Symbol) else None
    if not isinstance(found, int):
        raise form.invalid("there is no such label")
    return found


def _bra(form: Form) -> None:
    form.ignore("uni")
    target = _label(form, form.operands(1)[0])
    if form.instruction.guard is None:
        form.emit("jump", [], [], targets=[target])
    else:
        _branch(form, form.instruction.guard, target, NEXT)


def _brx(form: Form) -> None:
    form.ignore("idx", "uni")
    index, table = form.operands(2)
    names = table.scope.label(table.name) if isinstance(table, Symbol) else None
    if not isinstance(names, list):
        raise form.invalid("expected a table of labels")
    targets = [_label(form, table, name) for name in names]
    form.emit("branch_by_table", [], [form.source(index, "u32", "decides a branch")], targets=targets)


def _spans(form: Form, operands: Sequence[Operand]) -> list[Span]:
    spans = [
        form.tables.locals.span_of(operand.variable, operand.scope)
        for operand in operands
        if isinstance(operand, Symbol) and operand.variable and operand.variable.space == "param"
    ]
    if len(spans) < len(operands):
        raise form.refuse("arguments outside .param space in")
    return spans


def _call(form: Form) -> None:
    form.ignore("uni")
    operands = list(form.operands(1, 4))
    results = _spans(form, form.items(operands.pop(0))) if isinstance(operands[0], Group) else []
    if not operands:
        raise form.invalid("there is nothing to call")
    given = results + _spans(form, operands[1].items if operands[1:] and isinstance(operands[1], Group) else ())
    address = form.source(operands[0], "u64", "is called as a function")
    if isinstance(operands[0], Symbol):
        _check_callee(form, form.program.functions.get(operands[0].name), given)
    form.emit("call", [], [address], len(form.tables.arguments), len(given), targets=[NEXT])
    form.tables.arguments += given


def _fits(function: Function, given: list[Span]) -> bool:
    wanted = [*function.results, *function.params]
    return len(wanted) == len(given) and all(
        isinstance(own, Variable) and own.size <= other.size for own, other in zip(wanted, given, strict=True)
    )


def _check_callee(form: Form, function: Function | None, given: list[Span]) -> None:
    if function is None or not _fits(function, given):
        raise form.invalid("the arguments don't match the function's parameters")
    if function.body is None and not is_builtin(function):
        raise undefined(function)


def undefined(function: Function) -> NotSimulatedError | InvalidPTX:
    if function.name.lstrip("_").startswith("cuda"):
        return NotSimulatedError(f"the simulator lacks the device runtime, of which it calls {function.name}")
    return InvalidPTX(f"error in the PTX: the function {function.name} is not defined. Link it in")


def _ending(operation: str) -> Callable[[Form], None]:
    def handle(form: Form) -> None:
        form.ignore("uni")
        form.emit(operation, [], [], targets=[])

    return handle


HANDLERS: dict[str, Callable[[Form], None]] = {
    "bra": _bra,
    "brx": _brx,
    "call": _call,
    "ret": _ending("return_to_caller"),
    "exit": _ending("exit_thread"),
    "trap": _ending("trap"),
}
