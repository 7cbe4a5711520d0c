"""Launches an executable graph. All but the common launch is handed to its _launch_slowly(), in Python."""

from libc.stdint cimport uint64_t, uintptr_t

from cuwire._native.raising cimport RAISED, take_raised
from cuwire._native.resources cimport BufferBase, Closable, Queue, StreamBase

ctypedef int (*OnStream)(uint64_t handle, uint64_t stream) noexcept nogil

cdef enum:
    PER_THREAD_STREAM = 2  # this and the legacy stream, 1, depend on the current context

cdef OnStream launch_graph = NULL, record_event = NULL


def set_driver(address_of):
    global launch_graph, record_event
    launch_graph = <OnStream><uintptr_t>address_of("cuGraphLaunch")
    record_event = <OnStream><uintptr_t>address_of("cuEventRecord")


cdef class ExecutableBase(Closable):
    """Each launch is followed by a record of `_event`, which is in the context `_event_context`, unless that is 0.

    `_buffers` are those of the DeviceArrays that it uses. They may have pending work on another stream.
    """

    cdef public uint64_t _handle, _event, _event_context
    cdef public list _buffers

    def launch(self, stream):
        """Runs the graph after the stream's earlier work, and after its own earlier launches."""
        cdef Queue queue = (<StreamBase>stream)._queue if isinstance(stream, StreamBase) else None
        if queue is None or queue.handle <= PER_THREAD_STREAM or queue.context != self._event_context:
            return self._launch_slowly(stream)
        cdef BufferBase buffer
        for buffer in self._buffers:
            if buffer._after is not None or buffer._queue is None or buffer._queue.handle != queue.handle:
                return self._launch_slowly(stream)
        cdef uint64_t handle = self._handle, event = self._event
        cdef int launched, recorded = 0
        with nogil:
            launched = launch_graph(handle, queue.handle)
            if launched == 0:
                recorded = record_event(event, queue.handle)
        if launched == RAISED or recorded == RAISED:
            raise take_raised()
        if launched or recorded:
            raise self._error("cuGraphLaunch" if launched else "cuEventRecord", launched or recorded)
