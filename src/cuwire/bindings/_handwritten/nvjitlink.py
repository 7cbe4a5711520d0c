"""nvJitLink's error."""

from typing import Any

from cuwire.bindings import nvjitlink
from cuwire.bindings._handwritten.errors import StatusError, log_of


class nvJitLinkError(StatusError):
    """An nvJitLink call failed. The message includes the linker's log."""


def failure(call: str, status: int, arguments: tuple[Any, ...]) -> nvJitLinkError:
    has_log = call in ("add_data", "add_file", "complete")
    log = log_of(arguments[0], nvjitlink.get_error_log_size, nvjitlink.get_error_log) if has_log else ""
    return nvJitLinkError(status)._of(call, log)
