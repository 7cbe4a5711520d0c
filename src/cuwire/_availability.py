from cuwire._ownership.driver import device_count


def is_available() -> bool:
    """Whether a device can be used. It never raises, and makes no context."""
    try:
        return device_count() > 0
    except Exception:
        return False
