"""Sets that the driver keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSet
from contextlib import suppress
from typing import Any, Self, TypeVar

Member = TypeVar("Member")


class LiveSet(MutableSet[Member]):
    """Every read asks the driver. A change checks all that it is given first, so it is made wholly or not at all."""

    def _members(self) -> list[Member]:
        raise NotImplementedError

    def _member(self, value: Any) -> Member:
        """Raises TypeError or ValueError for what can't be one."""
        raise NotImplementedError

    def _change(self, added: set[Member], removed: set[Member]) -> None:
        raise NotImplementedError

    def _replace(self, values: Iterable[Any]) -> None:
        wanted, present = set(map(self._member, values)), set(self._members())
        self._change(wanted - present, present - wanted)

    def _recognized(self, values: Iterable[Any]) -> set[Member]:
        members = set()
        for value in values:
            with suppress(TypeError, ValueError):
                members.add(self._member(value))
        return members

    @classmethod
    def _from_iterable(cls, values: Iterable[Any]) -> set[Any]:
        return set(values)

    def __contains__(self, value: object) -> bool:
        return not self._recognized([value]).isdisjoint(self._members())

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members())

    def __len__(self) -> int:
        return len(self._members())

    def add(self, value: Any) -> None:
        self._change({self._member(value)}, set())

    def discard(self, value: Any) -> None:
        self._change(set(), self._recognized([value]))

    def clear(self) -> None:
        self._replace(())

    def update(self, *others: Iterable[Any]) -> None:
        self._replace([*self, *(value for other in others for value in other)])

    def difference_update(self, *others: Iterable[Any]) -> None:
        self._replace(set(self).difference(*map(self._recognized, others)))

    def intersection_update(self, *others: Iterable[Any]) -> None:
        self._replace(set(self).intersection(*map(self._recognized, others)))

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        self._replace(set(self) ^ set(map(self._member, other)))

    def __ior__(self, other: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __iand__(self, other: Iterable[Any]) -> Self:
        self.intersection_update(other)
        return self

    def __ixor__(self, other: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.symmetric_difference_update(other)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({set(self)})"
