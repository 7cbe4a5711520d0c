"""Branches, calls and exits."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from cuwire.sim._errors import Aborted, InvalidPTX, KernelError, NotSimulatedError
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Function, Group, Operand, Register, Symbol, Variable
from cuwire.sim._ptx.running import access, findings
from cuwire.sim._ptx.running.access import Access
from cuwire.sim._ptx.running.builtins import BUILTINS, Thread
from cuwire.sim._ptx.running.code import NEXT, Run, Step
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.running.regions import Region
from cuwire.sim._ptx.values import RAW, Array, spread


def jump(cohort: Cohort) -> None:
    cohort.machine.go(cohort, cohort.machine.block.successors[0])


def _branch(form: Form, guard: Register, if_true: int, if_false: int) -> Run:
    read = form.reader(guard._replace(negated=False), "pred", "decides a branch")
    step = form.step
    step.targets = [if_false, if_true] if guard.negated else [if_true, if_false]

    def run(cohort: Cohort) -> None:
        machine, truths = cohort.machine, read(cohort)
        when_set, when_clear = machine.block.successors
        count = np.count_nonzero(truths)
        if not step.may_be_merged:
            machine.barriers.note_work(cohort)
        if count == 0 or count == len(truths):
            machine.go(cohort, when_set if count else when_clear)
        else:
            machine.fork(cohort, [(when_set, truths.nonzero()[0]), (when_clear, (~truths).nonzero()[0])])

    return run


def skip_unless(form: Form, following: int) -> Step:
    """A guarded instruction becomes a branch around it."""
    assert form.instruction.guard is not None
    form.step.run = _branch(form, form.instruction.guard, NEXT, following)
    return form.step


def _label(form: Form, operand: Operand, name: str | None = None) -> int:
    found = operand.scope.label(name or operand.name) if isinstance(operand, Symbol) else None
    if not isinstance(found, int):
        raise form.invalid("there is no such label")
    return found


def _bra(form: Form) -> Run:
    form.ignore("uni")
    target = _label(form, form.operands(1)[0])
    if form.instruction.guard is not None:
        return _branch(form, form.instruction.guard, target, NEXT)
    form.step.targets = [target]
    return jump


def _brx(form: Form) -> Run:
    form.ignore("idx", "uni")
    index, table = form.operands(2)
    names = table.scope.label(table.name) if isinstance(table, Symbol) else None
    if not isinstance(names, list):
        raise form.invalid("expected a table of labels")
    read, form.step.targets = form.reader(index, "u32", "decides a branch"), [_label(form, table, n) for n in names]

    def run(cohort: Cohort) -> None:
        machine, chosen = cohort.machine, spread(read(cohort), cohort.count)
        if chosen.max() >= len(names):
            raise findings.error(machine, KernelError, cohort.lanes[chosen.argmax()], "a jump beyond its table")
        machine.fork(
            cohort, [(machine.block.successors[way], np.flatnonzero(chosen == way)) for way in np.unique(chosen)]
        )

    return run


def _variables(form: Form, operands: Sequence[Operand]) -> list[Variable]:
    found = [operand.variable for operand in operands if isinstance(operand, Symbol) and operand.variable]
    if len(found) < len(operands):
        raise form.refuse("arguments outside .param space in")
    return found


def _fits(function: Function, given: list[Variable]) -> bool:
    wanted = [*function.results, *function.params]
    return len(wanted) == len(given) and all(
        isinstance(own, Variable) and own.size <= other.size for own, other in zip(wanted, given, strict=True)
    )


def _call(form: Form) -> Run:
    form.ignore("uni")
    operands = list(form.operands(1, 4))
    results = _variables(form, form.items(operands.pop(0))) if isinstance(operands[0], Group) else []
    if not operands:
        raise form.invalid("there is nothing to call")
    given = results + _variables(form, operands[1].items if operands[1:] and isinstance(operands[1], Group) else ())
    read, program = form.reader(operands[0], "u64", "is called as a function"), form.program
    if isinstance(operands[0], Symbol):
        _check_callee(form, program.functions.get(operands[0].name), given)
    form.step.targets, form.step.polls = [NEXT], True

    def run(cohort: Cohort) -> None:
        machine, addresses = cohort.machine, read(cohort)
        cohort.save(machine.block.successors[0].live)
        regions = [machine.regions.local(cohort.frame, variable) for variable in given]
        for address in np.unique(addresses).tolist():
            lanes = cohort.lanes if len(addresses) == 1 else cohort.lanes[addresses == address]
            function = program.function_at(address)
            if function is None or function.is_kernel or not _fits(function, given):
                problem = (
                    f"a call through the pointer {address:#x}, which is not a function of that type in this module"
                )
                raise findings.error(machine, KernelError, lanes[0], problem)
            if function.body is None:
                _call_builtin(Cohort(machine, cohort.frame, lanes), function, regions)
                continue
            own = [variable for variable in (*function.results, *function.params) if isinstance(variable, Variable)]
            machine.call(
                cohort.frame, lanes, address, program.routine(function.name), dict(zip(own, regions, strict=True))
            )

    return run


def _check_callee(form: Form, function: Function | None, given: list[Variable]) -> None:
    if function is None or not _fits(function, given):
        raise form.invalid("the arguments don't match the function's parameters")
    if function.body is None and function.name not in BUILTINS:
        raise _undefined(function)


def _undefined(function: Function) -> NotSimulatedError | InvalidPTX:
    if function.name.lstrip("_").startswith("cuda"):
        return NotSimulatedError(f"the simulator lacks the device runtime, of which it calls {function.name}")
    return InvalidPTX(f"error in the PTX: the function {function.name} is not defined. Link it in")


def _call_builtin(cohort: Cohort, function: Function, regions: list[Region]) -> None:
    if function.name not in BUILTINS:
        raise findings.error(cohort.machine, KernelError, cohort.lanes[0], str(_undefined(function)))
    machine, columns = cohort.machine, []
    accesses = [Access("read", "param", region.size) for region in regions]
    pieces = [access.in_variable(cohort, how, region, 0) for how, region in zip(accesses, regions, strict=True)]
    for how, piece in list(zip(accesses, pieces, strict=True))[len(function.results) :]:
        (values,), (taint,) = access.load(cohort, how, piece)
        machine.taints.require(taint, cohort.lanes, f"is passed to {function.name}")
        columns.append(values.tolist())
    returned = BUILTINS[function.name]([Thread(machine, lane) for lane in cohort.lanes.tolist()], *columns)
    if function.results:
        result: Array = np.array(returned, np.int64).astype(RAW[accesses[0].size])
        access.store(cohort, accesses[0], pieces[0], [result], [])
    machine.wake(cohort.frame, machine.block.successors[0], cohort.lanes)


def _trap(cohort: Cohort) -> None:
    """A GPU gives only the status, so the place goes to standard error, as an assertion's does."""
    machine, problem = cohort.machine, "the kernel trapped"
    if not machine.launch.cooperative and any(
        "cooperative_groups" in file for file, _ in findings.here(machine).lines()
    ):
        problem += ". If this is grid.sync(), launch it with LaunchConfig(is_cooperative=True)"
    print(f"cuwire: {findings.error(machine, KernelError, cohort.lanes[0], problem)}", file=sys.stderr)
    raise Aborted("CUDA_ERROR_LAUNCH_FAILED")


def _ending(run: Run) -> Callable[[Form], Run]:
    def handle(form: Form) -> Run:
        form.ignore("uni")
        form.step.targets = []
        return run

    return handle


HANDLERS: dict[str, Callable[[Form], Run]] = {
    "bra": _bra,
    "brx": _brx,
    "call": _call,
    "ret": _ending(lambda cohort: cohort.machine.leave(cohort)),
    "exit": _ending(lambda cohort: cohort.machine.finish(cohort)),
    "trap": _ending(_trap),
}
