"""NVVM's error."""

from typing import Any

from cuwire.bindings import nvvm
from cuwire.bindings._handwritten.errors import StatusError, log_of


class nvvmError(StatusError):
    """An NVVM call failed. The message includes the compiler's log."""


def failure(call: str, status: int, arguments: tuple[Any, ...]) -> nvvmError:
    has_log = call in ("compile_program", "verify_program")
    log = log_of(arguments[0], nvvm.get_program_log_size, nvvm.get_program_log) if has_log else ""
    return nvvmError(status)._of(call, log)
