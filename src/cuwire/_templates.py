"""Kernel templates whose arguments come from those of a launch, or from dtypes and numbers."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from cuwire._device_code.templates import Declared, Parameter
from cuwire._translation_unit import TranslationUnit
from cuwire.core import Buffer, Kernel, NVRTCError
from cuwire.core._attribute import InstanceDoc
from cuwire.core._interop import elements as e
from cuwire.core._interop import foreign
from cuwire.core._launch import checker, scalars
from cuwire.core._launch.launch import Clue, TemplateBase

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}  # the atomic functions take no plain long
C_NAMES = {
    **{f"int{bits}": name for bits, name in (_INTEGERS | {8: "signed char"}).items()},
    **{f"uint{bits}": f"unsigned {name}" for bits, name in _INTEGERS.items()},
    "bool": "bool",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "float8_e8m0fnu": "__nv_fp8_e8m0",
    "complex64": "cuda::std::complex<float>",
    "complex128": "cuda::std::complex<double>",
}
_OF_PYTHON = {int: e.INT | 64, float: e.FLOAT | 64, complex: e.COMPLEX | 128}


def spelled(argument: object) -> str:
    """A template's argument as C++ has it. A str is that already."""
    cls = type(argument)
    if isinstance(argument, str):
        return argument
    if cls is bool or scalars.is_numpy(cls, "bool_"):
        return str(bool(argument)).lower()
    if isinstance(argument, int) or scalars.is_numpy(cls, "integer"):
        return str(operator.index(argument))  # type: ignore[arg-type]
    name = None
    if foreign.is_from(cls, "torch", "dtype"):
        name = str(argument).removeprefix("torch.")
    elif isinstance(argument, type) or scalars.is_numpy(cls, "dtype"):
        import numpy

        with suppress(TypeError):
            name = e.name_of(e.OF_DTYPE[numpy.dtype(argument)])  # type: ignore[call-overload]
    if name not in C_NAMES:
        raise TypeError(f"a template takes numeric dtypes, ints, bools, and C++ as a str; got {argument!r}")
    return C_NAMES[name]


def instance(unit: TranslationUnit, name: str, arguments: Sequence[str], spelled_by_us: bool) -> Kernel:
    expression = f"{name}<{', '.join(arguments)}>"
    try:
        return unit.instance(expression)
    except NVRTCError:
        if spelled_by_us and "long long" in expression:  # the source may provide for int64_t alone, which is long
            with suppress(NVRTCError):
                return unit.instance(expression.replace("long long", "long"))
        raise


def is_open(declared: Declared, count: int) -> bool:
    """Whether it needs more arguments than that."""
    return any(not (each.default or (each.is_pack and count)) for each in declared.parameters[count:])


class Template(TemplateBase):
    """A kernel template. Launch it as a kernel: its types come from the arguments."""

    __iter__ = None  # __getitem__ is for launching
    classify = staticmethod(checker.classify)

    def __init__(self, unit: TranslationUnit, overloads: list[Declared], given: Sequence[str] = ()) -> None:
        self._unit, self._overloads, self._given = unit, overloads, list(given)
        self._name, self._open = overloads[0].name, overloads[0].parameters[len(given) :]
        # Arrays come first, as a number can be converted to their type.
        self._positions = tuple((*(~at for at in each.arrays), *each.values) for each in self._open if not each.is_pack)
        self._pack_start = next((at for each in self._open if each.is_pack for at in each.arrays + each.values), -1)

    def _clue(self, value: Any) -> int:
        if foreign.is_view(type(value)):
            return Clue.ARRAY | element if (element := value._launch_element) else 0
        if isinstance(value, Buffer):
            return 0
        if isinstance(value, bool):
            return Clue.PYTHON_NUMBER | e.BOOL | 8
        if (number := scalars.as_number(value)) is not None:
            return Clue.PYTHON_NUMBER | next(each for cls, each in _OF_PYTHON.items() if isinstance(number, cls))
        try:
            use = foreign.describe(value)
        except Exception as error:
            raise TypeError(f"{self._name}(): can't use this {checker.show(value)}: {error}") from error
        return 0 if use is None else Clue.ARRAY | use.element

    def _instance(self, clues: list[int], args: list[Any]) -> Kernel:
        declared = self._overloads[0]
        if len(self._overloads) > 1:
            raise self._error("several templates have that name", {})
        if self._pack_start < 0 and len(args) != declared.arity:
            raise TypeError(f"{self._name}() takes {declared.arity} arguments, got {len(args)}")
        known = {each.name: text for each, text in zip(declared.parameters, self._given, strict=False)}
        singles, arguments = [each for each in self._open if not each.is_pack], list(self._given)
        deduced = [_c_name(each, clue) for each, clue in zip(singles, clues, strict=False)]
        known |= {each.name: text for each, text in zip(singles, deduced, strict=True) if text}
        packs = [each for each in self._open if each.is_pack]
        packed = [_c_name(packs[0], clue) for clue in clues[len(singles) :]]
        for each, text, clue in zip(singles, deduced, clues, strict=False):
            if not text and (clue or not each.default):
                raise self._error(f"{each.name or 'a parameter'} can't be deduced from the arguments", known)
        if not all(packed):
            raise self._error(f"{packs[0].name} can't be deduced from the arguments", known)
        while deduced and not packed and not deduced[-1]:
            deduced.pop()
        for each, text in zip(singles, deduced, strict=False):
            known[each.name] = text or " ".join(known.get(word, word) for word in each.default)
            arguments.append(known[each.name])
        return instance(self._unit, self._name, [*arguments, *map(str, packed)], True)

    def _error(self, why: str, known: dict[str, str]) -> TypeError:
        needed = [each for each in self._overloads[0].parameters if each.name in known or not each.default]
        shown = [f'"{known[each.name]}"' if each.name in known else each.name or "..." for each in needed]
        return TypeError(
            f'{self._name}(): {why}. Spell the template out, as module["{self._name}", {", ".join(shown)}], '
            "with NumPy or PyTorch dtypes, ints, bools, or C++ as a str"
        )

    def __call__(self, *args: object) -> None:
        raise TypeError(f"a launch needs a grid and a block: {self._name}[grid, block](...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_template, (self._unit.state(), self._name, self._given)

    def __repr__(self) -> str:
        arguments = ", ".join([*self._given, *(each.name for each in self._open)])
        return f"<Template {self._name}<{arguments}>({self._overloads[0].arguments})>"

    def _help(self) -> str:
        return "\n\n".join(self._unit.code._declarations(self._name))

    def __getattr__(self, name: str) -> NoReturn:
        is_of_kernels = not name.startswith("_") and hasattr(Kernel, name)
        hint = f', but an instance has: module["{self._name}", ...].{name}' if is_of_kernels else ""
        raise AttributeError(f"a template has no attribute {name!r}{hint}")


Template.__doc__ = InstanceDoc(Template.__doc__)  # type: ignore[assignment]


def _c_name(parameter: Parameter, clue: int) -> str | None:
    name = C_NAMES.get(e.name_of(clue & 0xFFFF))
    return f"{name}*" if name and clue >= Clue.ARRAY and not parameter.arrays else name


def _restore_template(state: tuple[Any, ...], name: str, given: list[str]) -> Template:
    """Pickles name this function, so it must stay where it is."""
    unit = TranslationUnit.restored(*state)
    return Template(unit, unit.templates(name), given)
