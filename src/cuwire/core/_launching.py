"""The launches that need more than one driver call: finding the stream, checking reach, and ordering work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuwire._native.arrays import Use
from cuwire._native.driver import HOOKS
from cuwire._native.resources import ANYWHERE, UNKNOWN, ArrayBase, BufferBase, Queue
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.core import _keep_alive, _lookup, _queues
from cuwire.core._graph_holds import behind
from cuwire.core._memory.buffer import Buffer
from cuwire.core._pointers import pointer_facts

Where = Callable[[int], str]  # names an argument by its position


def choose_queue(given: Queue | None, uses: list[Use]) -> Queue:
    """With no stream given, the first array's library has the say."""
    if given is None:
        first = next((use for use in uses if use.source != "buffer"), None)
        if first is not None and first.source == "library":
            if not _lookup.current_context():  # so that this thread's later launches take the short way
                _lookup.device_object(first.device).set_current()
            return _home_of(first.stream, first.device)
        given = _queues.default_queue()
    if not given.context:
        _lookup.ensure_context()
    return _queues.bound(given)


def _home_of(stream: int, device: int) -> Queue:
    return _queues.bound(_queues.foreign_queue(stream), device)


def check_reach(use: Use, queue: Queue, where: Where, is_node: bool = False) -> int:
    """Raises unless the launch's context, which must be current, can reach the memory. Returns where that is."""
    if use.device in (queue.device, ANYWHERE) or use.pointer == 0:
        return queue.device
    is_buffer = use.source in ("buffer", "own")
    if is_buffer and not isinstance(use.owner, BufferBase):  # a texture or a surface
        raise ValueError(
            f"{where(use.position)}: the {type(use.owner).__name__} is of device {use.device}, "
            f"and the launch is on device {queue.device}"
        )
    facts = pointer_facts(use.pointer)
    if not facts.is_known and not _is_mapped_later(behind(use.owner), is_node or _queues.capture_of(queue) != 0):
        raise TypeError(
            f"{where(use.position)}: the {type(use.owner).__name__.replace('PyCapsule', 'array')} is in ordinary host "
            "memory, which a kernel can't reach. Copy it with cuwire.to_device()"
        )
    if facts.is_known and not facts.is_reachable:
        raise ValueError(
            f"{where(use.position)}: the memory is on device {facts.device}, which a launch on device {queue.device} "
            f"can't reach. Launch under `with Device({facts.device}):`, or copy it over"
        )
    if is_buffer and use.device == UNKNOWN and (facts.device == queue.device or facts.is_host_accessible):
        use.owner._device = queue.device  # so that the next launch needn't ask; a peer's access can be taken back
    return facts.device if facts.is_known else queue.device


def _is_mapped_later(memory: object, is_for_graph: bool) -> bool:
    """The driver doesn't know all memory before it is mapped, a graph's for one; its resource does."""
    if not isinstance(memory, Buffer):
        return isinstance(memory, ArrayBase)
    if memory.memory_resource is None:  # perhaps made from a node's `dptr`
        return is_for_graph and memory.owner is None
    return memory.memory_resource.is_device_accessible


def own_buffers(uses: list[Use]) -> list[Any]:
    return [use.owner for use in uses if use.source == "own"]


@contextmanager
def ordered(queue: Queue, uses: list[Use], where: Where) -> Iterator[None]:
    """Puts the block's work after the arrays' pending work, and their later work and frees after it.

    The caller has a turn with own_buffers().
    """
    homes: dict[tuple[int, int], Queue] = {}
    for use in uses:
        device = check_reach(use, queue, where)
        if use.stream and (use.stream, device) not in homes:
            homes[use.stream, device] = _home_of(use.stream, device)
    others = [home for home in homes.values() if not _queues.is_same(home, queue) and _may_order(home, queue)]
    own = own_buffers(uses)
    for buffer in own:
        _queues.begin_use(buffer, queue)
    for home in others:
        _queues.wait(queue, _queues.mark(home))
    try:
        yield
    finally:  # even after a failure: a stream that was drawn into a capture must rejoin it
        done = _queues.mark(queue) if others else None
        for home in others:
            _queues.wait(home, done)  # type: ignore[arg-type]
    _queues.end_use(own, queue)
    foreign = [use.owner for use in uses if use.source == "foreign"]
    if foreign and not _queues.capture_of(queue):
        _keep_alive.hold(foreign, queue)


def needed_by_graph(args: Sequence[object], uses: list[Use]) -> list[object]:
    """The arguments that a kernel's node must keep alive: memory, and what may stand for it, such as a texture."""
    owners = {use.position: use.owner for use in uses if use.source in ("buffer", "foreign")}
    return [owners.get(position, arg) for position, arg in enumerate(args) if not isinstance(arg, int | float)]


def keep_if_captured(queue: Queue, kernel: object, args: Sequence[object], uses: list[Use]) -> None:
    if _queues.capture_of(queue):
        _keep_for_graph(queue, kernel, args, uses)


def _keep_for_graph(queue: Queue, kernel: object, args: Sequence[object], uses: list[Use]) -> None:
    _keep_alive.for_captured_node(queue, kernel=[kernel], args=needed_by_graph(args, uses))


HOOKS.keep_for_graph = _keep_for_graph


def _may_order(home: Queue, queue: Queue) -> bool:
    """A captured stream must not wait for one outside its capture. The other way round, the launch joins it."""
    capture, own_capture = _queues.capture_of(home), _queues.capture_of(queue)
    if capture and not own_capture and queue.handle in (LEGACY_STREAM, PER_THREAD_STREAM):
        raise RuntimeError("an array's stream is being captured into a graph, so the launch must be given that stream")
    return capture == own_capture or not own_capture
