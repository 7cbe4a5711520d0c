"""nvJitLink's error, and the one call that has a result even when it fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from cuwire._engine.values import scratch
from cuwire.bindings import nvjitlink
from cuwire.bindings._handwritten.errors import StatusError, log_of

if TYPE_CHECKING:
    from cuwire.bindings._typing import Text


class nvJitLinkError(StatusError):
    """An nvJitLink call failed. The message includes the linker's log."""


def failure(call: str, status: int, arguments: tuple[Any, ...]) -> nvJitLinkError:
    has_log = call in ("add_data", "add_file", "complete")
    return nvJitLinkError(status)._of(call, _log(arguments[0]) if has_log else "")


def _log(linker: int) -> str:
    return log_of(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log)


def create(num_options: SupportsIndex, options: Sequence[Text | int] | int | None) -> int:
    """A new linker."""
    cell = scratch(8)
    try:
        nvjitlink._create(cell, num_options, options)
    except nvJitLinkError as error:
        if not (linker := int.from_bytes(cell, "little")):
            raise
        log = _log(linker)  # it names the option
        nvjitlink.destroy(linker)
        raise nvJitLinkError(error.status)._of("create", log) from None
    return int.from_bytes(cell, "little")
