"""One instruction while it is being decoded: its modifiers, its operands, and the steps that it becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cuwire.sim._errors import InvalidPTX, NotSimulatedError
from cuwire.sim._ptx.code import Step, Taint, Value
from cuwire.sim._ptx.instructions.symbols import value_of_symbol
from cuwire.sim._ptx.instructions.tables import Tables
from cuwire.sim._ptx.native.executor import has_operation
from cuwire.sim._ptx.reading.syntax import Group, Instruction, Literal, Operand, Register, Symbol
from cuwire.sim._ptx.source import Site
from cuwire.sim._ptx.types import SIGNED, SIZES

if TYPE_CHECKING:
    from cuwire.sim._ptx.program import Program


def move_for(size: int) -> str:
    return {0: "move_truth", 1: "resize"}.get(size, f"move_{8 * size}")


def _resizing(result: Value, source: Value) -> str:
    if result.size == source.size:
        return move_for(result.size)
    extends_sign = source.is_signed and result.size > source.size
    name = f"u{8 * result.size}_from_{'s' if extends_sign else 'u'}{8 * source.size}"
    return name if has_operation(name) else "resize"


class Form:
    def __init__(self, program: Program, tables: Tables, instruction: Instruction) -> None:
        self.program, self.tables, self.instruction = program, tables, instruction
        self.opcode, *self.modifiers = instruction.name.split(".")
        self.steps: list[Step] = []
        self._extensions: list[tuple[Value, Value]] = []  # of results, into registers that are wider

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

    def vector_length(self, *lengths: int) -> int:
        """Takes a modifier such as v4. It is 1 without one."""
        return int((self.choice(*(f"v{length}" for length in lengths)) or "v1")[1:])

    def flag(self, name: str) -> bool:
        return self.choice(name) is not None

    def need(self, *names: str) -> str:
        found = self.choice(*names)
        if found is None:
            raise self.refuse("form")
        return found

    def index(self, *names: str) -> int:
        """The position among these of the modifier that it needs."""
        return names.index(self.need(*names))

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

    def elements(self, operand: Operand, count: int) -> Sequence[Operand]:
        items = self.items(operand)
        if len(items) != count:
            raise self.invalid(f"expected {count} elements, found {len(items)}")
        return items

    def number(self, operand: Operand, what: str) -> int:
        if not isinstance(operand, Literal) or not isinstance(operand.value, int):
            raise self.invalid(f"{what} must be a constant")
        return operand.value

    @property
    def carry(self) -> Register:
        """The carry flag, as one more register."""
        return Register(self.tables.function.register_count, "pred")

    def constant(self, value: int, type_: str) -> Value:
        return self.tables.constant(value, SIZES[type_], type_ in SIGNED)

    def temporary(self, type_: str) -> Value:
        return self.tables.temporary(SIZES[type_], type_ in SIGNED)

    def _register(self, register: Register, type_: str) -> Value:
        if register.type not in SIZES:
            raise self.refuse(f"registers of type .{register.type} in")
        if (register.type == "pred") != (type_ == "pred"):
            raise self.invalid(f"a .{register.type} register can't be used as .{type_}")
        size = self.tables.sizes[register.number] = SIZES[register.type]
        if size < SIZES[type_]:
            raise self.invalid(f"a .{register.type} register is too narrow for .{type_}")
        return Value(register.number, size, type_ in SIGNED)

    def source(self, operand: Operand, type_: str, decides: str | None = None) -> Value:
        """Of exactly the type's size. `decides` says what it is used for, if it is a bug for it to be undefined."""
        size = SIZES[type_]
        if isinstance(operand, Literal):
            raw = operand.encode(size, type_ in ("f32", "f64")) if size else bytes([bool(operand.value)])
            return self.constant(int.from_bytes(raw, "little"), type_)
        if isinstance(operand, Symbol):
            value = value_of_symbol(self, operand, size)
        elif isinstance(operand, Register):
            value = self._register(operand, type_)
            if operand.negated:
                value = self.inverted(value)
        else:
            raise self.invalid("expected a register or a constant")
        if value.size != size:
            value = self.move(self.temporary(type_), value)
        return Value(value.number, size, type_ in SIGNED, decides)

    def result(self, operand: Operand, type_: str) -> Value:
        """Of exactly the type's size. A wider register gets it extended, by the type's sign."""
        if isinstance(operand, Symbol) and operand.name == "_":
            return self.temporary(type_)
        if not isinstance(operand, Register):
            raise self.invalid("the result must go to a declared register")
        register = self._register(operand, type_)
        if register.size == SIZES[type_]:
            return register
        self._extensions.append((register, self.temporary(type_)))
        return self._extensions[-1][1]

    def emit(
        self,
        operation: str,
        results: Sequence[Value],
        sources: Sequence[Value],
        *settings: int,
        constant: int = 0,
        flags: int = 0,
        taint: Taint = Taint.ANY,
        targets: list[int] | None = None,
    ) -> None:
        if not has_operation(operation):
            raise self.refuse("form")
        self.steps.append(
            Step(self.instruction, operation, results, sources, [*settings], constant, flags, taint, targets)
        )

    def derive(self, operation: str, type_: str, sources: Sequence[Value], *settings: int) -> Value:
        """A step whose result is a temporary."""
        result = self.temporary(type_)
        self.emit(operation, [result], sources, *settings)
        return result

    def move(self, result: Value, source: Value) -> Value:
        self.emit(_resizing(result, source), [result], [source], taint=Taint.MOVE)
        return result

    def inverted(self, value: Value, result: Value | None = None) -> Value:
        result = result or self.tables.temporary(value.size)
        name = f"xor_{8 * value.size}" if value.size else "xor_pred"
        self.emit(name, [result], [value, self.tables.constant(-1, value.size)])
        return result

    def values(self, result: str, *sources: str) -> tuple[Value, list[Value]]:
        """Those of the usual instruction, whose first operand gets a function of the others."""
        target, *operands = self.operands(1 + len(sources))
        given = [self.source(operand, type_) for operand, type_ in zip(operands, sources, strict=True)]
        return self.result(target, result), given

    def compute(self, operation: str, types: Sequence[str], *settings: int, taint: Taint = Taint.ANY) -> None:
        """The usual instruction as one step. The types are the result's and then the sources'."""
        result, sources = self.values(*types)
        self.emit(operation, [result], sources, *settings, taint=taint)

    def finish(self) -> list[Step]:
        for register, result in self._extensions:
            self.move(register, result)
        return self.steps
