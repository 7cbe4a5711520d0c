"""What the driver knows about an address."""

from typing import NamedTuple

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import _lookup

HOST_MEMORY = 1


class PointerFacts(NamedTuple):
    is_known: bool  # false for ordinary host memory
    is_host_accessible: bool
    is_managed: bool
    device: int  # -1 for ordinary host memory
    is_reachable: bool  # from the current context


def pointer_facts(address: int) -> PointerFacts:
    names = ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL", "ACCESS_FLAGS")
    attributes = [driver.CUpointer_attribute["CU_POINTER_ATTRIBUTE_" + name] for name in names]
    with _lookup.entered(_lookup.ambient_context()):
        kind, managed, device, access = cu.cuPointerGetAttributes(len(attributes), attributes, address)
        if not kind:
            return PointerFacts(False, True, False, -1, False)
        reachable = bool(managed or access) or (kind != HOST_MEMORY and device == int(cu.cuCtxGetDevice()))
    return PointerFacts(True, managed or kind == HOST_MEMORY, managed, device, reachable)
