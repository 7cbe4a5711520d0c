"""Where memory is, and who may reach it, as the driver spells that."""

from cuwire._ownership.devices import device_number
from cuwire.bindings import driver
from cuwire.core._upward import device_object

ON_DEVICE, ON_HOST, ON_NUMA_NODE, ON_NEAREST_NODE = 1, 2, 3, 4  # CUmemLocationType
PINNED, MANAGED = 1, 2
NO_ACCESS, READ_ONLY, READ_WRITE = 0, 1, 3
POSIX_FILE_DESCRIPTOR = 1


def on_device(number: int) -> driver.CUmemLocation:
    return driver.CUmemLocation(type=ON_DEVICE, id=number)


def access_for(device: int, flags: int) -> driver.CUmemAccessDesc:
    return driver.CUmemAccessDesc(location=on_device(device), flags=flags)


def nearest_node() -> int:
    """The host's NUMA node that is closest to the current device."""
    return max(device_object(device_number(None)).properties.host_numa_id, 0)
