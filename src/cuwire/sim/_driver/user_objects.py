"""User objects: the program's resources, counted by the graphs, executables and launches that need them."""

from __future__ import annotations

from collections import Counter
from functools import partial

from cuwire.sim._driver import work
from cuwire.sim._driver.operations import HOST_FUNCTION
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import Handled


class UserObject(Handled):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, context: Context, destructor: int, data: int, count: int) -> None:
        super().__init__()
        self.context, self.destructor, self.data, self.count = context, destructor, data, count

    def release(self, count: int) -> None:
        self.count -= count
        if self.count <= 0 < self.count + count:
            self.forget()
            work.call_soon(self.context, partial(HOST_FUNCTION(self.destructor), self.data))


References = Counter[UserObject]


def retained(references: References) -> References:
    for user_object, count in references.items():
        user_object.count += count
    return references.copy()


def release(references: References) -> None:
    while references:
        user_object, count = references.popitem()
        user_object.release(count)
