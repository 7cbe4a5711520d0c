"""Parses PTX, and links its units. Registers and variables are resolved here, by their scopes."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Sequence

from cuwire.sim._ptx.reading.declarations import Kind, read_kind, read_variable, starts_declaration
from cuwire.sim._ptx.reading.linkage import Unit
from cuwire.sim._ptx.reading.syntax import (
    Address,
    Function,
    Group,
    Instruction,
    Location,
    Module,
    Operand,
    Register,
    Scope,
    Symbol,
    Variable,
)
from cuwire.sim._ptx.reading.tokens import Tokens, is_name

MAX_INSTRUCTION = 256  # characters, with the modifiers

_LINKAGES = (".visible", ".weak", ".common", ".extern")
_DIGITS = 10  # in a 32-bit number
_NUMBER = rf"([0-9]{{1,{_DIGITS}}})"
_PLACE = rf"\s+{_NUMBER}" * 3
_LOC = re.compile(rf"\.loc{_PLACE}(?:.*inlined_at{_PLACE})?")
_FILE = re.compile(rf'\.file\s+{_NUMBER}\s+"(.*)"')
_ESCAPE = re.compile(rb'\\(?:[0-3][0-7]{2}|[\\"bfnrt])')
_VERSION, _TARGET = re.compile(rf"{_NUMBER}\.{_NUMBER}"), re.compile(rf"(?:sm|compute)_{_NUMBER}")


def parse(units: Sequence[Tokens], arch: int) -> Module:
    module = Module(parameters_at=0x210 if arch >= 90 else 0x160)
    counts = Counter(word for tokens in units for word in tokens.words()) if len(units) > 1 else {}
    in_several = {word for word, count in counts.items() if count > 1}
    for number, tokens in enumerate(units):
        unit = Unit(module, number, in_several)
        _read_header(tokens, module)
        while tokens.next:
            _read_statement(tokens, unit)
    return module


def _read_header(tokens: Tokens, module: Module) -> None:
    tokens.expect(".version")
    version = _VERSION.fullmatch(tokens.take())
    tokens.expect(".target")
    target = _TARGET.match(tokens.take())
    if not (version and target):
        raise tokens.error("expected a version and a target such as `.version 8.0 .target sm_80`")
    module.version = max(module.version, (int(version[1]), int(version[2])))
    module.target = max(module.target, int(target[1]))
    while tokens.accept(","):
        tokens.name()


def _read_statement(tokens: Tokens, unit: Unit) -> None:
    linkage, module = tokens.take() if tokens.next in _LINKAGES else None, unit.module
    if starts_declaration(tokens.next):
        kind = read_kind(tokens)
        while not tokens.accept(";"):
            unit.add_variable(read_variable(tokens, kind, linkage == ".extern"), linkage)
            tokens.accept(",")
        return
    token = tokens.take()
    if token in (".entry", ".func"):
        unit.add_function(_FunctionParser(tokens, unit, token == ".entry").parse(linkage), linkage)
    elif token == ".address_size":
        if tokens.integer() != 64:
            raise tokens.error("addresses must have 64 bits")
    elif token == ".alias":
        alias = unit.resolve(tokens.name())
        tokens.expect(",")
        if (original := unit.resolve(tokens.name())) not in module.functions:
            raise tokens.error(f"{original} is not a function")
        module.functions[alias] = module.functions[original]
        tokens.expect(";")
    elif token == ".pragma":
        tokens.skip_past(";")
    elif found := _FILE.match(token):
        module.files[unit.number, int(found[1])] = _path(found[2])
    elif not (token.startswith(".section") and token.endswith("}")):
        raise tokens.error(f"unexpected {token!r}", tokens.position - 1)


def _path(quoted: str) -> str:
    """The compiler escapes it as C would, with each byte of another script in octal."""
    unescaped = _ESCAPE.sub(
        lambda found: codecs.decode(found[0], "unicode_escape").encode("latin-1"), os.fsencode(quoted)
    )
    return os.fsdecode(unescaped)


class _FunctionParser:
    def __init__(self, tokens: Tokens, unit: Unit, is_kernel: bool) -> None:
        self.tokens, self.unit, self.scope, self.function = tokens, unit, Scope(unit.scope), Function("", is_kernel)
        self.body: list[Instruction] = []
        self.location: Location | None = None
        self.locations: dict[tuple[str, ...], Location] = {}

    def parse(self, linkage: str | None) -> Function:
        tokens, function = self.tokens, self.function
        if tokens.accept(".attribute"):
            tokens.skip_past(")")
        function.results = self._parameters()
        function.name = tokens.name() if function.is_kernel else self.unit.declare(tokens.name(), linkage)
        function.params = self._parameters()
        if function.is_kernel:
            self._lay_out_parameters()
        while tokens.next.startswith("."):
            if tokens.accept(".pragma"):
                tokens.skip_past(";")
                continue
            numbers = function.directives.setdefault(tokens.take(), [])
            while tokens.next[:1].isdigit() or tokens.accept(","):
                numbers.append(tokens.integer())
        if not tokens.accept(";"):
            tokens.expect("{")
            self._braces()
            function.body = self.body
        return function

    def _parameters(self) -> list[Variable | Register]:
        found = []
        if self.tokens.accept("("):
            while not self.tokens.accept(")"):
                found.append(self._declare(read_kind(self.tokens)))
                self.tokens.accept(",")
        return found

    def _lay_out_parameters(self) -> None:
        end = 0
        for param in self.function.params:
            if not isinstance(param, Variable):
                raise self.tokens.error("a kernel's parameters must be in .param space")
            param.space, param.offset = "kernel", end + -(self.unit.module.parameters_at + end) % param.align
            end = param.offset + param.size

    def _declare(self, kind: Kind) -> Variable | Register:
        if kind.space != "reg":
            variable = read_variable(self.tokens, kind)
            self.unit.resolve_references(variable)
            self.scope.names[variable.name] = variable
            return variable
        name, type_ = self.tokens.name(), kind.type if kind.vector == 1 else f"v{kind.vector}.{kind.type}"
        if self.tokens.accept("<"):
            self.scope.ranges[name] = self.tokens.integer(), type_
            self.tokens.expect(">")
            name += "0"
        return self._new_register(self.scope, name, type_)

    def _new_register(self, scope: Scope, name: str, type_: str) -> Register:
        scope.names[name] = register = Register(self.function.register_count, type_)
        self.function.register_count += 1
        return register

    def _braces(self) -> None:
        tokens, outer = self.tokens, self.scope
        self.scope = Scope(outer)
        while not tokens.accept("}"):
            if tokens.accept("{"):
                tokens.nested(self._braces)
            elif starts_declaration(tokens.next):
                kind = read_kind(tokens)
                while not tokens.accept(";"):
                    self._declare(kind)
                    tokens.accept(",")
            elif found := _LOC.match(tokens.next):
                tokens.take()
                self._locate(found)
            elif tokens.accept(".pragma"):
                tokens.skip_past(";")
            elif not tokens.accept(";"):
                self._instruction()
        self.scope = outer

    def _locate(self, found: re.Match[str]) -> None:
        if found[2] == "0":  # code that the compiler made up counts as part of the line before
            return
        caller, file = None, (self.unit.number, int(found[1]))
        if found[4]:
            known = self.locations.get(found.group(4, 5, 6))
            caller = known or Location((self.unit.number, int(found[4])), int(found[5]))
        elif self.location is not None and (last := self.location.outermost or self.location).file != file:
            caller = last  # debug builds don't say where they inlined a header's code
        outermost = caller and (caller.outermost or caller)
        self.location = self.locations[found.group(1, 2, 3)] = Location(file, int(found[2]), caller, outermost)

    def _instruction(self) -> None:
        tokens, guard = self.tokens, None
        if tokens.accept("@"):
            guard = self._operand()
            if not isinstance(guard, Register) or guard.type != "pred":
                raise tokens.error("a guard must be a predicate register")
        assert guard is None or isinstance(guard, Register)
        position, name = tokens.position, tokens.name()
        if tokens.accept(":"):
            self._label(name)
            return
        while tokens.next.startswith(".") and len(name) <= MAX_INSTRUCTION:  # inline assembly may space modifiers
            name += tokens.take()
        if len(name) > MAX_INSTRUCTION:
            raise tokens.error(f"an instruction has more than {MAX_INSTRUCTION} characters")
        self.body.append(Instruction(name, self._operands(";"), guard, self.location, position, self.unit.number))

    def _label(self, name: str) -> None:
        if self.tokens.accept(".branchtargets"):
            self.scope.labels[name] = [item.name for item in self._operands(";") if isinstance(item, Symbol)]
        elif self.tokens.next in (".callprototype", ".calltargets"):
            self.tokens.skip_past(";")
        else:
            self.scope.labels[self.unit.resolve(name)] = len(self.body)

    def _operands(self, end: str) -> tuple[Operand, ...]:
        found: list[Operand] = []
        while not self.tokens.accept(end):
            if found:
                self.tokens.expect(",")
            operand = self._operand()
            found.append(Group((operand, self._operand())) if self.tokens.accept("|") else operand)
        return tuple(found)

    def _operand(self) -> Operand:
        tokens = self.tokens
        start, token = tokens.position, tokens.take()
        if token == "{":
            return Group(tokens.nested(self._operands, "}"))
        if token == "[":
            return self._address()
        if token in ("(", "!", "-") and tokens.next and tokens.next != "WARP_SZ":
            if token == "(" and (is_name(tokens.next) or tokens.next == ")"):
                return Group(tokens.nested(self._operands, ")"))
            if is_name(tokens.next):
                named = self._named(tokens.take())
                return named._replace(negated=True) if isinstance(named, Register) else named
        if is_name(token) and token != "WARP_SZ":
            named = self._named(token)
            if isinstance(named, Symbol) and tokens.next == "+":
                return named._replace(offset=tokens.integer())
            return named
        tokens.position = start
        return tokens.constant()

    def _address(self) -> Address:
        tokens = self.tokens
        base = self._named(tokens.take()) if tokens.next and is_name(tokens.next) else None
        offset = 0 if tokens.next in ("]", ",") else tokens.integer()
        if tokens.accept(","):
            return Address(base, offset, tokens.nested(self._operands, "]"))
        tokens.expect("]")
        return Address(base, offset)

    def _named(self, name: str) -> Register | Symbol:
        scope: Scope | None = self.scope
        stem = name.rstrip("0123456789")
        while scope is not None:
            found = scope.names.get(name)
            if isinstance(found, Register):
                return found
            if found is not None:
                self.function.symbols[found] = None
                return Symbol(name, found, scope)
            for cut in range(max(len(stem), len(name) - _DIGITS), len(name)):
                count, type_ = scope.ranges.get(name[:cut], (0, ""))
                if int(name[cut:]) < count:
                    return self._new_register(scope, name, type_)
            scope = scope.parent
        name = self.unit.resolve(name)
        self.function.symbols[name] = None
        return Symbol(name, None, self.scope)
