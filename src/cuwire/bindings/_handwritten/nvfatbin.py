"""nvFatbin's error."""

from typing import Any

from cuwire.bindings import nvfatbin
from cuwire.bindings._handwritten.errors import StatusError


class nvFatbinError(StatusError):
    """An nvFatbin call failed."""


def failure(call: str, status: int, arguments: tuple[Any, ...]) -> nvFatbinError:
    text = nvfatbin.get_error_string(status)
    return nvFatbinError(status)._of(call, f": {text}." if text else "")
