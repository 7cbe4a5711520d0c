"""Builds a kernel's packing plan, and handles each argument that the native packer hands back."""

import reprlib
from typing import Any

from cuwire._engine.values import Handle
from cuwire._ownership.closing import Closable
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.driver import sizeof
from cuwire.core._interop import elements, foreign
from cuwire.core._interop.arrays import Reader, Use
from cuwire.core._launch import scalars
from cuwire.core._launch.launch import Plan, Scalar
from cuwire.core._launch.signature import CType, Parameter

NUMERIC = ("int", "bool", "float", "bfloat", "complex", "pointer")
OPEN = ("unknown", "named")  # kinds that don't say how to convert a number


def takes_memory(type_: CType, strict: bool) -> bool:
    """core.launch also gives an address to any 64-bit integer, as cuda.core does."""
    loose = type_.kind in OPEN or (type_.kind == "int" and not strict)
    return type_.target is not None or (loose and type_.size == 8)


def make_plan(name: str, parameters: list[Parameter], strict: bool) -> Plan:
    """`strict` is for kernel[...], which never guesses; the other plan is for core.launch."""
    return Plan([_slot(parameter, strict) for parameter in parameters], Checker(name, parameters, strict))


def _slot(parameter: Parameter, strict: bool) -> dict[str, Any]:
    type_ = parameter.type
    guesses = type_.kind in OPEN and not strict
    takes_int = (type_.kind in ("int", "bool", "pointer") or guesses) and type_.size in (1, 2, 4, 8)
    low, high = scalars.integer_range(type_) if takes_int else (0, 0)
    accepted = type_.target.elements if type_.target else ()
    return {
        "offset": parameter.offset,
        "size": type_.size,
        "takes_int": takes_int,
        "low": low,
        "high": high,
        "float_size": type_.size if (type_.kind == "float" or guesses) and type_.size in (4, 8) else 0,
        "takes_any_bits": not strict or type_.kind in (*OPEN, "struct"),
        "takes_memory": takes_memory(type_, strict),
        "writes": type_.writes,
        "alignment": type_.target.alignment if type_.target else 1,
        "element_count": len(accepted),
        "elements": (*accepted, 0, 0, 0, 0)[:4],
    }


def where(name: str, parameters: list[Parameter], position: int) -> str:
    return f"{name}() argument {position + 1} ({parameters[position].type.name})"


def _show(value: Any) -> str:
    cls = type(value)
    library = cls.__module__.partition(".")[0]
    name = cls.__name__ if library in ("builtins", "__main__") else f"{library}.{cls.__name__}"
    is_array = hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__")
    if value is None or (is_array and not scalars.is_numpy(cls, "generic")):
        return "None" if value is None else name  # printing an array may wait for the GPU
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    return f"{name} {value}" if scalars.is_numpy(cls, "number") else f"{name} {reprlib.repr(value)}"


