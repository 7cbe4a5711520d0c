from cuwire.core import _lookup


def is_available() -> bool:
    """Whether a device can be used. It never raises, and makes no context."""
    try:
        return _lookup.device_count() > 0
    except Exception:
        return False
