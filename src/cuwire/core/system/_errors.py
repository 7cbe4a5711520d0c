"""NVML's errors, for failures that core.system can explain better than a status does."""

from cuwire.bindings import nvml
from cuwire.bindings._handwritten.nvml_errors import error_for


def explained(status: int, message: str) -> nvml.NvmlError:
    """The error that the bindings raise for a failure's status, with another message."""
    error = error_for(status)
    error.args = (message,)
    return error
