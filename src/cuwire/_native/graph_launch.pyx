"""Launches an executable graph. All but the common launch is handed to its _launch_slowly(), in Python."""

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from cuwire._native.driver cimport Outcome, check, cu, hooks, went_well
from cuwire._native.origins cimport is_lost
from cuwire._native.resources cimport PER_THREAD_STREAM, Closable, Queue, begin_call, end_call, known_queue
from cuwire._native.turns cimport begin_turn, end_turn, is_settled_on, turns_of


cdef class ExecutableBase(Closable):
    """Each launch is followed by a record of `_event`, which is in the context whose ID is `_event_context`, if any.

    `_buffers` are those of the DeviceArrays that it uses. They may have pending work on another stream. Whatever
    changes these fields must have a turn with the executable.
    """

    cdef public uint64_t _handle, _event, _event_context
    cdef public list _buffers

    def launch(self, stream):
        """Runs the graph after the stream's earlier work, and after its own earlier launches."""
        begin_call(self)
        try:
            begin_turn(self)  # or the event's last record might not be that of the last launch
            try:
                if not launch_quickly(self, known_queue(stream)):
                    self._launch_slowly(stream)
            finally:
                end_turn(self)
        finally:
            end_call(self)


cdef inline bint launch_quickly(ExecutableBase graph, Queue queue) except -1:
    if queue is None or queue.handle <= PER_THREAD_STREAM or not 0 != queue.origin.id == graph._event_context:
        return False
    if queue.origin.id != graph.origin.id and is_lost(&queue.origin):
        return False
    cdef uint64_t turns = 0
    for buffer in graph._buffers:
        if not is_settled_on(<PyObject*>buffer, queue.handle, queue.origin.id, &turns):
            return False
    cdef Outcome outcome = Outcome(0, NULL)
    with nogil:
        if went_well(&outcome, cu.cuGraphLaunch(graph._handle, queue.handle), "cuGraphLaunch"):
            went_well(&outcome, cu.cuEventRecord(graph._event, queue.handle), "cuEventRecord")
    check(outcome.status, outcome.call)
    for buffer in graph._buffers:
        turns -= turns_of(<PyObject*>buffer)
    if turns:
        hooks.note_use(graph._buffers, queue)
    return True
