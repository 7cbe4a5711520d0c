"""Asynchronous copies, and mbarrier."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Flag, Value
from cuwire.sim._ptx.instructions import bulk, memory
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Literal, Operand, Register

# As in native/mbarriers.c and native/machine.h.
PHASE, EXPECTED, COUNT = 63, 20, (1 << 20) - 1
ARRIVES, DROPS, TRACKS_COPIES = range(3)
OF_COPIES, OF_BULK_COPIES, OF_PRODUCTS = range(3)


def _on_barrier(
    form: Form, operation: str, address: Operand, results: list[Value], *sources: Value, variant: int = 0
) -> None:
    space = read_space(form)
    base, offset = memory.read_address(form, address, space)
    settings = memory.SPACE_NUMBERS[space], 8, 1, variant
    form.emit(operation, results, [base, *sources], *settings, constant=offset, flags=Flag.STRONG)


def _mbarrier(form: Form) -> None:
    waits, arrivals = ("test_wait", "try_wait"), ("arrive", "arrive_drop")
    action = form.need("init", "inval", "pending_count", "expect_tx", "complete_tx", *waits, *arrivals)
    form.ignore("b64", "noComplete", *memory.ORDERS, *memory.SCOPES)
    if action == "inval":
        memory.no_effect(form)
    elif action == "pending_count":
        result, (word,) = form.values("u32", "u64")
        form.move(result, form.derive("and_64", "u64", [word, form.constant(COUNT, "u64")]))
    elif action == "init":
        address, given = form.operands(2)
        factors = [form.source(given, "u32"), form.constant((1 << EXPECTED) + 1, "u32")]
        _on_barrier(form, "store", address, [], form.derive("mul_wide_u32", "u64", factors))
    elif action in waits:
        _test_wait(form)
    elif action in arrivals:
        _arrive(form, DROPS if action == "arrive_drop" else ARRIVES)
    else:
        (address, given), zero = form.operands(2), form.constant(0, "u32")
        count = form.source(given, "u32", "is a count of bytes")
        change = count if action == "expect_tx" else form.derive("sub_32", "u32", [zero, count])
        _on_barrier(form, "mbarrier_arrive", address, [], zero, change)


def _arrive(form: Form, variant: int) -> None:
    target, address, *rest = form.operands(2, 3)
    count = form.source([*rest, Literal(1)][0], "u32", "is a count of arrivals or bytes")
    counts = (form.constant(1, "u32"), count) if form.flag("expect_tx") else (count, form.constant(0, "u32"))
    _on_barrier(form, "mbarrier_arrive", address, [form.result(target, "u64")], *counts, variant=variant)


def _test_wait(form: Form) -> None:
    target, address, state, *_ = form.operands(3, 4)
    if form.flag("parity"):
        parity = form.source(state, "u32")
    else:
        phase = form.derive("shr_u64", "u64", [form.source(state, "u64"), form.constant(PHASE, "u32")])
        parity = form.move(form.temporary("u32"), phase)
    _on_barrier(form, "mbarrier_test", address, [form.result(target, "pred")], parity)


def _copy(form: Form) -> None:
    has_policy = memory.ignore_hints(form)
    target, source, size, *rest = form.operands(3 + has_policy, 4 + has_policy)
    total, limit = form.number(size, "the size"), rest[0] if len(rest) > has_policy else size
    if (read_space(form), read_space(form)) != ("shared", "global") or total not in (4, 8, 16):
        raise form.refuse("form")
    if isinstance(limit, Register) and limit.type == "pred":  # whether to read nothing
        choices = [form.constant(0, "u32"), form.constant(total, "u32"), form.source(limit, "pred")]
        count = form.derive("select_32", "u32", choices)
    else:
        count = form.source(limit, "u32")
    start = memory.whole_address(form, source, "global")
    base, offset = memory.read_address(form, target, "shared")
    sources = [base, start, count._replace(decides="is the size of a copy")]
    form.emit("copy_async", [], sources, 0, total, 1, constant=offset, flags=Flag.ASYNC)


def _cp(form: Form) -> None:
    form.need("async")
    kind = OF_BULK_COPIES if form.flag("bulk") else OF_COPIES
    action = form.choice("commit_group", "wait_group", "wait_all", "mbarrier")
    if action == "commit_group":
        form.emit("commit_group", [], [], kind)
    elif action == "mbarrier":
        form.ignore("arrive", "b64")
        count = form.constant(form.flag("noinc"), "u32")  # otherwise it adds an arrival to wait for, and makes it
        _on_barrier(
            form, "mbarrier_arrive", form.operands(1)[0], [], count, form.constant(0, "u32"), variant=TRACKS_COPIES
        )
    elif action:
        left_alone = -1 if action == "wait_all" else form.number(form.operands(1)[0], "the number of groups")
        form.emit("wait_for_groups", [], [], kind, form.flag("read"), constant=left_alone)
    else:
        (bulk.copy if kind == OF_BULK_COPIES else _copy)(form)


HANDLERS: dict[str, Callable[[Form], None]] = {"mbarrier": _mbarrier, "cp": _cp}
