"""NVML's errors, for failures that core.system can explain better than a status does."""

from cuwire.bindings import nvml


def explained(status: int, message: str) -> nvml.NvmlError:
    """The error that the bindings raise for a failure's status, with another message."""
    try:
        nvml.check_status(status)
    except nvml.NvmlError as error:
        error.args = (message,)
        return error.with_traceback(None)
    raise ValueError(f"{status} is not the status of a failure")
