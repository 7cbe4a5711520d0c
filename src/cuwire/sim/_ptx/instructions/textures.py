"""Reads of texture objects, and reads and writes of surface objects."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from cuwire.sim._errors import KernelError, MisalignedError, OutOfBoundsError, UseAfterFreeError
from cuwire.sim._memory import Allocation
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.reading.syntax import Address, Operand, Register
from cuwire.sim._ptx.running import findings, unwritten
from cuwire.sim._ptx.running.code import Run
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.running.sampling import Unit
from cuwire.sim._ptx.values import BITS, DTYPES, Array, spread
from cuwire.sim._textures import Image, images

RANKS = {"1d": 1, "2d": 2, "3d": 3}
Part = tuple[Image, Unit, Array, list[Array]]  # an object, and the lanes that use it: their positions and coordinates


def _geometry(form: Form) -> int:
    rank = form.choice(*RANKS)
    if rank is None or "grad" in form.modifiers:
        raise form.refuse("texture instruction")
    return RANKS[rank]


def _locator(form: Form, operand: Operand, rank: int, type_: str) -> Callable[[Cohort], Iterator[Part]]:
    """Coordinates that an instruction lacks are 0."""
    if not isinstance(operand, Address) or not isinstance(operand.base, Register) or len(operand.coordinates) != 1:
        raise form.refuse("operands of the texture instruction")
    given = form.items(operand.coordinates[0])
    if len(given) < rank:
        raise form.invalid(f"expected {rank} coordinates, found {len(given)}")
    kind = "surface" if form.opcode.startswith("su") else "texture"
    read_handle = form.reader(operand.base, "u64", f"is used as a {kind} object")
    readers = [form.reader(item, type_, "is used as a coordinate") for item in given[:rank]]

    def locate(cohort: Cohort) -> Iterator[Part]:
        machine, handles = cohort.machine, spread(read_handle(cohort), cohort.count)
        point = [spread(read(cohort), cohort.count) for read in readers]
        point += [np.zeros_like(point[0])] * (3 - rank)
        for handle in np.unique(handles).tolist():
            positions, image = np.flatnonzero(handles == handle), images.get(handle)
            unit = Unit(machine, cohort.lanes.take(positions))
            if image is None:
                problem = f"{handle} is no {kind} object, or one that has been destroyed"
                raise findings.error(machine, UseAfterFreeError, unit.lanes[0], problem)
            if (image.sampling is None) != (kind == "surface") or image.device != machine.instance.device:
                problem = f"{handle} is not a {kind} object of device {machine.instance.device}"
                raise findings.error(machine, KernelError, unit.lanes[0], problem)
            yield image, unit, positions, [coordinate.take(positions) for coordinate in point]

    return locate


def _reading(
    form: Form, target: Operand, type_: str, count: int, read: Callable[[Cohort], Iterator[tuple[Unit, Array, Array]]]
) -> Run:
    """`read` gives a row of values for each of some lanes."""
    items = form.items(target)
    if len(items) != count:
        raise form.refuse("operands of the texture instruction")
    writers, dtype = [form.writer(item, type_) for item in items], DTYPES[type_]
    registers = [item.number for item in items if isinstance(item, Register)]

    def run(cohort: Cohort) -> None:
        values, taint = np.empty((count, cohort.count), dtype), np.zeros(cohort.count, np.int32)
        for unit, positions, rows in read(cohort):
            values[:, positions], taint[positions] = rows.view(dtype).T, unit.taint
        for write, value in zip(writers, values, strict=True):
            write(cohort, value)
        if cohort.machine.is_tainted:
            cohort.update((~register, unwritten.simplified(taint)) for register in registers)

    return run


def _tex(form: Form) -> Run:
    """And tld4. Whatever type is asked for, the result has the bits of the texture's own."""
    rank, has_level = _geometry(form), form.flag("level")
    channel = "rgba".index(form.need(*"rgba")) if form.opcode == "tld4" else None
    form.ignore("base")
    form.need("v4")
    type_, coordinate = form.need("u32", "s32", "f32"), form.need("s32", "f32")
    if len(form.instruction.operands) != 2 + has_level or (coordinate == "s32" and rank > 1):
        raise form.refuse("operands of the texture instruction")
    target, address, *level = form.instruction.operands
    locate = _locator(form, address, rank, coordinate)
    read_level = form.reader(level[0], coordinate, "is used as a level of detail") if has_level else None

    def read(cohort: Cohort) -> Iterator[tuple[Unit, Array, Array]]:
        for image, unit, positions, point in locate(cohort):
            assert image.sampling is not None
            if image.is_linear != (coordinate == "s32"):
                problem = "a texture of linear memory is read with tex1Dfetch(), and no other texture is"
                raise findings.error(cohort.machine, KernelError, unit.lanes[0], problem)
            if image.is_linear:
                yield unit, positions, unit.fetch(image.levels[0], image.sampling, point[0].astype(np.int64))
            elif channel is not None:
                yield unit, positions, unit.gather(image.levels[0], image.sampling, point, channel)
            else:
                levels = spread(read_level(cohort), cohort.count).take(positions) if read_level else None
                yield unit, positions, unit.sample(image, image.sampling, point, levels)

    return _reading(form, target, type_, 4, read)


