"""The matrix instructions of one warp: mma, ldmatrix, stmatrix and movmatrix."""

import re
import struct
from collections.abc import Callable, Sequence

from cuwire.sim._ptx.code import Taint, Value
from cuwire.sim._ptx.instructions import fragments, memory
from cuwire.sim._ptx.instructions.floats import MODES
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.fragments import BITS, Fragment, Shape
from cuwire.sim._ptx.instructions.moves import read_space
from cuwire.sim._ptx.reading.syntax import Operand

PRODUCT = struct.Struct("<3H13B")  # as in native/matrices.h
ROW_WORDS = 4
SHAPES = {  # of mma, by the bits in an element of A
    64: ((8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)),
    32: ((16, 8, 4), (16, 8, 8)),
    16: ((8, 8, 4), (16, 8, 8), (16, 8, 16)),
    8: ((8, 8, 16), (16, 8, 16), (16, 8, 32)),
    4: ((8, 8, 32), (16, 8, 32), (16, 8, 64)),
}


def gather_warp(form: Form) -> None:
    """It also orders the lanes' accesses, as __syncwarp() does."""
    form.ignore("sync", "aligned")
    form.emit("gather_warp", [], [])


def read_shape(form: Form) -> Shape:
    if "sp" in form.modifiers or "sp::ordered_metadata" in form.modifiers:
        raise form.refuse("sparse instruction")
    found = [each for each in form.modifiers if re.fullmatch(r"m\d{1,3}n\d{1,3}k\d{1,3}", each)]
    return Shape(*map(int, re.findall(r"\d+", form.need(*found))))


def check_types(form: Form, d: str, a: str, b: str, c: str) -> None:
    sums = ("f64",) if a == "f64" else ("s32",) if a[0] in "su" else ("f16", "f32")
    if BITS[a] != BITS[b] or {a, b} & {"f32", "s32"} or d not in sums or c not in sums:
        raise form.refuse("form")


def sources_of(form: Form, operand: Operand, fragment: Fragment, count: int = 0) -> list[Value]:
    """wmma has `count` registers, which repeat the fragment if it needs fewer."""
    items = form.elements(operand, count or fragment.registers)[: fragment.registers]
    return [form.source(item, fragment.register_type) for item in items]


def results_of(form: Form, operand: Operand, fragment: Fragment, count: int = 0) -> list[Value]:
    return [form.result(item, fragment.register_type) for item in form.elements(operand, count or fragment.registers)]


def emit_product(
    form: Form,
    operation: str,
    shape: Shape,
    parts: Sequence[Fragment],
    registers: Sequence[list[Value]],
    others: Sequence[Value] = (),
    of_wgmma: Sequence[int] = (0, 0, 0),
) -> None:
    """The parts, and their registers, are D, A, B and C."""
    types, rounding = [list(BITS).index(part.type) for part in parts], MODES.index(form.choice(*MODES[:4]) or "rn")
    product = PRODUCT.pack(*shape, *types, *map(len, registers), rounding, form.flag("satfinite"), *of_wgmma)
    tables = [fragments.table_of(part) if used else b"" for part, used in zip(parts, registers, strict=True)]
    d, a, b, c = registers
    form.emit(operation, d, [*a, *b, *c, *others, *map(form.tables.table, (*tables, product))], taint=Taint.OWN)


def _mma(form: Form) -> None:
    shape, by_rows = read_shape(form), [form.need("row", "col") == "row" for _ in "ab"]
    types = [form.need(*BITS) for _ in "dabc"]
    check_types(form, *types)
    if shape not in SHAPES[BITS[types[1]]] or (shape == (8, 8, 4) and "bf16" in types):
        raise form.refuse("form")
    if shape == (8, 8, 4) and types[1] == "f16":
        shape, layouts = fragments.QUAD_PAIRS, [True, *by_rows, True]
        parts = [fragments.quad_pair_fragment(*each) for each in zip("dabc", types, layouts, strict=True)]
    else:
        parts = [fragments.fragment(shape, *each) for each in zip("dabc", types, strict=True)]
    target, *operands = form.operands(4)
    gather_warp(form)
    sources = [sources_of(form, *each) for each in zip(operands, parts[1:], strict=True)]
    emit_product(form, "matrix_product", shape, parts, [results_of(form, target, parts[0]), *sources])


def _rearrange(form: Form, results: list[Value], sources: list[Value], count: int) -> None:
    table = form.tables.table(fragments.moves_table(form.opcode, count, form.flag("trans")))
    form.emit("rearrange_halves", results, [*sources, table], taint=Taint.OWN)


def _access(form: Form) -> None:
    """Eight lanes for each matrix access a row each, as a vector."""
    form.need("m8n8"), form.need("b16")
    count, space, is_load = int(form.need("x1", "x2", "x4")[1]), read_space(form), form.opcode == "ldmatrix"
    data, address = form.operands(2)[:: 1 if is_load else -1]
    items, words = form.elements(data, count), [form.temporary("b32") for _ in range(ROW_WORDS)]
    gather_warp(form)
    base, offset = memory.read_address(form, address, space)
    lanes, settings = form.constant((1 << 8 * count) - 1, "u32"), (memory.SPACE_NUMBERS[space], 4, ROW_WORDS, 0)
    if is_load:
        form.emit("load_rows", words, [base, lanes], *settings, constant=offset, taint=Taint.OWN)
        _rearrange(form, [form.result(item, "b32") for item in items], words, count)
    else:
        _rearrange(form, words, [form.source(item, "b32") for item in items], count)
        form.emit("store_rows", [], [base, *words, lanes], *settings, constant=offset, taint=Taint.OWN)
    gather_warp(form)


def _movmatrix(form: Form) -> None:
    form.need("m8n8"), form.need("b16")
    gather_warp(form)
    result, sources = form.values("b32", "b32")
    _rearrange(form, [result], sources, 1)


HANDLERS: dict[str, Callable[[Form], None]] = {
    "mma": _mma,
    "ldmatrix": _access,
    "stmatrix": _access,
    "movmatrix": _movmatrix,
}
