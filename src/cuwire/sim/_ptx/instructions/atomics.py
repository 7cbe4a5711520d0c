"""Atomic operations, which take effect one lane at a time; and mbarrier, which is made of them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cuwire.sim._ptx.instructions import memory, rounding
from cuwire.sim._ptx.instructions.floats import by_halves
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Literal, Operand, Register
from cuwire.sim._ptx.running import access
from cuwire.sim._ptx.running.access import Access
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import CLEAN, Cohort
from cuwire.sim._ptx.values import BITS, DTYPES, FLOATS, HALVES, INTEGERS, Array, pick, spread

LONG_QUEUE = 32
# An mbarrier's word: its phase, the arrivals that each phase needs, and those that this one still does.
PHASE, EXPECTED, COUNT = np.uint64(63), np.uint64(20), np.uint64((1 << 20) - 1)


class Update(NamedTuple):
    once: Callable[..., Array]  # from old values and operands to new values
    # Optionally, for many lanes at one address: from its value and their operands to all the values that it takes.
    in_turn: Callable[..., Array] | None = None
    ufunc: np.ufunc | None = None  # if `once` is one


def _accumulating(ufunc: np.ufunc) -> Update:
    return Update(ufunc, lambda first, operands: ufunc.accumulate(np.append(first, operands), dtype=first.dtype), ufunc)


def _swap(old: Array, expected: Array, desired: Array) -> Array:
    return np.where(old == expected, desired, old)


def _swaps_in_turn(first: Array, expected: Array, desired: Array) -> Array:
    values, done = np.repeat(first, len(expected) + 1), 0
    while len(winners := np.flatnonzero((expected[done:] == values[done]) & (desired[done:] != values[done]))):
        done += int(winners[0]) + 1
        values[done:] = desired[done - 1]
    return values


def _counting(step: int, first: Array, limits: Array) -> Array:
    def count(old: int, limit: int) -> int:
        return old + step if old <= limit and 0 <= old + step <= limit else 0 if step > 0 else limit

    counts = accumulate(limits.tolist(), count, initial=int(first[0]))
    return np.fromiter(counts, first.dtype)


def _add_halves(type_: str, old: Array, operand: Array) -> Array:
    return rounding.pack(rounding.add(rounding.unpack(old, type_), rounding.unpack(operand, type_), type_, "rn"), type_)


_UPDATES = {
    "add": _accumulating(np.add),
    "min": _accumulating(np.minimum),
    "max": _accumulating(np.maximum),
    "and": _accumulating(np.bitwise_and),
    "or": _accumulating(np.bitwise_or),
    "xor": _accumulating(np.bitwise_xor),
    "exch": Update(lambda old, new: new, np.append),
    "cas": Update(_swap, _swaps_in_turn),
    "inc": Update(lambda old, limit: np.where(old >= limit, 0, old + 1), partial(_counting, 1)),
    "dec": Update(lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), partial(_counting, -1)),
}
_flush = partial(rounding.flush, type_="f32")
_GLOBAL_FLOAT_ADD = Update(
    lambda old, operand: _flush(_flush(old) + _flush(operand)),
    lambda first, operands: np.append(first, _flush(np.cumsum(_flush(np.append(first, operands))))[1:]),
)


def _apply(update: Update, cells: Array, index: Array, operands: Sequence[Array]) -> Array:
    """Returns the value that each lane found. Lanes with one address form a queue."""
    if update.once is _swap and len(index) > LONG_QUEUE:
        # Were the first lane always to win, a loop that finds the maximum of rising values would take a lap a lane.
        shuffled = np.random.default_rng(len(index)).permutation(len(index))
        order = shuffled.take(np.argsort(index.take(shuffled), kind="stable"))
    else:
        order = np.argsort(index, kind="stable")
    index, operands = index.take(order), [operand.take(order) for operand in operands]
    starts = np.flatnonzero(np.append(True, index[1:] != index[:-1]))
    ends, found = np.append(starts[1:], len(index)), np.empty(len(index), cells.dtype)
    if update.in_turn is not None:
        is_long = ends - starts > LONG_QUEUE
        for start, end in zip(starts[is_long], ends[is_long], strict=True):
            values = update.in_turn(cells[index[start : start + 1]], *(operand[start:end] for operand in operands))
            found[order[start:end]], cells[index[start]] = values[:-1], values[-1]
        starts, ends = starts[~is_long], ends[~is_long]
    while len(starts):  # the head of every other queue at once
        where = index.take(starts)
        found[order.take(starts)] = old = cells.take(where)
        cells[where] = update.once(old, *(operand.take(starts) for operand in operands))
        has_more = starts + 1 < ends
        starts, ends = starts[has_more] + 1, ends[has_more]
    return found


def _atomic(
    form: Form, update: Update, type_: str, target: Operand | None, address: Operand, operands: Sequence[Operand]
) -> Run:
    dtype, step = DTYPES[type_], form.step
    how = Access("atomic update", read_space(form), dtype.itemsize, is_strong=True, is_swap=update is _UPDATES["cas"])
    find, write = memory.locator(form, address, how), None if target is None else form.writer(target, type_)
    operand_type = "u32" if form.opcode == "mbarrier" else type_
    readers = [form.reader(operand, operand_type, "is an atomic's operand") for operand in operands]
    is_exchange, step.polls = update is _UPDATES["exch"], target is not None
    may_unlock = is_exchange or how.is_swap or form.opcode == "mbarrier"
    releases = form.choice(*memory.ORDERS) in ("release", "acq_rel") or may_unlock

    def run(cohort: Cohort) -> None:
        machine, pieces, found = cohort.machine, find(cohort), []
        is_wanted = write is not None and isinstance(target, Register) and target.number not in step.dead
        machine.barriers.note_work(cohort)
        for piece in pieces:
            region, positions, lanes, start, index = piece
            if not is_exchange:
                machine.taints.require(machine.taints.of_load(how, piece)[0], lanes, "is updated by an atomic")
            if region.races is not None:
                region.races.write(how, piece, 0, None)
            cells, index = region.elements(how.size)[start:].view(dtype), spread(index, len(lanes))
            values = [spread(pick(read(cohort), positions), len(lanes)) for read in readers]
            chosen = _GLOBAL_FLOAT_ADD if type_ == "f32" and region.owner is None else update
            if chosen.ufunc is not None and not is_wanted:
                chosen.ufunc.at(cells, index, *values)
            else:
                found.append(_apply(chosen, cells, index, values))
            machine.taints.note_store(how, piece, 0, CLEAN)
        if is_wanted and write is not None:
            write(cohort, access.merge(cohort, pieces, found))
        if machine.clock is not None and target is not None:
            machine.clock.acquire(cohort.lanes)
        if releases:
            memory.release(cohort)

    return run


def _atom(form: Form) -> Run:
    name, type_, has_target = form.need(*_UPDATES), form.need(*BITS, *INTEGERS, *FLOATS), form.opcode == "atom"
    count = 2 + has_target + (name == "cas")
    operands = form.operands(count + memory.ignore_hints(form))[:count]
    update = _UPDATES[name]
    if type_ in FLOATS and name != "add":
        raise form.refuse("form")
    if type_ in HALVES:
        form.need("noftz")
        add = partial(_add_halves, type_.removesuffix("x2"))
        update = Update(by_halves(add) if type_.endswith("x2") else add)
    address, *rest = operands[has_target:]
    return _atomic(form, update, type_, operands[0] if has_target else None, address, rest)


def _arrive(drops: bool, word: Array, count: Array) -> Array:
    expected, pending = (word >> EXPECTED & COUNT) - count * drops, (word & COUNT) - count & COUNT
    phase = (word >> PHASE) ^ (pending == 0)
    return phase << PHASE | expected << EXPECTED | np.where(pending == 0, expected, pending)


def _mbarrier(form: Form) -> Run:
    action = form.need("init", "inval", "arrive", "arrive_drop", "test_wait", "pending_count")
    form.ignore("b64", "noComplete", "acquire", *memory.SCOPES)
    if action == "inval":
        return memory.no_effect(form)
    if action == "pending_count":
        return form.compute(lambda word: (word & COUNT).astype(np.uint32), "u32", "u64")
    if action.startswith("arrive"):
        target, address, *count = form.operands(2, 3)
        update = Update(partial(_arrive, action == "arrive_drop"))
        return _atomic(form, update, "u64", target, address, count or [Literal(1)])
    how = Access("write" if action == "init" else "read", read_space(form), 8, is_strong=True)
    if action == "init":
        address, number = form.operands(2)
        find, read = memory.locator(form, address, how), form.reader(number, "u32")
        return lambda c: access.store(c, how, find(c), [read(c).astype(np.uint64) * (COUNT + np.uint64(2))], [])
    target, address, state = form.operands(3)
    by_parity, form.step.polls = form.flag("parity"), True
    find, read = memory.locator(form, address, how), form.reader(state, "u32" if by_parity else "u64")
    write = form.writer(target, "pred")

    def test_wait(cohort: Cohort) -> None:
        (word,), _ = access.load(cohort, how, find(cohort))
        write(cohort, word >> PHASE != (read(cohort) & 1 if by_parity else read(cohort) >> PHASE))

    return test_wait


def _cp(form: Form) -> Run:
    form.need("async")
    if form.choice("commit_group", "wait_group", "wait_all"):
        return memory.no_effect(form)
    if not form.flag("mbarrier"):
        return memory.copy_async(form)
    form.ignore("arrive", "b64")
    count = Literal(int(form.flag("noinc")))  # otherwise it adds an arrival to wait for, and makes it
    form.opcode = "mbarrier"
    return _atomic(form, Update(partial(_arrive, False)), "u64", None, form.operands(1)[0], [count])


HANDLERS: dict[str, Callable[[Form], Run]] = {"atom": _atom, "red": _atom, "mbarrier": _mbarrier, "cp": _cp}
