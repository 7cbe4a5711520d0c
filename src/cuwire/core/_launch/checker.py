"""Handles each argument that the native packer hands back: converts it, or says what is wrong with it."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cuwire._engine.values import Handle
from cuwire._ownership.closing import Closable
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.driver import sizeof
from cuwire.core._interop import elements, foreign
from cuwire.core._interop.arrays import Reader, Use
from cuwire.core._launch import scalars
from cuwire.core._launch.c_types import SCALARS, CType, array_of
from cuwire.core._launch.launch import Scalar
from cuwire.core._launch.signature import Parameter

if TYPE_CHECKING:
    from cuwire.core._launch.structs import Converter

COMPOUND = ("struct", "vector", "array", "span")
OPEN = ("unknown", "named")  # kinds that don't say how to convert a number
BYTES = (elements.UINT | 8, elements.INT | 8)


class Place(NamedTuple):
    """A parameter, or a part of one."""

    position: int
    path: str
    offset: int  # within what it is a part of
    type: CType
    shift: int = 0
    is_of_a_span: bool = False

    def parts(self) -> list[Place]:
        """One stands for all the items of an array."""
        if self.type.kind == "array" and self.type.lane:
            return [Place(self.position, f"{self.path}[]", 0, self.type.lane)]
        is_span = self.type.kind == "span"
        return [
            Place(self.position, self.path if is_span else f"{self.path}.{name}", offset, type_, shift, is_span)
            for name, offset, type_, shift in self.type.fields or ()
        ]


def takes_memory(type_: CType, strict: bool) -> bool:
    """core.launch also gives an address to any 64-bit integer, as cuda.core does."""
    loose = type_.kind in OPEN or (type_.kind == "int" and not strict and not type_.width)
    return type_.target is not None or (loose and type_.size == 8)


def where(name: str, parameters: Sequence[Parameter | Place], position: int) -> str:
    return f"{name}() argument {position + 1} ({parameters[position].type.name})"


def show(value: Any) -> str:
    cls = type(value)
    library = cls.__module__.partition(".")[0]
    name = cls.__name__ if library in ("builtins", "__main__") else f"{library}.{cls.__name__}"
    is_array = hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__")
    if value is None or (is_array and not scalars.is_numpy(cls, "generic")):
        return "None" if value is None else name  # printing an array may wait for the GPU
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    if isinstance(value, dict | tuple | list) or hasattr(value, "__dataclass_fields__"):  # which may hold arrays
        return f"a {name}"
    return f"{name} {value}" if scalars.is_numpy(cls, "number") else f"{name} {reprlib.repr(value)}"


def classify(cls: type) -> Scalar | Reader | None:
    element = scalars.element_of_scalar(cls)
    return foreign.native_reader(cls) if element is None else Scalar(element)


class Checker:
    """The plan's fallback. Its errors name the kernel, the position, any field, the C type and what was given.

    Its methods take the index of a place. Those of the parameters come first.
    """

    classify = staticmethod(classify)

    def __init__(self, name: str, places: list[Place], count: int, strict: bool) -> None:
        self.name, self.places, self.count, self.strict = name, places, count, strict
        self.converters: dict[int, Converter] = {}
        self.accepted: dict[tuple[int, int], bool] = {}  # by index and element: whether the shape must be checked too

    def _where(self, index: int) -> str:
        place = self.places[index]
        field = f", field {place.path.removeprefix('.')} ({place.type.name})" if place.path else ""
        return where(self.name, self.places, place.position) + field

    def convert(self, index: int, value: Any) -> bytes | Use | tuple[Any, ...]:
        """Gives the bytes, the memory, or a value for each part."""
        type_ = self.places[index].type
        if isinstance(value, Closable) and value._closed:
            raise RuntimeError(f"{self._where(index)}: the {type(value).__name__} has been closed")
        if isinstance(value, Closable) and hasattr(value, "_as_argument"):  # a texture, a surface or a tensor map
            return self._convert_object(index, value)
        if scalars.is_masked(value):
            raise TypeError(f"{self._where(index)}: the value is masked")
        if type_.kind == "span" and (parts := self._convert_span(index, value)):
            return parts
        if takes_memory(type_, self.strict) and (use := self._as_memory(index, value)):
            return use
        try:
            return self._converter(index).convert(value) if type_.kind in COMPOUND else self._pack(index, value)
        except (TypeError, OverflowError) as error:
            cls = OverflowError if isinstance(error, OverflowError) else TypeError
            reason, *rest = map(str, error.args or [error])
            raise cls(f"{self._where(index)}: {reason}, got {show(value)}{''.join(rest)}") from None

    def _as_memory(self, index: int, value: Any) -> Use | None:
        type_ = self.places[index].type
        if foreign.is_view(type(value)):
            wanted = (*type_.target.elements, BYTES[0])[0] if type_.target else elements.OPAQUE
            return value._as_use(wanted)  # type: ignore[no-any-return]
        is_record = scalars.is_numpy(type(value), "ndarray") and value.dtype.names and value.size == 1
        if is_record and type_.kind != "pointer":  # by value
            return None
        try:
            return foreign.describe(value)
        except Exception as error:
            raise self.unreadable_error(index, value, error) from error

    def _converter(self, index: int) -> Converter:
        if index not in self.converters:
            from cuwire.core._launch.structs import Converter

            self.converters[index] = Converter(self.places[index].type)
        return self.converters[index]

    def _convert_object(self, index: int, value: Any) -> Use | tuple[Any]:
        type_, given = self.places[index].type, value._as_argument()
        size, kinds = (len(given.by_value), ("struct", *OPEN)) if given.by_value else (8, ("int", "struct", *OPEN))
        is_more_than_a_handle = not given.by_value and len(type_.fields or ()) > 1
        if type_.size != size or type_.kind not in kinds or is_more_than_a_handle:
            raise TypeError(f"{self._where(index)}: a {type(value).__name__} is passed by value, as {value._c_type}")
        return given if given.by_value or not type_.fields else (value,)

    def _convert_span(self, index: int, value: Any) -> tuple[Any, ...] | None:
        from cuwire.core._launch import spans

        span = self.places[index].type
        try:
            array = spans.geometry_of(value)
        except Exception as error:
            raise self.unreadable_error(index, value, error) from error
        if array is None:
            return (None, *[0] * (len(span.fields or ()) - 1)) if value is None and None in span.extents else None
        if array.element is not None and span.fields:
            self._check_element(index, span.fields[0].type, value, array.element)
        try:
            return value, *spans.numbers_of(span, array)
        except (ValueError, OverflowError) as error:
            raise type(error)(f"{self._where(index)}: {error}") from None

    def _pack(self, index: int, value: Any) -> bytes:
        type_, number = self.places[index].type, scalars.as_number(value)
        if number is None:
            if type_.kind == "pointer":
                raise TypeError("expected an array on the device, a Buffer, an address or None")
            is_plain = type_.width or (self.strict and type_.name in SCALARS and type_.kind != "fp8")
            is_array = scalars.is_numpy(type(value), "ndarray") and not value.dtype.names
            if not (is_plain or is_array) and (data := self._converter(index).bytes_of(value)) is not None:
                return data
            raise TypeError(
                f"expected a record or bytes, of {type_.size} bytes" if type_.kind in OPEN else "expected a number"
            )
        if type_.kind not in OPEN:
            return scalars.pack_number(type_, number)
        if self.strict and not (isinstance(value, Handle) and sizeof(type(value)) == type_.size):
            raise TypeError(f"its type is not known, so it needs a NumPy or ctypes scalar of {type_.size} bytes")
        return scalars.pack_number(scalars.guess_type(number, type_.size), number)

    def count_error(self, count: int) -> TypeError:
        types = ", ".join(place.type.name for place in self.places[: self.count])
        return TypeError(f"{self.name}({types}) takes {self.count} arguments, got {count}")

    def unreadable_error(self, index: int, value: Any, error: Exception) -> Exception:
        if isinstance(error, CUDAError):  # the context is at fault, not the argument's type
            return CUDAError(f"{self._where(index)}: {error}", error.status)
        reason = str(error).partition("\n")[0]  # PyTorch appends a C++ stack
        return TypeError(f"{self._where(index)}: can't use this {show(value)}: {reason}")

    def check_memory(self, index: int, value: Any, use: Use, is_known_element: bool) -> bool:
        """Raises unless the memory suits the pointer. Returns whether any array of such elements would."""
        place, start = self.places[index], f"{self._where(index)}: the {show(value)}"
        is_padded = not is_known_element and self._check_element(index, place.type, value, use.element)
        target = place.type.target or place.type
        if not (use.contiguous or place.is_of_a_span):
            raise ValueError(f"{start} is not contiguous in C order; pass a contiguous copy")
        if use.readonly and place.type.writes:
            raise ValueError(f"{start} is read-only, and the pointer is not const")
        if use.pointer % target.alignment:
            raise ValueError(f"{start} is at {use.pointer:#x}, not a multiple of {target.alignment}")
        shape: Sequence[int] = getattr(value, "shape", ())
        if is_padded and len(shape) > 1:
            from cuwire.core._launch import records

            number = records.of_element(use.element)
            row = array_of(number, math.prod(shape[1:]))
            if row.size % target.size or 1 < shape[-1] < target.size // number.size:
                raise TypeError(f"{start} has rows that leave out the padding{records.comparison(target, row)}")
        return not is_padded

    def _check_element(self, index: int, pointer: CType, value: Any, element: int) -> bool:
        """Returns whether these are numbers for a struct with padding."""
        target = pointer.target or pointer
        if element in target.elements or not (target.elements or target.fields):
            return False
        if target.kind == "struct" and element in BYTES:
            return False
        if (index, element) not in self.accepted:
            from cuwire.core._launch import records

            given = records.of_element(element)
            count = target.size // given.size if given.size and given.fields is None else 1
            whole, is_compound = array_of(given, count) if count > 1 else given, target.kind in COMPOUND
            if not (is_compound and (given.kind == "bytes" or records.matches(target, whole))):
                wanted = " or ".join(map(elements.name_of, target.elements)) or f"an array of {target.name}"
                got = "records" if given.fields else elements.name_of(element)
                is_enum = target.kind == "int" and target.name not in SCALARS
                ending = records.comparison(target, given) if is_compound or is_enum else ""
                raise TypeError(f"{self._where(index)}: expected {wanted}, got a {show(value)} of {got}{ending}")
            self.accepted[index, element] = count > 1 and given.kind != "bytes" and records.has_padding(target)
        return self.accepted[index, element]
