"""Moves between registers, and between spaces of addresses."""

from collections.abc import Callable

import numpy as np

from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Group
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.running.regions import FUNCTIONS, PARAMETERS, SHARED, WINDOW_SIZE, WINDOWS
from cuwire.sim._ptx.values import DTYPES, Array, join, split, width

SPACES = ("global", "const", "shared", "shared::cta", "local", "param", "param::entry", "param::func")


def read_space(form: Form) -> str | None:
    found = form.choice(*SPACES)
    return found and found.partition("::")[0]


def _mov(form: Form) -> Run:
    type_, (target, source) = form.need(*DTYPES), form.operands(2)
    group = next((operand for operand in (target, source) if isinstance(operand, Group)), None)
    if group is None:
        return form.compute(lambda a: a, type_, type_)
    part = f"b{width(type_) // max(1, len(group.items))}"
    if part not in DTYPES or len(group.items) * width(part) != width(type_):
        raise form.invalid(f".{type_} has no {len(group.items)} equal parts")
    if group is source:
        readers, write = [form.reader(item, part) for item in group.items], form.writer(target, type_)
        form.packs()
        return lambda cohort: write(cohort, join(*[read(cohort) for read in readers]))
    read_whole, writers = form.reader(source, type_), [form.writer(item, part) for item in group.items]

    def unpack(cohort: Cohort) -> None:
        for write, value in zip(writers, split(read_whole(cohort), len(writers)), strict=True):
            write(cohort, value)

    return unpack


def _cvta(form: Form) -> Run:
    """Global, constant and parameter addresses are generic as they are."""
    to_space, window, type_ = form.flag("to"), WINDOWS.get(read_space(form) or ""), form.need("u64")
    if window is None:
        return form.compute(lambda address: address, type_, type_)
    shift = np.uint64(window)
    return form.compute(lambda address: address - shift if to_space else address + shift, type_, type_)


def _isspacep(form: Form) -> Run:
    space = read_space(form)
    start = np.uint64(WINDOWS.get(space or "", PARAMETERS))
    constants = [variable for variable in form.program.variables.values() if variable.space == "const"]
    target, operand = form.operands(2)
    read, write = form.reader(operand, "u64"), form.writer(target, "pred")

    def is_inside(cohort: Cohort, address: Array) -> Array:
        if space not in ("global", "const"):
            return address - start < WINDOW_SIZE
        is_constant = np.zeros(1, np.bool_)
        for allocation in map(cohort.machine.instance.allocation, constants):
            is_constant = is_constant | (address - np.uint64(allocation.base) < allocation.size)
        is_in_window = address - np.uint64(SHARED) < FUNCTIONS - SHARED
        return is_constant if space == "const" else ~(is_constant | is_in_window)

    return lambda cohort: write(cohort, is_inside(cohort, read(cohort)))


HANDLERS: dict[str, Callable[[Form], Run]] = {"mov": _mov, "cvta": _cvta, "isspacep": _isspacep}
