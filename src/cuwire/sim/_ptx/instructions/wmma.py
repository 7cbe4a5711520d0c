"""wmma. Its loads and stores become ordinary ones, in which each lane accesses its own elements."""

from collections.abc import Callable, Iterator

from cuwire.sim._ptx.code import Taint, Value
from cuwire.sim._ptx.instructions import fragments, memory
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.fragments import BITS, Fragment, Shape
from cuwire.sim._ptx.instructions.matrices import (
    check_types,
    emit_product,
    gather_warp,
    read_shape,
    results_of,
    sources_of,
)
from cuwire.sim._ptx.instructions.moves import join, read_space, split
from cuwire.sim._ptx.reading.syntax import Literal, Operand

_WIDE = (16, 16, 16), (32, 8, 16), (8, 32, 16)
SHAPES = {
    **dict.fromkeys(("f16", "bf16", "s8", "u8"), _WIDE),
    **dict.fromkeys(("s4", "u4"), ((8, 8, 32),)),
    "tf32": ((16, 16, 8),),
    "f32": (*_WIDE, (16, 16, 8)),
    "s32": (*_WIDE, (8, 8, 32)),
    "f64": ((8, 8, 4),),
}


def _fragment(form: Form, shape: Shape, matrix: str, type_: str) -> tuple[Fragment, int]:
    """With the number of its registers. A and B of f16 always have eight."""
    if shape not in SHAPES.get(type_, ()):
        raise form.refuse("form")
    fragment = fragments.fragment(shape, matrix, type_)
    return fragment, 8 if type_ == "f16" and matrix in "ab" else fragment.registers


def _product(form: Form) -> None:
    shape, types = read_shape(form), [form.need(*BITS), form.need(*BITS)]
    types = [*types, third, form.need(*BITS)] if (third := form.choice(*BITS)) else [types[0], "f16", "f16", types[1]]
    check_types(form, *types)
    form.ignore("row", "col")  # which only the loads heed
    parts = [_fragment(form, shape, *each) for each in zip("dabc", types, strict=True)]
    target, *operands = form.operands(4)
    gather_warp(form)
    sources = [sources_of(form, operand, *part) for operand, part in zip(operands, parts[1:], strict=True)]
    results = results_of(form, target, *parts[0])
    emit_product(form, "matrix_product", shape, [fragment for fragment, _ in parts], [results, *sources])


class _Matrix:
    """One in memory, whose lines are its rows or its columns."""

    def __init__(self, form: Form, address: Operand, rest: list[Operand]) -> None:
        name, shape = form.need("a", "b", "c", "d"), read_shape(form)
        self.form, self.space, self.by_rows = form, read_space(form), form.need("row", "col") == "row"
        self.fragment, self.count = _fragment(form, shape, name, form.need(*BITS))
        self.bits, self.base = BITS[self.fragment.type], memory.whole_address(form, address, self.space)
        length = form.source([*rest, Literal(shape.of(name)[self.by_rows])][0], "u32", "is a matrix's stride")
        bits = form.derive("mul_32", "u32", [length, form.constant(self.bits, "u32")])
        self.stride = form.derive("shr_u32", "u32", [bits, form.constant(3, "u32")])
        if self.space == "shared" and name in "ab" and self.bits == 16:
            form.emit("check_rows", [], [self.base, self.stride], constant=16)  # a GPU uses ldmatrix
        elif name in "cd" and self._line_and_position(0, 0)[0] == self._line_and_position(0, 1)[0]:
            form.emit("check_rows", [], [self.base, self.stride], constant=2 * self.bits // 8)

    def _line_and_position(self, lane: int, element: int) -> tuple[int, int]:
        row, column = self.fragment.places[lane][element]
        return (row, column) if self.by_rows else (column, row)

    def runs(self, register: int) -> Iterator[tuple[Value, int]]:
        """The address and the size of each part of a register: all of it, or else each element."""
        form, count = self.form, self.fragment.in_a_register
        elements = range(register * count, (register + 1) * count)
        is_whole = len({self._line_and_position(0, element)[0] for element in elements}) == 1
        if not is_whole and self.bits < 8:
            raise form.refuse("form")
        for element in elements[:1] if is_whole else elements:
            lines, positions = zip(*(self._line_and_position(lane, element) for lane in range(32)), strict=True)
            within = form.tables.by_lane(position * self.bits // 8 for position in positions)
            offset = form.derive("mad_32", "u32", [form.tables.by_lane(lines), self.stride, within])
            type_ = f"u{8 * self.base.size}"
            offset = offset if self.base.size == 4 else form.move(form.temporary(type_), offset)
            address = form.derive(f"add_{type_[1:]}", type_, [self.base, offset])
            yield address._replace(decides=self.base.decides), self.bits * (count if is_whole else 1) // 8

    def access(self, operation: str, results: list[Value], sources: list[Value], size: int) -> None:
        self.form.emit(operation, results, sources, memory.SPACE_NUMBERS[self.space], size, 1, 0, taint=Taint.OWN)


def _load(form: Form) -> None:
    target, address, *rest = form.operands(2, 3)
    matrix = _Matrix(form, address, rest)
    results, needed = results_of(form, target, matrix.fragment, matrix.count), matrix.fragment.registers
    for result, runs in zip(results, [list(matrix.runs(register)) for register in range(needed)], strict=False):
        parts = [result] if len(runs) == 1 else [form.tables.temporary(size) for _, size in runs]
        for part, (place, size) in zip(parts, runs, strict=True):
            matrix.access("load", [part], [place], size)
        if len(runs) > 1:
            join(form, result, parts)
    for register in range(needed, matrix.count):
        form.move(results[register], results[register % needed])


def _store(form: Form) -> None:
    address, data, *rest = form.operands(2, 3)
    matrix = _Matrix(form, address, rest)
    for register, value in enumerate(sources_of(form, data, matrix.fragment, matrix.count)):
        runs = list(matrix.runs(register))
        parts = [value] if len(runs) == 1 else [form.tables.temporary(size) for _, size in runs]
        if len(runs) > 1:
            split(form, value, parts)
        for part, (place, size) in zip(parts, runs, strict=True):
            matrix.access("store", [], [place, part], size)


def _wmma(form: Form) -> None:
    action = form.need("load", "store", "mma")
    if action == "mma":
        _product(form)
        return
    gather_warp(form)
    (_load if action == "load" else _store)(form)
    gather_warp(form)


HANDLERS: dict[str, Callable[[Form], None]] = {"wmma": _wmma}
