"""When a buffer's memory goes back to its resource: in stream order, once nothing holds it."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import Self

from cuwire._native.buffers import BufferCalls
from cuwire._native.resources import Anchor, Hold, Queue
from cuwire._native.turns import turn_with
from cuwire.bindings._symbols import LEGACY_STREAM, PER_THREAD_STREAM
from cuwire.bindings.checked import driver as cu
from cuwire.core import _keep_alive, _lookup, _queues
from cuwire.core._memory.memory_resource import MemoryResource
from cuwire.core._resource import Resource
from cuwire.core._stream import Stream


class BufferLifetime(BufferCalls, Resource):
    __slots__ = ()

    @classmethod
    def _wrap(cls, pointer: int, size: int, mr: MemoryResource | None, queue: Queue | None, device: int) -> Self:
        """`device` is one that is known to reach the memory, ANYWHERE or UNKNOWN."""
        self = cls._wrap_existing(pointer, size, mr, queue, device)
        self._capture = queue is not None and queue.context != 0 and _queues.capture_of(queue) != 0
        return self

    def _whole(self) -> Whole:
        """A hold on the buffer that this is a slice of, or else on this one."""
        with Hold(self):
            return self._owner if isinstance(self._owner, Whole) else Whole(self)

    def _free(self) -> None:
        """For all that can't be freed at once by the native close()."""
        resource, pointer, size, owner = self._resource, self._pointer, self._size, self._owner
        queue, after, thread = self._queue, self._after, self._thread
        if queue is not None and queue.is_lost and owner is None and _is_the_hosts_alone(resource):
            queue, after = _queues.default_queue(LEGACY_STREAM), None
        elif queue is not None and queue.is_lost:
            if self._capture or owner is not None or resource is None or not resource._outlives_contexts:
                self._forget()  # the address may be another's by now
                return
            if not cu.cuDevicePrimaryCtxGetState(queue.device)[1]:  # a free must not undo the reset
                _keep_alive.postpone(queue, self._free_quietly)
                return
            queue, after = _queues.bound(_queues.default_queue(LEGACY_STREAM), queue.device), None
        if thread and queue and queue.handle == PER_THREAD_STREAM and thread is not threading.current_thread():
            # Here the handle names another stream. The legacy one waits for those of all threads.
            queue = Queue(LEGACY_STREAM, queue.context, queue.device, True, queue.owner)
        if queue is not None and queue.context and not self._capture and _queues.is_taken_by_capture(queue):
            # A graph can free only what a graph allocated.
            _keep_alive.postpone(queue, self._free_quietly)
            return
        pool_hold = self._pool_hold
        self._forget()
        if resource is None or queue is None:
            return
        if owner is not None:  # a slice: no other buffer has both a resource and an owner
            assert isinstance(owner, Whole)
            owner.free_after(queue)
            return
        stream = Stream._wrap(queue.handle, queue)
        if not queue.context:
            resource.deallocate(pointer, size, stream=stream)
            return
        with _lookup.undisturbed(queue.context):
            if after is not None:
                _queues.wait_for_earlier_use(queue, after)
            resource.deallocate(pointer, size, stream=stream)
        del pool_hold  # only now

    def _forget(self) -> None:
        self._queue = self._after = self._resource = self._owner = self._pool_hold = None


def _is_the_hosts_alone(resource: MemoryResource | None) -> bool:
    with suppress(TypeError):  # the resource doesn't say
        return resource is not None and not resource.is_device_accessible
    return False


class Whole(Hold):
    """A slice's hold on its buffer."""

    __slots__ = ()

    def free_after(self, queue: Queue) -> None:
        """Puts the buffer's free after the work so far on the stream that a slice was closed on."""
        buffer = self.resource
        if buffer._queue is None:
            return
        with turn_with(buffer):
            if buffer._after is not None:  # so that one event stands for both
                _queues.wait_for_earlier_use(queue, buffer._after)
            buffer._after = Anchor(_queues.mark(queue))
