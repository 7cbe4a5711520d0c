"""Launches an executable graph. All but the common launch is handed to its _launch_slowly(), in Python."""

from libc.stdint cimport uint64_t

from cuwire._native.driver cimport Outcome, check, cu, went_well
from cuwire._native.resources cimport PER_THREAD_STREAM, BufferBase, Closable, Queue, StreamBase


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
        cdef Outcome outcome = Outcome(0, NULL)
        with nogil:
            if went_well(&outcome, cu.cuGraphLaunch(handle, queue.handle), "cuGraphLaunch"):
                went_well(&outcome, cu.cuEventRecord(event, queue.handle), "cuEventRecord")
        check(outcome.status, outcome.call)
