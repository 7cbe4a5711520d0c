"""What the driver knows about an address."""

from typing import NamedTuple

from cuwire._ownership.contexts import ambient_context, entered
from cuwire.bindings.checked import driver as cu

HOST_MEMORY = 1
_ASKED = [2, 8, 9, 16]  # CU_POINTER_ATTRIBUTE_: MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL and ACCESS_FLAGS


class PointerFacts(NamedTuple):
    is_known: bool  # false for ordinary host memory
    is_host_accessible: bool
    is_managed: bool
    device: int  # -1 for ordinary host memory
    is_reachable: bool  # from the current context


_ORDINARY = PointerFacts(False, True, False, -1, False)


def pointer_facts(address: int) -> PointerFacts:
    with entered(context := ambient_context()):
        kind, managed, device, access = cu.cuPointerGetAttributes(len(_ASKED), _ASKED, address)
    if not kind:
        return _ORDINARY
    reachable = bool(managed or access) or (kind != HOST_MEMORY and device == context.device)
    return PointerFacts(True, managed or kind == HOST_MEMORY, managed, device, reachable)
