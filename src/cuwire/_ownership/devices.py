"""Which device is meant, and what its driver can do. Devices are plain numbers here."""

from typing import SupportsIndex

from cuwire._engine.values import truncated
from cuwire._ownership.contexts import current_context
from cuwire._ownership.driver import device_count
from cuwire.bindings._errors import dotted
from cuwire.bindings.checked import driver as cu


def has_driver(version: int) -> bool:
    """`version` is as the driver gives it: 13010 for CUDA 13.1."""
    return cu.cuDriverGetVersion() >= version


def require_driver(version: int, what: str, error: type[Exception] = RuntimeError) -> None:
    if not has_driver(version):
        found = dotted(cu.cuDriverGetVersion())
        raise error(f"{what} needs a driver for CUDA {dotted(version)} or later, and this one is for {found}")


def device_number(device: SupportsIndex | None) -> int:
    """Checks a Device or a number. None is the current context's device, or else device 0."""
    if device is None:
        device = context.device if (context := current_context()) else 0
    number, count = truncated("a device that is not a Device", device), device_count()
    if not 0 <= number < count:
        raise ValueError(f"device_id must be within [0, {count}), got {number}; see CUDA_VISIBLE_DEVICES")
    return number


def is_available() -> bool:
    """Whether a device can be used. It never raises, and makes no context."""
    try:
        return device_count() > 0
    except Exception:
        return False
