"""Builds the plan by which the native packer handles a kernel's arguments."""

import warnings
from itertools import pairwise
from typing import Any

from cuwire._ownership.closing import CUDAWarning
from cuwire.core._interop import elements as e
from cuwire.core._launch import scalars
from cuwire.core._launch.c_types import CType
from cuwire.core._launch.checker import BYTES, OPEN, Checker, Place, takes_memory
from cuwire.core._launch.launch import Plan
from cuwire.core._launch.signature import Parameter


def make_plan(name: str, parameters: list[Parameter], strict: bool, syncs_grid: bool) -> Plan:
    """`strict` is for kernel[...], which never guesses; the other plan is for core.launch."""
    places = [Place(position, "", each.offset, each.type) for position, each in enumerate(parameters)]
    slots = []
    for place in places:  # which grows: the parts of each come after all that are there
        parts = place.parts()
        slots.append(_slot(place, strict) | {"first_part": len(places), "part_count": len(parts)})
        places += parts
    if strict and (inexact := [place for place in places if not place.type.is_exact and not place.path]):
        _warn_of(name, inexact)
    names = [_names(place.type) for place in places]
    return Plan(slots, len(parameters), names, Checker(name, places, len(parameters), strict), syncs_grid)


def _warn_of(name: str, inexact: list[Place]) -> None:
    listed = ", ".join(f"{place.position + 1} ({place.type.name})" for place in inexact)
    warnings.warn(
        f"{name}(): its code doesn't tell all of its parameters' types, so only the size is checked of argument "
        f"{listed}. For every check, compile its source with cuwire.compile() or core.Program",
        CUDAWarning,
        stacklevel=4,
    )


def _names(type_: CType) -> tuple[str, ...] | None:
    """Of the fields, if a plain dict or tuple has a value for each."""
    fields = type_.fields if type_.kind != "span" else None
    if not fields or (len(fields) == 1 and fields[0].type.kind == "array"):
        return None
    in_order = sorted(fields, key=lambda field: (field.offset, field.shift))
    return None if any(a.overlaps(b) for a, b in pairwise(in_order)) else tuple(field.name for field in fields)


def _slot(place: Place, strict: bool) -> dict[str, Any]:
    type_ = place.type
    guesses = type_.kind in OPEN and not strict
    takes_int = (type_.kind in ("int", "bool", "pointer") or guesses) and type_.size in (1, 2, 4, 8)
    low, high = scalars.integer_range(type_) if takes_int else (0, 0)
    arrays = _arrays_for(type_.target) if type_.target else ()
    is_only_a_size = type_.kind in OPEN or (not type_.is_exact and (type_.kind == "struct" or not strict))
    return {
        "offset": place.offset,
        "size": type_.size,
        "low": low,
        "high": high,
        "float_size": type_.size if (type_.kind == "float" or guesses) and type_.size in (4, 8) else 0,
        "alignment": type_.target.alignment if type_.target else 1,
        "takes_int": takes_int,
        "takes_any_bits": is_only_a_size and type_.kind != "pointer",
        "takes_memory": takes_memory(type_, strict),
        "is_span": type_.kind == "span",
        "takes_strides": place.is_of_a_span,
        "writes": type_.writes,
        "element_count": len(arrays),
        "elements": _four(arrays),
        "learned": e.NO_ELEMENT,
        "scalars": _four(_scalars_for(type_, strict)),
        "shift": place.shift,
        "width": type_.width,
        "length": type_.length if type_.kind == "array" else 0,
    }


def _arrays_for(target: CType) -> tuple[int, ...]:
    """The element types that need no look at a layout. None at all means any."""
    return (*target.elements, *BYTES) if target.kind == "struct" and target.fields else target.elements


def _scalars_for(type_: CType, strict: bool) -> tuple[int, ...]:
    """The NumPy and ctypes scalars that pass bit for bit."""
    if type_.width or type_.size > 16:
        return ()
    if type_.kind == "pointer" and strict:
        return (e.UINT | 64,)
    if type_.kind in ("int", "bool", "pointer") and not strict and type_.size <= 8:
        return (e.INT | type_.bits, e.UINT | type_.bits, e.BOOL | 8)
    if type_.kind in ("float", "bfloat", "fp8") and type_.size <= 2:
        # NumPy alone has no bfloat16 or float8, so programs for cuda.core keep their bits in unsigned integers.
        return type_.elements[:1] if strict else (*type_.elements, e.UINT | type_.bits)
    return type_.elements


def _four(elements: tuple[int, ...]) -> tuple[int, ...]:
    return (*elements, *[e.NO_ELEMENT] * 4)[:4]
