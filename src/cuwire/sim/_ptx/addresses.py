"""Where variables lie. A shared or local one has a slot of addresses to itself, so an overrun hits no other."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple

from cuwire.sim._errors import NotSimulatedError
from cuwire.sim._ptx.reading.syntax import Function, Scope, Variable

# Where the other spaces lie among generic addresses. A process has nothing here. native/host.h has the same.
SHARED, LOCAL, PARAMETERS, FUNCTIONS = (0xB0 + index << 40 for index in range(4))
WINDOWS = {"shared": SHARED, "local": LOCAL}
WINDOW_SIZE, SLOT = 1 << 32, 1 << 20
SLOTS = WINDOW_SIZE // SLOT // 2  # so that an address is positive as an int
PLACES = 1 << 18  # all that a block's shared memory can have, and all that a descriptor of wgmma holds
SMALLEST_OPERAND = 128  # of wgmma, in bytes
MAX_VARIABLES_IN_CLUSTER = 100  # each block of a cluster has slots for its own
MAX_LOCAL_BYTES = 1 << 24
VECTOR = 16  # code often reads an array as vectors without declaring that alignment, and a GPU often has it

RESERVED_SHARED = Variable("reserved", "shared", 1024, 16)
DYNAMIC_SHARED = Variable("dynamic", "shared", 0, 1024)


class Span(NamedTuple):
    offset: int
    size: int


class SharedLayout:
    """A kernel's shared variables. The low bits of an address are its place in the block's memory, as on a GPU.

    Code for wgmma may shift an address into a descriptor unmasked, where only the next two bits do no harm. So each
    possible operand takes a quarter of the first slot in turn, and not a slot of its own.
    """

    def __init__(self, variables: Iterable[Variable], has_wgmma: bool) -> None:
        self.addresses: dict[Variable, int] = {}
        end, quarters = 0, cycle((PLACES, 2 * PLACES, 3 * PLACES, 0))
        for slot, variable in enumerate([*variables, DYNAMIC_SHARED], 1):
            start = end + -end % max(variable.align, VECTOR)
            may_be_operand = has_wgmma and (variable is DYNAMIC_SHARED or variable.size >= SMALLEST_OPERAND)
            base = next(quarters) if may_be_operand else slot * SLOT
            self.addresses[variable], end = base + start, start + variable.size
        self.static_bytes = end
        if len(self.addresses) >= SLOTS or end >= PLACES:
            raise NotSimulatedError("it has too many shared variables, or ones too large")

    def address_of(self, variable: Variable) -> int:
        return self.addresses[DYNAMIC_SHARED if variable.is_extern else variable]

    def variable_at(self, address: int) -> Variable:
        return next(variable for variable, start in self.addresses.items() if start == address - SHARED)


class LocalLayout:
    """A function's variables in each thread's local memory. Different calls' arguments share their room."""

    def __init__(self, function: Function) -> None:
        self.size = 0
        self._offsets: dict[Variable, int] = {}
        self._ends: dict[Scope, int] = {}
        signature = [each for each in (*function.results, *function.params) if isinstance(each, Variable)]
        self.signature = [] if function.is_kernel else signature
        own = [each for each in function.symbols if isinstance(each, Variable) and each.space == "local"]
        self._fixed_end = self._place([*self.signature, *own], 0)

    def _place(self, variables: Iterable[Variable], end: int) -> int:
        for variable in variables:
            if variable not in self._offsets:
                self._offsets[variable] = end
                end += variable.size + -variable.size % VECTOR
        self.size = max(self.size, end)
        if self.size > MAX_LOCAL_BYTES:
            raise NotSimulatedError(f"a function has more than {MAX_LOCAL_BYTES:,} bytes of local variables")
        return end

    def _end_of(self, scope: Scope) -> int:
        if scope.parent is None:
            return self._fixed_end
        if scope not in self._ends:
            arguments = (each for each in scope.names.values() if isinstance(each, Variable) and each.space == "param")
            self._ends[scope] = self._place(arguments, self._end_of(scope.parent))
        return self._ends[scope]

    def span_of(self, variable: Variable, scope: Scope | None = None) -> Span:
        if scope is not None:
            self._end_of(scope)
        self._place([variable], self.size)  # one whose name was declared again is in no scope
        return Span(self._offsets[variable], variable.size)
