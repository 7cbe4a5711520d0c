"""The attributes of graphs' memory."""

from __future__ import annotations

from cuwire.sim._driver.calls import api
from cuwire.sim._driver.graph_memory import usage
from cuwire.sim._driver.places import device_at
from cuwire.sim._driver.state import names_in, need

ATTRIBUTE_NAMES = names_in("CUgraphMem_attribute", "CU_GRAPH_MEM_ATTR_")


@api
def cuDeviceGetGraphMemAttribute(ordinal: int, attribute: int) -> int:
    need(attribute in ATTRIBUTE_NAMES)
    own, (name, _, when) = usage[device_at(ordinal)], ATTRIBUTE_NAMES[attribute].split("_")
    return own.high[name] if when == "HIGH" else own.current


@api
def cuDeviceSetGraphMemAttribute(ordinal: int, attribute: int, value: int) -> None:
    own, (name, _, when) = usage[device_at(ordinal)], ATTRIBUTE_NAMES[attribute].split("_")
    need(when == "HIGH" and value == 0)
    own.high[name] = own.current


@api
def cuDeviceGraphMemTrim(ordinal: int) -> None:
    usage[device_at(ordinal)].trim()
