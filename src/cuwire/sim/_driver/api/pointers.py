"""What the driver says about an address."""

from __future__ import annotations

from cuwire.sim._driver import blocks
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.pages import NO_ACCESS, READ_ONLY, READ_WRITE
from cuwire.sim._driver.places import Context, current_handle, devices
from cuwire.sim._driver.state import names_in, need, refuse
from cuwire.sim._driver.virtual import Mapping, arena
from cuwire.sim._memory import Allocation

HOST, DEVICE = 1, 2
NAMES = names_in("CUpointer_attribute", "CU_POINTER_ATTRIBUTE_")
ALWAYS_ZERO = ("IS_GPU_DIRECT_RDMA_CAPABLE", "IS_HW_DECOMPRESS_CAPABLE")


def _handle_types(memory: Allocation) -> int:
    if isinstance(memory, Mapping):
        return memory.physical.handle_types
    return int(isinstance(memory, Block) and memory.use is Use.POOL and bool(memory.shared) and not memory.is_imported)


def _facts(memory: Allocation, address: int) -> dict[str, int]:
    block = memory if isinstance(memory, Block) else None
    reaching = (each for each in devices if memory.is_reachable_from(each.ordinal))
    device = block.device if block else next(reaching)
    context = block.context if block else device.primary
    is_managed = block is not None and block.use is Use.MANAGED
    asking = Context.find(current_handle()).device if current_handle() else device
    is_reachable = memory.is_reachable_from(asking.ordinal)
    whole = (arena().reservations.find(address) if isinstance(memory, Mapping) else None) or memory
    access = READ_ONLY if asking.ordinal in memory.read_only else READ_WRITE
    return dict.fromkeys(ALWAYS_ZERO, 0) | {
        "IS_LEGACY_CUDA_IPC_CAPABLE": int(block is not None and block.use is Use.DEVICE),
        "ALLOWED_HANDLE_TYPES": _handle_types(memory),
        "CONTEXT": context.handle if context else 0,
        "MEMORY_TYPE": HOST if memory.on_host and not is_managed else DEVICE,
        "DEVICE_POINTER": address if is_reachable else 0,
        "HOST_POINTER": address if memory.on_host else 0,
        "SYNC_MEMOPS": int(block is not None and block.syncs_memops),
        "BUFFER_ID": block.id if block else memory.base,
        "IS_MANAGED": int(is_managed),
        "DEVICE_ORDINAL": device.ordinal,
        "RANGE_START_ADDR": whole.base,
        "RANGE_SIZE": whole.size,
        "MAPPED": 1,
        "ACCESS_FLAGS": access if is_reachable else NO_ACCESS,
        "MEMPOOL_HANDLE": block.pool.handle if block and block.pool else 0,
    }


@api
def cuPointerGetAttributes(count: int, attributes: list[int], address: int) -> list[int]:
    """An unknown address is no error here."""
    need(all(attribute in NAMES for attribute in attributes))
    memory, names = blocks.locate(address), [NAMES[attribute] for attribute in attributes]
    if memory is None:
        return [{"DEVICE_ORDINAL": -2, "HOST_POINTER": address}.get(name, 0) for name in names]
    facts = _facts(memory, address)
    return [facts[name] if name in facts else refuse(f"the attribute {name}") for name in names]


@api
def cuPointerGetAttribute(attribute: int, address: int) -> int:
    need(blocks.locate(address))
    (value,) = cuPointerGetAttributes(1, [attribute], address)
    need(value or NAMES[attribute] not in ("DEVICE_POINTER", "HOST_POINTER"))
    return value


@api
def cuPointerSetAttribute(value: int, attribute: int, address: int) -> None:
    memory = blocks.locate(address)
    need(memory and NAMES[attribute] == "SYNC_MEMOPS")
    if not isinstance(memory, Block):
        refuse("setting an attribute of a variable")
    memory.syncs_memops = bool(value)
