"""wgmma."""

from collections.abc import Callable

from cuwire.sim._ptx.instructions import fragments, memory
from cuwire.sim._ptx.instructions.asynchronous import OF_PRODUCTS
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.fragments import BITS
from cuwire.sim._ptx.instructions.matrices import (
    check_types,
    emit_product,
    gather_warp,
    read_shape,
    results_of,
    sources_of,
)
from cuwire.sim._ptx.reading.syntax import Group

DEPTH_BITS, ROWS_OF_A_WARP = 256, 16


def _product(form: Form) -> None:
    shape, (result, first, second) = read_shape(form), (form.need(*BITS) for _ in "dab")
    check_types(form, result, first, second, result)
    if (
        (shape.m, shape.k * BITS[first]) != (64, DEPTH_BITS)
        or shape.n not in range(8, 257, 8)
        or BITS[first] in (4, 64)
    ):
        raise form.refuse("form")
    sums, left, right, adds, *rest = form.operands(4, 8)
    is_in_registers, shape = isinstance(left, Group), shape._replace(m=ROWS_OF_A_WARP)
    numbers = [form.number(operand, "a sign or a transposition") for operand in rest]
    is_negated = numbers[:2] in ([1, -1], [-1, 1])
    transposed = [*[0] * is_in_registers, *numbers[2:], 0, 0][:2] if BITS[first] == 16 else [0, 0]

    d, a = fragments.fragment(shape, "d", result), fragments.fragment(shape, "a", first)
    given = [sources_of(form, left, a) if is_in_registers else [], [], sources_of(form, sums, d)]
    descriptors = [form.source(each, "u64", "is a descriptor") for each in (right if is_in_registers else left, right)]
    others = [*descriptors, form.source(adds, "pred", "says whether to add")]
    parts, registers = [d, a, a._replace(type=second), d], [results_of(form, sums, d), *given]
    emit_product(form, "warpgroup_product", shape, parts, registers, others, [is_negated, *map(bool, transposed)])


def _wgmma(form: Form) -> None:
    action = form.need("mma_async", "fence", "commit_group", "wait_group")
    gather_warp(form)
    if action == "mma_async":
        _product(form)
    elif action == "commit_group":
        form.emit("commit_group", [], [], OF_PRODUCTS)
    elif action == "wait_group":
        form.emit("wait_for_products", [], [], constant=form.number(form.operands(1)[0], "the number of groups"))


HANDLERS: dict[str, Callable[[Form], None]] = {"wgmma": _wgmma, "setmaxnreg": memory.no_effect}
