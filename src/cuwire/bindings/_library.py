"""A bound library: makes each name of its modules from the description when it is first asked for."""

from __future__ import annotations

import atexit
import sys

from cuwire._engine.engine import Function
from cuwire._engine.modules import QuickModule
from cuwire._engine.structs import Struct
from cuwire._engine.values import Handle
from cuwire.bindings._errors import FunctionNotFoundError
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings._types import Types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cuwire.bindings._params import ParamBuilder
    from cuwire.bindings._symbols import ExportedSymbols

HIDDEN_KINDS = ("value_size", "constant", "ignored", "count", "length", "request")  # neither an argument nor a result


def sizeof(objType: type) -> int:
    """The size in bytes of a struct, union or handle class."""
    if not isinstance(objType, type) or not issubclass(objType, Struct | Handle) or not hasattr(objType, "_ctype"):
        raise TypeError(f"expected a struct, union or handle class, got {objType!r}")
    return int(objType._ctype.size)


def _wait_for_launches() -> None:
    """What is still queued when the program ends would be lost, with its printf and its host functions."""
    __import__("cuwire._ownership.exit", fromlist=["wait_for_work"]).wait_for_work(on_any_device=True)


class Library:
    def __init__(
        self,
        description: str,
        symbols: ExportedSymbols,
        make_error: Callable[[str, Any, tuple[Any, ...]], Exception],
        methods: dict[str, dict[str, Any]] | None = None,
        extras: dict[str, Any] | None = None,
        base: Library | None = None,
    ) -> None:
        self.base = base  # the library whose types this one's headers use
        self.description, self.symbols, self.make_error = description, symbols, make_error
        self.methods, self.extras = methods or {}, extras or {}
        self._made: dict[Any, Any] = {}  # setdefault() on it settles races between threads
        self._bound: list[tuple[Function, Callable[[], int]]] = []
        SIMULATION.on_switch.append(self.rebind)

    def rebind(self) -> None:
        """Looks up again the symbols of the functions that have been called."""
        for function, find in list(self._bound):
            function.redirect(find())

    @property
    def types(self) -> Types:
        if Types not in self._made:
            __import__(self.description)
            api = sys.modules[self.description]
            module = f"cuwire.bindings.{api.LIBRARY['name']}"
            base = (lambda: self.base.types) if self.base else None  # type: ignore[union-attr]
            self._made.setdefault(Types, Types(api, module, self.symbols.major, self.methods, base))
        return self._made[Types]  # type: ignore[no-any-return]

    def module_hooks(
        self, namespace: dict[str, Any], checked: bool = False
    ) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
        """A module's __getattr__ and __dir__."""
        types, api = self.types, self.types.api
        type_names = types.names()
        handwritten = api.LIBRARY.get("handwritten", ())
        dtypes = {dtype: record for record, (dtype, _) in api.RECORDS.items()}
        extras = self.extras if types.plain else {"sizeof": sizeof, **self.extras}
        names = {*api.CONSTANTS, *api.FUNCTIONS, *type_names, *dtypes, *handwritten, *extras}
        namespace["__all__"] = sorted(name for name in names if not name.startswith("_"))
        namespace.update(api.CONSTANTS, **extras)
        if module := sys.modules.get(namespace["__name__"]):
            module.__class__ = QuickModule

        def __getattr__(name: str) -> Any:
            if name in api.FUNCTIONS:
                made = self.function(name, checked)
            elif name in type_names or name in api.RECORDS:
                made = types.cls(name)
            elif name in dtypes:
                made = types.cls(dtypes[name])._layout.dtype(published=True)
            elif name in handwritten:
                source = f"cuwire.bindings._handwritten.{'checked_' * checked}{api.LIBRARY['name']}"
                made = getattr(__import__(source, fromlist=[name]), name)
            else:
                raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
            return namespace.setdefault(name, made)

        def __dir__() -> list[str]:
            return sorted({*namespace["__all__"], *(name for name in list(namespace) if name.startswith("__"))})

        return __getattr__, __dir__

    def function(self, name: str, checked: bool = True) -> Any:
        checked = checked and not self.types.plain
        if (name, checked) not in self._made:
            api = self.types.api
            function = self._engine(name, api.FUNCTIONS[name], checked)
            if name in api.OLDER_FORMS:
                older = api.OLDER_FORMS[name]
                function.set_older_form(self._engine(name, older, checked), len(_arguments(older)))
            doc = f"{name.lstrip('_')}({', '.join(_arguments(api.FUNCTIONS[name]))})\n--\n\nSee {api.LIBRARY['docs']}"
            self._made.setdefault((name, checked), function.builtin(doc))
        return self._made[name, checked]

    def address_of(self, name: str, described: Any = None) -> int:
        """Of a C function with the prototype that is described: by default, the newest of that name."""
        symbol, since, _, options, _ = described or self.types.api.FUNCTIONS[name]
        try:
            return self.symbols.find(name, symbol, since, dict(options))
        except FunctionNotFoundError:
            earlier = self.types.api.EARLIER.get(name)
            if earlier is None or earlier[0] == symbol:
                raise
        from cuwire.bindings._earlier import adapted

        return adapted(name, self.address_of(name, earlier))

    def builder(self, params: Any, result: str, checked: bool) -> ParamBuilder:
        if not self.types.plain:
            from cuwire.bindings._params import ParamBuilder

            return ParamBuilder(self.types, params, result, self.function, is_strict=checked)
        from cuwire.bindings._raising_params import RaisingParamBuilder

        return RaisingParamBuilder(self.types, params, result, self.function)

    def _engine(self, name: str, described: Any, checked: bool) -> Function:
        types, library = self.types, self.types.api.LIBRARY
        _, _, result, pairs, params = described
        raises, name = checked or types.plain, name.lstrip("_")  # a handwritten function calls its own name with a _

        def make_error(status: Any, arguments: tuple[Any, ...]) -> Exception:
            return self.make_error(name, status, arguments)

        def find() -> int:
            return self.address_of(name, described)

        def load(function: Function) -> None:
            options = dict(pairs)
            has_status = result == library["status"] and not options.get("returns_status")
            is_query = raises and options.get("query")
            function.configure(
                find(),
                self.builder(params, result, checked).build(),
                status_type=types[library["status"]],
                has_status=has_status,
                value_type=None if has_status or result == "void" else types[result],
                make_error=make_error if raises else None,
                not_ready=dict(types.api.ENUMS[result])[library["not_ready"]] if is_query else 0,
                keeps_gil=options.get("keep_gil", False),
                returns_count=options.get("returns_count", False),
            )
            self._bound.append((function, find))
            if "Launch" in name or name.endswith("StreamAddCallback"):
                atexit.register(_wait_for_launches)

        return Function(f"cuwire.bindings.{'checked.' * checked}{library['name']}", name, load)


def _arguments(described: Any) -> list[str]:
    """The Python parameters, as a signature shows them."""
    return [
        f"{name}={dict(options)['default']}" if "default" in dict(options) else name
        for name, kind, _, options in described[4]
        if not kind.startswith("out") and kind not in HIDDEN_KINDS
    ]
