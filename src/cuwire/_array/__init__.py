"""DeviceArray, its constructors, and its copies to and from the host and files."""

from cuwire._array.constructors import empty, from_file, to_device, zeros
from cuwire._array.device_array import DeviceArray

__all__ = ["DeviceArray", "empty", "from_file", "to_device", "zeros"]
