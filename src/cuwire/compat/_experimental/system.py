"""cuda.core.experimental.system, which asked the driver where today's asks NVML."""

from cuwire.bindings.checked import driver as cu
from cuwire.core import Device


def get_driver_version() -> tuple[int, int]:
    major, rest = divmod(cu.cuDriverGetVersion(), 1000)
    return major, rest // 10


def get_num_devices() -> int:
    return len(Device.get_all_devices())


_PROPERTIES = {"devices": Device.get_all_devices, "driver_version": get_driver_version, "num_devices": get_num_devices}


def __getattr__(name: str) -> object:
    if name not in _PROPERTIES:
        raise AttributeError(f"module 'cuda.core.experimental.system' has no attribute {name!r}")
    return _PROPERTIES[name]()
