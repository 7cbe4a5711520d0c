"""A parsed module, of one unit or several, whose kernels are decoded when first asked for."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import prod

from cuwire.sim._errors import InvalidPTX, NotSimulatedError, Triple
from cuwire.sim._ptx.addresses import FUNCTIONS, RESERVED_SHARED, SharedLayout
from cuwire.sim._ptx.assembler import assemble
from cuwire.sim._ptx.code import Routine
from cuwire.sim._ptx.instructions import HANDLERS, REFUSED
from cuwire.sim._ptx.reading.linkage import PRIVATE
from cuwire.sim._ptx.reading.parser import parse
from cuwire.sim._ptx.reading.syntax import Function, Instruction, Variable
from cuwire.sim._ptx.reading.tokens import Tokens
from cuwire.sim._ptx.running.builtins import BUILTINS
from cuwire.sim._ptx.source import readable

FUNCTION_SPACING = 16


def _triple(lengths: list[int] | None) -> Triple | None:
    x, y, z, *_ = *(lengths or []), 1, 1, 1
    return (x, y, z) if lengths else None


class KernelInfo:
    def __init__(self, program: Program, function: Function) -> None:
        self._program, self._function, self.name = program, function, function.name
        self.params = tuple((param.offset, param.size) for param in function.params if isinstance(param, Variable))
        self.param_bytes = sum(self.params[-1]) if self.params else 0
        directives = function.directives
        self.max_threads = prod(directives[".maxntid"]) if directives.get(".maxntid") else None
        self.required_block = _triple(directives.get(".reqntid"))
        self.required_cluster = _triple(directives.get(".reqnctapercluster"))
        self.max_cluster_size = prod(directives[".maxclusterrank"]) if ".maxclusterrank" in directives else None
        self.needs_cluster = ".explicitcluster" in directives or self.required_cluster is not None

    def _bytes_in(self, space: str) -> int:
        total = 0
        for found in self._program.reached_from(self._function):
            if isinstance(found, Variable) and found.space == space and not found.is_extern:
                total += -total % found.align + found.size
        return total

    @cached_property
    def shared_bytes(self) -> int:
        return self._bytes_in("shared")

    @cached_property
    def shared_layout(self) -> SharedLayout:
        """A kernel that calls through a pointer may reach any function of its module."""
        reached = list(self._program.reached_from(self._function))
        routines = [self._program.routine(each.name) for each in reached if isinstance(each, Function)]
        if any(step.operation == "call" and step.reads for routine in routines for step in routine.steps):
            others = [function for function in self._program.functions.values() if not function.is_kernel]
            reached = list(self._program.reached_from(self._function, *others))
        variables = [each for each in reached if isinstance(each, Variable) and each.space == "shared"]
        has_reserved = any(isinstance(each, Function) and "%reserved_smem_offset_1" in each.symbols for each in reached)
        code = (instruction for each in reached if isinstance(each, Function) for instruction in each.body or ())
        return SharedLayout(
            [RESERVED_SHARED] * has_reserved + [each for each in variables if not each.is_extern],
            has_wgmma=any(instruction.opcode == "wgmma" for instruction in code),
        )

    @cached_property
    def local_bytes(self) -> int:
        return self._bytes_in("local")

    @cached_property
    def const_bytes(self) -> int:
        return sum(variable.size for variable in self._program.variables.values() if variable.space == "const")


class Program:
    def __init__(self, *units: str, compiled: frozenset[str] | None = None, arch: int = 80) -> None:
        """`compiled` has the cubin's symbols. Its linker may have dropped some, or had units without PTX."""
        self._units, self._compiled = [unit.partition("\0")[0] for unit in units], compiled
        module = parse([Tokens(unit) for unit in self._units], arch)
        self.version, self.target, self.files = module.version, module.target, module.files
        self.variables, self.functions, self.duplicates = module.variables, module.functions, module.duplicates
        self.kernels = {
            name: KernelInfo(self, function)
            for name, function in self.functions.items()
            if function.is_kernel and function.body is not None and self.exposes(name)
        }
        self._names = list(self.functions)
        self._addresses = {name: FUNCTIONS + FUNCTION_SPACING * index for index, name in enumerate(self._names)}
        self._routines: dict[str, Routine] = {}
        self._loaded: set[str] = set()
        self.symbols: list[Variable | str] = []  # whose values each launch gives: variables and special registers
        self._symbol_numbers: dict[Variable | str, int] = {}
        self._decoding = threading.RLock()  # one thread may load a kernel while another's calls through a pointer
        for function in self.functions.values():
            for instruction in function.body or ():
                if instruction.opcode not in HANDLERS and instruction.opcode not in REFUSED:
                    raise self.invalid(instruction, "there is no such instruction")

    @cached_property
    def _tokens(self) -> list[Tokens]:
        """They are large, and so are kept only by a program that has had to name a line."""
        return [Tokens(unit) for unit in self._units]

    def place_of(self, instruction: Instruction) -> str:
        line = self._tokens[instruction.unit].line_of(instruction.position)
        return f"line {line} of the PTX" + (f" of unit {instruction.unit + 1}" if len(self._units) > 1 else "")

    def exposes(self, name: str) -> bool:
        return self._compiled is None or name in self._compiled

    def variable_called(self, name: str) -> Variable | None:
        """By the name that its unit gave it."""
        private = (variable for each, variable in self.variables.items() if each.startswith(name + PRIVATE))
        return self.variables.get(name) or next(private, None)

    def _defines(self, name: str) -> bool:
        if name in self.functions:
            return self.functions[name].body is not None or name in BUILTINS
        variable = self.variable_called(name)
        return variable is not None and (not variable.is_extern or variable.space == "shared")

    def undefined(self, kernels: Iterable[str]) -> list[str]:
        """What the kernels need and no unit defines."""
        reached = (found for name in kernels for found in self.reached_from(self.functions[name]))
        outside = (each.name for each in reached if isinstance(each, Function) or each.is_extern)
        return [name for name in dict.fromkeys(outside) if not self._defines(name)]

    def check_readable(self, name: str) -> None:
        if self._compiled is not None and name in self._compiled and not self._defines(name):
            raise NotSimulatedError(
                f"{readable(name)} was linked in from a unit that holds no PTX, which is what the simulator runs. "
                "Compile that unit while simulating, or with -lineinfo"
            )

    def invalid(self, instruction: Instruction, problem: str) -> InvalidPTX:
        return InvalidPTX(f"error in {self.place_of(instruction)}: {instruction.name}: {problem}")

    def address_of(self, name: str) -> int:
        return self._addresses[name]

    def number_of(self, symbol: Variable | str) -> int:
        if symbol not in self._symbol_numbers:
            self.symbols.append(symbol)
            self._symbol_numbers[symbol] = len(self.symbols) - 1
        return self._symbol_numbers[symbol]

    def function_at(self, address: int) -> Function | None:
        index, rest = divmod(address - FUNCTIONS, FUNCTION_SPACING)
        return self.functions[self._names[index]] if not rest and 0 <= index < len(self._names) else None

    def reached_from(self, *functions: Function) -> Iterator[Function | Variable]:
        """These, and the functions and variables that they name, directly or through others."""
        found: list[Function | Variable] = list(dict.fromkeys(functions))
        seen = set(found)
        for item in found:
            yield item
            names = item.symbols if isinstance(item, Function) else [reference.symbol for reference in item.references]
            for name in names:
                other = name if isinstance(name, Variable) else self.functions.get(name) or self.variables.get(name)
                if other is None and isinstance(item, Variable):
                    raise InvalidPTX(f"error in the PTX: the initial value of {item.name} has the unknown name {name}")
                if other is not None and other not in seen:
                    seen.add(other)
                    found.append(other)

    def routine(self, name: str) -> Routine:
        with self._decoding:
            if name not in self._routines:
                self._routines[name] = assemble(self, self.functions[name])
        return self._routines[name]

    def load(self, name: str) -> None:
        """Decodes a kernel and all that it can call, so that what isn't simulated is refused before anything runs."""
        if name in self._loaded:
            return
        kernel = self.functions[name]
        try:
            if ".blocksareclusters" in kernel.directives:
                raise NotSimulatedError("the simulator lacks __block_size__")
            for missing in self.undefined([name]):
                if not missing.lstrip("_").startswith("cuda"):  # the device runtime has its own refusal
                    self.check_readable(missing)
            for found in self.reached_from(kernel):
                if isinstance(found, Function) and found.body is not None:
                    self.routine(found.name)
                elif isinstance(found, Variable) and found.is_extern and found.space != "shared":
                    raise InvalidPTX(f"error in the PTX: the variable {found.name} is not defined. Link it in")
        except NotSimulatedError as error:
            raise NotSimulatedError(f"{readable(name)}() can't be simulated: {error}.") from None
        self._loaded.add(name)
