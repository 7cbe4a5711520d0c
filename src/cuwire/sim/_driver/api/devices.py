"""What a device says of itself."""

from __future__ import annotations

import re

from cuwire.bindings import driver
from cuwire.sim._driver import hardware
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.places import MEMORY_BYTES, device_at, devices
from cuwire.sim._driver.state import Failure, names_in, need

ATTRIBUTE_NAMES = names_in("CUdevice_attribute", "CU_DEVICE_ATTRIBUTE_")
PEER_ATTRIBUTE_NAMES = names_in("CUdevice_P2PAttribute", "CU_DEVICE_P2P_ATTRIBUTE_")


@api
def cuDeviceGetCount() -> int:
    return len(devices)


@api
def cuDeviceGet(ordinal: int) -> int:
    return device_at(ordinal).ordinal


@api
def cuDeviceGetName(length: int, ordinal: int) -> str:
    need(length > 0)
    return f"cuwire simulated GPU {device_at(ordinal).slot}"


@api
def cuDeviceGetUuid(ordinal: int) -> driver.CUuuid:
    return driver.CUuuid(bytes=device_at(ordinal).uuid.bytes)


@api
def cuDeviceGetPCIBusId(length: int, ordinal: int) -> str:
    bus_id = device_at(ordinal).bus_id
    need(length > len(bus_id))
    return bus_id


@api
def cuDeviceGetByPCIBusId(text: str) -> int:
    parts = re.fullmatch(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)(?:\.([0-9a-f]+))?", text.lower())
    if parts is None:
        raise Failure("INVALID_VALUE")
    wanted = "{:04X}:{:02X}:{:02X}.{:X}".format(*(int(part or "0", 16) for part in parts.groups()))
    return device_at(next((device.ordinal for device in devices if device.bus_id == wanted), -1)).ordinal


@api
def cuDeviceTotalMem(ordinal: int) -> int:
    device_at(ordinal)
    return MEMORY_BYTES


@api
def cuDeviceComputeCapability(ordinal: int) -> tuple[int, int]:
    device_at(ordinal)
    return divmod(hardware.ARCH, 10)


@api
def cuDeviceGetAttribute(attribute: int, ordinal: int) -> int:
    device = device_at(ordinal)
    need(attribute in ATTRIBUTE_NAMES)
    name = ATTRIBUTE_NAMES[attribute]
    return device.slot + 1 if name == "PCI_BUS_ID" else hardware.ATTRIBUTES.get(name, 0)


@api
def cuDeviceCanAccessPeer(ordinal: int, peer: int) -> int:
    return int(device_at(ordinal) is not device_at(peer))


@api
def cuDeviceGetP2PAttribute(attribute: int, source: int, target: int) -> int:
    need(cuDeviceCanAccessPeer(source, target), "INVALID_DEVICE")
    need(attribute in PEER_ATTRIBUTE_NAMES)
    return int(PEER_ATTRIBUTE_NAMES[attribute] in ("ACCESS_SUPPORTED", "NATIVE_ATOMIC_SUPPORTED"))