class Checker:
    """The plan's fallback. Its errors name the kernel, the position, the C type and what was given."""

    def __init__(self, name: str, parameters: list[Parameter], strict: bool) -> None:
        self.name, self.parameters, self.strict = name, parameters, strict

    def _where(self, position: int) -> str:
        return where(self.name, self.parameters, position)

    @staticmethod
    def classify(cls: type) -> Scalar | Reader | None:
        code = scalars.typed_scalar_code(cls)
        return Scalar(code) if code else foreign.native_reader(cls)

    def convert(self, position: int, value: Any) -> bytes | Use:
        type_ = self.parameters[position].type
        if isinstance(value, Closable) and value._closed:
            raise RuntimeError(f"{self._where(position)}: the {type(value).__name__} has been closed")
        if isinstance(value, Closable) and hasattr(value, "_as_argument"):  # a texture, a surface or a tensor map
            return self._convert_object(position, value)
        if takes_memory(type_, self.strict):
            if foreign.is_view(type(value)):
                wanted = type_.target.elements if type_.target else ()
                return value._as_use(wanted[0] if wanted else elements.OPAQUE)  # type: ignore[no-any-return]
            if type_.kind == "pointer" or scalars.as_record(value) is None:
                try:
                    use = foreign.describe(value)
                except Exception as error:
                    raise self.unreadable_error(position, value, error) from error
                if use is not None:
                    return use
        try:
            return self._pack(type_, value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{self._where(position)}: {error}, got {_show(value)}") from None

    def _convert_object(self, position: int, value: Any) -> Use:
        type_, given = self.parameters[position].type, value._as_argument()
        size, kinds = (len(given.by_value), ("struct", *OPEN)) if given.by_value else (8, ("int", "struct", *OPEN))
        if type_.size != size or type_.kind not in kinds:
            raise TypeError(f"{self._where(position)}: a {type(value).__name__} is passed by value, as {value._c_type}")
        return given  # type: ignore[no-any-return]

    def _pack(self, type_: CType, value: Any) -> bytes:
        number = scalars.as_number(value)
        if type_.kind in NUMERIC:
            if number is not None:
                return scalars.pack_number(type_, number)
            if type_.kind == "pointer":
                raise TypeError("expected an array on the device, a Buffer, an address or None")
            if self.strict or scalars.as_record(value) is None:
                raise TypeError("expected a number")
        if (record := scalars.as_record(value)) is not None:
            if len(record) != type_.size:
                raise TypeError(f"expected {type_.size} bytes, not {len(record)}")
            return record
        if type_.kind == "vector":
            return self._pack_vector(type_, value, number)
        if type_.kind == "struct" or number is None:
            raise TypeError(f"expected a ctypes structure, a NumPy record or bytes, of {type_.size} bytes")
        if self.strict and not (isinstance(value, Handle) and sizeof(type(value)) == type_.size):
            raise TypeError(f"its type is not known, so it needs a NumPy or ctypes scalar of {type_.size} bytes")
        return scalars.pack_number(scalars.guess_type(number, type_.size), number)

    def _pack_vector(self, type_: CType, value: Any, number: scalars.Number | None) -> bytes:
        assert type_.lane is not None
        count = type_.size // type_.lane.size
        if isinstance(number, complex) and count == 2 and type_.lane.kind == "float":
            return scalars.pack_number(type_, number)
        if not isinstance(value, tuple | list) or len(value) != count:
            raise TypeError(f"expected a tuple of {count} numbers")
        return b"".join(self._pack(type_.lane, item) for item in value)

    def count_error(self, count: int) -> TypeError:
        types = ", ".join(parameter.type.name for parameter in self.parameters)
        return TypeError(f"{self.name}({types}) takes {len(self.parameters)} arguments, got {count}")

    def unreadable_error(self, position: int, value: Any, error: Exception) -> Exception:
        if isinstance(error, CUDAError):  # the context is at fault, not the argument's type
            return CUDAError(f"{self._where(position)}: {error}", error.status)
        reason = str(error).partition("\n")[0]  # PyTorch appends a C++ stack
        return TypeError(f"{self._where(position)}: can't use this {_show(value)}: {reason}")

    def memory_error(self, position: int, value: Any, use: Use) -> Exception:
        type_, start = self.parameters[position].type, f"{self._where(position)}: "
        target = type_.target or type_
        if type_.target and target.elements and use.element not in target.elements:
            wanted = " or ".join(map(elements.name_of, target.elements))
            return TypeError(f"{start}expected {wanted}, got a {_show(value)} of {elements.name_of(use.element)}")
        if not use.contiguous:
            return ValueError(f"{start}the {_show(value)} is not contiguous in C order; pass a contiguous copy")
        if use.readonly and type_.writes:
            return ValueError(f"{start}the {_show(value)} is read-only, and the pointer is not const")
        return ValueError(f"{start}the {_show(value)} is at {use.pointer:#x}, not a multiple of {target.alignment}")
