"""Which declaration a name means, in a module that is made of several units."""

from __future__ import annotations

from collections.abc import Container

from cuwire.sim._ptx.reading.syntax import Function, Module, Scope, Variable

PRIVATE = "#"  # joins a name that is one unit's own to that unit's number. No name in PTX has it
YIELDING = (".weak", ".common")


class Unit:
    """Declares one unit's functions and variables in the module. A `linkage` is a directive such as ".extern"."""

    def __init__(self, module: Module, number: int, words_elsewhere: Container[str]) -> None:
        self.module, self.number, self.scope = module, number, Scope(None)
        self._words_elsewhere = words_elsewhere
        self._renamed: dict[str, str] = {}

    def resolve(self, name: str) -> str:
        """The module's name for what this unit calls `name`."""
        return self._renamed.get(name, name)

    def declare(self, name: str, linkage: str | None) -> str:
        if linkage is None and name in self._words_elsewhere:
            self._renamed[name] = f"{name}{PRIVATE}{self.number}"
        return self.resolve(name)

    def resolve_references(self, variable: Variable) -> None:
        variable.references = [each._replace(symbol=self.resolve(each.symbol)) for each in variable.references]

    def add_variable(self, variable: Variable, linkage: str | None) -> None:
        own_name, variable.is_weak = variable.name, linkage in YIELDING
        if own_name not in self.scope.names:
            self.declare(own_name, linkage)
        variable.name = self.resolve(own_name)
        self.resolve_references(variable)
        known = self.scope.names[own_name] = self.module.variables.setdefault(variable.name, variable)
        if known is variable or variable.is_extern:
            return
        is_larger = linkage == ".common" and known.is_weak and variable.size > known.size
        if known.is_extern or is_larger or self._overrides(variable, known):
            vars(known).update(vars(variable))  # code may refer to the known one already

    def add_function(self, function: Function, linkage: str | None) -> None:
        function.is_weak = linkage in YIELDING
        known = self.module.functions.setdefault(function.name, function)
        if (
            known is not function
            and function.body is not None
            and (known.body is None or self._overrides(function, known))
        ):
            self.module.functions[function.name] = function

    def _overrides(self, new: Function | Variable, known: Function | Variable) -> bool:
        if not (new.is_weak or known.is_weak):
            self.module.duplicates.append(new.name)
        return known.is_weak and not new.is_weak
