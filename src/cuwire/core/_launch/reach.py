"""Whether a kernel can reach the memory that it is given."""

from __future__ import annotations

from collections.abc import Callable

from cuwire._ownership.ordering import last_use_of
from cuwire._ownership.streams import Queue, capture_of
from cuwire.bindings._symbols import SIMULATION, HostArray
from cuwire.core._interop.arrays import Use
from cuwire.core._memory.buffer import Buffer
from cuwire.core._memory.buffer_base import ANYWHERE, UNKNOWN, ArrayBase, BufferBase
from cuwire.core._memory.pointers import pointer_facts
from cuwire.core._upward import device_object

Where = Callable[[int], str]  # names an argument by its position


def check_reach(use: Use, queue: Queue, where: Where, is_node: bool = False) -> int | None:
    """Raises unless the launch's context, which must be current, can reach the memory.

    Returns the device that it is on, or None for ordinary host memory.
    """
    if use.device in (queue.device, ANYWHERE) or use.pointer == 0:
        return queue.device
    if use.is_ours and not isinstance(use.owner, BufferBase):  # a texture or a surface
        raise ValueError(
            f"{where(use.position)}: the {type(use.owner).__name__} is of device {use.device}, "
            f"and the launch is on device {queue.device}"
        )
    facts = pointer_facts(use.pointer)
    if not facts.is_known and not _is_mapped_later(use.owner, is_node or capture_of(queue) != 0):
        is_for_graph = is_node or capture_of(queue) != 0
        is_in_place = SIMULATION.takes_host_arrays and not is_for_graph
        if is_in_place or device_object(queue.device).properties.pageable_memory_access:
            return None
        raise TypeError(
            f"{where(use.position)}: the {type(use.owner).__name__.replace('PyCapsule', 'array')} is in ordinary host "
            f"memory, which a kernel can't reach. Copy it with cuwire.to_device(){_about_simulation()}"
        )
    if facts.is_known and not facts.is_reachable:
        raise ValueError(
            f"{where(use.position)}: the memory is on device {facts.device}, which a launch on device {queue.device} "
            f"can't reach. Launch under `with Device({facts.device}):`, or copy it over"
        )
    if use.is_ours and use.device == UNKNOWN and (facts.device == queue.device or facts.is_host_accessible):
        use.owner._device = queue.device  # so that the next launch needn't ask; a peer's access can be taken back
    return facts.device if facts.is_known else queue.device


def _about_simulation() -> str:
    if SIMULATION.takes_host_arrays:
        return ". A simulated device takes host arrays only in a launch that runs at once, and not in a graph"
    return (
        ". Or let the simulated device take it in place, which a GPU won't: "
        "cuwire.sim.enable(host_arrays=True), or CUWIRE_SIMULATE_HOST_ARRAYS=1"
    ) * bool(SIMULATION.devices)


def lend_to_simulator(uses: list[Use]) -> None:
    """Tells the simulated driver where the next launch's host arrays begin and end."""
    from cuwire.core._launch.spans import bytes_of

    arrays = [HostArray(use.owner, use.pointer, bytes_of(use.owner, use.pointer), use.readonly) for use in uses]
    SIMULATION.next_launch.host_arrays = arrays


def _is_mapped_later(memory: object, is_for_graph: bool) -> bool:
    """The driver doesn't know all memory before it is mapped, a graph's for one; its resource does."""
    while last_use_of(memory) is not None and not isinstance(memory, Buffer | ArrayBase):  # a view
        memory = getattr(memory, "exporting_obj", None)
    if not isinstance(memory, Buffer):
        return isinstance(memory, ArrayBase)
    if memory.memory_resource is None:  # perhaps made from a node's `dptr`
        return is_for_graph and memory.owner is None
    return memory.memory_resource.is_device_accessible