class _SurfaceAccess:
    """The first coordinate is in bytes, whatever the array's format."""

    def __init__(self, form: Form, address: Operand) -> None:
        rank = _geometry(form)
        form.need("b")
        form.ignore("ca", "cg", "cs", "cv", "wb", "wt")
        self.count, self.type = int((form.choice("v2", "v4") or "v1")[1]), form.need(*BITS)
        self.size, self.mode = self.count * DTYPES[self.type].itemsize, form.need("trap", "clamp", "zero")
        self.locate = _locator(form, address, rank, "s32")

    def offsets(self, image: Image, unit: Unit, point: list[Array]) -> tuple[Allocation, Array, Array]:
        """The memory, each lane's bytes in it, and whether the lane is to use them."""
        texels, size = image.levels[0], self.size
        limits = (texels.pitch // size - 1) * size, texels.extent[1] - 1, texels.extent[2] - 1
        x, y, z = (
            np.clip(given.astype(np.int64), 0, max(limit, 0)) for given, limit in zip(point, limits, strict=True)
        )
        inside = reduce(np.logical_and, map(np.equal, (x, y, z), point)) & (limits[0] >= 0)
        checks = [(MisalignedError, point[0] % size != 0, f"is not at a multiple of {size}")]
        if self.mode == "trap" or limits[0] < 0:
            extent = f"{texels.pitch} bytes by {texels.extent[1]} by {texels.extent[2]}"
            checks.append((OutOfBoundsError, ~inside, f"is outside the array, which is {extent}"))  # type: ignore[arg-type]
        for kind, is_wrong, why in checks:
            if is_wrong.any():
                first = int(np.argmax(is_wrong))
                place = tuple(int(coordinate[first]) for coordinate in point)
                problem = f"a surface access of {size} bytes at {place} {why}. Its x is in bytes"
                raise findings.error(unit.machine, kind, unit.lanes[first], problem)
        return *unit.offsets(texels, x, y, z, size), inside | (self.mode == "clamp")


def _suld(form: Form) -> Run:
    target, address = form.operands(2)
    access = _SurfaceAccess(form, address)

    def read(cohort: Cohort) -> Iterator[tuple[Unit, Array, Array]]:
        for image, unit, positions, point in access.locate(cohort):
            memory, offsets, counts = access.offsets(image, unit, point)
            yield unit, positions, unit.load(memory, offsets, counts) * counts[:, None]

    return _reading(form, target, access.type, access.count, read)


def _sust(form: Form) -> Run:
    address, source = form.operands(2)
    access, items = _SurfaceAccess(form, address), form.items(source)
    if len(items) != access.count:
        raise form.invalid(f"expected {access.count} elements, found {len(items)}")
    readers, taints = [form.reader(item, access.type) for item in items], [form.taint_reader(item) for item in items]

    def run(cohort: Cohort) -> None:
        for taint in taints:
            cohort.machine.taints.require(taint(cohort), cohort.lanes, "is stored in a surface")
        data = np.stack([spread(read(cohort), cohort.count) for read in readers], axis=1).view(np.uint8)
        for image, unit, positions, point in access.locate(cohort):
            memory, offsets, counts = access.offsets(image, unit, point)
            memory.data[offsets[counts]] = data[positions[counts]]
            if not memory.is_written:
                memory.written[offsets[counts]] = 1

    return run


HANDLERS: dict[str, Callable[[Form], Run]] = {"tex": _tex, "tld4": _tex, "suld": _suld, "sust": _sust}
