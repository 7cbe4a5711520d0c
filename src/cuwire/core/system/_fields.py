"""Fields: the several hundred readings, power among them, that NVML gives by number."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from cuwire.bindings import nvml
from cuwire.core.system._codes import member_of
from cuwire.core.system._errors import explained
from cuwire.core.system.typing import FieldId

FieldRequest: TypeAlias = int | tuple[int, int]

# It is the last field. Reading it as `field.value` would go through NumPy, at several times the cost.
VALUE_OFFSET = nvml.FieldValue._ctype.size - nvml.Value._ctype.size
UNION_MEMBERS: dict[int, str] = {
    nvml.ValueType.DOUBLE: "d_val",
    nvml.ValueType.UNSIGNED_INT: "ui_val",
    nvml.ValueType.UNSIGNED_LONG: "ul_val",
    nvml.ValueType.UNSIGNED_LONG_LONG: "ull_val",
    nvml.ValueType.SIGNED_LONG_LONG: "sll_val",
    nvml.ValueType.SIGNED_INT: "si_val",
    nvml.ValueType.UNSIGNED_SHORT: "us_val",
}


@dataclass(frozen=True, slots=True, repr=False)
class FieldValue:
    """One reading. `timestamp` is in microseconds since 1970, and `latency_usec` is how long NVML took over it."""

    field_id: FieldId
    scope_id: int
    timestamp: int
    latency_usec: int
    _status: int
    _value: int | float | None

    @property
    def value(self) -> int | float:
        """Raises the field's own error if it could not be read."""
        self._validate()
        if self._value is None:
            problem = f"field {self.field_id.name} has a type of value that is newer than this version of cuwire"
            raise explained(nvml.Return.ERROR_NOT_SUPPORTED, problem)
        return self._value

    def _validate(self) -> None:
        if self._status:
            status = member_of(nvml.Return, self._status).name
            raise explained(self._status, f"reading field {self.field_id.name}, scope {self.scope_id}, gave {status}")

    def __repr__(self) -> str:
        outcome = member_of(nvml.Return, self._status).name if self._status else self._value
        return f"<FieldValue {self.field_id.name}, scope {self.scope_id}: {outcome}>"


class FieldValues(tuple[FieldValue, ...]):
    """Readings in the order that they were asked for. Each succeeds or fails by itself."""

    __slots__ = ()

    def validate(self) -> None:
        """Raises the error of the first field that could not be read."""
        for field in self:
            field._validate()

    def get_all_values(self) -> list[int | float]:
        """Each field's value. Raises the error of any that could not be read."""
        return [field.value for field in self]


def _pair(request: Any) -> tuple[int, int]:
    try:
        field, scope = request if isinstance(request, tuple | list) else (request, 0)
        return operator.index(field), operator.index(scope)
    except (TypeError, ValueError):
        raise ValueError(f"a field is a FieldId or a pair (FieldId, scope), got {request!r}") from None


def _pairs(requests: Iterable[FieldRequest]) -> list[tuple[int, int]]:
    if not isinstance(requests, Iterable):
        raise TypeError(f"field_ids must be a list of fields, got {type(requests).__name__}")
    return [_pair(request) for request in requests]


def _convert(field: nvml.FieldValue) -> FieldValue:
    name = UNION_MEMBERS.get(field.value_type)
    value = getattr(nvml.Value.from_ptr(field.ptr + VALUE_OFFSET, owner=field), name) if name else None
    field_id = member_of(FieldId, field.field_id)
    return FieldValue(field_id, field.scope_id, field.timestamp, field.latency_usec, field.nvml_return, value)


def read_fields(handle: int, requests: Iterable[FieldRequest]) -> FieldValues:
    return FieldValues(map(_convert, nvml.device_get_field_values(handle, _pairs(requests))))


def clear_fields(handle: int, requests: Iterable[FieldRequest]) -> None:
    nvml.device_clear_field_values(handle, _pairs(requests))
