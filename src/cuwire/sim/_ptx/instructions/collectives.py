"""Barriers, and what the threads of a warp do together. Each ends its block, since lanes may have to wait there."""

from collections.abc import Callable, Sequence

import numpy as np

from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Literal, Operand, Register
from cuwire.sim._ptx.running.barriers import Barrier
from cuwire.sim._ptx.running.code import NEXT, Reader, Run, Writer
from cuwire.sim._ptx.running.cohort import CLEAN, Cohort
from cuwire.sim._ptx.running.threads import WARP
from cuwire.sim._ptx.running.unwritten import simplified
from cuwire.sim._ptx.running.warps import Collective, Party
from cuwire.sim._ptx.values import Array, pick, spread

_PLACES = np.arange(WARP, dtype=np.uint32)
_TALLIES: dict[str, Callable[[Array, Array], Array]] = {
    "popc": lambda true, voters: true.astype(np.uint32),
    "and": np.equal,
    "or": lambda true, voters: true > 0,
}


def _together(
    form: Form, compute: Callable[..., Sequence[Array]], mask: Operand, readers: list[Reader], writers: list[Writer]
) -> Run:
    collective, form.step.targets = Collective(form.instruction.name, compute, writers), [NEXT]
    read_mask = form.reader(mask, "u32", "is a warp's mask")
    return lambda c: c.machine.warps.meet(c, collective, read_mask(c), [read(c) for read in readers])


def _with_predicate(form: Form, targets: Operand, type_: str) -> list[Writer]:
    """Writers for `d|p`, where the second may be left out."""
    value, *predicate = form.items(targets)
    return [form.writer(value, type_), form.writer(predicate[0], "pred") if predicate else lambda cohort, value: None]


def _shfl(form: Form) -> Run:
    form.need("sync")
    mode, type_ = form.need("up", "down", "bfly", "idx"), form.need("b32")
    targets, value, distance, limits, mask = form.operands(5)
    readers = [form.reader(value, type_), form.reader(distance, "s32"), form.reader(limits, "s32")]
    writers, target = _with_predicate(form, targets, type_), form.items(targets)[0]

    def shuffle(party: Party, values: Array, distance: Array, limits: Array, taint: Array) -> Sequence[Array]:
        place, distance, segment = party.place.view(np.int32), distance & 31, limits >> 8 & 31
        bound = place & segment | limits & 31 & ~segment
        if mode == "idx":
            source: Array = place & segment | distance & ~segment
        else:
            source = place ^ distance if mode == "bfly" else place + distance if mode == "down" else place - distance
        is_valid = source >= bound if mode == "up" else source <= bound
        sources = party.warp * WARP + np.where(is_valid, source, place)
        moved = simplified(party.table(taint).take(sources)) if taint.any() else CLEAN
        return party.table(values).take(sources), is_valid, moved

    def write_taint(cohort: Cohort, taint: Array) -> None:
        if isinstance(target, Register) and cohort.machine.is_tainted:
            cohort[~target.number] = taint

    form.step.taint = lambda cohort: CLEAN  # it travels with the value
    return _together(form, shuffle, mask, [*readers, form.taint_reader(value)], [*writers, write_taint])


def _vote(form: Form) -> Run:
    form.need("sync")
    mode, type_ = form.need("all", "any", "uni", "ballot"), form.need("pred", "b32")
    target, truth, mask = form.operands(3)

    def vote(party: Party, truths: Array) -> Sequence[Array]:
        ballot = party.threads.masks(party.lanes[spread(truths, len(party.lanes))]).take(party.warp) & party.masks
        some, every = ballot != 0, ballot == party.members
        return [{"ballot": ballot, "any": some, "all": every, "uni": every | ~some}[mode]]

    return _together(form, vote, mask, [form.reader(truth, "pred")], [form.writer(target, type_)])


def _match(form: Form) -> Run:
    form.need("sync")
    wants_all, type_ = form.need("any", "all") == "all", form.need("b32", "b64")
    targets, value, mask = form.operands(3)

    def match(party: Party, values: Array) -> Sequence[Array]:
        same = party.same(values) & party.masks
        is_unanimous = same == party.members
        return same * is_unanimous if wants_all else same, is_unanimous

    return _together(form, match, mask, [form.reader(value, type_)], _with_predicate(form, targets, "b32"))


def _redux(form: Form) -> Run:
    form.need("sync")
    ufuncs: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
    ufuncs |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    name, type_ = form.need(*ufuncs), form.need("u32", "s32", "b32")
    target, value, mask = form.operands(3)

    def reduce(party: Party, values: Array) -> Sequence[Array]:
        is_member = party.members[:, None] >> _PLACES & 1 != 0
        neutral = (
            0 if name in ("add", "xor") else values[:, None]
        )  # for the others, counting one's own twice is harmless
        rows = np.where(is_member, party.table(values).take(party.warp, axis=0), neutral)
        return [ufuncs[name].reduce(rows, axis=1, dtype=values.dtype)]

    return _together(form, reduce, mask, [form.reader(value, type_)], [form.writer(target, type_)])


def _activemask(form: Form) -> Run:
    write = form.writer(form.operands(1)[0], form.need("b32"))
    return lambda cohort: write(cohort, Party(cohort.machine.threads, cohort.lanes, CLEAN).present)


def _bar(form: Form) -> Run:
    if form.flag("warp"):
        form.need("sync")
        return _together(form, lambda party: (), form.operands(1)[0], [], [])
    form.ignore("cta")
    action, is_aligned = form.need("sync", "arrive", "red"), form.flag("aligned") or form.opcode == "bar"
    operands = list(form.operands(3, 4) if action == "red" else form.operands(1, 2))
    deliver = read_vote = None
    if action == "red":
        tally, write = _TALLIES[form.need(*_TALLIES)], form.writer(operands.pop(0), form.need("u32", "pred"))
        read_vote = form.reader(operands.pop(), "pred", "is a barrier's vote")

        def deliver(cohort: Cohort, true: Array, voters: Array) -> None:
            write(cohort, tally(true, voters))

    read_number, read_count = (form.reader(x, "u32", "names a barrier") for x in [*operands, Literal(0)][:2])
    is_plain, form.step.targets = action == "sync" and len(operands) == 1, [NEXT]

    def run(cohort: Cohort) -> None:
        machine, numbers = cohort.machine, read_number(cohort)
        target = machine.block.successors[0]
        if is_plain and len(numbers) == 1 and machine.barriers.passes_at_once(cohort):
            machine.go(cohort, target)
            return
        keys = spread(numbers.astype(np.int64) << 32 | read_count(cohort), cohort.count)
        for key in np.unique(keys).tolist():
            positions = np.flatnonzero(keys == key)
            lanes, (number, count) = cohort.lanes.take(positions), divmod(key, 1 << 32)
            if action == "arrive":
                machine.barriers.arrive(lanes, number)
            else:
                votes = pick(read_vote(cohort), positions) if read_vote else None
                machine.barriers.wait(cohort.frame, lanes, Barrier(number, count, is_aligned, deliver), votes)
        if action == "arrive":
            machine.go(cohort, target)
        else:
            cohort.save(target.live)

    return run


HANDLERS: dict[str, Callable[[Form], Run]] = {
    "bar": _bar,
    "barrier": _bar,
    "shfl": _shfl,
    "vote": _vote,
    "match": _match,
    "redux": _redux,
    "activemask": _activemask,
}
