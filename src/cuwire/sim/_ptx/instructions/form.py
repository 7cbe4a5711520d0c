"""One instruction while it is being decoded: its modifiers, and readers and writers for its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from cuwire.sim._errors import InvalidPTX, NotSimulatedError
from cuwire.sim._ptx.reading.syntax import Function, Group, Instruction, Literal, Operand, Register, Symbol
from cuwire.sim._ptx.running import unwritten
from cuwire.sim._ptx.running.code import Reader, Run, Step, Writer
from cuwire.sim._ptx.running.cohort import Cohort
from cuwire.sim._ptx.running.threads import SPECIAL_REGISTERS
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.values import DTYPES, RAW, Array, uniform

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program


def _discard(cohort: Cohort, value: Array) -> None:
    pass


class Form:
    def __init__(
        self, program: Program, function: Function, instruction: Instruction, dtypes: dict[int, np.dtype[Any]]
    ) -> None:
        self.program, self.function, self.instruction, self._dtypes = program, function, instruction, dtypes
        self.opcode, *self.modifiers = instruction.name.split(".")
        self.step = Step(instruction)

    def refuse(self, what: str) -> NotSimulatedError:
        site = Site(self.program, (self.instruction,))
        return NotSimulatedError(f"the simulator lacks the {what} {self.instruction.name}, at {site}")

    def invalid(self, problem: str) -> InvalidPTX:
        return self.program.invalid(self.instruction, problem)

    def choice(self, *names: str) -> str | None:
        """Takes the first modifier that is one of these."""
        found = next((modifier for modifier in self.modifiers if modifier in names), None)
        if found is not None:
            self.modifiers.remove(found)
        return found

    def flag(self, name: str) -> bool:
        return self.choice(name) is not None

    def need(self, *names: str) -> str:
        found = self.choice(*names)
        if found is None:
            raise self.refuse("form")
        return found

    def ignore(self, *names: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if modifier not in names]

    def operands(self, count: int, most: int | None = None) -> Sequence[Operand]:
        given = self.instruction.operands
        if not count <= len(given) <= (most or count):
            raise self.invalid(f"expected {count} operands, found {len(given)}")
        return given

    @staticmethod
    def items(operand: Operand) -> Sequence[Operand]:
        return operand.items if isinstance(operand, Group) else [operand]

    @property
    def carry(self) -> Register:
        """The carry flag, as one more register."""
        return Register(self.function.register_count, "pred")

    def _dtype_of(self, register: Register, type_: str) -> np.dtype[Any]:
        if register.type not in DTYPES:
            raise self.refuse(f"registers of type .{register.type} in")
        own = self._dtypes[register.number] = DTYPES[register.type]
        if (register.type == "pred") != (type_ == "pred"):
            raise self.invalid(f"a .{register.type} register can't be used as .{type_}")
        return own

    def raw(self, register: Register) -> Reader:
        """Gives the very array that the register holds, whatever its dtype."""
        self._dtype_of(register, "b64")
        self.step.reads.append(register.number)
        return itemgetter(register.number)

    def reader(self, operand: Operand, type_: str, decides: str | None = None) -> Reader:
        """`decides` says what the value is used for, if it is a bug for it to come from unwritten memory."""
        dtype = DTYPES[type_]
        if isinstance(operand, Literal):
            raw = bytes([bool(operand.value)]) if type_ == "pred" else operand.encode(dtype.itemsize, dtype.kind == "f")
            constant = np.frombuffer(raw, dtype)
            return lambda cohort: constant
        if isinstance(operand, Symbol):
            find = self._symbol(operand)
            return lambda cohort: find(cohort).astype(RAW[dtype.itemsize], copy=False).view(dtype)
        if not isinstance(operand, Register):
            raise self.invalid("expected a register or a constant")
        own, number = self._dtype_of(operand, type_), operand.number
        self.step.reads.append(number)
        if decides:
            self.step.decides.append((number, decides))
        if operand.negated:
            return lambda cohort: ~cohort[number]
        if own.itemsize < dtype.itemsize:
            raise self.invalid(f"a .{operand.type} register is too narrow for .{type_}")
        if own.itemsize > dtype.itemsize:
            return lambda cohort: cohort[number].view(RAW[own.itemsize]).astype(RAW[dtype.itemsize]).view(dtype)

        def read(cohort: Cohort) -> Array:
            value = cohort[number]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _symbol(self, symbol: Symbol) -> Reader:
        variable, name = symbol.variable, symbol.name
        if variable is not None:
            return lambda cohort: uniform(cohort.machine.regions.address_of(cohort.frame, variable) + symbol.offset)
        if name in SPECIAL_REGISTERS:
            special = SPECIAL_REGISTERS[name]
            return lambda cohort: cohort.own(special(cohort.machine))
        if name in self.program.functions:
            address = uniform(self.program.address_of(name))
            return lambda cohort: address
        if name.startswith("%") and ("." in name or not name[-1].isdigit()):
            raise self.refuse(f"register {name} in")
        raise self.invalid(f"{name} is not declared")

    def writer(self, operand: Operand, type_: str) -> Writer:
        """Takes values of the type's width. A wider register gets them extended, by the type's sign."""
        if isinstance(operand, Symbol) and operand.name == "_":
            return _discard
        if not isinstance(operand, Register):
            raise self.invalid("the result must go to a declared register")
        dtype, own, number = DTYPES[type_], self._dtype_of(operand, type_), operand.number
        self.step.writes.append(number)
        if own.itemsize < dtype.itemsize:
            raise self.invalid(f"a .{operand.type} register is too narrow for .{type_}")
        if own.itemsize == dtype.itemsize:
            return lambda cohort, value: cohort.__setitem__(number, value)
        narrow = dtype if dtype.kind == "i" else RAW[dtype.itemsize]
        return lambda cohort, value: cohort.__setitem__(number, value.view(narrow).astype(RAW[own.itemsize]))

    def taint_reader(self, operand: Operand) -> Reader:
        registers = [operand.number] if isinstance(operand, Register) else []
        return lambda cohort: unwritten.of_any(cohort, registers)

    def packs(self) -> None:
        """For instructions that put parts together: one may be a struct's padding, so all must be tainted."""
        reads = self.step.reads
        self.step.taint = lambda cohort: np.minimum.reduce(np.broadcast_arrays(*(cohort[~number] for number in reads)))

    def compute(self, function: Callable[..., Array], result: str, *sources: str) -> Run:
        """The usual instruction: the first operand gets a function of the others."""
        target, *operands = self.operands(1 + len(sources))
        readers = [self.reader(operand, type_) for operand, type_ in zip(operands, sources, strict=True)]
        write = self.writer(target, result)
        if len(readers) == 1:
            (a,) = readers
            return lambda cohort: write(cohort, function(a(cohort)))
        if len(readers) == 2:
            a, b = readers
            return lambda cohort: write(cohort, function(a(cohort), b(cohort)))
        return lambda cohort: write(cohort, function(*[read(cohort) for read in readers]))
